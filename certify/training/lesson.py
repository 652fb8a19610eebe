"""What `fit` takes from a log, and the part of it that an audit must then leave out.

docs/proofs/teaching.md shows that the rest of the log is still a fresh sample.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, Labels, select_labels
from certify.base.errors import InputError
from certify.files.classes import plain_form
from certify.files.copies import repeats_among, sketches
from certify.files.log import RECALL, TEACH, Log, Mark
from certify.files.log_order import Order, count_copies, prefix_fields
from certify.files.rows import Rows
from certify.files.sheet import BY_SCORE, UNNAMED
from certify.files.sheet_answers import Line, raw_lines, read_answers
from certify.record.audit import Prefix

NO = -1  # in place of a class, for a row that the patch should leave alone
_MOST_READ, _MOST_VALUES = 20_000, 2**23
_MOST_ANSWERS = 1_000  # of yes, and of no


@dataclass(frozen=True, eq=False)
class Lesson:
    rows: Floats  # the answered ones
    classes: Integers  # of each: a position among the patch's classes, or NO
    spanned: int  # how many rows of the log they were picked from
    sample: Floats  # the start of the log, in its random order
    predictions: Labels | None  # of the sample
    unasked: Flags  # likewise
    groups: Integers | None  # of the whole prefixes, since the answered rows were picked by score
    prefixes: tuple[Prefix, ...]
    notes: tuple[str, ...]


def teaching_part(log: Log) -> Integers:
    """The rows that may be asked about: the first half of the order, so an audit has the other."""
    if not len(rows := _start(log, log.count // 2)):
        raise InputError(
            "The log has too few rows, or too few groups, to set a part aside for teaching. Give "
            "a longer log, or --independent-rows if each of its rows is a draw of its own."
        )
    return rows


def are_to_teach(lines: Sequence[Line]) -> bool:
    """Whether some came from `sample --teach`, so that a lesson's sample is the teaching part."""
    return any(Mark.read(line.change).digest == TEACH for line in lines)


