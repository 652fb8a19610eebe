"""Reading a model's feature space, from the kernels and maps that are registered.

Rows pass through the user's own map, scaling, whitening, and last the kernel or an explicit map
that stands for it.
"""

from collections.abc import Mapping
from typing import Any

from certify.base.errors import InputError
from certify.scoring import custom as own
from certify.scoring import rivals
from certify.scoring.fields import Fields
from certify.scoring.kernels import KERNELS, Kernel, Linear
from certify.scoring.maps import MAPS, approximated_by
from certify.scoring.space import Affine, Scale, Space, Step

_SCALE, _WHITEN = ("scale_shift", "scale_factors"), ("whiten_shift", "whiten_matrix")
_MAP_KEYS = (key for each in MAPS.values() for key in each.keys)
_ARRAYS = (*_SCALE, *_WHITEN, *_MAP_KEYS, *rivals.KEYS, *own.KEYS)


def kernel_parameters() -> tuple[str, ...]:
    return tuple(dict.fromkeys(key for kind in KERNELS.values() for key in kind.parameters))


def space_keys() -> tuple[str, ...]:
    return "kernel", *kernel_parameters(), "map", *_ARRAYS


def kernel_named(fields: Fields, key: str, *others: str) -> str | None:
    """The kernel that `key` names, by its own name, or else one of the `others`."""
    aliases = {alias: kind.name for kind in KERNELS.values() for alias in kind.aliases}
    chosen = fields.choice(key, (*KERNELS, *others, *aliases))
    return chosen and aliases.get(chosen, chosen)


def read_space(fields: Fields, width: int, custom: Any = None) -> Space:
    """The space for rows of this width. `custom` is the user's own kernel or feature map."""
    name, map_name = _kernel_name(fields), fields.choice("map", (*MAPS, "custom"))
    _require_consistent(name, map_name, custom)
    before, notes, width = _first_steps(fields, width, custom, map_name)
    arrays: dict[str, Any] = {"kernel": name} | ({"map": map_name} if map_name else {})
    kernel: Kernel
    if name == "custom":
        kernel = own.read_custom_kernel(fields, width, custom, Space(Linear(), before).embed)
    else:
        kernel = KERNELS[name].read(fields)
        arrays |= vars(kernel)
    if map_name in MAPS:
        steps, note = MAPS[map_name].read(fields, width, kernel)
        arrays |= _all_used(fields)
        return Space(kernel, (*before, *steps), True, (*notes, note), arrays, before)
    if name in rivals.KERNELS:
        last, note = rivals.read_rivals(fields, width)
        before, notes = (*before, *last), (*notes, note)
    return Space(kernel, before, False, notes, arrays | _all_used(fields))


def space_of(arrays: Mapping[str, Any], width: int, custom: Any = None) -> Space:
    """`read_space` for keys that are in memory."""
    return read_space(Fields(arrays, space_keys()), width, custom)


def _kernel_name(fields: Fields) -> str:
    # "custom" is left out of the refusal's list, since a file alone cannot use it.
    is_custom = (fields.text("kernel") or "").casefold() == "custom"
    if not (name := "custom" if is_custom else kernel_named(fields, "kernel")):
        raise InputError(f"The model has no `kernel`. Give one of: {', '.join(KERNELS)}.")
    for key in kernel_parameters():
        if key in fields and key not in KERNELS.get(name, Kernel).parameters:
            fields.warnings.append(f"`{key}` has no effect on the {name} kernel.")
    return name


def _require_consistent(kernel: str, map_name: str | None, custom: Any) -> None:
    if map_name and kernel not in (approximated_by(map_name) if map_name in MAPS else KERNELS):
        raise InputError(
            f"`map` is {map_name}, which does not go with the {kernel} kernel. "
            "Keep both as `fit` wrote them, or run `fit` again."
        )
    if custom is not None and "custom" not in (kernel, map_name):
        raise InputError("The model uses no Python callable. Leave `custom` out.")


def _first_steps(
    fields: Fields, width: int, custom: Any, map_name: str | None
) -> tuple[tuple[Step, ...], tuple[str, ...], int]:
    """The steps before the kernel, their words, and the width that they leave."""
    steps: dict[str, Step] = {}
    if map_name == "custom":
        step = own.read_custom_map(fields, width, custom)
        steps[f"custom map to {step.features:,} features"], width = step, step.features
    if any(key in fields for key in _SCALE):
        steps["scaled"] = Scale(*(fields.keep(key, width) for key in _SCALE))
    if any(key in fields for key in _WHITEN):
        shift = fields.keep("whiten_shift", width)
        steps["whitened"] = Affine(shift, fields.keep("whiten_matrix", width, width))
    return tuple(steps.values()), tuple(steps), width


def _all_used(fields: Fields) -> dict[str, Any]:
    for key in _ARRAYS:
        if key in fields and key not in fields.kept:
            raise InputError(
                f"The model has `{key}`, but not the `map` or `kernel` that it belongs to. "
                "Restore that key, or remove this one."
            )
    return fields.kept
