"""Let each legacy class play the new one, and record how far the prediction overshot."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers
from certify.base.labels import Labels
from certify.rates.binomial import calibration_rank
from certify.record.fit import Calibration, FitRecord
from certify.record.transfer import Transfer
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Cast, Played, Stage
from certify.scoring.kernels import Laplacian
from certify.scoring.space import Space
from certify.transfer.bound import FEWEST_CLASSES
from certify.transfer.errors import Credited, class_errors
from certify.transfer.predict import outlook, predict
from certify.transfer.rows import TEST_ROWS, Labelled, allowance, by_class, distinct

EPISODES = 20  # for each class
_SPARE_ROWS = 20  # a class's supports come from this many rows more than one needs
_TAIL_ROWS = 5  # a sample of traffic stands for all of it only with this many rows above θ
_DEFAULT_RETENTION, _USUAL_ETA = 0.99, Fraction(1, 20)
_PLACES = 10**4
_SAW_SUPPORT = (
    "the feature space may have been built from the examples, as a Nyström map is, "
    "which flatters them; fit again with the exact kernel or a random map"
)


class History(NamedTuple):
    """How a corrector and its θ were made."""

    record: FitRecord | None
    score_digest: str | None  # the corrector's; None if θ is a trial that `check` has just set
    rule: Calibration | None  # only if θ was calibrated on the legacy rows at hand
    retention: float | None  # what the model requires
    origin_labels: Labels | None
    legacy_labels: Labels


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
    firsts, copies = distinct(corrector.support)
    shots, weights = len(firsts), copies / corrector.shots
    counts = np.bincount(labels.codes, minlength=len(labels.names))
    read = by_class(chosen.codes)
    classes = _usable(chosen.rows, read, shots, rng)
    large = int((counts >= corrector.shots + TEST_ROWS).sum())
    transfer = Transfer(
        shots=shots,
        classes=len(classes),
        large_classes=large - (len(read) - len(classes)),
        class_limit=allowance(large, corrector.shots, corrector.width)[0],
        reason=_SAW_SUPPORT if history.record and history.record.space_saw_support else None,
    )
    if transfer.reason or len(classes) < FEWEST_CLASSES:
        return transfer

    size = min(len(traffic.rows), _traffic_rows(corrector.space, corrector.support))
    level, calibrated = _anchor_level(history), _can_replay(history, theta, size)
    with np.errstate(all="ignore"):  # an episode that overflows or has no direction misses all
        origin_codes = _origin_codes(history, len(corrector.origin))
        stage = Stage(corrector, traffic.rows[:size], traffic.codes[:size], origin_codes)
        played = [
            _play(stage, chosen.rows[at], repeats, code, weights, level, rng)
            for code, (at, repeats) in classes.items()
        ]
        cast = Cast(stage, corrector.support[firsts], None, shots)
        real = cast.play(np.arange(shots)[None], level, weights)
        moments = np.array([one.moments() for one in played])
        errors = class_errors(played, moments, calibrated, rng)
        anchor = np.array([theta]) if calibrated else real.anchor
        view = outlook(real.left_out, anchor, *np.median(moments, axis=0))
    largest = np.sort(errors, axis=None)[::-1][: 2 * len(classes)]
    return replace(
        transfer,
        episodes=EPISODES,
        thresholds="calibrated" if calibrated else "any",
        prediction=float(np.floor(predict(view, np.array([[theta]]))[0, 0] * _PLACES) / _PLACES),
        errors=tuple((np.ceil(largest * _PLACES) / _PLACES).tolist()),
        warning=oddity(real, [one.episodes for one in played]),
    )


def _usable(
    rows: Floats, members: dict[int, Integers], shots: int, rng: np.random.Generator
) -> dict[int, tuple[Integers, Integers]]:
    """For each class with enough different rows: their positions, shuffled, and their copies."""
    classes = {}
    for code, at in members.items():
        firsts, copies = distinct(rows[at])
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


def _anchor_level(history: History) -> float:
    """The share of the other classes that the anchor retains."""
    rule = history.rule or (history.record and history.record.calibration)
    if rule and 0 < rule.rank <= rule.trials:
        return rule.rank / (rule.trials + 1)
    # The likeliest θ is one that just certifies the required retention on these rows.
    required = _DEFAULT_RETENTION if history.retention is None else history.retention
    rows = len(history.legacy_labels)
    return (calibration_rank(rows, required, _USUAL_ETA) or rows) / (rows + 1)


def _can_replay(history: History, theta: float, traffic_rows: int) -> bool:
    """Whether θ is still the rule's, and the sample of traffic is large enough to apply it."""
    record, digest, rule = history[:3]
    as_fitted = (
        record and not record.after and (record.score_digest, record.theta) == (digest, theta)
    )
    if rule is None or not (digest is None or as_fitted):
        return False
    above = (1 - rule.rank / (rule.trials + 1)) * traffic_rows
    return 0 < rule.rank <= rule.trials and (2 * traffic_rows >= rule.trials or above >= _TAIL_ROWS)


def _traffic_rows(space: Space, support: Floats) -> int:
    """As many as the kernel's cost allows."""
    if space.explicit:
        return 20_000_000 // int(space.embed(support[:1]).shape[1])
    slow = isinstance(space.kernel, Laplacian) and space.kernel.norm == "l1"
    return 1_500 if slow else 3_000


def _origin_codes(history: History, rows: int) -> Integers:
    if (labels := history.origin_labels) is None:
        return np.full(rows, -1)
    known = {name: code for code, name in enumerate(history.legacy_labels.names)}
    return np.array([known.get(name, -1) for name in labels.names], np.int64)[labels.codes]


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
