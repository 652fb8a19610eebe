"""The corrected Theorem 2 in mpmath: a second calculation, which Arb's must enclose.

It shares no formula with the Arb code, and works at mpmath's current precision.
"""

from fractions import Fraction

from flint import arb, ctx
from mpmath import expm1, log, mpf, sqrt

from certify.bounds.cap import Cap, Number


def real(x: Number | mpf) -> mpf:
    if isinstance(x, Fraction):
        return mpf(x.numerator) / x.denominator
    return x if isinstance(x, mpf) else mpf(float(x))


def delta(cap: Cap, shots: int, eta: Number) -> mpf:
    if shots == 1:
        return mpf(0)
    excess = shots * (shots - 1) * real(cap.C) * real(cap.A) / real(eta)
    return sqrt(max(0, -expm1(-2 * log(excess) / real(cap.alpha))))


def failure(cap: Cap, shots: int, delta: Number) -> mpf:
    return shots * (shots - 1) * _mass_beyond(cap, real(delta) * real(cap.radius))


def miss(cap: Cap, shots: int, mean_norm: Number, theta: Number, delta: mpf) -> mpf:
    rho = real(cap.radius) * sqrt((1 + (shots - 1) * delta) / shots)
    return _mass_beyond(cap, real(mean_norm) - rho - real(theta))


def false_alarm(cap: Cap, theta: Number, offset: Number) -> mpf:
    return _mass_beyond(cap, real(theta) - real(offset))


def require_enclosed(value: mpf, ball: arb) -> None:
    """Raise unless mpmath's probability, worked out with more bits, lies in Arb's ball."""
    own_rounding = arb(0, 1) * arb(2) ** -ctx.prec * ball.abs_upper()  # the ball may be a point
    if not (ball + own_rounding).overlaps(as_ball(value)):
        raise ArithmeticError(f"mpmath gives {value}, outside Arb's enclosure {ball}.")


def as_ball(value: mpf) -> arb:
    mantissa, exponent = value.man_exp
    return arb((int(-abs(mantissa) if value < 0 else mantissa), int(exponent)))


def _mass_beyond(cap: Cap, gap: mpf) -> mpf:
    radius = real(cap.radius)
    if gap <= 0:
        return mpf(1)
    if gap >= radius:
        return mpf(0)
    power = (1 - (gap / radius) ** 2) ** (real(cap.alpha) / 2)
    return min(mpf(1), real(cap.C) * real(cap.A) * power)
