"""Placing θ where the expected gain is greatest, above what retention requires.

A new class is calibrated on the stored rows. An error patch reads none of them, so that they can
measure its gain.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, has_label
from certify.base.errors import InputError
from certify.files.copies import copies_of, repeats_among
from certify.models.model import Model
from certify.rates.binomial import rows_needed
from certify.scoring.decider import clear_above
from certify.scoring.episodes import one_class, origin_left_out, support_left_out, thinned
from certify.training import calibrate, gain
from certify.training.contamination import (
    LONE_EXAMPLE,
    MOST_SUSPECTS,
    contamination_warning,
    find_suspects,
)
from certify.training.lesson import Lesson
from certify.training.sample_size import misses_allowed
from certify.training.split import LegacyPart, Split
from certify.training.teaching import Weighed

_COMPARED_ROWS = 20_000
_USUAL_ODDS = 0.1  # errors for each right answer, where nothing measures them


@dataclass
class Placing:
    """`place` fills in `found`, which are fields of the `FitRecord`, and the `warnings`.

    It may find that the `split`'s stored rows cannot vouch.
    """

    model: Model
    split: Split
    earlier: Sequence[Model]
    aims: calibrate.Aims
    lesson: Lesson | None
    weighed: Weighed | None
    found: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def place(self) -> float:
        theta = self._for_errors() if self.model.when_predicted else self._for_classes()
        if (expected := self.found.get("expected")) and expected.gain <= 0:
            self.warnings.append(
                "No θ is expected to fix more rows than it breaks at this prevalence. Give more "
                "examples, or use `certify fit --prevalence` if the class is more common."
            )
        return theta

    def _for_classes(self) -> float:
        corrector, stored = self.model.corrector, self.split.stored
        counted = [
            m for m in self.earlier if not m.when_predicted or stored.predictions is not None
        ]
        if len(counted) < len(self.earlier):
            self.warnings.append(
                "The legacy rows have no predictions, so the joint retention leaves out the "
                "earlier error patches. `certify audit` judges the whole stack on a log."
            )
        scores, error = corrector.enclose(stored.rows)
        # A stored row that also taught the model is not trusted to stay quiet.
        taught = np.zeros(len(stored), bool)
        if self.weighed:
            taught = copies_of(stored.rows, self.weighed.taught)
        levels = calibrate.clearances_of(scores, error)
        floor, calibration = calibrate.calibrate_theta(
            corrector, stored, levels, taught, counted, self.aims, self.split.against
        )
        if calibration is None and self.split.vouches:
            self.split = self.split._replace(vouches=False)
            self.warnings.append(
                "The earlier patches leave too few legacy rows to prove a joint retention, so none "
                "is kept for `check`. Prove it with `certify audit` on a log, or give fresh rows."
            )
        self.found |= {"calibration": calibration, "after": tuple(m.digest for m in counted)}
        wanted = [self.weighed.wanted] if self.weighed else self._examine_classes(scores, floor)
        theta = calibrate.clear_of_earlier_classes(corrector, floor, self.earlier)
        least, legacy = float(corrector.straighten(theta)), corrector.straighten(scores.max(axis=1))
        wanted = list(map(corrector.straighten, wanted))
        if self.aims.for_gain:
            self.found["calibrated_theta"] = floor
            theta = max(theta, corrector.unstraighten(self._for_gain(wanted, legacy, least)))
        else:
            self._break_even(*gain.class_curve(wanted, legacy, least).at(least))
        self.warnings += _overrides(self.model, theta, self.earlier)
        return theta

    def _for_gain(self, wanted: list[Floats], legacy: Floats, least: float) -> float:
        """Any θ above the calibrated one keeps its retention, so the stored rows may choose it."""
        corrector = self.model.corrector
        lesson, given, cut = self.lesson, self.aims.prevalence, np.inf
        log = self.weighed.sample if self.weighed else legacy[:0]
        if lesson and not self.weighed:
            log = corrector.straighten(corrector.score(lesson.sample))
        for _ in range(2 if self.weighed else 1):
            if self.weighed and lesson:
                # The answers come from the edge of the class. Unasked rows that fire are its bulk.
                own = np.concatenate([*wanted, log[lesson.unasked & (log >= cut)]])
                curve = gain.class_curve([own], legacy, least)
                curve = curve.with_rejected(self.weighed.rejected, lesson.spanned)
            else:
                curve = gain.class_curve(wanted, legacy, least)
            prevalence = given or gain.estimate_prevalence(curve, log)
            cut = curve.best(prevalence / (1 - prevalence))
        self.found |= {
            "prevalence": prevalence,
            "prevalence_estimated": not given and lesson is not None,
            "prevalence_assumed": not given and lesson is None,
            "expected": curve.expected(cut, prevalence, 1 - prevalence),
        }
        if lesson and not given and prevalence * len(log) < 5:
            self.warnings.append(
                f"The part of the log that was read ({len(log):,} of its rows) shows too little of "
                "the new class to gauge its share. Give a longer log, or use "
                "`certify fit --prevalence`."
            )
        return cut if cut > least else -np.inf

    def _break_even(self, caught: float, taken: float) -> None:
        even = self.found["break_even"] = float(f"{taken / (caught + taken):.2g}") if taken else 0.0
        if even > gain.CAUTIOUS_PREVALENCE:
            self.warnings.append(
                f"θ is placed for retention, not for gain. Its break-even prevalence is about "
                f"{100 * even:g}%: if the class is a smaller share of traffic, the patch lowers "
                "accuracy. Give --prevalence or --log to place θ for gain."
            )

    def _examine_classes(self, scores: Floats, floor: float) -> list[Floats]:
        """Each class's left-out scores. It warns of missed classes, and of look-alike rows."""
        whole, aside, stored = self.model.corrector, self.split.aside, self.split.stored
        indices = np.concatenate([aside.indices, stored.indices])
        at = thinned(np.arange(len(indices)), _COMPARED_ROWS)
        first = at < len(aside)
        rows = np.concatenate([aside.rows[at[first]], stored.rows[at[~first] - len(aside)]])
        left_out, suspects = [], []
        for code, legacy in enumerate(scores.T):
            one = one_class(whole, code)
            bulk, own = np.median(legacy), np.concatenate([one.score(aside.rows), legacy])
            lone = np.array([bulk + LONE_EXAMPLE * (one.mean_norm - bulk)])
            left_out.append(lone if one.shots == 1 else support_left_out(one))
            suspects += [*indices[find_suspects(one, own, rows, own[at], self.aims.retention)]]
        if suspects := [*map(int, dict.fromkeys(suspects))][:MOST_SUSPECTS]:
            self.found["suspects"] = tuple(suspects)
            labels = _labels_of(np.array(suspects), self.split)
            self.warnings.append(contamination_warning(len(suspects), labels))
        if whole.classes > 1:
            self.warnings += _missed_classes(self.model, left_out, floor)
        return left_out

    def _for_errors(self) -> float:
        corrector, aside, aims = self.model.corrector, self.split.aside, self.aims
        gate, errors, right = self._outcomes(aside)
        curve = self._error_curve(errors, right)
        prevalence, others = self._error_shares(curve, errors, right)
        theta = corrector.unstraighten(curve.best(prevalence / others))
        spent = 0 if aside.predictions is None else calibrate.lost_to(self.earlier, aside).sum()
        levels = calibrate.clearances(corrector, aside.rows[gate & ~errors])
        allowed = max(0, misses_allowed(len(aside), aims.retention, aims.eta) - int(spent))
        if len(levels) > allowed:
            theta = max(theta, clear_above(corrector, calibrate.threshold_sparing(levels, allowed)))
        self.found["after"] = tuple(patch.digest for patch in self.earlier)
        if aims.prevalence or self.lesson or aside.predictions is not None:
            self.found |= {
                "prevalence": prevalence,
                "prevalence_estimated": aims.prevalence is None,
                "expected": curve.expected(float(corrector.straighten(theta)), prevalence, others),
            }
        stored = self.split.stored
        left = len(self._unreported(stored.rows[self._outcomes(stored)[1]]))
        if len(stored) and left < (needed := rows_needed(0.5, aims.eta)):
            self.warnings.append(
                f"Beyond the reported mistakes, the held-out rows have {left} of these errors, and "
                f"showing a gain takes at least {needed}. Use `certify sample` and `certify audit` "
                "on an unlabelled log, or give `check` more labelled traffic with --legacy."
            )
        return theta

    def _error_curve(self, errors: Flags, right: Flags) -> gain.FiringCurve:
        """The support and the origin flatter their own scores, so each row is left out in turn."""
        corrector, rows = self.model.corrector, self.split.aside.rows
        own = np.sort(self.split.origin)
        if len(corrector.origin):
            scores = origin_left_out(corrector)
            others = corrector.score(np.delete(rows, own, axis=0)[np.delete(right, own)])
        else:  # the others shaped the space
            scores = corrector.score(rows[own])
            others = scores[:0]
        breakable = np.concatenate([scores[right[own]], others])
        fixable = self.weighed.wanted if self.weighed else support_left_out(corrector)
        fixable = np.concatenate([fixable, corrector.score(self._unreported(rows[errors]))])
        rejected = self.weighed.rejected if self.weighed else scores[:0]
        breakable = np.concatenate([breakable if len(breakable) else scores, rejected])
        return gain.error_curve(corrector.straighten(fixable), corrector.straighten(breakable))

    def _error_shares(
        self, curve: gain.FiringCurve, errors: Flags, right: Flags
    ) -> tuple[float, float]:
        """The shares of traffic that are these errors, and right answers that it could break."""
        corrector, lesson, aside = self.model.corrector, self.lesson, self.split.aside
        measured, others = ((int(flags.sum()) + 1) / (len(aside) + 1) for flags in (errors, right))
        if self.aims.prevalence is not None:
            return self.aims.prevalence, others
        if lesson is None or not len(lesson.sample):
            return _USUAL_ODDS * others if aside.predictions is None else measured, others
        if lesson.predictions is None:
            raise InputError(
                "An error patch fires on the classifier's answer, so the log must have it. Name "
                "its column with --prediction-column."
            )
        answers = calibrate.answers_after(self.earlier, lesson.sample, lesson.predictions)
        rows = lesson.sample[has_label(answers, self.model.when_predicted)]
        scores = corrector.straighten(corrector.score(rows))
        found = min(curve.wanted_among(scores, _USUAL_ODDS), len(rows) / 2)
        # A log shows few of them, so one error is added, with its usual share of right answers.
        return (found + 1) / len(answers), (len(rows) - found + 1 / _USUAL_ODDS) / len(answers)

    def _outcomes(self, part: LegacyPart) -> tuple[Flags, Flags, Flags]:
        """Where an error patch may fire; and there, where it would fix a row, and where break one.

        Rows without predictions are training rows, on which the classifier is taken to be right.
        """
        assert part.labels is not None
        answers, confused = part.labels, self.model.when_predicted
        if part.predictions is not None:
            answers = calibrate.answers_after(self.earlier, part.rows, part.predictions)
        gate = has_label(answers, confused)
        errors = gate & has_label(part.labels, self.model.target)
        return gate, errors, gate & has_label(part.labels, confused)

    def _unreported(self, rows: Floats) -> Floats:
        return rows[~repeats_among(rows, self.model.corrector.support)] if len(rows) else rows


def _labels_of(indices: Integers, split: Split) -> list[str]:
    return [
        part.labels.names[code]
        for part in (split.aside, split.stored)
        if part.labels is not None
        for code in part.labels.codes[np.isin(part.indices, indices)]
    ]


def _missed_classes(model: Model, left_out: list[Floats], theta: float) -> Iterator[str]:
    for name, scores in zip(model.classes, left_out, strict=True):
        if 2 * (caught := int((scores >= theta).sum())) < len(scores):
            yield (
                f"Expect a low recall of {name!r}: left out in turn, {caught} of "
                f"its {len(scores)} examples reach the θ that retention requires. If the legacy "
                "rows hold a new class, remove those rows; if not, give more examples, or "
                "a lower --min-retention."
            )


def _overrides(model: Model, theta: float, earlier: Sequence[Model]) -> Iterator[str]:
    for position, patch in enumerate(earlier, 1):
        if taken := int((model.corrector.score(patch.corrector.support) >= theta).sum()):
            yield (
                f"It overrides {patch.name or f'patch {position}'} on {taken} of that patch's "
                f"{patch.corrector.shots} examples."
            ) + " To let them compete, fit both classes as one model with --support-labels." * (
                patch.when_predicted is None
            )
