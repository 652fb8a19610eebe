"""Find a bound on a rate quickly in floats, then keep it only once it is proved."""

import math
import struct
from bisect import bisect_left
from collections.abc import Callable
from fractions import Fraction

from certify.base.probability import as_typed

_BITS_OF_ONE = 0x3FF0000000000000  # positive floats are ordered as their bit patterns are


def last_rate(holds: Callable[[float], bool]) -> float:
    """The largest float in (0, 1) at which `holds`, or 0. It must hold on an initial stretch."""
    count = bisect_left(range(1, _BITS_OF_ONE), True, key=lambda bits: not holds(_float(bits)))
    return _float(count)


def proved_rate(proposal: float, proves: Callable[[Fraction], bool]) -> float:
    """`proposal`, or a float below it that `proves` accepts, or 0 if there is none.

    `proves` sees the larger of a float and the decimal it prints as, so it vouches for both.
    """
    rate, step = proposal, math.ulp(proposal)
    while rate > 0:
        if proves(max(Fraction(rate), as_typed(rate))):
            return rate
        rate, step = proposal - step, 8 * step
    return 0.0


def _float(bits: int) -> float:
    return struct.unpack("d", struct.pack("q", bits))[0]
