"""How a corrector and its θ were made, and so what its episodes may repeat and predict.

A poor prediction loosens the bound but cannot break it. The constants of `predict_fitted` were
chosen on the even-numbered intents of two data sets, and reports/transfer.py reports on the odd
ones. A margin is the mean score's height above a threshold, in standard deviations.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers, Labels, repeats_earlier
from certify.rates.binomial import calibration_rank
from certify.record.fit import Calibration, FitRecord
from certify.scoring.corrector import Corrector
from certify.scoring.rivals import COUNTER_LABEL, remoteness_of
from certify.transfer.bound import TEST_ROWS

_MEAN_PRIOR, _VARIANCE_PRIOR = 1, 6  # a typical class counts as this many examples
# A few examples overstate a wide margin, so the guess rises slowly, and past 3 hardly at all.
_MARGINS, _PROBITS = (-12, 1, 3, 6), (-8, 0.45, 1.25, 1.3)
# A θ for gain lies above the anchor by about this share of the margin beyond a narrow one.
_RAISED, _NARROW = 0.3, 0.5
_FALL, _SAFE = 1.3, 4.0  # for each deviation higher still, once the margin left is below this
_LOWEST = -8.0
_TAIL_ROWS = 5  # a sample of traffic stands for all of it only with this many rows above θ
_EASY_RECALL = 0.9  # then, without rivals, a wide margin is as good as it looks
_DEFAULT_RETENTION, _USUAL_ETA = 0.99, Fraction(1, 20)
# A θ that is placed for gain fires on about so many legacy rows for each row of the new class.
_FALSE_FIRES, _USUAL_PREVALENCE = 1 / 8, 0.01


class Forecast(NamedTuple):
    """For each episode: its class's expected scores, and the θ that retention would set."""

    mean: Floats
    deviation: Floats
    anchor: Floats


def outlook(left_out: Floats, anchor: Floats, mean: float, variance: float) -> Forecast:
    """Shrink episodes × k leave-one-out scores toward a typical class's mean and variance."""
    shots = left_out.shape[1]
    if shots == 1:  # nothing is left to score the one example with
        centre, spread = np.full((2, len(anchor)), [[mean], [variance]])
    else:
        centre = (left_out.sum(axis=1) + _MEAN_PRIOR * mean) / (shots + _MEAN_PRIOR)
        squares = shots * left_out.var(axis=1) + _VARIANCE_PRIOR * variance
        spread = squares / (shots - 1 + _VARIANCE_PRIOR)
    return Forecast(centre[:, None], np.sqrt(spread)[:, None], anchor[:, None])


def predict_fitted(view: Forecast, theta: Floats) -> Floats:
    """Recall in probits at episodes × T thresholds. It is finite, and never rises with θ.

    Guessing low above the θ that `fit` would choose leaves most of the error budget to that θ.
    """
    with np.errstate(all="ignore"):
        margin = (view.mean - view.anchor) / view.deviation
        above = (theta - view.anchor) / view.deviation
        excess = above - np.maximum(_RAISED * np.maximum(margin - _NARROW, 0), margin - _SAFE)
        z = np.interp(margin, _MARGINS, _PROBITS)
        return np.fmax(z - _FALL * np.maximum(excess, 0), _LOWEST)


def predict_anywhere(view: Forecast, theta: Floats) -> Floats:
    """The same, but steeper: for a θ that may lie far from the anchor, or for easy classes."""
    with np.errstate(all="ignore"):
        above = (theta - view.anchor) / view.deviation
        excess = np.maximum(above - 0.1, 0)
        margin = (view.mean - view.anchor) / view.deviation - (above + excess) / 2
        penalty = np.clip(np.minimum(excess, 5 - margin), 0, 1.5)
        z = 1.1 * np.minimum(margin, 2.3) + np.clip(0.15 * (margin - 3.5), 0, 0.5) - penalty
    return np.fmax(z, _LOWEST)


Predictor = Callable[[Forecast, Floats], Floats]


