"""Proved upper quantiles of log-concave laws. Proof: docs/proofs/mean_error.md."""

from collections.abc import Callable

from flint import arb, ctx

from certify.rates.rounding import precision

MAX_STEPS = 60
COARSE_BITS = 512


def descend_to_quantile(
    tail: Callable[[arb], arb], density: Callable[[arb], arb], p: arb, start: arb
) -> arb:
    """A point x with tail(x) ≤ p, near the least such, by Newton's method on log tail.

    The caller ensures that the density is log-concave and that tail(start) ≤ p. Every step then
    lands at or above the quantile, so it is safe to stop at any of them.
    """
    if ctx.prec > COARSE_BITS:  # each step doubles the digits, so only the last needs them all
        with precision(ctx.prec // 2 + COARSE_BITS // 4):
            start = descend_to_quantile(tail, density, p, start)
    x = start.upper()
    for _ in range(MAX_STEPS):
        mass = tail(x)
        closer = x + (mass / p).log() * mass / density(x)
        if not closer < x:
            break
        converged = x - closer < abs(x) * arb(2) ** -(ctx.prec // 2)
        x = closer.upper()
        if converged:
            break
    return x


def chi_tail(dimension: arb, x: arb) -> arb:
    """The chance that a standard normal vector of this dimension is longer than x ≥ 0."""
    return (x * x / 2).gamma_upper(dimension / 2, regularized=1)


def chi_quantile(dimension: arb, p: arb) -> arb:
    """A point x with chi_tail(dimension, x) ≤ p, for dimension ≥ 1 and 0 < p < 1."""

    def density(x: arb) -> arb:
        half = dimension / 2
        return (half * (x * x / 2).log() - x * x / 2 - half.lgamma()).exp() * 2 / x

    start = dimension.sqrt() + (-2 * p.log()).sqrt()  # Gaussian concentration
    return descend_to_quantile(lambda x: chi_tail(dimension, x), density, p, start)


def chi_mean(dimension: arb) -> arb:
    """The mean length of a standard normal vector."""
    return arb(2).sqrt() * (((dimension + 1) / 2).lgamma() - (dimension / 2).lgamma()).exp()
