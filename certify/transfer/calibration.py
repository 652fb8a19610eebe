"""Let each legacy class play the new one, and record how far the prediction overshot.

Labels and counts decide which rows play, never a score.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers, Labels
from certify.files.copies import copy_radius, originals, sketches
from certify.record.paper import Transfer
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Cast, Played, Stage
from certify.scoring.kernels import Laplacian
from certify.scoring.rivals import remoteness_of
from certify.scoring.space import Space
from certify.transfer import bound
from certify.transfer.bound import FEWEST_CLASSES, TEST_ROWS
from certify.transfer.history import Forecast, History, Predictor, outlook

_MOST_ROWS, _MOST_VALUES = 24_000, 15_000_000
_MOST_CLASSES, _ENOUGH_CLASSES = 400, 200
_FEWEST_READ, _MOST_READ = 40, 500  # rows to read from a class, besides a support
_TIES = 8  # values of the tie-breaker when there are many thresholds, so that limits can be shared
EPISODES = 20  # for each class
_SPARE_ROWS = 20  # a class's supports come from this many rows more than one needs
_NARROWER = 8  # one class is narrower than the traffic that gives the radius of a copy
_PLACES = 10**4


class Labelled(NamedTuple):
    """Legacy rows, and their codes in the model's legacy labels."""

    rows: Floats
    codes: Integers


