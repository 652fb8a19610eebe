"""`--kernel auto`: rehearse the task in each candidate space, and take the best."""

import math
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.models.maps import rivals
from certify.record.fit import Candidate
from certify.scoring.maps import MAPS
from certify.training.spaces.options import SpaceOptions
from certify.training.spaces.rehearsal import Rehearsal, Setting
from certify.training.spaces.trials import Trial, legacy_trials, support_trials
from certify.training.spaces.whitening import WIDEST_UNASKED, spreads

# Each kernel with its γ, as a multiple of the default. A map must have its own kernels.
_GAUSSIANS = (("gaussian", 1.0), ("gaussian", 4.0), ("gaussian", 16.0))
_KERNELS = (("linear", 1.0), ("rivals", 1.0), ("contrast", 1.0), *_GAUSSIANS)
_MAPPED_KERNELS = (("polynomial", 1.0), *_GAUSSIANS)
_LEAST_REFERENCE = 20
_UNEVEN = 3  # scaling is tried where a tenth of the features are this much narrower than one
_TRIAL_FEATURES = 2_048  # wide rows get fewer trials
_LINEAR_BONUS = 0.003  # a linear corrector is so much faster that it wins a near tie
# Head starts, in tested rows, for the kernels that are usually best on each kind of legacy rows.
_ON_CLUMPS, _ON_ONE_CLOUD = {"contrast": 0.5, "rivals": 0.25}, {"linear": 1.0}
_HANDICAP = 0.1  # likewise for whitening, which adds noise where it does not help
_CLUMPED = 0.85  # the squared distance to a neighbour, as a share of that in a normal cloud
_CLUMP_ROWS = 600
_FEWEST_FEATURES = 8  # a sphere of fewer has no room to set a far class apart from near ones
_ABOVE_CHANCE = 0.1  # labels that gain less recall than this do not describe the rows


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
    """The best setting, from float64 rows. The support's values are read only if labels fail."""
    settings, rng = _settings(options, reference), np.random.default_rng(seed)
    shots = int(np.median(np.bincount(groups)))
    trials = [] if labels is None else _usable(legacy_trials(reference, labels, shots, rng))
    figures = _compare(settings, trials, retention)
    saw_support = not figures or not _beats_chance(figures, trials, retention)
    if saw_support:
        trials = _usable(support_trials(reference, support, groups, rng))
        figures = _compare(settings, trials, retention)
    if not figures and len(reference) >= _LEAST_REFERENCE and _is_clumped(reference, rng):
        # One example cannot rehearse, so the usual winner on such rows is taken.
        return Choice(next((s for s in settings if s.kernel == "contrast"), settings[0]))
    if not figures:
        warning = (
            f"There was nothing to compare kernels on, so it is {settings[0].name}. That takes "
            f"{_LEAST_REFERENCE} distinct legacy rows beyond those that calibrate θ, and either "
            "legacy labels that follow the rows' classes or two examples of a new class."
        )
        return Choice(settings[0], warnings=(warning,))

    rivalled = any(setting.kernel in rivals.KERNELS for setting in settings)
    head_starts = _ON_CLUMPS if rivalled and _is_clumped(reference, rng) else _ON_ONE_CLOUD

    def merit(setting: Setting) -> float:
        head_start = (head_starts.get(setting.kernel, 0) - _HANDICAP * setting.whiten) / _tested(
            trials
        )
        return figures[setting][0] + head_start + _LINEAR_BONUS * (setting.kernel == "linear")

    best = max(figures, key=merit)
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
    narrow = reference.shape[1] <= WIDEST_UNASKED
    whitens = [True] if options.whiten else [False, True][: 1 + narrow]
    allowed = MAPS.get(options.map_name or "")
    kernels = [pair for pair in _MAPPED_KERNELS if pair[0] in allowed] if allowed else _KERNELS
    if reference.shape[1] < _FEWEST_FEATURES:
        kernels = [pair for pair in kernels if pair[0] not in rivals.KERNELS]
    return [
        Setting(kernel, narrowing, scale, whiten, bool(allowed))
        for scale, whiten, (kernel, narrowing) in product(scales, whitens, kernels)
    ]


def _usable(trials: list[Trial]) -> list[Trial]:
    usable = [
        trial
        for trial in trials
        if len(trial.training) + len(trial.traffic) >= _LEAST_REFERENCE
        and 0 < spreads(trial.training).max() < math.inf
    ]
    return usable and usable[: max(1, _TRIAL_FEATURES // usable[0].training.shape[1])]


def _is_clumped(reference: Floats, rng: np.random.Generator) -> bool:
    """Whether rows lie nearer their neighbours than in a normal cloud of the same covariance."""

    def gap(rows: Floats) -> float:
        products = rows @ rows.T
        squares = products.diagonal()[:, None] + products.diagonal() - 2 * products
        squares[squares < 1e-9 * squares.mean()] = np.inf  # a row's copies are not its neighbours
        return float(np.median(squares.min(axis=1)))

    near = reference[:_CLUMP_ROWS] - reference[:_CLUMP_ROWS].mean(axis=0)
    normal = rng.normal(size=(len(near), len(near))) @ near / math.sqrt(len(near))
    with np.errstate(all="ignore"):
        return gap(near) < _CLUMPED * gap(normal)


def _tested(trials: list[Trial]) -> int:
    return sum(int(trial.tested.any(axis=1).sum()) for trial in trials)


def _beats_chance(
    figures: dict[Setting, list[float]], trials: list[Trial], retention: float
) -> bool:
    """Whether some space finds the playing classes clearly more often than a random score would."""
    budget = max(1 - retention, 1 / len(trials[0].traffic))
    chance = budget * math.atan(1 / budget)
    best = max(recall for recall, *_ in figures.values())
    return best > chance + (1 - chance) * (_ABOVE_CHANCE + _tested(trials) ** -0.5)


def _compare(
    settings: list[Setting], trials: list[Trial], retention: float
) -> dict[Setting, list[float]]:
    """Each setting's four figures, averaged over the trials; one that fails anywhere is dropped."""
    figures: dict[Setting, list[list[float]]] = {setting: [] for setting in settings}
    with np.errstate(all="ignore"):
        for trial in trials:
            for (scale, whiten), alike in groupby(settings, lambda s: (s.scale, s.whiten)):
                rehearsal = Rehearsal(trial, scale=scale, whiten=whiten)
                for setting in alike:
                    figures[setting].append(rehearsal.figures(setting, retention))
                del rehearsal  # or two would be held at once
    return {
        setting: [float(f"{mean:.4g}") for mean in np.mean(rows, axis=0)]
        for setting, rows in figures.items()
        if rows and np.isfinite(rows).all()
    }
