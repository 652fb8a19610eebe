"""The cap condition, on which every bound of the paper rests. Proof: docs/proofs/cap.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

from flint import arb, ctx

from certify.base.errors import InputError
from certify.rates.rounding import exact, float_above, float_below, precision

Number = float | Fraction
BITS = 128
MAX_STEPS = 60
COARSE_BITS = 512


@dataclass(frozen=True)
class Cap:
    """A class lies within `radius` of its centre c, and for each unit vector u

        P(⟨u, φ(x) − c⟩ ≥ radius·s) ≤ G(s) = min(1, C·A·(1 − s²)^(alpha/2))    for 0 < s < 1.

    `linear` promises more: φ is linear, `alpha` is the dimension, and the density is at most A
    times the uniform one on the ball. C and A may be infinite.
    """

    radius: Number
    alpha: Number
    C: Number = 1.0
    A: Number = 1.0
    linear: bool = False

    def __post_init__(self) -> None:
        finite = 0 <= self.radius < math.inf and 0 < self.alpha < math.inf
        if not (finite and self.C > 0 and self.A > 0):
            raise InputError(f"{self} needs a finite radius and alpha, and positive values.")
        if self.linear and not (self.alpha >= 1 and self.C >= 1 and self.A >= 1):
            raise InputError(f"{self} is linear, so its alpha, C and A must be at least 1.")


@dataclass(frozen=True)
class Bound:
    """A lower bound on a probability. A vacuous one is 0, and has a reason."""

    lower: float
    reason: str | None = None


def tail_upper(cap: Cap, s: Number) -> float:
    """G(s), rounded up; for a linear cap, A times the exact share of the ball beyond s.

    >>> tail_upper(Cap(1, 2), 0.5), round(tail_upper(Cap(1, 3, linear=True), 0.5), 9)
    (0.75, 0.15625)
    """
    with precision(BITS):
        return min(1.0, float_above(best_tail(cap, exact(s))))


def constant(cap: Cap) -> arb:
    """K = C·A, which may be far beyond the range of a float."""
    return exact(cap.C) * exact(cap.A)


def power_tail(cap: Cap, s: arb) -> arb:
    """Enclose the paper's G over the whole ball s. G falls, so the ball's ends suffice."""
    if not s.is_finite():
        return arb(0).union(arb(1))
    return _power_tail_at(cap, s.lower()).union(_power_tail_at(cap, s.upper()))


def power_quantile(cap: Cap, p: arb) -> arb:
    """Enclose the least s ≥ 0 beyond which the paper's G is at most p, for 0 < p < 1."""
    if not constant(cap).is_finite():
        return arb(1)
    exponent = 2 * (p / constant(cap)).log() / exact(cap.alpha)
    return (-exponent.expm1()).nonnegative_part().sqrt()


def best_tail(cap: Cap, s: arb) -> arb:
    """A ball whose upper end bounds the mass beyond any point of s, by the exact cap if linear."""
    edge = s.lower()
    if not (cap.linear and -1 < edge < 1):
        return power_tail(cap, s)
    mass = constant(cap) * _ball_share(exact(cap.alpha), edge)
    return mass if mass < 1 else arb(1)


def mass_between(cap: Cap, high: arb, low: Number) -> arb:
    """`best_tail` at the gap between two scores: a class's centre, and a threshold."""
    return best_tail(cap, (high - exact(low)) / exact(cap.radius))


def best_quantile(cap: Cap, p: arb) -> arb:
    """A point beyond which lies a mass of at most p, by the exact cap if linear."""
    s = at_most_one(power_quantile(cap, p))
    if cap.linear and s < 1:
        n = exact(cap.alpha)
        return descend_to_quantile(
            lambda x: _ball_share(n, x), lambda x: _ball_density(n, x), p / constant(cap), s
        )
    return s


def at_most_one(ball: arb) -> arb:
    """The ball's upper end, for a quantity that cannot exceed 1. NaN gives 1."""
    return ball.upper() if ball < 1 else arb(1)


def _power_tail_at(cap: Cap, s: arb) -> arb:
    if s >= 1:
        return arb(0)
    if s <= 0 or not constant(cap).is_finite():
        return arb(1)
    mass = constant(cap) * ((1 - s) * (1 + s)) ** (exact(cap.alpha) / 2)
    if mass > 1:
        return arb(1)
    return mass if mass.is_finite() else arb(0).union(arb(1))


def _ball_share(n: arb, s: arb) -> arb:
    """The share of the unit ball in n dimensions whose first coordinate exceeds the point s.

    It is ½·I(1 − s²; (n+1)/2, ½) for s ≥ 0. Near the centre that cancels, and Arb falls back on
    quadrature, which takes minutes at high precision. The series in s², with more bits, does not.
    """
    if s < 0:
        return 1 - _ball_share(n, -s)
    near = s * s < 0.3 and n * s * s < ctx.prec**2 / 16
    cancelled_bits = math.ceil(float(n * s * s)) if near else 0
    with precision(ctx.prec + cancelled_bits + 32):
        rim = (1 - s) * (1 + s)
        leading = _ball_density(n, s) * rim * s
        if near:
            return 0.5 - leading * (s * s).hypgeom([n / 2 + 1, 1], [1.5])
        return leading / (n + 1) * rim.hypgeom([n / 2 + 1, 1], [(n + 3) / 2])


def _ball_density(n: arb, s: arb) -> arb:
    scale = ((n / 2 + 1).lgamma() - ((n + 1) / 2).lgamma()).exp() / arb.pi().sqrt()
    return scale * ((1 - s) * (1 + s)) ** ((n - 1) / 2)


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


def recall_bound(cap: Cap, mean_norm: Number, theta: Number, margin: arb, miss: arb) -> Bound:
    """`margin` is the least score that the centre of the new class can have."""
    if (lower := float_below(1 - miss)) > 0:
        return Bound(lower)
    centre, threshold = float(margin), float(theta)
    if centre <= min(0, threshold):
        reason = (
            f"The examples' mean is {float(mean_norm):.3g} from the origin, but may be "
            f"{float(mean_norm) - centre:.3g} from the centre of their class, so its direction "
            "proves nothing. It takes more examples or a tighter class."
        )
    elif centre <= threshold:
        reason = (
            f"The new class's centre may score as little as {centre:.3g}, and the threshold is "
            f"{threshold:.3g}. It takes a lower threshold or more examples."
        )
    else:
        reason = (
            f"The new class's centre may clear the threshold by only {centre - threshold:.3g}, "
            f"too little for {_spread(cap)}. It takes a lower threshold or more examples."
        )
    return Bound(0.0, reason)


def retention_bound(cap: Cap, theta: Number, offset: Number, false_alarm: arb) -> Bound:
    if (lower := float_below(1 - false_alarm)) > 0:
        return Bound(lower)
    if theta <= offset:
        reason = (
            f"The centre of legacy traffic may score up to {float(offset):.3g}, and the threshold "
            f"is {float(theta):.3g}. It takes a higher threshold or an origin nearer that centre."
        )
    else:
        reason = (
            f"The threshold may clear the centre of legacy traffic by only "
            f"{float(theta - offset):.3g}, too little for {_spread(cap)}. "
            "It takes a higher threshold."
        )
    return Bound(0.0, reason)


def _spread(cap: Cap) -> str:
    size = float(constant(cap))
    shown = f"= {size:.3g}" if math.isfinite(size) else "above 1e308"
    return f"a radius of {float(cap.radius):.3g} with α = {float(cap.alpha):.3g} and C·A {shown}"
