"""What the two formats of an export share."""

from typing import NamedTuple

from certify.base.arrays import Flags, Floats, Integers

FORMAT = 1


class Served(NamedTuple):
    """An export's answers for N rows. `winner` counts through every patch's labels, or is −1."""

    fires: Flags
    score: Floats
    winner: Integers


def mismatch(stated: object, own: object) -> str:
    return f"is {str(stated)[:200]}, but the model gives {own}"