def allowance(classes: int, shots: int, width: int) -> tuple[int, int]:
    """How many of that many classes to read, and the most rows from each."""
    budget = min(_MOST_ROWS, _MOST_VALUES // width)
    even = budget // max(1, min(classes, _ENOUGH_CLASSES))
    each = min(max(even, shots + _FEWEST_READ), shots + _MOST_READ)
    return min(classes, _MOST_CLASSES, budget // each), each


def choose_rows(labels: Labels, shots: int, width: int, seed: int) -> Integers:
    """Sorted indices of random rows from random classes, among those that are large enough."""
    rng = np.random.default_rng([seed, 0x7A])
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    large = np.flatnonzero(counts >= shots + TEST_ROWS)
    classes, each = allowance(len(large), shots, width)
    picks = [np.empty(0, np.intp)]
    for code in sorted(rng.choice(large, classes, replace=False).tolist()):
        members = np.flatnonzero(labels.codes == code)  # sorting all the labels takes more memory
        picks.append(rng.choice(members, min(each, len(members)), replace=False))
    return np.sort(np.concatenate(picks))


def by_class(codes: Integers) -> dict[int, Integers]:
    """The positions of each code."""
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    return dict(zip(present.tolist(), np.split(order, starts)[1:], strict=True))


def identities(rows: Floats, radius: float) -> Integers:
    """Equal for copies. A row that was encoded again or rounded is one too."""
    return originals(sketches(rows), radius)


def distinct(names: Integers) -> tuple[Integers, Integers]:
    """Where each different row first occurs, in order, and how often it occurs."""
    _, firsts, copies = np.unique(names, return_index=True, return_counts=True)
    return np.sort(firsts), copies[np.argsort(firsts)]


@dataclass(frozen=True, eq=False)
class Credited:
    """A class's episodes, and what each row adds to the hits if it fires, or to the misses."""

    episodes: Played
    credit: Integers
    blame: Integers

    def moments(self) -> tuple[float, float]:
        """The mean and variance of the scores outside the support."""
        scores = self.episodes.scores[self.credit > 0].reshape(len(self.credit), -1)
        scores = np.where(np.isfinite(scores), scores, 0)
        return scores.mean(), scores.var(axis=1).mean()


def median_recall(played: list[Credited]) -> float:
    """Over all episodes, each at its own anchor."""
    fires = (one.episodes.scores > one.episodes.anchor[:, None] for one in played)
    pairs = zip(fires, played, strict=True)
    return float(np.median([np.average(hit, 1, one.credit) for hit, one in pairs]))


def class_errors(
    played: list[Credited],
    moments: Floats,
    calibrated: bool,
    predict: Predictor,
    rng: np.random.Generator,
) -> Floats:
    """Classes × episodes errors: at each episode's own θ if `calibrated`, else at the worst θ."""
    gamma = bound.detection(len(played))
    counted = []
    for at, one in enumerate(played):
        typical = np.median(np.delete(moments, at, axis=0), axis=0)
        view = outlook(one.episodes.left_out, one.episodes.anchor, *typical)
        counted.append((_at_anchor if calibrated else _at_every_threshold)(one, view, predict))
    predictions, hits, misses = (np.hstack(part) for part in zip(*counted, strict=True))
    widths = [part[0].shape[1] for part in counted]
    ties = np.repeat(1 - rng.random((len(hits), len(played))), widths, axis=1)  # one an episode
    if calibrated:
        limits = bound.rate_limits(hits, misses, ties, gamma)
    else:
        limits = _shared_limits(hits, misses, ties, gamma)
    starts = np.cumsum([0, *widths[:-1]])
    return np.maximum.reduceat(bound.errors_upper(predictions, limits), starts, axis=1).T


def _at_anchor(
    one: Credited, view: Forecast, predict: Predictor
) -> tuple[Floats, Integers, Integers]:
    fires = one.episodes.scores > view.anchor
    hits, misses = (one.credit * fires).sum(axis=1), (one.blame * ~fires).sum(axis=1)
    return predict(view, view.anchor), hits[:, None], misses[:, None]


def _at_every_threshold(
    one: Credited, view: Forecast, predict: Predictor
) -> tuple[Floats, Integers, Integers]:
    """The counts change only at the scores, and the prediction is highest just above each."""
    order = np.argsort(one.episodes.scores, axis=1)
    scores, credit, blame = (
        np.pad(np.take_along_axis(part, order, axis=1), ((0, 0), (1, 0)))
        for part in (one.episodes.scores, one.credit, one.blame)
    )
    scores[:, 0] = -np.inf
    lost = credit.cumsum(axis=1)
    return predict(view, scores), lost[:, -1:] - lost, blame.cumsum(axis=1)


def _shared_limits(hits: Integers, misses: Integers, ties: Floats, gamma: Fraction) -> Floats:
    """`rate_limits` with each tie rounded up, which can only lower a limit."""
    columns = hits, misses, np.ceil(ties * _TIES).astype(np.int64)
    shape = [column.max() + 1 for column in columns]
    cases, where = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
    hit, missed, tie = np.unravel_index(cases, shape)
    return bound.rate_limits(hit, missed, tie / _TIES, gamma)[where].reshape(hits.shape)


def replay(
    corrector: Corrector,
    theta: float,
    history: History,
    chosen: Labelled,
    traffic: Labelled,
    seed: int,
) -> Transfer:
    """Repeat the making of a corrector for one new class on each of the legacy classes.

    `chosen` are the rows that `choose_rows` named. `traffic` is a shuffled uniform sample of all
    the legacy rows, of small classes too.
    """
    labels = history.legacy_labels
    rng = np.random.default_rng([seed, 0x7B])
    radius = copy_radius(sketches(traffic.rows)) / _NARROWER
    firsts, copies = distinct(identities(corrector.support, radius))
    shots, weights = len(firsts), copies / corrector.shots
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    read = by_class(chosen.codes)
    classes = _usable(identities(chosen.rows, radius), read, shots, rng)
    large = int((counts >= corrector.shots + TEST_ROWS).sum())
    transfer = Transfer(
        shots=shots,
        classes=len(classes),
        large_classes=large - (len(read) - len(classes)),
        class_limit=allowance(large, corrector.shots, corrector.width)[0],
        reason=history.obstacle(corrector),
    )
    if transfer.reason or len(classes) < FEWEST_CLASSES:
        return transfer

    size = min(len(traffic.rows), _traffic_rows(corrector.space, corrector.support))
    level, calibrated = history.anchor_level, history.can_replay(theta, size)
    with np.errstate(all="ignore"):  # an episode that overflows or has no direction misses all
        origin_codes = history.origin_codes(len(corrector.origin))
        names = {code: labels.names[code] for code in classes}
        stage = Stage(corrector, traffic.rows[:size], traffic.codes[:size], origin_codes, names)
        played = [
            _play(stage, chosen.rows[at], repeats, code, weights, level, rng)
            for code, (at, repeats) in classes.items()
        ]
        cast = Cast(stage, corrector.support[firsts], None, shots)
        real = cast.play(np.arange(shots)[None], level, weights)
        moments = np.array([one.moments() for one in played])
        predict = history.predictor(corrector, calibrated, median_recall(played))
        errors = class_errors(played, moments, calibrated, predict, rng)
        threshold = corrector.space.kernel.straighten(np.array([theta]))
        anchor = threshold if calibrated else real.anchor
        view = outlook(real.left_out, anchor, *np.median(moments, axis=0))
    largest = np.sort(errors, axis=None)[::-1][: 2 * len(classes)]
    return replace(
        transfer,
        episodes=EPISODES,
        thresholds="calibrated" if calibrated else "any",
        prediction=float(np.floor(predict(view, threshold[None])[0, 0] * _PLACES) / _PLACES),
        errors=tuple((np.ceil(largest * _PLACES) / _PLACES).tolist()),
        warning=oddity(real, [one.episodes for one in played]),
    )


def _usable(
    names: Integers, members: dict[int, Integers], shots: int, rng: np.random.Generator
) -> dict[int, tuple[Integers, Integers]]:
    """For each class with enough different rows: their positions, shuffled, and their copies."""
    classes = {}
    for code, at in members.items():
        firsts, copies = distinct(names[at])
        if len(firsts) >= shots + TEST_ROWS:
            order = rng.permutation(len(firsts))
            classes[code] = at[firsts[order]], copies[order]
    return classes


def _play(
    stage: Stage,
    rows: Floats,
    copies: Integers,
    code: int,
    weights: Floats,
    level: float,
    rng: np.random.Generator,
) -> Credited:
    shots = len(weights)
    supports = rng.random((EPISODES, shots + _SPARE_ROWS)).argsort(axis=1)[:, :shots]
    credit = np.ones((EPISODES, len(rows)), np.int64)
    np.put_along_axis(credit, supports, 0, axis=1)
    episodes = Cast(stage, rows, code, shots + _SPARE_ROWS).play(supports, level, weights)
    return Credited(episodes, credit, credit + copies - 1)


def _traffic_rows(space: Space, support: Floats) -> int:
    """As many as the kernel's cost allows."""
    if space.explicit or remoteness_of(space):
        return 20_000_000 // int(space.embed(support[:1]).shape[1])
    slow = isinstance(space.kernel, Laplacian) and space.kernel.norm == "l1"
    return 1_500 if slow else 3_000


def oddity(real: Played, legacy: list[Played]) -> str | None:
    """How the support is more extreme than all from legacy classes. That withdraws the bound."""
    traits = {
        "spread": ("are closer together", "are more scattered"),
        "mean_norm": ("lie nearer the origin", "lie farther from the origin"),
    }
    for trait, words in traits.items():
        if trait == "spread" and real.left_out.shape[1] == 1:
            continue
        value = getattr(real, trait)[0]
        values = np.concatenate([getattr(episodes, trait) for episodes in legacy])
        for odd, phrase in zip((value < values, value > values), words, strict=True):
            if odd.all() and not np.isclose(value, values, rtol=1e-6, atol=0).any():
                return (
                    f"The examples {phrase} than any drawn from a legacy class, so those classes "
                    "cannot vouch for them. Give held-out rows of the new class with --new."
                )
    return None
