"""What the user asks of the feature space, checked before any row is read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from certify import limits
from certify.errors import InputError
from certify.fields import Fields
from certify.files.values import as_integer
from certify.space_keys import ALIASES, KERNEL_KEYS, KERNELS, NORMS, PARAMETERS, read_degree

# The kernels that each map approximates.
MAPS = {
    "fourier": ("gaussian",),
    "sketch": ("polynomial",),
    "nystroem": ("gaussian", "laplacian", "polynomial"),
}


@dataclass(frozen=True)
class SpaceOptions:
    """The flags of `fit` that shape the feature space. Names are stored in their canonical form.

    >>> SpaceOptions(kernel="RBF", sigma=2).kernel
    'gaussian'
    """

    kernel: Any = "linear"
    sigma: float | None = None
    gamma: float | None = None
    norm: str | None = None
    degree: int | None = None
    coef0: float | None = None
    whiten: bool = False
    scale: bool = False
    map: Any = None
    features: int | None = None

    def __post_init__(self) -> None:
        for name, value in _canonical(vars(self)).items():
            object.__setattr__(self, name, value)
        self._check_parameters()
        self._check_map()

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's parameters that were given."""
        return {key: vars(self)[key] for key in KERNEL_KEYS[1:] if vars(self)[key] is not None}

    def _check_parameters(self) -> None:
        for key in self.parameters:
            if key not in PARAMETERS.get(self.kernel, ()):
                takers = " or ".join(name for name in KERNELS if key in PARAMETERS[name])
                raise InputError(
                    f"--{key} has no meaning with --kernel {self.kernel}. "
                    f"Leave it out, or use --kernel {takers}."
                )
        if self.sigma is not None and self.gamma is not None:
            raise InputError("--sigma and --gamma both set the bandwidth. Give only one.")

    def _check_map(self) -> None:
        if self.map is None and self.features is not None:
            raise InputError("--features is the size of an explicit map. Give --map too.")
        if self.map is not None and self.kernel not in MAPS[self.map]:
            raise InputError(
                f"--map {self.map} does not approximate --kernel {self.kernel}. "
                f"Use --kernel {' or '.join(MAPS[self.map])}, or leave --map out."
            )


def _canonical(options: dict[str, Any]) -> dict[str, Any]:
    given = {f"--{key}": value for key, value in options.items() if value is not None}
    fields = Fields(given, given)
    kernel = fields.choice("--kernel", (*KERNELS, "auto", *ALIASES)) or "linear"
    for flag in ("whiten", "scale"):
        if not isinstance(options[flag], bool | np.bool_):
            raise InputError(f"`{flag}` is {options[flag]!r}. Give True or False.")
    return {
        "kernel": ALIASES.get(kernel, kernel),
        "sigma": fields.positive("--sigma"),
        "gamma": fields.positive("--gamma"),
        "norm": fields.choice("--norm", NORMS),
        "degree": read_degree(fields, "--degree"),
        "coef0": fields.positive("--coef0", zero=True),
        "map": fields.choice("--map", MAPS),
        "features": _features(options["features"]),
    }


def _features(value: object) -> int | None:
    if value is None:
        return None
    count = as_integer(value, "--features")
    if count < 1:
        raise InputError(f"--features is {count}. Give a whole number that is 1 or more.")
    limits.require_at_most("--features", count, limits.MAP_FEATURES, "Use the exact kernel.")
    return count
