"""Users' text and certified numbers, as they are shown."""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

_EXACT = Context(prec=400)  # holds any float, whatever precision the caller has set
# GitHub Actions obeys these at the start of a line, and a long word may be folded anywhere.
_RUNNER_COMMAND = re.compile(
    r"(?<!\w):(?=:\w)|:(?=:(warning|error|notice|debug|(end)?group|echo|\w+-\w))|#(?=#\[)", re.I
)


def printable(text: object) -> str:
    r"""Spell out control characters, so that a label cannot drive a terminal or break a file.

    >>> print(printable("a\tb ::warning::c std::d"))
    a\tb \x3a:warning::c std::d
    """
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    return _RUNNER_COMMAND.sub(lambda mark: f"\\x{ord(mark[0]):x}", shown)


def rounded_down(value: float, places: int = 4) -> str:
    """A lower bound as text: 0.99996 is 0.9999."""
    return _rounded(value, places, ROUND_FLOOR)


def rounded_up(value: float, places: int = 4) -> str:
    """An upper bound as text: 0.00001 is 0.0001."""
    return _rounded(value, places, ROUND_CEILING)


def _rounded(value: float, places: int, direction: str) -> str:
    return _shown(Decimal(repr(float(value))), places, direction)


def _shown(value: Decimal, places: int, direction: str) -> str:
    return f"{value.quantize(Decimal(1).scaleb(-places), direction, _EXACT):f}"


def percent_down(share: float, places: int = 0) -> str:
    """A lower bound as a percentage, to `places` or more: two digits tell it from 0 and 100."""
    return _percent(share, places, ROUND_FLOOR)


def percent_up(share: float, places: int = 0) -> str:
    return _percent(share, places, ROUND_CEILING)


def _percent(share: float, places: int, direction: str) -> str:
    percent = Decimal(repr(float(share))).scaleb(2, _EXACT)
    gap = min(percent.copy_abs(), _EXACT.subtract(100, percent).copy_abs())
    most = 4 if percent > 50 else 8  # more nines would mean nothing, but a gain must show its sign
    shown = _shown(percent, max(places, 1, min(most, 1 - gap.adjusted())), direction)
    return f"{int(Decimal(shown)) if Decimal(shown) in (0, 100) else shown}%"
