"""Floating-point error bounds, as used in docs/proofs/corrector.md."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers


class Rounded(NamedTuple):
    """Computed rows (N × n), and how far each may be from the exact row (N, Euclidean, float64)."""

    values: Floats
    error: Floats

    @classmethod
    def exact(cls, values: Floats) -> "Rounded":
        return cls(values, np.zeros(len(values)))

    def take(self, at: Flags | Integers | slice) -> "Rounded":
        return Rounded(self.values[at], self.error[at])


def blocks(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def roundoff(like: Floats, operations: int) -> float:
    """The relative error of that many operations in `like`'s precision: mu/(1 − mu)."""
    total = operations * float(np.finfo(like.dtype).eps) / 2
    return total / (1 - total)


def underflow(like: Floats) -> float:
    """The absolute error of one operation whose result is too small for `like`'s precision."""
    return float(np.finfo(like.dtype).tiny)


def squared_norms(rows: Floats) -> Floats:
    return np.vecdot(rows, rows)


def norms_above(rows: Floats) -> Floats:
    """An upper bound on each row's length, in float64."""
    width = rows.shape[1]
    squares = squared_norms(rows).astype(np.float64) + width * underflow(rows)
    return np.sqrt(squares) * (1 + roundoff(rows, width + 2))


def shifted(rows: Rounded, shift: Floats) -> tuple[Rounded, Floats]:
    """rows − shift in the rows' precision, and an upper bound on each result's length."""
    cast = shift.astype(rows.values.dtype)
    values = rows.values - cast
    lengths = norms_above(values)
    error = rows.error + roundoff(values, 1) * lengths + np.abs(shift - cast).sum()
    return Rounded(values, error), lengths


def scaled(rows: Rounded, factor: float) -> Rounded:
    """factor·rows, for float64 rows and a positive factor."""
    values = factor * rows.values
    return Rounded(values, factor * rows.error + roundoff(values, 1) * norms_above(values))


def row_maxima(values: Floats) -> Floats:
    """Each row's greatest value, in float64. numpy is slow along short rows, so they are turned."""
    if values.shape[1] > 32:
        return values.max(axis=1).astype(np.float64)
    return np.ascontiguousarray(values.T).max(axis=0).astype(np.float64)


def in_single_precision(rows: Floats) -> Rounded:
    cast = rows.astype(np.float32, copy=False)
    if cast is rows:
        return Rounded.exact(rows)
    return Rounded(cast, np.abs(rows - cast).sum(axis=1))
