"""`--kernel auto`: rehearse the task in each candidate space, and take the best.

The figures are estimates, and nothing certified rests on them.
"""

import math
from functools import cache
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.models.space_keys import space_of
from certify.record.fit import Candidate
from certify.scoring import rivals
from certify.scoring.kernels import KERNELS, Kernel
from certify.scoring.maps import MAPS
from certify.scoring.roundoff import Rounded, squared_norms
from certify.scoring.space import through
from certify.training.steps import (
    WIDEST_UNASKED,
    legacy_centres,
    preparation_arrays,
    spreads,
)

_LEAST_CLASSES, _ENOUGH_CLASSES, _MOST_PLAYING = 3, 16, 32
_LEAST_CLASS_ROWS = 4
_MOST_SHOTS = 20
_TEST_ROWS = 30  # of one class
_EPISODES = 60  # at least; few classes each play several times
_FOLDS = 4
_MOST_ROWS = 3_600  # for training and traffic together
_LEFT_OUT = 400  # the most support rows that are used
_ORIGIN_ROWS = 200
_GEOMETRY_ROWS = 300
_LEAST_BUDGET = 2  # rows of the traffic; a smaller share cannot be told from none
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


class Trial(NamedTuple):
    """Rows in three roles that do not overlap, and E episodes among the P `players`.

    `taught` and `tested` are P × E: the players that form an episode's support, and those on which
    its recall is measured.
    """

    training: Floats  # for the origin, scaling, whitening, bandwidth and centres
    labels: Integers | None  # of the training rows
    traffic: Floats  # for θ
    players: Floats
    taught: Flags
    tested: Flags


