"""What share of its class a patch catches, from a log (docs/proofs/recall.md).

Misses lie just under θ. So the rows that are not caught are ranked by score and cut into bands,
and the high bands are asked most. The result is an estimate, unless the whole log is labelled.
"""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, Labels
from certify.base.errors import InputError, error_budget
from certify.files.classes import BLANK, NO_ANSWER, class_counts
from certify.files.log import RECALL
from certify.files.rows import map_blocks
from certify.files.sheet import Sheet, sheet_line
from certify.files.sheet_answers import Line, merge, understood
from certify.jobs.audit.answers import Answers
from certify.jobs.audit.queue import Queue, added_classes, shown_row
from certify.rates.binomial import rate_lower, rate_upper
from certify.record.audit import DOUBTED, FIXED, AuditRecall
from certify.scoring.corrector import Corrector

RECALL_ROWS = 100
_WIDER = 1.3  # each band is so much wider than the last, and is asked so many times less in all
_UNSEEN_BANDS = 3  # the range allows for one more miss, so far below the last that was found
_SPREADS, _SHOWN = 2, 50
# The log-odds of a miss in the first band, and their fall with each: what is usual, and how surely.
_USUAL, _SURELY = np.array([0, -0.7]), np.diag([3**-2, 0.15**-2])


def bands(scores: Floats, caught: int) -> Integers:
    """The band of each row that is not caught, from 0 for the highest scores."""
    ranks = np.empty(len(scores))
    ranks[np.argsort(-scores, kind="stable")] = np.arange(len(scores))
    return (np.log1p(ranks / max(20, caught / 2)) / math.log(_WIDER)).astype(np.int64)


def asking_order(band: Integers, places: Integers) -> Integers:
    """Any start of it holds a random sample of each band. `places` are random keys."""
    order, sizes = np.lexsort((places, band)), np.bincount(band)
    band = band[order]
    nth = np.arange(len(band)) - np.searchsorted(band, band)
    return order[np.argsort((nth + 0.5) / sizes[band] * _WIDER ** (2 * band), kind="stable")]


def estimate(
    band: Integers, asked: Integers, missed: Flags, changed: int, right: int, answered: int
) -> tuple[float, float, float]:
    """The recall and a range. The `asked` rows showed the `missed` ones, and of the rows that are
    `changed` to the class, so many of those `answered` were `right`.
    """
    sizes = np.bincount(band, minlength=1)
    found, counts = band[asked][missed], np.bincount(band[asked], minlength=len(sizes))
    weights = sizes / counts.clip(1)
    rates = _miss_rates(counts, np.bincount(found, minlength=len(sizes)))
    misses, spread = weights[found].sum(), (weights * (weights - 1))[found].sum()
    unseen = weights[: found.max(initial=0) + _UNSEEN_BANDS + 1].max() - 1
    caught, share = changed * right / max(1, answered), (right + 2) / (answered + 4)
    slack = _SPREADS * math.sqrt(
        changed * (changed - answered) * share * (1 - share) / max(1, answered)
    )

    def recall(hits: float, lost: float) -> float:
        return float(hits / (hits + lost)) if hits > 0 else 0.0

    middle = recall(caught, misses)
    most = misses + _SPREADS * math.sqrt(spread + unseen**2)
    least = max(len(found), misses - _SPREADS * math.sqrt(spread))
    down = math.hypot(middle - recall(caught, most), middle - recall(caught - slack, misses))
    up = math.hypot(middle - recall(caught, least), middle - recall(caught + slack, misses))
    unasked = float((sizes - counts) @ rates)
    smooth = recall(caught, len(found) + unasked)  # the range does not trust it
    return smooth, min(smooth, max(0.0, middle - down)), max(smooth, min(1.0, middle + up))


