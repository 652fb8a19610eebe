"""Numbers to any length, each rounded against the claim that it serves."""

import math
from dataclasses import dataclass
from fractions import Fraction

from flint import arb, fmpz
from mpmath import isfinite, mpf

from certify.bounds.reference import as_ball
from certify.rates.rounding import exact, float_above, float_below


@dataclass(frozen=True)
class Figure:
    """A number as a float and as a long decimal. Either is None if it cannot hold the number.

    `complement` bounds 1 − value from above, as text: it stays legible at 1e-400.
    """

    value: float | None
    decimal: str | None
    complement: str | None = None


def probability_below(failure: arb, places: int) -> Figure:
    """1 − failure, rounded down, and 0 if the failure may reach 1."""
    if not failure < 1:
        return Figure(0.0, "0", "1")
    success = 1 - failure
    scaled = (success * fmpz(10) ** places).lower().floor().unique_fmpz()
    lower = max(0.0, float_below(success))
    return Figure(lower, _point(max(scaled, 0), places), _scientific_above(failure))


def share_above(ball: arb, places: int) -> Figure:
    """A number from 0 to 1, rounded up."""
    scaled = (ball * fmpz(10) ** places).upper().ceil().unique_fmpz()
    return Figure(min(1.0, float_above(ball)), _point(min(scaled, fmpz(10) ** places), places))


def as_given(share: Fraction, places: int) -> Figure:
    """A number from 0 to 1 that the user typed, so that 0.95 does not come back as 0.9499…."""
    value = float(share)
    if Fraction(repr(value)) != share:
        value = float_below(exact(share))
    return Figure(value, _point(math.floor(share * 10**places), places))


def nearest(number: mpf, digits: int) -> Figure:
    """A printed formula's value, to significant digits. It claims nothing, so it has no side."""
    if not isfinite(number):
        return Figure(None, None)
    value, text = float(number), as_ball(number).str(digits, radius=False)
    return Figure(value if math.isfinite(value) else None, text)


def _point(scaled: fmpz | int, places: int) -> str:
    text = str(fmpz(scaled)).zfill(places + 1)  # Python's own str refuses long integers
    return f"{text[:-places]}.{text[-places:]}".rstrip("0").rstrip(".")


def _scientific_above(ball: arb) -> str:
    top = ball.upper()
    if top == 0:
        return "0"
    exponent = int(top.log_base(10).upper().floor().unique_fmpz())
    hundredths = int((top * arb(10) ** (2 - exponent)).upper().ceil().unique_fmpz())
    return f"{hundredths / 100:.2f}e{exponent}"
