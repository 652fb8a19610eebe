"""Choosing the feature space from the rows that `fit` sets aside."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.models.maps import rivals
from certify.models.maps.custom import PROBE_ROWS
from certify.models.space_keys import PARAMETERS, space_of
from certify.record.fit import Candidate
from certify.scoring.maps import MAPS
from certify.training.spaces import auto, centres, explicit
from certify.training.spaces.bandwidth import MEDIAN_ROWS, default_gamma
from certify.training.spaces.options import SpaceOptions
from certify.training.spaces.whitening import preparation_arrays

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
    origin: bool = True  # whether the corrector takes origin rows


def learn_space(
    options: SpaceOptions,
    support: Floats,
    groups: Integers | None,
    reference: Floats,
    reference_labels: Integers | None,
    origin: Floats,
    retention: float,
    seed: int,
    *,
    label_names: tuple[str, ...] = (),
    counter: Floats | None = None,
) -> Learned:
    """The space that the options ask for.

    The caller ensures that `reference` is in random order, holds `origin`, and shares no row
    with those that calibrate or measure the corrector. `label_names` spell the codes in
    `reference_labels`. `counter` holds counter-examples, which `rivals` and `contrast` use.
    """
    width = support.shape[1]
    if options.map_name == "fitted":
        return _from_fitted(options, width)
    support, reference = support.astype(np.float64), reference.astype(np.float64)
    counter = support[:0] if counter is None else counter.astype(np.float64)
    groups = np.zeros(len(support), np.int32) if groups is None else groups
    probe = np.concatenate([support[:PROBE_ROWS], origin[:PROBE_ROWS]])
    learned = Learned({})
    if options.map_name == "custom":
        # Nothing shows which rows a callable map was trained on.
        learned = Learned({"map": "custom", "custom_rows": probe}, options.map, True, True)
        embed = space_of(learned.arrays | {"kernel": "linear"}, width, options.map).embed
        support, reference, counter = embed(support), embed(reference), embed(counter)
    elif options.kernel_name == "custom":
        learned = Learned({"custom_rows": probe}, options.kernel)
    narrowing = 1.0
    if options.kernel_name == "auto":
        choice = auto.choose(options, support, groups, reference, reference_labels, retention, seed)
        kernel, narrowing, scale, whiten, _ = choice.setting
        options = replace(options, kernel=kernel, scale=scale, whiten=whiten)
        learned = learned._replace(
            saw_support=learned.saw_support or choice.saw_support,
            candidates=choice.candidates,
            warnings=choice.warnings,
            origin=choice.setting.takes_origin,
        )
    preparation = preparation_arrays(reference, scale=options.scale, whiten=options.whiten)
    prepare = space_of(preparation | {"kernel": "linear"}, support.shape[1]).embed
    name = options.kernel_name
    arrays = learned.arrays | preparation | {"kernel": name, **options.parameters}
    if name in rivals.KERNELS:
        rows, rejected = prepare(reference), prepare(counter)
        found = centres.rival_arrays(
            name, rows, reference_labels, label_names, rejected, whitened=options.whiten
        )
        arrays, learned = found | arrays, learned._replace(origin=False)  # the centres do its work
    elif name in PARAMETERS and options.sigma is None and options.gamma is None:
        gamma, saw_support = _gamma(options, prepare(support), prepare(reference[:MEDIAN_ROWS]))
        arrays["gamma"] = narrowing * gamma
        learned = learned._replace(saw_support=learned.saw_support or saw_support)
    if name == "polynomial":
        arrays.setdefault("degree", _DEGREE)
    learned = learned._replace(arrays=arrays)
    if options.map_name == "nystroem":
        landmarks = explicit.choose_landmarks(support, groups, origin, options.features, seed)
        space = space_of(learned.arrays, width)
        arrays = explicit.nystroem_arrays(space.kernel, space.embed(landmarks))
        return learned._replace(arrays=learned.arrays | arrays, saw_support=True)
    if options.map_name in MAPS:
        space = space_of(learned.arrays, width)
        arrays = explicit.random_map_arrays(space.kernel, width, options.features, seed)
        # The map's keys give the bandwidth as γ.
        kept = {key: value for key, value in learned.arrays.items() if key != "sigma"}
        return learned._replace(arrays=kept | arrays)
    return learned


def _from_fitted(options: SpaceOptions, width: int) -> Learned:
    arrays, saw_rows = explicit.fitted_map_arrays(options.map, width)
    if options.kernel_name not in ("auto", "linear", arrays["kernel"]):
        raise InputError(
            f"The fitted map approximates the {arrays['kernel']} kernel, but `kernel` is "
            f"{options.kernel_name}. Leave `kernel` out."
        )
    return Learned(arrays, saw_support=saw_rows, saw_legacy=saw_rows)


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
