"""The user's own kernel or feature map: a Python callable, which a model never stores.

Its rounding cannot be bounded from outside, so it is assumed (docs/proofs/maps.md).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.files.values import as_rows
from certify.scoring.fields import Fields
from certify.scoring.kernels import Kernel, KernelValues
from certify.scoring.roundoff import Rounded, norms_above
from certify.scoring.space import Step

KEYS = ("custom_rows", "custom_values")
PROBE_ROWS = 8  # from the support, and as many from the origin
_TESTED_ROWS = 128  # likewise
_DOUBLE_ERROR, _SINGLE_ERROR = 2.0**-24, 2.0**-16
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


def read_custom_map(fields: Fields, width: int, function: Any) -> CustomMap:
    _require_callable(function, "feature map")
    probe = _probe_rows(fields, width)
    raw = raw_values(function, "feature map", probe)
    tolerance, features = _tolerance(raw), raw.shape[1]
    limits.require_at_most("The feature map's width", features, limits.FEATURES, "Give fewer.")
    values = checked_values(function, "feature map", probe)
    step = CustomMap(function, tolerance, float(norms_above(values).mean()), features)
    allowed = 2 * step.apply(Rounded.exact(probe)).error[:, None]
    alone = [checked_values(function, "feature map", row[None], columns=features) for row in probe]
    _require_repeatable(np.concatenate(alone), values, allowed, "feature map")
    _require_same(fields, values, allowed, "feature map")
    return step


def read_custom_kernel(
    fields: Fields, width: int, function: Any, prepare: Callable[[Floats], Floats]
) -> CustomKernel:
    """`prepare` applies the steps that come before the kernel."""
    _require_callable(function, "kernel")
    probe = prepare(_probe_rows(fields, width))
    values = checked_values(function, "kernel", probe, probe)
    tolerance = _tolerance(raw_values(function, "kernel", probe, probe))
    kernel = CustomKernel(function, tolerance, float(np.abs(values).max()))
    allowed = 2 * tolerance * kernel.size
    alone = [checked_values(function, "kernel", row[None], probe) for row in probe]
    _require_repeatable(np.concatenate(alone), values, allowed, "kernel")
    _require_same(fields, values, allowed, "kernel")
    rows = np.concatenate([probe, prepare(_first_rows(fields, width, _TESTED_ROWS))])
    _require_inner_product(kernel.gram(rows, rows), tolerance)
    return kernel


def _require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise InputError(
            f"The model uses a Python callable as its {what}, and a file never stores one. "
            "Read it in Python, with certify.load(path, custom=the_callable). "
            "It is served from Python only, and cannot be exported."
        )


def _first_rows(fields: Fields, width: int, count: int) -> Floats:
    keys = [key for key in ("support", "origin") if key in fields]
    parts = [as_rows(fields.array(key), key, width)[:count] for key in keys]
    return np.concatenate([np.empty((0, width)), *parts])


def _probe_rows(fields: Fields, width: int) -> Floats:
    if any(key in fields for key in KEYS):
        return fields.keep("custom_rows", None, width)
    return fields.kept.setdefault("custom_rows", _first_rows(fields, width, PROBE_ROWS))


def _require_repeatable(alone: Floats, together: Floats, allowed: Any, what: str) -> None:
    if (np.abs(alone - together) > allowed).any():
        raise InputError(
            f"The {what} gives a row other values alone than among other rows. It must not be "
            "random, nor learn from the rows that it is given. If it computes in float32, let it "
            "return float32, which is allowed more rounding."
        )


def _require_same(fields: Fields, values: Floats, allowed: Any, what: str) -> None:
    if "custom_values" not in fields:
        fields.kept["custom_values"] = values
        return
    saved = fields.kept["custom_values"] = as_rows(
        fields.array("custom_values"), "custom_values"
    ).astype(np.float64)
    if saved.shape != values.shape or (np.abs(saved - values) > allowed).any():
        raise InputError(
            f"This callable is not the {what} that the model was made with: its values on the "
            "stored rows differ. Pass the original, or fit again."
        )


def _require_inner_product(gram: Floats, tolerance: float) -> None:
    allowed = tolerance * np.abs(gram).max()
    if np.abs(gram - gram.T).max() > 2 * allowed:
        raise InputError("The kernel is not symmetric. Give one with κ(x, y) = κ(y, x).")
    if (least := np.linalg.eigvalsh(gram)[0]) < -len(gram) * allowed:
        raise InputError(
            "The kernel is not positive semi-definite: on the support and origin rows it has the "
            f"eigenvalue {least:.3g}, so it has no feature space. Give a kernel that is an inner "
            "product, not a distance."
        )


def _tolerance(raw: np.ndarray) -> float:
    return _SINGLE_ERROR if raw.dtype.kind == "f" and raw.itemsize < 8 else _DOUBLE_ERROR