def legacy_trials(
    reference: Floats, labels: Integers, shots: int, rng: np.random.Generator
) -> list[Trial]:
    """Legacy classes play the new one, a quarter at a time, until enough have played.

    A trial's playing classes have no row in its other roles. Empty if too few have enough rows.
    """
    names, counts = np.unique(labels, return_counts=True)
    classes = rng.permutation(names[counts >= _LEAST_CLASS_ROWS])[: _FOLDS * _MOST_PLAYING]
    if len(classes) < _LEAST_CLASSES:
        return []
    folds = np.array_split(classes, min(_FOLDS, len(classes)))
    folds = folds[: -(-_ENOUGH_CLASSES // len(folds[0]))]
    repeats = -(-_EPISODES // sum(map(len, folds)))
    shots = min(shots, _MOST_SHOTS)
    trials = []
    for playing in folds:
        members = [np.flatnonzero(labels == name)[: shots + _TEST_ROWS] for name in playing]
        owners = np.repeat(np.arange(len(members)), [len(rows) for rows in members])
        own = owners[:, None] == np.tile(np.arange(len(members)), repeats)
        ranks = np.where(own, rng.random(own.shape), 2).argsort(axis=0).argsort(axis=0)
        taught = ranks < np.minimum(shots, own.sum(axis=0) // 2)
        rest = np.flatnonzero(~np.isin(labels, playing))[:_MOST_ROWS]
        roles = reference[rest[::2]], labels[rest[::2]], reference[rest[1::2]]
        trials.append(Trial(*roles, reference[np.concatenate(members)], taught, own & ~taught))
    return trials


def support_trials(
    reference: Floats, support: Floats, groups: Integers, rng: np.random.Generator
) -> list[Trial]:
    """Each support row is left out in turn. Empty if no class has two examples."""
    chosen = rng.permutation(len(support))[:_LEFT_OUT]
    chosen = chosen[np.bincount(groups[chosen])[groups[chosen]] > 1]
    if not len(chosen):
        return []
    tested = np.eye(len(chosen), dtype=bool)
    taught = (groups[chosen, None] == groups[chosen]) & ~tested
    rest = reference[:_MOST_ROWS]
    return [Trial(rest[::2], None, rest[1::2], support[chosen], taught, tested)]


class Setting(NamedTuple):
    kernel: str
    narrowing: float  # γ as a multiple of the default
    scale: bool
    whiten: bool
    mapped: bool

    @property
    def takes_origin(self) -> bool:
        """Only where a mean can stand for its rows, so that a patch never holds a legacy row."""
        return self.mapped or self.kernel == "linear"

    @property
    def name(self) -> str:
        kernel = self.kernel + (f" γ×{self.narrowing:g}" if self.narrowing != 1 else "")
        # `contrast` always whitens a little.
        whitened = ", fully whitened" if self.kernel == "contrast" else ", whitened"
        return kernel + ", scaled" * self.scale + whitened * self.whiten


class Rehearsal:
    """One trial, played in every space. The plain kernels share one matrix of inner products."""

    def __init__(self, trial: Trial, *, scale: bool, whiten: bool) -> None:
        arrays = preparation_arrays(trial.training, scale=scale, whiten=whiten)
        prepare = space_of(arrays | {"kernel": "linear"}, trial.training.shape[1]).embed
        self._trial, self._training = trial, prepare(trial.training)
        self._rows = prepare(np.concatenate([trial.players, trial.traffic]))
        self._teachers = np.flatnonzero(trial.taught.any(axis=1))
        self._weights = trial.taught[self._teachers] / trial.taught.sum(axis=0)
        self._sampled = slice(len(trial.players), len(trial.players) + _GEOMETRY_ROWS)
        origin = self._training[:_ORIGIN_ROWS]
        self._gamma = cache(lambda name: KERNELS[name].default_gamma(origin) or math.nan)
        self._pairs = _Pairs(self._rows, np.concatenate([self._rows[self._teachers], origin]))
        self._sample = _Pairs(self._rows[self._sampled], self._rows[self._sampled])

    def figures(self, setting: Setting, retention: float) -> list[float]:
        """Recall, quasi-orthogonality, separability and effective dimension; NaN on failure."""
        play = self._among_rivals if setting.kernel in rivals.KERNELS else self._from_origin
        scores, sample = play(setting)
        return [self._recall(scores, retention), *_geometry(sample)]

    def _from_origin(self, setting: Setting) -> tuple[Floats, Floats]:
        """Each row's score in each episode, up to scale and shift, and the sample's Gram matrix."""
        kind = KERNELS[setting.kernel]
        gamma = setting.narrowing * self._gamma(kind.name)
        kernel = kind(**kind.defaults, **({"gamma": gamma} if "gamma" in kind.parameters else {}))
        teachers, origin = np.hsplit(self._pairs.gram(kernel), [len(self._teachers)])
        shift = origin.mean(axis=1)[:, None] if setting.takes_origin else 0
        return teachers @ self._weights - shift, self._sample.gram(kernel)

    def _among_rivals(self, setting: Setting) -> tuple[Floats, Floats]:
        arrays = legacy_centres(
            setting.kernel, self._training, self._trial.labels, whitened=setting.whiten
        ).arrays
        space = space_of(arrays, self._rows.shape[1])
        # Past the sphere every value is near 1, so single precision will do.
        places = through(space.steps[:-1], Rounded.exact(self._rows)).values.astype(np.float32)
        points, gram = space.steps[-1].apply(Rounded.exact(places)).values, space.inner.gram
        sample = points[self._sampled].astype(np.float64)
        return gram(points, points[self._teachers]) @ self._weights, gram(sample, sample)

    def _recall(self, scores: Floats, retention: float) -> float:
        """A tested row counts 1/(1 + c²) if θ must spend c retention budgets to catch it.

        That smooths recall, so that small samples do not tie, and it reads only the scores' order.
        """
        tested = self._trial.tested
        if not np.isfinite(scores).all():
            return math.nan
        own, traffic = np.split(scores, [len(tested)])
        budget = max((1 - retention) * len(traffic), min(_LEAST_BUDGET, len(traffic) / 100))
        costs = [
            (len(others) - np.searchsorted(others, mine[chosen])) / budget
            for others, mine, chosen in zip(np.sort(traffic.T), own.T, tested.T, strict=True)
        ]
        return float(np.mean([np.mean(1 / (1 + cost**2)) for cost in costs]))


class _Pairs:
    def __init__(self, rows: Floats, anchors: Floats) -> None:
        centre = anchors.mean(axis=0)  # so that rows far from zero keep their distances
        near, others = rows - centre, anchors - centre
        self._centred = near @ others.T, squared_norms(near)[:, None], squared_norms(others)
        self._shifts = (near @ centre)[:, None], anchors @ centre
        self._squares = squared_norms(rows)[:, None], squared_norms(anchors)

    def gram(self, kernel: Kernel) -> Floats:
        if kernel.ignores_shift:
            return kernel.of_products(*self._centred)
        return kernel.of_products(sum(self._shifts, self._centred[0]), *self._squares)


def _geometry(gram: Floats) -> list[float]:
    """Quasi-orthogonality, separability and effective dimension, about the rows' own mean."""
    gram = gram - gram.mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    squares, others = gram.diagonal(), ~np.eye(len(gram), dtype=bool)
    lengths = np.sqrt(np.maximum(squares, np.finfo(float).eps * squares.max()))
    cosines = (gram / np.outer(lengths, lengths))[others]
    separable = np.where(others, gram, -np.inf).max(axis=1) < squares
    dimension = squares.mean() ** 2 / np.square(gram[others]).mean()
    return [1 - np.minimum(np.abs(cosines), 1).mean(), separable.mean(), dimension]


class ChosenSpace(NamedTuple):
    setting: Setting
    saw_support: bool = False
    candidates: tuple[Candidate, ...] = ()
    warnings: tuple[str, ...] = ()


def choose(
    settings: list[Setting],
    support: Floats,
    groups: Integers,
    reference: Floats,
    labels: Integers | None,
    retention: float,
    seed: int,
) -> ChosenSpace:
    """The best setting, from float64 rows. The support's values are read only if labels fail."""
    if len(settings) == 1:
        return ChosenSpace(settings[0])
    rng = np.random.default_rng(seed)
    shots = int(np.median(np.bincount(groups)))
    trials = [] if labels is None else _usable(legacy_trials(reference, labels, shots, rng))
    figures = _compare(settings, trials, retention)
    saw_support = not figures or not _beats_chance(figures, trials, retention)
    if saw_support:
        trials = _usable(support_trials(reference, support, groups, rng))
        figures = _compare(settings, trials, retention)
    if not figures and len(reference) >= _LEAST_REFERENCE and _is_clumped(reference, rng):
        # One example cannot rehearse, so the usual winner on such rows is taken.
        return ChosenSpace(next((s for s in settings if s.kernel == "contrast"), settings[0]))
    if not figures:
        warning = (
            f"There was nothing to compare kernels on, so it is {settings[0].name}. That takes "
            f"{_LEAST_REFERENCE} distinct legacy rows beyond those that calibrate θ, and either "
            "legacy labels that follow the rows' classes or two examples of a new class."
        )
        return ChosenSpace(settings[0], warnings=(warning,))

    rivalled = any(setting.kernel in rivals.KERNELS for setting in settings)
    head_starts = _ON_CLUMPS if rivalled and _is_clumped(reference, rng) else _ON_ONE_CLOUD

    def merit(setting: Setting) -> float:
        head_start = (head_starts.get(setting.kernel, 0) - _HANDICAP * setting.whiten) / _tested(
            trials
        )
        return figures[setting][0] + head_start + _LINEAR_BONUS * (setting.kernel == "linear")

    best = max(figures, key=merit)
    compared = tuple(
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
    return ChosenSpace(best, saw_support, tuple(sorted(compared, key=lambda c: -c.recall)))


def candidates(reference: Floats, scale: bool, whiten: bool, map_name: str | None) -> list[Setting]:
    """The candidates that the other options leave open, the simplest first."""
    spread = spreads(reference)
    spread = spread[spread > 0]
    uneven = len(spread) and spread.max() > _UNEVEN * np.quantile(spread, 0.1, method="lower")
    scales = [True] if scale else [False, True][: 1 + bool(uneven)]
    narrow = reference.shape[1] <= WIDEST_UNASKED
    whitens = [True] if whiten else [False, True][: 1 + narrow]
    mapped = map_name in MAPS
    tried = {
        name: kind.tried_mapped * (map_name in kind.maps) if mapped else kind.tried
        for name, kind in KERNELS.items()
    }
    kernels = [(n, each) for n in sorted(tried, key=lambda n: len(tried[n])) for each in tried[n]]
    if reference.shape[1] < _FEWEST_FEATURES:
        kernels = [pair for pair in kernels if pair[0] not in rivals.KERNELS]
    return [
        Setting(kernel, narrowing, scale, whiten, mapped)
        for scale, whiten, (kernel, narrowing) in product(scales, whitens, kernels)
    ]


def for_teaching(settings: list[Setting], reference: Floats) -> list[Setting]:
    """Those that can bend around a wrong row. The weights do the work of whitening."""
    settings = [each for each in settings if each.whiten == settings[0].whiten]
    rng = np.random.default_rng(0)
    clumped = len(reference) >= _LEAST_REFERENCE and _is_clumped(reference, rng)
    contrasts = [each for each in settings if each.kernel == "contrast" and clumped]
    return contrasts or [each for each in settings if each[:2] == ("gaussian", 1)] or settings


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
