"""What `fit` takes from a log: answered rows to learn from, and a sample to gauge prevalence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.base.labels import Labels, select_labels
from certify.files.classes import plain_form
from certify.files.copies import repeats_among, sketches
from certify.files.log import Log, Mark
from certify.files.log_order import Order, count_copies, prefix_fields
from certify.files.rows import Rows
from certify.files.sheet import BY_SCORE, UNNAMED
from certify.files.sheet_answers import Line, raw_lines, read_answers
from certify.record.audit import Prefix
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import origin_left_out
from certify.scoring.rivals import remoteness_of

_SHARE_SAMPLED, _MOST_SAMPLED, _MOST_VALUES = 4, 20_000, 2**23  # a quarter; the rest is for `audit`
_MOST_REJECTED, _FOLDS = 1_000, 8


@dataclass(frozen=True, eq=False)
class Lesson:
    confirmed: Floats
    classes: tuple[str, ...]  # of the confirmed rows
    rejected: Floats
    spanned: int  # how many rows of the log the answered ones were picked from
    groups: Integers | None  # of the whole prefixes, since those on a sheet were picked by score
    sample: Floats  # the start of the log, in its random order
    sample_predictions: Labels | None
    prefixes: tuple[Prefix, ...]
    notes: tuple[str, ...]

    @property
    def rows(self) -> Floats:
        return np.concatenate([self.confirmed, self.rejected])


def read_lesson(
    log: Log,
    sheets: Any,
    support: Floats,
    outputs: tuple[str, ...],
    when_predicted: str | None,
    legacy_classes: Sequence[str],
    *,
    sampled: bool,
) -> Lesson:
    """`outputs` are the answers that the patch will give; none, for a class without a name."""
    assert log.rows is not None
    lines = read_answers(sheets, log, legacy_classes, outputs) if sheets else []
    confirmed, rejected = _sorted(lines, outputs or (UNNAMED,), when_predicted)
    if sheets and not (confirmed or rejected):
        raise InputError(_nothing_taught(lines, outputs))
    rejected = rejected[:_MOST_REJECTED]
    numbers = np.array([*confirmed, *rejected], np.int64)
    size = min(-(-log.count // _SHARE_SAMPLED), _MOST_SAMPLED, _MOST_VALUES // log.rows.width)
    start = log.first(size) if sampled else numbers[:0]
    rows, sample = np.split(log.rows.take(np.concatenate([numbers, start])), [len(numbers)])

    fresh = ~repeats_among(rows, support) if len(rows) else np.zeros(0, bool)
    is_confirmed = np.arange(len(rows)) < len(confirmed)
    prefixes, early, spanned = used_prefixes(log, list(raw_lines(sheets)), start, numbers)
    groups = None
    if log.columns.group:
        groups = np.unique(np.concatenate(list(log.cells.keys(log.columns.group)))[early])
    return Lesson(
        rows[is_confirmed & fresh],
        tuple(name for name, kept in zip(confirmed.values(), fresh, strict=False) if kept),
        rows[~is_confirmed & fresh],
        spanned,
        groups,
        sample,
        select_labels(log.predictions, start),
        prefixes,
        _notes(log, int(early.sum()), sum(line.answered for line in lines) - int(fresh.sum())),
    )


def require_apart(lesson: Lesson, legacy: Rows) -> None:
    """Rows that were picked by their score and then shaped the space would bend the calibration."""
    shared = count_copies(sketches(lesson.rows), legacy) > 0
    if shared.sum() > max(1, len(shared) / 4):
        raise InputError(
            f"{shared.sum():,} of the {len(shared):,} answered rows are among the legacy rows, "
            "which cannot both teach a patch and calibrate it. Give --legacy rows that are not "
            "part of the log."
        )


def rejected_left_out(corrector: Corrector, rejected: Floats) -> Floats:
    """About what the counter-examples would score had they not been taught.

    They are the last of the space's centres, or else the last rows of the origin.
    """
    step, space = remoteness_of(corrector.space), corrector.space
    if step is None and corrector.classes == 1 and len(corrector.origin) > 1:
        return origin_left_out(corrector)[len(corrector.origin) - len(rejected) :]
    scores = corrector.score(rejected)
    for fold in range(0 if step is None else min(_FOLDS, len(rejected))):
        assert step is not None
        kept = np.ones(len(step.counts), bool)
        kept[fold - len(rejected) :: _FOLDS] = False
        fewer = replace(step, centres=step.centres[kept], counts=step.counts[kept], labels=())
        without = replace(space, steps=(*space.steps[:-1], fewer))
        untaught = Corrector(without, corrector.support, groups=corrector.groups)
        scores[fold::_FOLDS] = untaught.score(rejected[fold::_FOLDS])
    return scores


def used_prefixes(
    log: Log, lines: Sequence[Line], sample: Integers, answered: Integers
) -> tuple[tuple[Prefix, ...], Flags, int]:
    """What `audit` must leave out, which rows those are, and how many the `answered` ones span.

    `lines` are those of the sheets, and `sample` is a start of the log's unsalted order.
    """
    assert log.rows is not None
    keys = np.concatenate(list(log.cells.keys(log.columns.group))) if log.columns.group else None
    prefixes, early, spanned = [], np.zeros(log.count, bool), 0
    for order, used, on_sheet in _starts(log, lines, sample):
        own = () if keys is None or not on_sheet else tuple(np.unique(keys[used]).tolist())
        prefixes.append(Prefix(**prefix_fields(log.rows, order, used), groups=own))
        early[: order.count] |= order.through(prefixes[-1].last_key)
        spanned += _spanned(order, np.intersect1d(used, answered)) * on_sheet
    return tuple(prefixes), early, min(spanned, log.count)


def _starts(
    log: Log, lines: Sequence[Line], sample: Integers
) -> Iterator[tuple[Order, Integers, bool]]:
    """Each order of which `fit` sees a start, the rows that it sees, and whether on a sheet."""
    if len(sample):
        yield log.order, sample, False
    for change in dict.fromkeys(line.change for line in lines):
        own = [line for line in lines if line.change == change]
        drawn, rows = log.as_drawn(own[0].row, own[0].tie, change), np.array([a.row for a in own])
        if change == BY_SCORE:  # picking those looked at every row
            yield drawn.order, np.arange(drawn.count), False
        salt = Mark.read(change).salt
        yield drawn.sheet_order().salted(salt) if salt else drawn.tied, rows, True


def _spanned(order: Order, rows: Integers) -> int:
    if not len(rows):
        return 0
    places = order.places(rows)
    return int(order.through(places.max()).sum() - order.through(places.min()).sum()) + 1


def _sorted(
    lines: Sequence[Line], outputs: tuple[str, ...], when_predicted: str | None
) -> tuple[dict[int, str], list[int]]:
    """The rows that the patch should change, with their classes, and those that it should not."""
    confirmed, rejected = {}, []
    only = outputs[0] if len(outputs) == 1 and when_predicted is None else None
    for line in lines:
        if when_predicted and plain_form(line.current or when_predicted) != plain_form(
            when_predicted
        ):
            continue  # the patch cannot fire there
        # A sheet from before the class was named proposes it without a name.
        truth, proposed = (only if c == UNNAMED else c for c in (line.truth, line.proposed))
        if truth in outputs:
            confirmed[line.row] = truth
        elif line.answered and (proposed in outputs or (truth and UNNAMED not in outputs)):
            rejected.append(line.row)
    return confirmed, rejected


def _nothing_taught(lines: Sequence[Line], outputs: tuple[str, ...]) -> str:
    answered = [line for line in lines if line.answered]
    if not answered:
        return "The sheet has no answers yet. Fill in `correct` or `label`, or leave --answers out."
    own = f"gives {', '.join(map(repr, outputs))}" if outputs else "has no name for its class"
    return (
        f"No answer is about this patch: the sheet names other classes, and the "
        f"patch {own}. Give the --target and --when-predicted of the model that it was drawn for."
    )


def _notes(log: Log, used: int, unused: int) -> tuple[str, ...]:
    notes, left = [], log.count - used
    if left < log.count / 4:
        notes.append(
            f"`audit` leaves out the log as far as the last row that `fit` used or a sheet showed, "
            f"and only {left:,} of {log.count:,} come after that. Audit this model on a later log."
        )
    if unused:
        notes.append(
            f"Answers that taught nothing: {unused:,}. Such a row repeats an example or another "
            f"answer, is about another patch, or comes after {_MOST_REJECTED:,} counter-examples."
        )
    return tuple(notes)