class History(NamedTuple):
    record: FitRecord | None
    score_digest: str | None  # the corrector's; None if θ is a trial that `check` has just set
    rule: Calibration | None  # only if θ was calibrated on the legacy rows at hand
    retention: float | None  # what the model requires
    origin_labels: Labels | None
    legacy_labels: Labels
    support_groups: Integers | None = None

    def obstacle(self, corrector: Corrector) -> str | None:
        """Why no number of legacy classes would give a bound. No score affects the answer."""
        record, rivals = self.record, remoteness_of(corrector.space)
        if corrector.taught or (record and not record.random_examples):
            return (
                "some examples were picked from a log, by an answered sheet or by `discover`, so "
                "they are no random draws of their class; use `certify audit`"
            )
        if self.support_groups is not None and repeats_earlier(self.support_groups).any():
            return (
                "some examples share a group, so they are more alike than a legacy class's; "
                "fit with one example from each group"
            )
        if record and record.space_saw_support:
            return _how_it_saw_the_examples(record, corrector)
        if rivals and len(corrector.origin):
            return "a class cannot be taken out of both the rivals and an origin; remove `origin`"
        if rivals and not rivals.labels:
            return (
                "the space's rivals have no classes, so a legacy class would be its own rival; "
                "fit again with the legacy labels"
            )
        if rivals and not set(rivals.labels) & set(self.legacy_labels.names):
            return (
                "the legacy labels name none of the space's rivals, so a legacy class would be "
                "its own rival; spell the classes as they were given to `fit`"
            )
        return self._renamed(set(rivals.labels) - {COUNTER_LABEL}) if rivals else None

    def _renamed(self, rivals: set[str]) -> str | None:
        """A class with no centre and a rival with no class may be one class under two names."""
        labels = self.legacy_labels
        counts = np.bincount(labels.codes, minlength=len(labels.names))
        may_play = {labels.names[code] for code in np.flatnonzero(counts > TEST_ROWS)}
        unknown, missing = may_play - rivals, rivals - set(labels.names)
        if not (unknown and missing):
            return None
        return (
            f"the legacy class {min(unknown)!r} is none of the space's rivals, and the rival "
            f"{min(missing)!r} is no legacy class, so a renamed class may be its own rival; "
            "spell the classes as they were given to `fit`, or fit again with today's classes"
        )

    @property
    def for_gain(self) -> bool:
        """Whether `fit` was asked to place θ for gain, wherever that ended."""
        return bool(self.score_digest and self.record and self.record.prevalence is not None)

    def predictor(self, corrector: Corrector, calibrated: bool, recall: float) -> Predictor:
        """`recall` is the legacy episodes' median. The examples have no say in the choice."""
        easy = recall >= _EASY_RECALL and remoteness_of(corrector.space) is None
        flat = self.for_gain or (calibrated and not easy)
        return predict_fitted if flat else predict_anywhere

    @property
    def anchor_level(self) -> float:
        """The share of the other classes that the likeliest θ retains."""
        rule = self.rule or (self.record and self.record.calibration)
        if rule and 0 < rule.rank <= rule.trials:
            level = rule.rank / (rule.trials + 1)
        else:  # the θ that just certifies the required retention on these rows
            required = _DEFAULT_RETENTION if self.retention is None else self.retention
            rows = len(self.legacy_labels)
            level = (calibration_rank(rows, required, _USUAL_ETA) or rows) / (rows + 1)
        if not (self.for_gain and self.record and self.record.prevalence):
            return level
        # An estimated prevalence depends on the examples, and the anchor's level must not.
        share = _USUAL_PREVALENCE if self.record.prevalence_estimated else self.record.prevalence
        return max(level, 1 - _FALSE_FIRES * share / (1 - share))

    def can_replay(self, theta: float, traffic_rows: int) -> bool:
        """Whether θ is still the rule's, and the sample of traffic is large enough to apply it."""
        record, rule = self.record, self.rule
        if self.score_digest is not None and (
            record is None
            or record.after
            or record.giving_groups
            or self.for_gain
            or (record.score_digest, record.theta) != (self.score_digest, theta)
        ):
            return False
        if rule is None or not 0 < rule.rank <= rule.trials:
            return False
        above = (1 - rule.rank / (rule.trials + 1)) * traffic_rows
        return 2 * traffic_rows >= rule.trials or above >= _TAIL_ROWS

    def origin_codes(self, rows: int) -> Integers:
        """The classes of the origin's rows, numbered as in the legacy labels, or −1."""
        if (labels := self.origin_labels) is None:
            return np.full(rows, -1)
        known = {name: code for code, name in enumerate(self.legacy_labels.names)}
        return np.array([known.get(name, -1) for name in labels.names], np.int64)[labels.codes]


def _how_it_saw_the_examples(record: FitRecord, corrector: Corrector) -> str:
    kind = str(corrector.space.arrays.get("map", ""))
    if record.space_saw_legacy:
        cause = "the feature map was made elsewhere, and may have been built from the examples"
        remedy = "without it, or with a random map"
    elif kind == "nystroem":
        cause = "a Nyström map is built from the examples"
        remedy = "with the exact kernel or a random map"
    elif record.candidates:
        cause = (
            "--kernel auto chose the space by the examples, as `fit` had no usable legacy labels"
        )
        remedy = "with legacy labels, or name the kernel"
    else:
        cause = "the default bandwidth came from the examples"
        remedy = "with --gamma, or with more legacy rows"
    return f"{cause}, which flatters them; fit again {remedy}"