def _miss_rates(asked: Integers, missed: Integers) -> Floats:
    """A logistic curve through the bands, so that no one find stands for hundreds of rows."""
    terms, fitted = np.vander(np.arange(len(asked)), 2, increasing=True), _USUAL
    for _ in range(50):  # Newton's method, in short steps
        rates: Floats = 1 / (1 + np.exp(-terms @ fitted))
        slope = terms.T @ (missed - asked * rates) - _SURELY @ (fitted - _USUAL)
        step = np.linalg.solve(terms.T * (asked * rates * (1 - rates)) @ terms + _SURELY, slope)
        fitted = fitted + step / max(1, np.abs(terms @ step).max() / 2)
    return rates


class _Pool:
    """The rows that could be misses of the last patch, with their bands."""

    def __init__(self, queue: Queue) -> None:
        change, found = queue.change, queue.found
        self.queue, self.names = queue, _names(queue)
        if not change.added or class_counts(found.current).keys() & {*self.names}:
            raise InputError(
                "Recall is estimated for a class that a patch adds, and that the current system "
                "never answers. Give that patch as the last MODEL, and leave any other patch for "
                "its class out of --baseline."
            )
        assert queue.log.rows is not None
        score = partial(_scored, change.added[-1].corrector)
        blocks, _ = map_blocks(queue.log.rows, score, queue.workers)
        scores, self._winners = map(np.concatenate, zip(*blocks, strict=True))
        caught = _among(found.proposed, self.names, queue)
        self.rows, self.changed = np.flatnonzero(queue.unused & ~caught), int(caught.sum())
        self.band = bands(scores[self.rows], self.changed)

    def answers(self, row: int) -> tuple[str | None, str]:
        """The answer that it gets, and the class that it may be."""
        return self.queue.found.proposed.at(row) or None, self.names[self._winners[row]]


def recall_sheet(answers: Answers, count: int) -> Sheet:
    """The next rows to ask about, after those on the sheets of `answers`."""
    queue, pool = answers.queue, _Pool(answers.queue)
    if queue.mark.rows is None:
        raise InputError("These sheets are in the log's unsalted order. Draw new ones for recall.")
    mark = queue.mark._replace(kind=RECALL)
    rows = pool.rows[asking_order(pool.band, queue.order.salted(mark.salt).places(pool.rows))]
    rows = rows[~np.isin(rows, [line.row for line in answers.recall])][:count]
    lines = [sheet_line(a, *pool.answers(a.row), str(mark)) for a in queue.log.entries(rows)]
    note = (
        f"They are among the {len(pool.rows):,} rows that the patch leaves alone, and mostly just "
        "under its threshold. Each yes is a miss. With the audit's own sheet, they estimate recall."
    )
    return Sheet(queue.header, lines, (note,))


def recall_of(answers: Answers, confidence: float) -> AuditRecall | None:
    """From the recall sheets, or else from the labels of a log that has them all."""
    queue = answers.queue
    if answers.by_row and queue.truth and _is_whole(queue, queue.truth):
        return _of_labelled_log(queue, queue.truth, confidence)
    if not any(line.answered or line.label for line in answers.recall):
        return None
    pool, lines = _Pool(queue), dict[int, Line]()
    for line in answers.recall:
        line = understood(line, queue.classes, *pool.answers(line.row))
        lines[line.row] = merge(lines[line.row], line) if line.row in lines else line
    asked = np.flatnonzero(np.isin(pool.rows, [row for row, a in lines.items() if a.answered]))
    asked = asked[np.argsort(pool.band[asked], kind="stable")]
    truths = [lines[row].truth for row in pool.rows[asked].tolist()]
    missed = np.array([truth in pool.names for truth in truths], bool)
    own = [(a, b) for a, b in answers.counted() if a.proposed in pool.names and not a.seen]
    told = [(said, letter) for question, letter in own if (said := answers.of(question))]
    if pool.changed and not told:
        return None
    # With several classes, a row that is given another of them is a miss too.
    right = sum(letter in (FIXED, DOUBTED) for _, letter in told)
    mistaken = sum(line.label in pool.names for line, _ in told)
    figures = estimate(pool.band, asked, missed, pool.changed, right + mistaken, len(told))
    middle, low, high = (
        each * right / max(1, right + mistaken) if mistaken else each for each in figures
    )
    rows, labels = pool.rows[asked][missed], [a for a in truths if a in pool.names]
    if len(asked) == len(pool.rows) and len(told) == pool.changed:
        return _exact(queue, (right, right), right + mistaken + len(rows), rows, labels, confidence)
    return _record(queue, (middle, low, high), "estimated", len(asked), rows, labels)


