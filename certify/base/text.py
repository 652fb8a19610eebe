"""Users' text and certified numbers, as they are shown."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal


def printable(text: object) -> str:
    """Spell out control characters, so that a label cannot drive a terminal or break a file."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def rounded_down(value: float, places: int = 4) -> str:
    """A lower bound as text: 0.99996 is 0.9999."""
    return _rounded(value, places, ROUND_FLOOR)


def rounded_up(value: float, places: int = 4) -> str:
    """An upper bound as text: 0.00001 is 0.0001."""
    return _rounded(value, places, ROUND_CEILING)


def _rounded(value: float, places: int, direction: str) -> str:
    return f"{Decimal(repr(float(value))).quantize(Decimal(10) ** -places, direction):f}"


def percent_down(share: float) -> str:
    """A lower bound as a percentage, with enough digits to tell it from 0 and 100."""
    return _percent(share, ROUND_FLOOR)


def percent_up(share: float) -> str:
    return _percent(share, ROUND_CEILING)


def _percent(share: float, direction: str) -> str:
    percent = Decimal(repr(float(share))) * 100
    gap = min(abs(percent), abs(100 - percent))
    places = min(8, max(2, 1 - gap.adjusted())) if gap else 2
    return f"{percent.quantize(Decimal(10) ** -places, direction):f}%"
