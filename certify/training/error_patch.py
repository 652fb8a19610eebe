"""θ for a patch that mends a family of errors. It reads none of the stored rows."""

from collections.abc import Sequence

import numpy as np

from certify.base.arrays import Flags, Floats
from certify.base.errors import InputError
from certify.base.labels import Labels, has_label
from certify.files.copies import repeats_among
from certify.models.model import Model
from certify.rates.binomial import rows_needed
from certify.scoring.decider import clear_above
from certify.scoring.episodes import origin_left_out, support_left_out
from certify.training.aims import Aims, Threshold
from certify.training.calibrate import answers_after, clearances, lost_to, threshold_sparing
from certify.training.gain import FiringCurve, error_curve
from certify.training.sample_size import misses_allowed
from certify.training.split import Part, Split
from certify.training.teaching import Lesson, rejected_left_out

_USUAL_ODDS = 0.1  # errors for each right answer, where nothing measures them


def place_theta(
    model: Model, split: Split, earlier: Sequence[Model], aims: Aims, lesson: Lesson | None
) -> Threshold:
    """The θ with the best estimated net gain, among those that should keep the retention."""
    corrector, aside, kernel = model.corrector, split.aside, model.corrector.space.kernel
    gate, errors, right = _outcomes(model, aside, earlier)
    scores, own = np.zeros(len(aside)), np.sort(split.origin)
    scores[gate] = corrector.score(aside.rows[gate])
    # The support and the origin flatter their own scores, so each of their rows is left out.
    if len(corrector.origin):
        scores[own] = origin_left_out(corrector)[: len(own)]
    else:
        scores[own] = corrector.score(aside.rows[own])
        right &= np.isin(np.arange(len(aside)), own)  # the others shaped the space
    unreported = errors.copy()
    unreported[errors] = _unreported(model, aside.rows[errors])
    fixable = np.concatenate([support_left_out(corrector), scores[unreported]])
    breakable = scores[right] if right.any() else scores[own]
    if lesson is not None and len(lesson.rejected):
        breakable = np.concatenate([breakable, rejected_left_out(corrector, lesson.rejected)])
    curve = error_curve(kernel.straighten(fixable), kernel.straighten(breakable))

    prevalence, others = _shares(model, curve, aside, earlier, aims, lesson)
    theta = float(kernel.unstraighten(np.array(curve.best(prevalence / others))))
    spent = 0 if aside.predictions is None else int(lost_to(earlier, aside).sum())
    levels = clearances(corrector, aside.rows[gate & ~errors])
    allowed = max(0, misses_allowed(len(aside), aims.retention, aims.eta) - spent)
    if len(levels) > allowed:
        theta = max(theta, clear_above(corrector, threshold_sparing(levels, allowed)))
    found = Threshold(theta, _too_few_errors(model, split.stored, earlier, aims), ())
    if aims.prevalence is not None or lesson is not None or aside.predictions is not None:
        expected = curve.expected(float(kernel.straighten(np.array(theta))), prevalence, others)
        estimated = aims.prevalence is None
        found = found._replace(
            prevalence=prevalence, prevalence_estimated=estimated, expected=expected
        )
    return found._replace(after=tuple(patch.digest for patch in earlier))


def _shares(
    model: Model,
    curve: FiringCurve,
    aside: Part,
    earlier: Sequence[Model],
    aims: Aims,
    lesson: Lesson | None,
) -> tuple[float, float]:
    """The shares of all traffic that are these errors, and right answers that it could break."""
    _, errors, right = _outcomes(model, aside, earlier)
    others = (int(right.sum()) + 1) / (len(aside) + 1)
    if aims.prevalence is not None:
        return aims.prevalence, others
    if lesson is None or not len(lesson.sample):
        measured = (int(errors.sum()) + 1) / (len(aside) + 1)
        return _USUAL_ODDS * others if aside.predictions is None else measured, others
    if lesson.sample_predictions is None:
        raise InputError(
            "An error patch fires on the classifier's answer, so the log must have it. Name its "
            "column with --prediction-column."
        )
    answers = answers_after(earlier, lesson.sample, lesson.sample_predictions)
    rows = lesson.sample[has_label(answers, model.when_predicted)]
    scores = model.corrector.space.kernel.straighten(model.corrector.score(rows))
    found = min(curve.wanted_among(scores, _USUAL_ODDS), len(rows) / 2)
    # A log shows few of them, so one error is added, with its usual share of right answers.
    return (found + 1) / len(lesson.sample), (len(rows) - found + 1 / _USUAL_ODDS) / len(answers)


def _too_few_errors(model: Model, stored: Part, earlier: Sequence[Model], aims: Aims) -> list[str]:
    """Say so if the stored rows could not certify even a perfect patch."""
    left = int(_unreported(model, stored.rows[_outcomes(model, stored, earlier)[1]]).sum())
    if not len(stored) or left >= (needed := rows_needed(0.5, aims.eta)):
        return []
    return [
        f"Beyond the reported mistakes, the held-out rows have {left} of these errors, and showing "
        f"a gain takes at least {needed}. Use `certify sample` and `certify audit` on an "
        "unlabelled log, or give `check` more labelled traffic with --legacy."
    ]


def _outcomes(model: Model, part: Part, earlier: Sequence[Model]) -> tuple[Flags, Flags, Flags]:
    """Where the patch may fire; and there, where that would fix a row, and where break one.

    Rows without predictions are training rows, on which the classifier is taken to be right.
    """
    assert part.labels is not None
    answers: Labels = part.labels
    if part.predictions is not None:
        answers = answers_after(earlier, part.rows, part.predictions)
    gate = has_label(answers, model.when_predicted)
    errors = gate & has_label(part.labels, model.target)
    return gate, errors, gate & has_label(part.labels, model.when_predicted)


def _unreported(model: Model, rows: Floats) -> Flags:
    return ~repeats_among(rows, model.corrector.support) if len(rows) else np.zeros(0, bool)