def _of_labelled_log(queue: Queue, truth: Labels, confidence: float) -> AuditRecall | None:
    found = queue.found
    rows = np.flatnonzero(_among(truth, _names(queue), queue))
    true, given = truth.at(rows), found.proposed.at(rows)
    hits, near = true == given, found.unsettled[rows]
    caught = int((hits & ~near).sum()), int((hits | near).sum())
    misses = rows[~hits], true[~hits].tolist()
    return _exact(queue, caught, len(rows), *misses, confidence) if len(rows) else None


def _exact(
    queue: Queue,
    caught: tuple[int, int],
    total: int,
    rows: Integers,
    labels: Sequence[str | None],
    confidence: float,
) -> AuditRecall:
    """`caught` is the least and the most. Rows that may be no draws give the log's own figure."""
    traffic, eta, labelled = queue.traffic, error_budget(confidence), int(queue.unused.sum())
    low, high = (count / max(1, total) for count in caught)
    if traffic.groups or traffic.doubts or 6 * len(traffic.repeats) > len(queue.questions):
        return _record(queue, (low, low, high), "log", labelled, rows, labels)
    bounds = rate_lower(caught[0], total, eta), rate_upper(caught[1], total, eta)
    return _record(queue, (low, *bounds), "iid", labelled, rows, labels)


def _record(
    queue: Queue,
    figures: tuple[float, float, float],
    basis: Any,
    labelled: int,
    rows: Integers,
    labels: Sequence[str | None],
) -> AuditRecall:
    entries, given = queue.log.entries(rows[:_SHOWN]), queue.found.proposed
    return AuditRecall(
        **dict(zip(("estimate", "low", "high"), figures, strict=True)),
        basis=basis,
        classes=_names(queue),
        labels=labelled,
        missed=len(rows),
        missed_rows=tuple(
            shown_row(entry, given.at(entry.row) or None, label or "", label)
            for entry, label in zip(entries, labels, strict=False)
        ),
    )


def _names(queue: Queue) -> tuple[str, ...]:
    """The classes of the last new patch, or without one those that the second column adds."""
    own = queue.change.names(queue.change.added[-1:])
    return tuple(chain(*own)) or tuple(sorted(added_classes(queue.change, queue.found)))


def _among(column: Labels, names: Sequence[str], queue: Queue) -> Flags:
    return np.isin(column.names, names)[column.codes[: queue.log.count]] & queue.unused


def _is_whole(queue: Queue, truth: Labels) -> bool:
    """No label is blank, and none stands for "not labelled" on nearly all the unchanged rows."""
    blank = {*BLANK, "-1", "none", "unknown", "unlabelled", "unlabeled"} - queue.classes.names
    unchanged = np.bincount(truth.codes[: queue.log.count][~queue.found.changed], minlength=1)
    commonest = truth.names[unchanged.argmax()]
    if unchanged.max() > 0.9 * unchanged.sum() and not queue.classes.is_sure(commonest):
        return False
    lacking = [name for name in truth.names if name == NO_ANSWER or name.casefold() in blank]
    return not _among(truth, lacking, queue).any()


def _scored(corrector: Corrector, start: int, rows: Floats) -> tuple[Floats, Integers]:
    """In single precision, so that the ranks are the same on every machine."""
    scores = corrector.enclose(rows)[0]
    return scores.max(axis=1).astype(np.float32), scores.argmax(axis=1).astype(np.int8)