def _start(log: Log, size: int) -> Integers:
    """The ascending numbers of at most so many first rows, in whole groups."""
    assert log.rows is not None
    rows = log.order.first(min(size, _MOST_READ, _MOST_VALUES // log.rows.width) + 1)
    places = log.order.places(rows)
    return np.sort(rows[places < places[-1]])


def read_lesson(
    log: Log,
    sheets: Any,
    keys: dict[str, Any],
    legacy: Rows,
    *,
    sampled: bool,
    patched: Sequence[str],
) -> Lesson:
    """`keys` are the model's so far. A `sampled` log has to give the prevalence.

    `patched` are the classes of the earlier patches.
    """
    assert log.rows is not None
    names = [keys["target"]] if "target" in keys else keys.get("support_labels", ())
    outputs, raw = tuple(sorted(set(map(str, names)))), list(raw_lines(sheets))
    lines = read_answers(
        sheets, log, legacy.labels.names if legacy.labels else (), outputs, patched
    )
    answers = _classes(lines, outputs or (UNNAMED,), keys.get("when_predicted"))
    if sheets and not answers:
        raise InputError(_nothing_taught(lines, outputs))
    numbers, classes = np.array([[*answers], [*answers.values()]], np.int64)
    rows = log.rows.take(numbers)
    kept = ~repeats_among(rows, keys["support"]) if len(rows) else np.zeros(0, bool)
    for alike in (classes == NO, classes != NO):
        kept &= ~alike | (np.cumsum(kept & alike) <= _MOST_ANSWERS)
    if kept.any():
        _require_apart(rows[kept], legacy)

    quarter = -(-log.count // 4)  # enough to gauge the prevalence
    start = teaching_part(log) if are_to_teach(raw) else _start(log, quarter * sampled)
    prefixes, early, spanned = _prefixes(log, raw, start, numbers)
    return Lesson(
        rows[kept],
        classes[kept],
        spanned,
        log.rows.take(start),
        select_labels(log.predictions, start),
        ~np.isin(start, numbers),
        np.unique(_group_keys(log)[: log.count][early]) if log.columns.group else None,
        prefixes,
        tuple(_notes(log, int(early.sum()), sum(a.answered for a in lines) - int(kept.sum()))),
    )


def _classes(
    lines: Sequence[Line], outputs: tuple[str, ...], when_predicted: str | None
) -> dict[int, int]:
    """For each row whose answer bears on this patch, its class or NO."""
    found = {}
    only = outputs[0] if len(outputs) == 1 and when_predicted is None else None
    for line in lines:
        current = line.current or when_predicted
        if when_predicted and current and plain_form(current) != plain_form(when_predicted):
            continue  # the patch cannot fire there
        # A sheet from before the class was named proposes it without a name.
        truth, proposed = (only if c == UNNAMED else c for c in (line.truth, line.proposed))
        if truth in outputs:
            found[line.row] = outputs.index(truth)
        elif line.answered and (proposed in outputs or (truth and UNNAMED not in outputs)):
            found[line.row] = NO
    return dict(sorted(found.items()))


def _prefixes(
    log: Log, lines: Sequence[Line], sample: Integers, answered: Integers
) -> tuple[tuple[Prefix, ...], Flags, int]:
    """What `audit` must leave out, which rows those are, and how many the `answered` ones span."""
    assert log.rows is not None
    prefixes, early, spanned = [], np.zeros(log.count, bool), 0
    for order, seen, shown in _starts(log, lines, sample):
        groups = tuple(np.unique(_group_keys(log)[shown]).tolist()) if log.columns.group else ()
        prefixes.append(Prefix(**prefix_fields(log.rows, order, seen), groups=groups))
        early[: order.count] |= order.through(prefixes[-1].last_key)
        if len(places := order.places(np.intersect1d(shown, answered))):
            spanned += int(order.through(places.max()).sum() - order.through(places.min()).sum())
    return tuple(prefixes), early, min(spanned + 1, log.count)


def _starts(
    log: Log, lines: Sequence[Line], sample: Integers
) -> Iterator[tuple[Order, Integers, Integers]]:
    """Each order of which a start was seen, the rows that were seen, and those on a sheet."""
    for change in dict.fromkeys(line.change for line in lines):
        own, mark = [line for line in lines if line.change == change], Mark.read(change)
        drawn, shown = log.as_drawn(own[0].row, own[0].tie, change), np.array([a.row for a in own])
        if mark.digest == TEACH:
            if not np.isin(shown, part := teaching_part(drawn)).all():
                raise InputError(
                    f"The sheet of {own[0].place} was drawn from another part of the log than "
                    "`fit` would set aside. Give the same --group-column, --id-column and "
                    "--independent-rows as `certify sample --teach` was given."
                )
            sample = sample[:0] if np.array_equal(part, sample) else sample
            yield drawn.order, part, shown
        elif change == BY_SCORE or mark.kind == RECALL:  # picking those looked at every row
            yield drawn.order, np.arange(drawn.count), shown
        else:
            yield drawn.sheet_order().salted(mark.salt) if mark.salt else drawn.tied, shown, shown
    if len(sample):
        yield log.order, sample, sample[:0]


def _group_keys(log: Log) -> Integers:
    assert log.columns.group is not None
    return np.concatenate(list(log.cells.keys(log.columns.group)))


def _require_apart(answered: Floats, legacy: Rows) -> None:
    """Rows that were picked by their score and then shaped the space would bend the calibration."""
    shared = count_copies(sketches(answered), legacy) > 0
    if shared.sum() > max(1, len(shared) / 4):
        raise InputError(
            f"{shared.sum():,} of the {len(shared):,} answered rows are among the legacy rows, "
            "which cannot both teach a patch and calibrate it. Give --legacy rows that are not "
            "part of the log."
        )


def _nothing_taught(lines: Sequence[Line], outputs: tuple[str, ...]) -> str:
    if not any(line.answered for line in lines):
        return "The sheet has no answers yet. Fill in `correct` or `label`, or leave --answers out."
    own = f"gives {', '.join(map(repr, outputs))}" if outputs else "has no name for its class"
    return (
        f"No answer is about this patch: the sheet names other classes, and the "
        f"patch {own}. Give the --target and --when-predicted of the model that it was drawn for."
    )


def _notes(log: Log, used: int, unused: int) -> Iterator[str]:
    if (left := log.count - used) < log.count / 4:
        yield (
            f"`audit` leaves out the log as far as the last row that `fit` used or a sheet showed, "
            f"and only {left:,} of {log.count:,} come after that. Audit this model on a later log."
        )
    if unused:
        yield (
            f"Answers that taught nothing: {unused:,}. Such a row repeats an example or another "
            f"answer, is about another patch, or comes after {_MOST_ANSWERS:,} of its kind."
        )
