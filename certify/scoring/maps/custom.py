"""The user's own kernel or feature map: a Python callable, which a model never stores.

Its rounding cannot be bounded from outside, so it is assumed (docs/proofs/maps.md).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.scoring.kernels import Kernel, KernelValues
from certify.scoring.roundoff import Rounded, norms_above
from certify.scoring.space import Step

_DIAGONAL_STEP = 64


@dataclass(frozen=True, eq=False)
class CustomKernel(Kernel):
    """Each value is assumed right to within `tolerance`·max(`size`, the largest in its row)."""

    name = "custom"
    function: Callable[..., Any]
    tolerance: float
    size: float

    @property
    def formula(self) -> str:
        return "a Python callable"

    def enclose(self, rows: Rounded, anchors: Rounded) -> KernelValues:
        values = checked_values(self.function, "kernel", rows.values, anchors.values)
        error = self.tolerance * np.abs(values).max(axis=1, initial=self.size)
        values, error = _in_precision_of(rows, values, error)
        return KernelValues(values, np.zeros(len(values)), error)

    def diagonal(self, rows: Floats) -> Floats:
        blocks = np.split(rows, range(_DIAGONAL_STEP, len(rows), _DIAGONAL_STEP))
        return np.concatenate([self.gram(block, block).diagonal() for block in blocks])


@dataclass(frozen=True, eq=False)
class CustomMap(Step):
    """Each row is assumed right to within `tolerance`·max(`size`, its length)."""

    function: Callable[..., Any]
    tolerance: float
    size: float
    features: int

    def apply(self, rows: Rounded) -> Rounded:
        values = checked_values(self.function, "feature map", rows.values, columns=self.features)
        error = self.tolerance * np.maximum(norms_above(values), self.size)
        return Rounded(*_in_precision_of(rows, values, error))


def _in_precision_of(rows: Rounded, values: Floats, error: Floats) -> tuple[Floats, Floats]:
    if rows.values.dtype == np.float64:
        return values, error
    # The callable's slope is unknown, so rows that float32 has changed are redone in float64.
    cast = values.astype(np.float32)
    return cast, np.where(rows.error > 0, math.inf, error + np.abs(values - cast).sum(axis=1))


def checked_values(
    function: Any, what: str, *arguments: Floats, columns: int | None = None
) -> Floats:
    """The callable's values as a new float64 array, checked for shape and finiteness."""
    columns = len(arguments[1]) if len(arguments) > 1 else columns
    if not all(map(len, arguments)):
        return np.empty((len(arguments[0]), columns or 0))
    values = raw_values(function, what, *arguments).astype(np.float64)
    if columns not in (None, values.shape[1]):
        raise _wrong_shape(what, values.shape, len(arguments[0]), columns)
    # Rows that overflowed float32 are redone in float64, and judged there.
    if not np.isfinite(values[np.isfinite(arguments[0]).all(axis=1)]).all():
        raise InputError(f"The {what} returned NaN or infinity. It must be finite on every row.")
    return values


def raw_values(function: Any, what: str, *arguments: Floats) -> np.ndarray:
    try:
        result = function(
            *(np.nan_to_num(rows.astype(float), posinf=0, neginf=0) for rows in arguments)
        )
        values = np.asarray(result.toarray() if hasattr(result, "toarray") else result)
    except Exception as error:
        shapes = " and ".join(str(rows.shape) for rows in arguments)
        raise InputError(
            f"The {what} raised {error!r} on float64 rows of shape {shapes}. It must take "
            "whole 2-D arrays, with any number of rows."
        ) from error
    if values.dtype.kind not in "biuf":
        raise InputError(
            f"The {what} returned {values.dtype.name} values, not real numbers. Return floats."
        )
    if values.ndim != 2 or len(values) != len(arguments[0]) or not values.size:
        raise _wrong_shape(what, values.shape, len(arguments[0]), None)
    return values


def _wrong_shape(what: str, shape: tuple[int, ...], rows: int, columns: int | None) -> InputError:
    each = "row of its second argument" if what == "kernel" else "feature"
    return InputError(
        f"The {what} returned shape {shape}, not {rows} × {columns or 'M'}. "
        f"Return a row for each row given, and a column for each {each}."
    )
