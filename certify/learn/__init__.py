"""Choosing the feature space from the rows that `fit` sets aside."""

from typing import Any, NamedTuple

import numpy as np

from certify.arrays import Floats, Integers
from certify.errors import InputError
from certify.learn.options import SpaceOptions
from certify.provenance import Candidate

__all__ = ["Learned", "SpaceOptions", "learn_space"]


class Learned(NamedTuple):
    """`arrays` and `custom` are what `space_keys.read_space` takes.

    `saw_legacy` says that legacy rows beyond the reference may have shaped the space.
    """

    arrays: dict[str, Any]
    custom: Any = None
    saw_support: bool = False
    saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()


def learn_space(
    options: SpaceOptions,
    support: Floats,
    groups: Integers | None,
    reference: Floats,
    reference_labels: Integers | None,
    origin: Floats,
    retention: float,
    seed: int,
) -> Learned:
    arrays = {"kernel": options.kernel, **options.parameters}
    if options.kernel == "polynomial":
        arrays.setdefault("degree", 2)
    if options.kernel in ("linear", "cosine") or "sigma" in arrays or "gamma" in arrays:
        return Learned(arrays)
    saw_support = len(reference) < 2
    rows = (np.concatenate([reference, support]) if saw_support else reference).astype(np.float64)
    if options.kernel == "polynomial":
        size = np.square(rows).sum(axis=1).mean()
    else:
        size = 2 * rows.var(axis=0).sum()
    if not size > 0:
        raise InputError("The legacy rows are all alike, so give the bandwidth with --gamma.")
    gamma = float(size**-0.5 if options.kernel == "laplacian" else 1 / size)
    return Learned(arrays | {"gamma": gamma}, saw_support=saw_support)
