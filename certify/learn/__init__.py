"""Choosing the feature space from the rows that `fit` sets aside."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certify.arrays import Floats, Integers
from certify.errors import InputError
from certify.learn import auto, explicit
from certify.learn.bandwidth import default_gamma
from certify.learn.options import SpaceOptions
from certify.learn.whitening import preparation_arrays
from certify.maps import MAPS
from certify.maps.custom import PROBE_ROWS
from certify.provenance import Candidate
from certify.space_keys import PARAMETERS, space_of

__all__ = ["Learned", "SpaceOptions", "learn_space"]

_DEGREE = 2


class Learned(NamedTuple):
    """`arrays` and `custom` are what `space_keys.read_space` takes.

    `saw_legacy` says that legacy rows beyond the reference may have shaped the space.
    """

    arrays: dict[str, Any]
    custom: Any = None
    saw_support: bool = False
    saw_legacy: bool = False
    candidates: tuple[Candidate, ...] = ()
    warnings: tuple[str, ...] = ()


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
    """The space that the options ask for.

    The caller ensures that `reference` is in random order, holds `origin`, and shares no row
    with those that calibrate or measure the corrector.
    """
    width = support.shape[1]
    if options.map_name == "fitted":
        return _from_fitted(options, width)
    support, reference = support.astype(np.float64), reference.astype(np.float64)
    probe = np.concatenate([support[:PROBE_ROWS], origin[:PROBE_ROWS]])
    learned = Learned({})
    if options.map_name == "custom":
        # Nothing shows which rows a callable map was trained on.
        learned = Learned({"map": "custom", "custom_rows": probe}, options.map, True, True)
        embed = space_of(learned.arrays | {"kernel": "linear"}, width, options.map).embed
        support, reference = embed(support), embed(reference)
    elif options.kernel_name == "custom":
        learned = Learned({"custom_rows": probe}, options.kernel)
    narrowing = 1.0
    if options.kernel_name == "auto":
        choice = auto.choose(options, support, groups, reference, reference_labels, retention, seed)
        kernel, narrowing, scale, whiten = choice.setting
        options = replace(options, kernel=kernel, scale=scale, whiten=whiten)
        learned = learned._replace(
            saw_support=learned.saw_support or choice.saw_support,
            candidates=choice.candidates,
            warnings=choice.warnings,
        )
    return _completed(learned, options, narrowing, support, reference, seed)


def _from_fitted(options: SpaceOptions, width: int) -> Learned:
    arrays, saw_rows = explicit.fitted_map_arrays(options.map, width)
    if options.kernel_name not in ("linear", arrays["kernel"]):
        raise InputError(
            f"The fitted map approximates the {arrays['kernel']} kernel, but `kernel` is "
            f"{options.kernel_name}. Leave `kernel` out."
        )
    return Learned(arrays, saw_support=saw_rows, saw_legacy=saw_rows)


def _completed(
    learned: Learned,
    options: SpaceOptions,
    narrowing: float,
    support: Floats,
    reference: Floats,
    seed: int,
) -> Learned:
    """Add the preparation, the kernel and the explicit map, in that order."""
    width, saw_support = support.shape[1], learned.saw_support
    preparation = preparation_arrays(reference, scale=options.scale, whiten=options.whiten)
    prepare = space_of(preparation | {"kernel": "linear"}, width).embed
    arrays = learned.arrays | preparation | {"kernel": options.kernel_name, **options.parameters}
    if options.kernel_name in ("linear", "cosine"):
        return learned._replace(arrays=arrays)
    support, reference = prepare(support), prepare(reference)
    if options.kernel_name in PARAMETERS and options.sigma is None and options.gamma is None:
        gamma, needed_support = _gamma(options, support, reference)
        arrays["gamma"], saw_support = narrowing * gamma, saw_support or needed_support
    if options.kernel_name == "polynomial":
        arrays.setdefault("degree", _DEGREE)
    if options.map_name in MAPS:
        kernel = space_of(arrays, width).kernel
        features = options.features or explicit.FEATURES[options.map]
        if options.map == "nystroem":
            landmarks = explicit.choose_landmarks(support, reference, features, seed)
            arrays, saw_support = arrays | explicit.nystroem_arrays(kernel, landmarks), True
        else:
            arrays |= explicit.random_map_arrays(kernel, width, features, seed)
    return learned._replace(arrays=arrays, saw_support=saw_support)


def _gamma(options: SpaceOptions, support: Floats, reference: Floats) -> tuple[float, bool]:
    """The default γ, and whether the reference rows were too few to give it without the support."""
    if gamma := default_gamma(options.kernel, reference, options.norm):
        return gamma, False
    if gamma := default_gamma(options.kernel, np.concatenate([support, reference]), options.norm):
        return gamma, True
    raise InputError(
        "The rows give no default bandwidth: they are all alike, or too extreme to square. "
        "Give --gamma, or rescale the rows."
    )
