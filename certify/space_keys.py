"""The keys of a model that describe its feature space."""

import math
from typing import Any

from certify import limits
from certify.errors import InputError
from certify.fields import Fields
from certify.files.values import as_integer
from certify.kernels import Cosine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from certify.space import Space

KERNELS = ("linear", "cosine", "polynomial", "gaussian", "laplacian")
ALIASES = {"rbf": "gaussian", "poly": "polynomial"}
PARAMETERS = {
    "linear": (),
    "cosine": (),
    "polynomial": ("degree", "gamma", "coef0"),
    "gaussian": ("sigma", "gamma"),
    "laplacian": ("sigma", "gamma", "norm"),
}
NORMS = ("l2", "l1")
KERNEL_KEYS = ("kernel", "sigma", "gamma", "norm", "degree", "coef0")
KEYS = KERNEL_KEYS


def read_space(fields: Fields, width: int, custom: Any = None) -> Space:
    """The space for rows of this width. `custom` is the user's own kernel or feature map."""
    kernel = read_kernel(fields)
    return Space(kernel, arrays={"kernel": kernel.name, **vars(kernel)})


def read_kernel(fields: Fields) -> Kernel:
    name = fields.choice("kernel", (*KERNELS, *ALIASES))
    if name is None:
        raise InputError(f"The model has no `kernel`. Give one of: {', '.join(KERNELS)}.")
    name = ALIASES.get(name, name)
    for key in KERNEL_KEYS[1:]:
        if key in fields and key not in PARAMETERS[name]:
            fields.warnings.append(f"`{key}` has no effect on the {name} kernel.")
    match name:
        case "gaussian":
            return Gaussian(_decay_rate(fields, name))
        case "laplacian":
            return Laplacian(_decay_rate(fields, name), fields.choice("norm", NORMS) or "l2")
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
