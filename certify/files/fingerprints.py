"""A 64-bit fingerprint of each row's values, to find repeats without keeping the rows."""

import hashlib
from functools import cache

import numpy as np

from certify.base.arrays import Floats, Integers

_BLUR = 2.0**-12  # of the range of a row's values


def fingerprints(rows: Floats) -> Integers:
    """Equal for a row and its copy in float32 or as text. Others collide with chance at most 2⁻³³.

    Models store these, so the function is part of the file format.
    """
    with np.errstate(over="ignore"):
        single = rows.astype(np.float32, copy=False) + np.float32(0)  # −0 becomes 0
    prints = _multilinear(single, "single")
    if rows.dtype != np.float32:
        # Far from zero, float32 would merge rows that differ.
        blurred = np.abs(rows - single).max(axis=1) > _BLUR * np.ptp(rows, axis=1)
        prints[blurred] += _multilinear(rows[blurred] + 0.0, "double")
    return prints


def _multilinear(values: Floats, salt: str) -> Integers:
    words = np.ascontiguousarray(values).view(np.uint32)
    return np.einsum("ij,j->i", words, _multipliers(salt, words.shape[1]))


@cache
def _multipliers(salt: str, count: int) -> Integers:
    # A hash, since numpy does not promise that its random streams never change.
    return np.frombuffer(hashlib.shake_128(salt.encode()).digest(8 * count), "<u8")
