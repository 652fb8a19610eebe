"""Checking that a callable is a kernel or a map, and the one that a model was made with."""

from collections.abc import Callable
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.files.values import as_rows
from certify.models.maps.stored import Stored
from certify.scoring.maps.custom import (
    CustomKernel,
    CustomMap,
    checked_values,
    raw_values,
)
from certify.scoring.roundoff import Rounded, norms_above

KEYS = ("custom_rows", "custom_values")
PROBE_ROWS = 8  # from the support, and as many from the origin
_TESTED_ROWS = 128  # likewise
_DOUBLE_ERROR, _SINGLE_ERROR = 2.0**-24, 2.0**-16


def read_custom_map(stored: Stored, width: int, function: Any) -> CustomMap:
    _require_callable(function, "feature map")
    probe = _probe_rows(stored, width)
    raw = raw_values(function, "feature map", probe)
    tolerance, features = _tolerance(raw), raw.shape[1]
    limits.require_at_most("The feature map's width", features, limits.FEATURES, "Give fewer.")
    values = checked_values(function, "feature map", probe)
    step = CustomMap(function, tolerance, float(norms_above(values).mean()), features)
    allowed = 2 * step.apply(Rounded.exact(probe)).error[:, None]
    alone = [checked_values(function, "feature map", row[None], columns=features) for row in probe]
    _require_repeatable(np.concatenate(alone), values, allowed, "feature map")
    _require_same(stored, values, allowed, "feature map")
    return step


def read_custom_kernel(
    stored: Stored, width: int, function: Any, prepare: Callable[[Floats], Floats]
) -> CustomKernel:
    """`prepare` applies the steps that come before the kernel."""
    _require_callable(function, "kernel")
    probe = prepare(_probe_rows(stored, width))
    values = checked_values(function, "kernel", probe, probe)
    tolerance = _tolerance(raw_values(function, "kernel", probe, probe))
    kernel = CustomKernel(function, tolerance, float(np.abs(values).max()))
    allowed = 2 * tolerance * kernel.size
    alone = [checked_values(function, "kernel", row[None], probe) for row in probe]
    _require_repeatable(np.concatenate(alone), values, allowed, "kernel")
    _require_same(stored, values, allowed, "kernel")
    rows = np.concatenate([probe, prepare(_first_rows(stored, width, _TESTED_ROWS))])
    _require_inner_product(kernel.gram(rows, rows), tolerance)
    return kernel


def _require_callable(function: Any, what: str) -> None:
    if not callable(function):
        raise InputError(
            f"The model uses a Python callable as its {what}, and a file never stores one. "
            "Read it in Python, with certify.load(path, custom=the_callable). "
            "It is served from Python only, and cannot be exported."
        )


def _first_rows(stored: Stored, width: int, count: int) -> Floats:
    keys = [key for key in ("support", "origin") if key in stored.fields]
    parts = [as_rows(stored.fields.array(key), key, width)[:count] for key in keys]
    return np.concatenate([np.empty((0, width)), *parts])


def _probe_rows(stored: Stored, width: int) -> Floats:
    if any(key in stored.fields for key in KEYS):
        return stored.read("custom_rows", None, width)
    return stored.arrays.setdefault("custom_rows", _first_rows(stored, width, PROBE_ROWS))


def _require_repeatable(alone: Floats, together: Floats, allowed: Any, what: str) -> None:
    if (np.abs(alone - together) > allowed).any():
        raise InputError(
            f"The {what} gives a row other values alone than among other rows. It must not be "
            "random, nor learn from the rows that it is given. If it computes in float32, let it "
            "return float32, which is allowed more rounding."
        )


def _require_same(stored: Stored, values: Floats, allowed: Any, what: str) -> None:
    if "custom_values" not in stored.fields:
        stored.arrays["custom_values"] = values
        return
    saved = stored.arrays["custom_values"] = as_rows(
        stored.fields.array("custom_values"), "custom_values"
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
