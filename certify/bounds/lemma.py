"""Lemma 1 and Theorem 1, corrected. Proof: docs/proofs/lemma.md.

ψ₁…ψ_k are independent draws of φ(x) − c from a class of radius r, and e is their mean.

    orthogonal:  |⟨ψᵢ, ψⱼ⟩| ≤ δ·r² for all i ≠ j.    Then ‖e‖² ≤ U = ρ².
    shell:       ‖ψᵢ‖ ≥ (1 − ε)·r for all i.         With both, ‖e‖² ≥ L.

The caller ensures that shots ≥ 1, that δ and ε lie in [0, 1], and that they were fixed before the
draws.
"""

from flint import arb

from certify.bounds.cap import BITS, Cap, Number, constant, power_quantile, power_tail
from certify.rates.rounding import exact, float_above, float_below, precision

__all__ = [
    "delta_upper",
    "one_sided_failure_upper",
    "rho_upper",
    "squared_error_lower",
    "squared_error_upper",
    "two_sided_failure_upper",
]


def one_sided_failure_upper(cap: Cap, shots: int, delta: Number) -> float:
    """k(k−1)·G(δ), at most 1: bounds the chance that "orthogonal" fails, so that of ‖e‖² > U."""
    with precision(BITS):
        return min(1.0, float_above(failure_ball(cap, shots, exact(delta))))


def two_sided_failure_upper(cap: Cap, shots: int, delta: Number, epsilon: Number) -> float:
    """k(k−1)·G(δ) + k·C·A·(1−ε)^α, at most 1: either event fails, or ‖e‖² leaves [L, U].

    The caller ensures that P(‖ψ‖ < t·r) ≤ C·A·t^α. The volume reading gives that; the cap
    condition alone does not.
    """
    with precision(BITS):
        inner = constant(cap) * (1 - exact(epsilon)) ** exact(cap.alpha)
        return min(1.0, float_above(failure_ball(cap, shots, exact(delta)) + shots * inner))


def delta_upper(cap: Cap, shots: int, eta: Number) -> float:
    """The δ that solves k(k−1)·G(δ) = η, for 0 < η < 1. One example has no pairs, and δ = 0."""
    with precision(BITS):
        return min(1.0, float_above(delta_ball(cap, shots, exact(eta))))


def rho_upper(cap: Cap, shots: int, delta: Number) -> float:
    """ρ = r·√((1 + (k−1)δ)/k)."""
    with precision(BITS):
        return float_above(rho_ball(cap, shots, exact(delta)))


def squared_error_upper(cap: Cap, shots: int, delta: Number) -> float:
    """U = ρ²."""
    with precision(BITS):
        return float_above(rho_ball(cap, shots, exact(delta)) ** 2)


def squared_error_lower(cap: Cap, shots: int, delta: Number, epsilon: Number) -> float:
    """L = r²·((1−ε)² − (k−1)δ)/k, which may be negative."""
    with precision(BITS):
        inner = 1 - exact(epsilon)
        share = (inner * inner - (shots - 1) * exact(delta)) / shots
        return float_below(exact(cap.radius) ** 2 * share)


def failure_ball(cap: Cap, shots: int, delta: arb) -> arb:
    return shots * (shots - 1) * power_tail(cap, delta)


def delta_ball(cap: Cap, shots: int, eta: arb) -> arb:
    return power_quantile(cap, eta / (shots * (shots - 1))) if shots > 1 else arb(0)


def rho_ball(cap: Cap, shots: int, delta: arb) -> arb:
    return exact(cap.radius) * ((1 + (shots - 1) * delta) / shots).sqrt()
