"""The paper's formulas exactly as printed, with its equation numbers.

They are false (docs/paper.md), and never reach a verdict. Nothing is clamped: a "probability" may
be negative or above 1, and is NaN where it is not real. Each is an mpmath number, worked out at
mpmath's current precision; `float()` converts it.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from mpmath import mpf, nan, sqrt

from certify.base.workers import SHARED_STATE
from certify.bounds.cap import Cap, Number
from certify.bounds.reference import real

__all__ = [
    "inner_product_limit",
    "margin",
    "one_sided_probability",
    "p_e",
    "p_n",
    "squared_error_lower",
    "squared_error_upper",
    "two_sided_probability",
]


@contextmanager
def _alone() -> Iterator[None]:
    """Another thread may have changed mpmath's precision for a moment, so wait for it."""
    with SHARED_STATE:
        yield


@_alone()
def inner_product_limit(cap: Cap, delta: Number) -> mpf:
    """δ·r, the limit on |⟨ψᵢ, ψⱼ⟩| in (8)."""
    return real(delta) * real(cap.radius)


@_alone()
def one_sided_probability(cap: Cap, shots: int, delta: Number) -> mpf:
    """(10) and (18): the claimed chance of (8), and of ‖e‖² ≤ U."""
    return 1 - shots * (shots - 1) * _term(cap, 1 - real(delta) ** 2)


@_alone()
def two_sided_probability(cap: Cap, shots: int, delta: Number, epsilon: Number) -> mpf:
    """(11) and (19): the claimed chance of (8) with (9), and of L ≤ ‖e‖² ≤ U."""
    return one_sided_probability(cap, shots, delta) - shots * _term(cap, (1 - real(epsilon)) ** 2)


@_alone()
def squared_error_upper(cap: Cap, shots: int, delta: Number) -> mpf:
    """Theorem 1's U."""
    return (real(cap.radius) ** 2 + (shots - 1) * inner_product_limit(cap, delta)) / shots


@_alone()
def squared_error_lower(cap: Cap, shots: int, delta: Number, epsilon: Number) -> mpf:
    """Theorem 1's L."""
    inner = (1 - real(epsilon)) * real(cap.radius)
    return (inner**2 - (shots - 1) * inner_product_limit(cap, delta)) / shots


@_alone()
def margin(cap: Cap, shots: int, mean_norm: Number, delta: Number) -> mpf:
    """Theorem 2's Δ. It asks for Δ > 0 and max(Δ − r, 0) ≤ θ ≤ Δ."""
    return real(mean_norm) - sqrt(squared_error_upper(cap, shots, delta))


@_alone()
def p_n(cap: Cap, shots: int, mean_norm: Number, theta: Number, delta: Number) -> mpf:
    """(21), the claimed recall."""
    squared_radius = real(cap.radius) ** 2
    gap = margin(cap, shots, mean_norm, delta) - real(theta)
    test_point = 1 - _term(cap, squared_radius - gap**2)
    examples = 1 - shots * (shots - 1) * _term(cap, squared_radius * (1 - real(delta) ** 2))
    return test_point * examples


@_alone()
def p_e(cap: Cap, theta: Number) -> mpf:
    """(22), the claimed retention."""
    return 1 - _term(cap, 1 - (real(theta) / real(cap.radius)) ** 2)


def _term(cap: Cap, square: mpf) -> mpf:
    """C·A·[square^(1/2)]^β."""
    value = real(cap.C) * real(cap.A) * square ** (real(cap.alpha) / 2)
    return value.real if value.imag == 0 else nan
