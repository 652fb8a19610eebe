"""What the user asks of the feature space, checked before any row is read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.values import as_integer
from certify.models.fields import Fields
from certify.models.maps import rivals
from certify.models.maps.stored import require_features
from certify.models.space_keys import ALIASES, KERNEL_KEYS, KERNELS, NORMS, PARAMETERS, read_degree
from certify.scoring.maps import MAPS


@dataclass(frozen=True)
class SpaceOptions:
    """The flags of `fit` that shape the feature space. Names are stored in their canonical form.

    `kernel` is a name or a callable(X, Y). `map` is a name, a callable(X), or a fitted
    RBFSampler, PolynomialCountSketch or Nystroem.

    >>> SpaceOptions(kernel="RBF", sigma=2).kernel
    'gaussian'
    """

    kernel: Any = "auto"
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
        if self.map_name == "fitted":
            self._check_fitted_map()
        else:
            self._check_parameters()
            self._check_map()

    @property
    def kernel_name(self) -> str:
        return "custom" if callable(self.kernel) else self.kernel

    @property
    def map_name(self) -> str | None:
        if self.map is None or isinstance(self.map, str):
            return self.map
        return "custom" if callable(self.map) else "fitted"

    @property
    def parameters(self) -> dict[str, Any]:
        """The kernel's parameters that were given."""
        return {key: vars(self)[key] for key in KERNEL_KEYS[1:] if vars(self)[key] is not None}

    @property
    def learns_from_rows(self) -> bool:
        """Whether the space gets better with many legacy rows to learn from."""
        return self.whiten or self.kernel_name in ("auto", *rivals.KERNELS)

    def _check_parameters(self) -> None:
        for key in self.parameters:
            if key not in PARAMETERS.get(self.kernel_name, ()):
                takers = " or ".join(name for name, keys in PARAMETERS.items() if key in keys)
                raise InputError(
                    f"--{key} has no meaning with --kernel {self.kernel_name}. "
                    f"Leave it out, or use --kernel {takers}."
                )
        if self.sigma is not None and self.gamma is not None:
            raise InputError("--sigma and --gamma both set the bandwidth. Give only one.")

    def _check_map(self) -> None:
        if self.map_name == self.kernel_name == "custom":
            raise InputError("The kernel and the map are both callables. Join them into one.")
        if self.map_name not in MAPS:
            if self.features is not None:
                raise InputError(
                    f"--features is the size of a map. Give --map {'|'.join(MAPS)} too."
                )
        elif self.kernel_name not in (*MAPS[self.map], "auto"):
            raise InputError(
                f"--map {self.map} does not approximate --kernel {self.kernel_name}. "
                f"Use --kernel {' or '.join(MAPS[self.map])}, or leave --map out."
            )

    def _check_fitted_map(self) -> None:
        others = [*self.parameters, *(k for k in ("whiten", "scale", "features") if vars(self)[k])]
        if others:
            raise InputError(
                f"A fitted map has its own settings and takes raw rows, so `{others[0]}` cannot "
                "apply. Leave it out, or give the map by name and let certify fit it."
            )


def _canonical(options: dict[str, Any]) -> dict[str, Any]:
    given = {f"--{key}": value for key, value in options.items() if value is not None}
    fields = Fields(given, given)
    for flag in ("whiten", "scale"):
        if not isinstance(options[flag], bool | np.bool_):
            raise InputError(f"`{flag}` is {options[flag]!r}. Give True or False.")
    canonical: dict[str, Any] = {
        "sigma": fields.positive("--sigma"),
        "gamma": fields.positive("--gamma"),
        "norm": fields.choice("--norm", NORMS),
        "degree": read_degree(fields, "--degree"),
        "coef0": fields.positive("--coef0", zero=True),
    }
    if not callable(options["kernel"]):
        kernel = fields.choice("--kernel", (*KERNELS, "auto", *ALIASES)) or "auto"
        canonical["kernel"] = ALIASES.get(kernel, kernel)
    if not (callable(options["map"]) or hasattr(options["map"], "transform")):
        canonical["map"] = fields.choice("--map", MAPS)
    if options["features"] is not None:
        count = as_integer(options["features"], "--features")
        canonical["features"] = require_features("--features", count)
    return canonical
