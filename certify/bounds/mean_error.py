"""How far the mean of k examples lies from their centre. Proof: docs/proofs/mean_error.md.

With e the mean of φ(xᵢ) − c, ρ bounds ‖e‖ and τ bounds ⟨v, e⟩ for one unit v fixed beforehand,
each with confidence 1 − η. No form looks at the data, so the least of them is free to take.
"""

from collections.abc import Callable

from flint import arb

from certify.base.errors import InputError
from certify.bounds.cap import (
    BITS,
    Cap,
    Number,
    at_most_one,
    best_quantile,
    chi_mean,
    chi_quantile,
    chi_tail,
    constant,
)
from certify.rates.rounding import exact, float_above, precision

__all__ = ["forms", "rho_upper", "tau_upper"]

Form = Callable[[Cap, int, arb], arb]  # in units of the radius; only the ball's upper end counts


def forms(cap: Cap) -> tuple[str, ...]:
    """The names of the forms that hold for this cap."""
    return ("chain", "gamma", "linear", "shortfall") if cap.linear else ("chain", "gamma")


def rho_upper(cap: Cap, shots: int, eta: Number, form: str | None = None) -> float:
    """ρ with P(‖e‖ > ρ) ≤ η, by one of `forms(cap)` or else the best. Needs 0 < η < 1."""
    with precision(BITS):
        return float_above(rho_ball(cap, shots, exact(eta), form))


def tau_upper(cap: Cap, shots: int, eta: Number, form: str | None = None) -> float:
    """τ with P(⟨v, e⟩ > τ) ≤ η, by one of `forms(cap)` or else the best. Needs 0 < η < 1."""
    with precision(BITS):
        return float_above(tau_ball(cap, shots, exact(eta), form))


def rho_ball(cap: Cap, shots: int, eta: arb, form: str | None = None) -> arb:
    return _least(_RHO, cap, shots, eta, form)


def tau_ball(cap: Cap, shots: int, eta: arb, form: str | None = None) -> arb:
    return _least(_TAU, cap, shots, eta, form)


def _least(table: dict[str, Form], cap: Cap, shots: int, eta: arb, form: str | None) -> arb:
    if form is not None and form not in forms(cap):
        raise InputError(f"The form {form!r} does not hold for {cap}. Use one of {forms(cap)}.")
    names = forms(cap) if form is None else (form,)
    return exact(cap.radius) * min(at_most_one(table[name](cap, shots, eta)) for name in names)


def _chain_rho(cap: Cap, k: int, eta: arb) -> arb:
    length = arb(1)
    if k > 1:
        twice_delta = 2 * best_quantile(cap, eta / (k - 1)).nonnegative_part()
        for _ in range(k - 1):
            length = (length * (length + twice_delta) + 1).sqrt()
    return length / k


def _chain_tau(cap: Cap, k: int, eta: arb) -> arb:
    return best_quantile(cap, eta / k).nonnegative_part()


def _gamma_rho(cap: Cap, k: int, eta: arb) -> arb:
    if k == 1:
        return arb(1)
    tau = _gamma_tau(cap, k - 1, eta)
    return (k + (k - 1) * tau * (arb(2 * k).sqrt() + (k - 2) * tau)).sqrt() / k


def _gamma_tau(cap: Cap, k: int, eta: arb) -> arb:
    gamma_quantile = chi_quantile(arb(2 * k), eta) ** 2 / 2
    exponent = 2 * (constant(cap).log().nonnegative_part() + gamma_quantile / k) / exact(cap.alpha)
    return (-(-exponent).expm1()).sqrt()


def _uniform_budget(cap: Cap, k: int, eta: arb) -> arb:
    """An event this rare under the uniform ball has a chance of at most η under the class."""
    return eta / constant(cap) ** k


def _linear_rho(cap: Cap, k: int, eta: arb) -> arb:
    n = exact(cap.alpha)
    excess = -2 * _uniform_budget(cap, k, eta).log() / n
    x = -(-(-1 - excess).exp()).lambertw(-1)  # the root above 1 of x − 1 − ln x = excess
    return (n * x / (k * (n + 2))).sqrt()


def _linear_tau(cap: Cap, k: int, eta: arb) -> arb:
    return (-2 * _uniform_budget(cap, k, eta).log() / (k * (exact(cap.alpha) + 2))).sqrt()


def _shortfall_rho(cap: Cap, k: int, eta: arb) -> arb:
    n = exact(cap.alpha)
    return _chi_shortfall(n, _uniform_budget(cap, k, eta)) / (chi_mean(n + 2) * arb(k).sqrt())


def _shortfall_tau(cap: Cap, k: int, eta: arb) -> arb:
    both_tails = 2 * _uniform_budget(cap, k, eta)
    return _chi_shortfall(arb(1), both_tails) / (chi_mean(exact(cap.alpha) + 2) * arb(k).sqrt())


def _chi_shortfall(dimension: arb, p: arb) -> arb:
    """a + E(χ − a)₊/p. Any a ≥ 0 gives a bound, and the upper p-quantile gives the least."""
    a = chi_quantile(dimension, p) if p < 1 else arb(0)
    return a + (chi_mean(dimension) * chi_tail(dimension + 1, a) - a * chi_tail(dimension, a)) / p


_RHO: dict[str, Form] = {
    "chain": _chain_rho,
    "gamma": _gamma_rho,
    "linear": _linear_rho,
    "shortfall": _shortfall_rho,
}
_TAU: dict[str, Form] = {
    "chain": _chain_tau,
    "gamma": _gamma_tau,
    "linear": _linear_tau,
    "shortfall": _shortfall_tau,
}
