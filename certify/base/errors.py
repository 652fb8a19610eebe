"""The one error that bad input raises, and paths and probabilities as users give them."""

import os
from fractions import Fraction
from numbers import Real
from pathlib import Path


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the remedy; the command exits with 2."""


class ZeroRowError(InputError):
    """A row of zeros met the cosine kernel. Whoever knows the rows' files names the row."""


class Paths(tuple[str, ...]):
    """The files of a flag. Unlike other strings, they are never taken for messages."""


def as_path(given: str | os.PathLike[str]) -> Path:
    if not os.fspath(given):  # Path("") is the working folder
        raise InputError("A path is empty, as when a variable is not set. Give the file's name.")
    return Path(given)


def require_probability(name: str, value: object, *, zero: bool = False) -> float:
    """Return `value` as a float below 1 and above 0 (or equal to it, with `zero`)."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(str(value)) if hasattr(value, "dtype") else float(value)  # float32 0.99
        if 0 < number < 1 or (zero and number == 0):
            return number
    raise InputError(
        f"{name} is {value!r}, but must be a share {'from' if zero else 'above'} 0 and below 1. "
        "Write 95% as 0.95; no sample can certify 1."
    )


def as_typed(value: float) -> Fraction:
    """The shortest decimal that gives this float: 0.95 is 19/20."""
    return Fraction(repr(float(value)))


def error_budget(confidence: float) -> Fraction:
    """η = 1 − confidence, exactly."""
    return 1 - as_typed(confidence)
