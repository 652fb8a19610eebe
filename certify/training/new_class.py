"""θ for a patch that adds classes: calibrated for retention, and then raised for gain."""

from collections.abc import Iterator, Sequence

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.files.copies import copies_of
from certify.models.model import Model
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import support_left_out, thinned
from certify.training.aims import CAUTIOUS_PREVALENCE, Aims, Threshold
from certify.training.calibrate import calibrate_theta, clear_of_earlier_classes, clearances_of
from certify.training.contamination import MOST_SUSPECTS, contamination_warning, find_suspects
from certify.training.gain import class_curve, estimate_prevalence
from certify.training.split import Split
from certify.training.teaching import Lesson, rejected_left_out

_LEFT_OUT = 256  # examples of each class
_LONE_EXAMPLE = 0.55  # how far a class's scores lie from traffic's toward its one example's
_COMPARED_ROWS = 20_000


def place_theta(
    model: Model, split: Split, earlier: Sequence[Model], aims: Aims, lesson: Lesson | None
) -> Threshold:
    corrector, stored = model.corrector, split.stored
    counted = [m for m in earlier if m.when_predicted is None or stored.predictions is not None]
    scores, error = corrector.enclose(stored.rows)
    levels = clearances_of(scores, error)
    # A stored row that also taught the model is not trusted to stay quiet.
    taught = np.zeros(len(stored), bool)
    if lesson is not None and len(lesson.rows):
        taught |= copies_of(stored.rows, lesson.rows)
    floor, calibration = calibrate_theta(
        corrector, stored, levels, taught, counted, aims, split.against
    )
    classes = _single_classes(corrector)
    drawn = corrector.shots - (len(lesson.confirmed) if lesson else 0)
    given = np.bincount(corrector.groups[:drawn])
    left_out = [_left_out(each, given[at], scores[:, at]) for at, each in enumerate(classes)]

    suspects = _suspects(classes, split, scores, aims.retention)
    warnings = []
    if len(suspects):
        warnings.append(contamination_warning(len(suspects), _labels_of(suspects, split)))
    if corrector.classes > 1:
        warnings += _missed_classes(model, left_out, floor)
    if len(counted) < len(earlier):
        warnings.append(
            "The legacy rows have no predictions, so the joint retention leaves out the earlier "
            "error patches. `certify audit` judges the whole stack on a log."
        )
    after = tuple(patch.digest for patch in counted)
    theta = clear_of_earlier_classes(corrector, floor, earlier)
    found = Threshold(theta, warnings, after, calibration, suspects=tuple(suspects.tolist()))
    found = _for_gain(found, corrector, left_out, scores.max(axis=1), aims, lesson)
    if aims.for_gain:
        found = found._replace(calibrated_theta=floor)
    return found._replace(warnings=[*found.warnings, *_overrides(model, found.theta, earlier)])


def _for_gain(
    found: Threshold,
    corrector: Corrector,
    left_out: list[Floats],
    legacy: Floats,
    aims: Aims,
    lesson: Lesson | None,
) -> Threshold:
    """Any θ above the calibrated one keeps its retention, so the stored rows may choose it."""
    kernel, floor = corrector.space.kernel, found.theta
    least = float(kernel.straighten(np.array(floor)))
    curve = class_curve(list(map(kernel.straighten, left_out)), kernel.straighten(legacy), least)
    if lesson is not None and len(lesson.rejected):
        rejected = kernel.straighten(rejected_left_out(corrector, lesson.rejected))
        curve = curve.with_rejected(rejected, lesson.spanned)
    prevalence, warnings = aims.prevalence, list(found.warnings)
    if not aims.for_gain:
        return _with_break_even(found, *curve.at(least))
    if prevalence is None and lesson is None:
        prevalence, found = CAUTIOUS_PREVALENCE, found._replace(prevalence_assumed=True)
    elif prevalence is None:
        assert lesson is not None
        found = found._replace(prevalence_estimated=True)
        prevalence = estimate_prevalence(curve, kernel.straighten(corrector.score(lesson.sample)))
        if prevalence * len(lesson.sample) < 5:
            warnings.append(
                f"The part of the log that was read ({len(lesson.sample):,} of its rows) shows too "
                "little of the new class to gauge its share. Give --prevalence, or a longer log."
            )
    cut = curve.best(prevalence / (1 - prevalence))
    expected = curve.expected(cut, prevalence, 1 - prevalence)
    return found._replace(
        theta=max(floor, float(kernel.unstraighten(np.array(cut)))) if cut > least else floor,
        prevalence=prevalence,
        expected=expected,
        warnings=warnings,
    )


def _with_break_even(found: Threshold, caught: float, taken: float) -> Threshold:
    even = float(f"{taken / (caught + taken):.2g}") if taken else 0.0
    warning = (
        f"θ is placed for retention, not for gain. Its break-even prevalence is about "
        f"{100 * even:g}%: if the class is a smaller share of traffic, the patch lowers accuracy. "
        "Give --prevalence or --log to place θ for gain."
    )
    harmful = even > CAUTIOUS_PREVALENCE
    return found._replace(break_even=even, warnings=[*found.warnings, *[warning] * harmful])


def _single_classes(corrector: Corrector) -> list[Corrector]:
    if corrector.classes == 1:
        return [corrector]
    space, support, origin = corrector.space, corrector.support, corrector.origin
    return [
        Corrector(space, support[corrector.groups == at], origin) for at in range(corrector.classes)
    ]


def _left_out(corrector: Corrector, given: int, legacy: Floats) -> Floats:
    """Of the first `given` examples. Those found by their score would flatter the class."""
    if corrector.shots == 1:
        bulk = np.median(legacy)
        return np.array([bulk + _LONE_EXAMPLE * (corrector.mean_norm - bulk)])
    scores = support_left_out(corrector, _LEFT_OUT)
    return scores[thinned(np.arange(corrector.shots), _LEFT_OUT) < given]


def _suspects(classes: list[Corrector], split: Split, scores: Floats, retention: float) -> Integers:
    """The numbers, in the user's file, of the legacy rows that look like a new class."""
    aside, stored = split.aside, split.stored
    indices, found = np.concatenate([aside.indices, stored.indices]), []
    at = thinned(np.arange(len(indices)), _COMPARED_ROWS)
    rows = np.concatenate(
        [aside.rows[at[at < len(aside)]], stored.rows[at[at >= len(aside)] - len(aside)]]
    )
    for corrector, own in zip(classes, scores.T, strict=True):
        own = np.concatenate([corrector.score(aside.rows), own])
        found += indices[find_suspects(corrector, own, rows, own[at], retention)].tolist()
    return np.array(list(dict.fromkeys(found))[:MOST_SUSPECTS], np.int64)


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
