"""The keys of a model that describe its feature space.

Rows pass through the user's own map, scaling, whitening, and last the kernel or an explicit map
that stands for it.
"""

import math
from collections.abc import Mapping
from typing import Any, cast

from certify.base import limits
from certify.base.errors import InputError
from certify.files.values import as_integer
from certify.models.fields import Fields
from certify.models.maps import custom as own
from certify.models.maps import explicit, rivals
from certify.models.maps.stored import Stored
from certify.scoring.kernels import Cosine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from certify.scoring.maps import MAPS, MappedSpace
from certify.scoring.maps.scaling import Scale
from certify.scoring.rivals import Contrast, Rivals
from certify.scoring.space import Affine, Space, Step

KERNELS = ("linear", "cosine", "polynomial", "gaussian", "laplacian", *rivals.KERNELS)
ALIASES = {"rbf": "gaussian", "poly": "polynomial"}
PARAMETERS = {
    "polynomial": ("degree", "gamma", "coef0"),
    "gaussian": ("sigma", "gamma"),
    "laplacian": ("sigma", "gamma", "norm"),
    "contrast": ("gamma",),
}
NORMS = ("l2", "l1")
KERNEL_KEYS = ("kernel", "sigma", "gamma", "norm", "degree", "coef0")
_SCALE, _WHITEN = ("scale_shift", "scale_factors"), ("whiten_shift", "whiten_matrix")
_ARRAYS = (*_SCALE, *_WHITEN, *explicit.KEYS, *rivals.KEYS, *own.KEYS)
KEYS = (*KERNEL_KEYS, "map", *_ARRAYS)


def read_space(fields: Fields, width: int, custom: Any = None) -> Space:
    """The space for rows of this width. `custom` is the user's own kernel or feature map."""
    name, map_name = _kernel_name(fields), fields.choice("map", (*MAPS, "custom"))
    _require_consistent(name, map_name, custom)
    stored = Stored(fields)
    before, notes, width = _first_steps(stored, width, custom, map_name)
    arrays: dict[str, Any] = {"kernel": name} | ({"map": map_name} if map_name else {})
    if name == "custom":
        kernel: Kernel = own.read_custom_kernel(
            stored, width, custom, Space(Linear(), before).embed
        )
    else:
        kernel = _read_kernel(fields, name)
        arrays |= vars(kernel)
    if map_name in MAPS:
        steps, note = _map_steps(stored, width, kernel, map_name)
        arrays |= _all_used(stored)
        return MappedSpace(kernel, (*before, *steps), True, (*notes, note), arrays, before)
    if name in rivals.KERNELS:
        last, note = rivals.read_rivals(stored, width)
        before, notes = (*before, *last), (*notes, note)
    return Space(kernel, before, False, notes, arrays | _all_used(stored))


def space_of(arrays: Mapping[str, Any], width: int, custom: Any = None) -> Space:
    """`read_space` for keys that are in memory."""
    return read_space(Fields(arrays, KEYS), width, custom)


def _kernel_name(fields: Fields) -> str:
    # "custom" is left out of the refusal's list, since a file alone cannot use it.
    if (fields.text("kernel") or "").casefold() == "custom":
        name = "custom"
    elif (chosen := fields.choice("kernel", (*KERNELS, *ALIASES))) is None:
        raise InputError(f"The model has no `kernel`. Give one of: {', '.join(KERNELS)}.")
    else:
        name = ALIASES.get(chosen, chosen)
    for key in KERNEL_KEYS[1:]:
        if key in fields and key not in PARAMETERS.get(name, ()):
            fields.warnings.append(f"`{key}` has no effect on the {name} kernel.")
    return name


def _require_consistent(kernel: str, map_name: str | None, custom: Any) -> None:
    if map_name is not None and kernel not in MAPS.get(map_name, KERNELS):
        raise InputError(
            f"`map` is {map_name}, which does not go with the {kernel} kernel. "
            "Keep both as `fit` wrote them, or run `fit` again."
        )
    if custom is not None and "custom" not in (kernel, map_name):
        raise InputError("The model uses no Python callable. Leave `custom` out.")


def _first_steps(
    stored: Stored, width: int, custom: Any, map_name: str | None
) -> tuple[tuple[Step, ...], tuple[str, ...], int]:
    """The steps before the kernel, their words, and the width that they leave."""
    steps: dict[str, Step] = {}
    if map_name == "custom":
        step = own.read_custom_map(stored, width, custom)
        steps[f"custom map to {step.features:,} features"], width = step, step.features
    if any(key in stored.fields for key in _SCALE):
        steps["scaled"] = Scale(*(stored.read(key, width) for key in _SCALE))
    if any(key in stored.fields for key in _WHITEN):
        shift = stored.read("whiten_shift", width)
        steps["whitened"] = Affine(shift, stored.read("whiten_matrix", width, width))
    return tuple(steps.values()), tuple(steps), width


def _map_steps(
    stored: Stored, width: int, kernel: Kernel, name: str | None
) -> tuple[tuple[Step, ...], str]:
    if name == "fourier":
        return explicit.read_fourier(stored, width)
    if name == "sketch":
        return explicit.read_sketch(stored, width, cast(Polynomial, kernel))
    return explicit.read_nystroem(stored, width, kernel)


def _all_used(stored: Stored) -> dict[str, Any]:
    for key in _ARRAYS:
        if key in stored.fields and key not in stored.arrays:
            raise InputError(
                f"The model has `{key}`, but not the `map` or `kernel` that it belongs to. "
                "Restore that key, or remove this one."
            )
    return stored.arrays


def _read_kernel(fields: Fields, name: str) -> Kernel:
    match name:
        case "gaussian":
            return Gaussian(_decay_rate(fields, name))
        case "laplacian":
            return Laplacian(_decay_rate(fields, name), fields.choice("norm", NORMS) or "l2")
        case "rivals":
            return Rivals()
        case "contrast":
            if (gamma := fields.positive("gamma")) is None:
                raise InputError("The contrast kernel needs `gamma`. Keep it as `fit` wrote it.")
            return Contrast(gamma)
        case "polynomial":
            coef0 = fields.positive("coef0", zero=True)  # below 0 there is no feature space
            gamma = fields.positive("gamma") or 1.0
            if (degree := read_degree(fields, "degree")) is None:
                raise InputError(
                    "The polynomial kernel needs `degree`. Give a whole number, such as 2."
                )
            return Polynomial(degree, gamma, 1.0 if coef0 is None else coef0)
    return Cosine() if name == "cosine" else Linear()


def _decay_rate(fields: Fields, name: str) -> float:
    sigma, gamma = fields.positive("sigma"), fields.positive("gamma")
    if sigma is None and gamma is not None:
        return gamma
    if sigma is None or gamma is not None:
        found = "neither" if sigma is None else "both"
        raise InputError(
            f"The {name} kernel needs exactly one of `sigma` and `gamma`, and has {found}."
        )
    gamma = 0.5 / sigma / sigma if name == "gaussian" else 1 / sigma
    if not 0 < gamma < math.inf:
        raise InputError(f"`sigma` is {sigma:g}, too extreme to compute with. Rescale the rows.")
    return gamma


def read_degree(fields: Fields, key: str) -> int | None:
    if key not in fields:
        return None
    degree = as_integer(fields.array(key), key)
    if degree < 1:
        raise InputError(f"`{key}` is {degree}. Give a whole number that is 1 or more.")
    limits.require_at_most(f"`{key}`", degree, limits.DEGREE, "Use a lower degree.")
    return degree
