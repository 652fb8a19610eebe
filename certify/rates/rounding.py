"""From exact numbers to Arb's balls, and from balls to floats on a chosen side."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from flint import arb, ctx, fmpq

from certify.base.workers import SHARED_STATE


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Work at `bits` of precision. Arb's setting is the whole process's, so threads take turns."""
    with SHARED_STATE, ctx.workprec(bits):
        yield


def exact(x: float | int | Fraction) -> arb:
    """A ball that contains x. A float means its binary value; pass `as_typed(x)` for its decimal.

    Floats and integers give a point. A fraction is as tight as the working precision allows.
    """
    if isinstance(x, Fraction):
        return arb(fmpq(int(x.numerator), int(x.denominator)))
    return arb(x if isinstance(x, int) else float(x))


def float_below(ball: arb) -> float:
    """A float that is at most every point of the ball, and so is the decimal that it prints as.

    A ball that is NaN or unbounded gives −∞, which meets no requirement: clamp it with `max`.

    >>> with precision(128):
    ...     float_below(arb(1)), float_below(exact(Fraction(1, 10)))
    (1.0, 0.09999999999999999)
    """
    if not ball.is_finite():
        return -math.inf
    with precision(128):
        edge = ball.lower()
        value = float(edge)
        while value > -math.inf and not _is_at_most(value, edge):
            value = math.nextafter(value, -math.inf)
    return value + 0.0  # never −0.0


def float_above(ball: arb) -> float:
    """The mirror image of `float_below`. A ball that is NaN or unbounded gives +∞."""
    return 0.0 - float_below(ball.neg(exact=True))


def _is_at_most(value: float, edge: arb) -> bool:
    return value < math.inf and arb(value) <= edge and exact(Fraction(repr(value))) <= edge
