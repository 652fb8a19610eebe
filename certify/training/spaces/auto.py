"""`--kernel auto`: rehearse the task in each candidate space, and take the best."""

from itertools import product
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.record.fit import Candidate
from certify.scoring.maps import MAPS
from certify.training.spaces.options import SpaceOptions
from certify.training.spaces.rehearsal import Rehearsal, Setting
from certify.training.spaces.trials import Trial, legacy_trials, support_trials
from certify.training.spaces.whitening import spreads

# Each kernel with its γ, as a multiple of the default.
_KERNELS = (
    ("linear", 1.0),
    ("cosine", 1.0),
    ("polynomial", 1.0),
    *(("gaussian", narrowing) for narrowing in (1.0, 4.0, 16.0, 64.0)),
    *(("laplacian", narrowing) for narrowing in (1.0, 4.0)),
)
_LEAST_REFERENCE = 20
_WIDEST_WHITENED = 4_096
_UNEVEN = 3  # scaling is tried where a tenth of the features are this much narrower than one
_TRIAL_FEATURES = 2_048  # wide rows get fewer trials
_LINEAR_BONUS = 0.003  # a linear corrector is so much faster that it wins a near tie


class Choice(NamedTuple):
    setting: Setting
    saw_support: bool = False
    candidates: tuple[Candidate, ...] = ()
    warnings: tuple[str, ...] = ()


def choose(
    options: SpaceOptions,
    support: Floats,
    groups: Integers,
    reference: Floats,
    labels: Integers | None,
    retention: float,
    seed: int,
) -> Choice:
    """The best setting, from float64 rows. The support's values are read only without labels."""
    settings, rng = _settings(options, reference), np.random.default_rng(seed)
    shots = int(np.median(np.bincount(groups)))
    trials = [] if labels is None else _usable(legacy_trials(reference, labels, shots, rng))
    saw_support = not trials
    trials = trials or _usable(support_trials(reference, support, groups, rng))
    figures = _compare(settings, trials[: max(1, _TRIAL_FEATURES // support.shape[1])], retention)
    if not figures:
        warning = (
            f"--kernel auto had nothing to compare on, and took {settings[0].name}. It needs "
            f"{_LEAST_REFERENCE} distinct legacy rows beyond those that calibrate θ, and either "
            "legacy labels or two examples of a new class."
        )
        return Choice(settings[0], warnings=(warning,))
    best = max(figures, key=lambda s: figures[s][0] + _LINEAR_BONUS * (s.kernel == "linear"))
    candidates = tuple(
        Candidate(
            name=setting.name,
            recall=recall,
            quasi_orthogonality=orthogonality,
            separability=separability,
            effective_dimension=dimension,
            chosen=setting == best,
        )
        for setting, (recall, orthogonality, separability, dimension) in figures.items()
    )
    return Choice(best, saw_support, tuple(sorted(candidates, key=lambda c: -c.recall)))


def _settings(options: SpaceOptions, reference: Floats) -> list[Setting]:
    """The candidates that the other options leave open, the simplest first."""
    spread = spreads(reference)
    spread = spread[spread > 0]
    uneven = len(spread) and spread.max() > _UNEVEN * np.quantile(spread, 0.1, method="lower")
    scales = [True] if options.scale else [False, True][: 1 + bool(uneven)]
    narrow = reference.shape[1] <= _WIDEST_WHITENED
    whitens = [True] if options.whiten else [False, True][: 1 + narrow]
    allowed = MAPS.get(options.map_name or "")
    return [
        Setting(kernel, narrowing, scale, whiten)
        for scale, whiten, (kernel, narrowing) in product(scales, whitens, _KERNELS)
        if allowed is None or kernel in allowed
    ]


def _usable(trials: list[Trial]) -> list[Trial]:
    return [
        trial
        for trial in trials
        if len(trial.training) + len(trial.traffic) >= _LEAST_REFERENCE
        and spreads(trial.training).any()
    ]


def _compare(
    settings: list[Setting], trials: list[Trial], retention: float
) -> dict[Setting, list[float]]:
    """Each setting's four figures, averaged over the trials; one that fails anywhere is dropped."""
    figures: dict[Setting, list[list[float]]] = {setting: [] for setting in settings}
    preparations = dict.fromkeys((s.scale, s.whiten) for s in settings)
    with np.errstate(all="ignore"):
        for trial, (scale, whiten) in product(trials, preparations):
            rehearsal = Rehearsal(trial, scale=scale, whiten=whiten)
            for setting in settings:
                if (setting.scale, setting.whiten) == (scale, whiten):
                    figures[setting].append(rehearsal.figures(setting, retention))
    return {
        setting: [float(f"{mean:.4g}") for mean in np.mean(rows, axis=0)]
        for setting, rows in figures.items()
        if rows and np.isfinite(rows).all()
    }
