"""Let each legacy class play the new one, and record how far the prediction overshot."""

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers
from certify.files.copies import copy_radius, sketches
from certify.record.transfer import Transfer
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Laplacian
from certify.scoring.rivals import remoteness_of
from certify.scoring.space import Space
from certify.scoring.stage import Cast, Played, Stage
from certify.transfer.bound import FEWEST_CLASSES
from certify.transfer.errors import Credited, class_errors, median_recall
from certify.transfer.history import History
from certify.transfer.predict import outlook
from certify.transfer.rows import TEST_ROWS, Labelled, allowance, by_class, distinct, identities

EPISODES = 20  # for each class
_SPARE_ROWS = 20  # a class's supports come from this many rows more than one needs
_NARROWER = 8  # one class is narrower than the traffic that gives the radius of a copy
_PLACES = 10**4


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
    return replay_in_full(corrector, theta, history, chosen, traffic, seed)[0]


def replay_in_full(
    corrector: Corrector,
    theta: float,
    history: History,
    chosen: Labelled,
    traffic: Labelled,
    seed: int,
) -> tuple[Transfer, Stage | None, list[Credited]]:
    """The same with the stage and the episodes, so that a study can play more."""
    labels = history.legacy_labels
    rng = np.random.default_rng([seed, 0x7B])
    radius = copy_radius(sketches(traffic.rows)) / _NARROWER if history.format > 1 else None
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
        return transfer, None, []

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
    transfer = replace(
        transfer,
        episodes=EPISODES,
        thresholds="calibrated" if calibrated else "any",
        prediction=float(np.floor(predict(view, threshold[None])[0, 0] * _PLACES) / _PLACES),
        errors=tuple((np.ceil(largest * _PLACES) / _PLACES).tolist()),
        warning=oddity(real, [one.episodes for one in played]),
    )
    return transfer, stage, played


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
    """A warning if the support is more extreme than every one drawn from a legacy class."""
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
                    f"The examples {phrase} than any drawn from a legacy class, so the transfer "
                    "bound may not apply. Check it on held-out rows of the new class."
                )
    return None
