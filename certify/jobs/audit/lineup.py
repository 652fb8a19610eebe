"""One queue for several random orders: of the changed rows, of their groups, and of each class.

It also holds what a judge would make of those rows. Proofs: docs/proofs/audit.md and judge.md.
"""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from certify.base.arrays import Flags, Integers, Labels, select_labels
from certify.base.errors import InputError
from certify.files.classes import NO_ANSWER, Classes, class_counts
from certify.files.log_order import Order
from certify.gate.audit import Traffic
from certify.jobs.audit.changes import UNKNOWN, Changes
from certify.record.audit import BROKEN, FIXED, NEITHER, SKIPPED, AuditGroups, AuditGuesses

COUNTED_ROWS = 10_000  # an audit reads no further among the changed rows
GUESSES = FIXED + BROKEN + NEITHER + SKIPPED


class Lineup:
    """`rows` are all the changed rows that may vouch, and `queued` those that may be asked."""

    def __init__(self, order: Order, by_group: Order | None, fresh: Flags, changed: Flags) -> None:
        hashed = by_group.hashed[fresh] if by_group and by_group.hashed is not None else ()
        self._names, self._sizes = np.unique(hashed, return_counts=True)
        self._grouped = self._sizes.max(initial=1) > 1
        if by_group and self._grouped:
            self.rows = order.first(int(changed.sum()), changed)
            self._keys = (order.places(self.rows) >> np.uint64(11)) / 2**53
            self._groups, keys = by_group.places(self.rows), self._keys.copy()
            if order.salt:  # an unsalted sheet stays in its own order
                firsts, own, _ = self._leaders(np.arange(len(keys)))
                keys[firsts] = np.minimum(keys[firsts], own * len(firsts) / max(1, len(keys)))
            queue = np.argsort(keys, kind="stable")[:COUNTED_ROWS]
        else:
            self.rows = np.flatnonzero(changed)
            queue = np.searchsorted(self.rows, order.first(COUNTED_ROWS, changed))
        self.queued = self.rows[queue]
        self._positions = np.full(len(self.rows), len(queue), np.int32)
        self._positions[queue] = np.arange(len(queue))

    def part(
        self, whole: Traffic, chosen: Integers, seen: Flags, guesses: Integers | None
    ) -> tuple[Traffic, list[int]]:
        """The `chosen` ones of `rows`, as a change of their own, and their positions in the queue.

        `guesses` has a position in GUESSES for each of `rows`.
        """
        by_position = chosen[np.argsort(self._positions[chosen], kind="stable")]
        queued = by_position[self._positions[by_position] < len(self.queued)]
        positions, groups, firsts = self._positions[queued], None, chosen[:0]
        if self._grouped:
            firsts, keys, counts = self._leaders(chosen)
            sizes = self._sizes[np.searchsorted(self._names, self._groups[firsts])]
            shares = (Fraction(int(counts[sizes == n].sum()), int(n)) for n in np.unique(sizes))
            by_row, by_group = (
                within(np.searchsorted(positions, self._positions[order]), len(positions))
                for order in (chosen, firsts[np.argsort(keys, kind="stable")])
            )
            groups = AuditGroups(
                count=len(self._names),
                touched=len(firsts),
                weight=math.ceil(sum(shares)),
                by_row=by_row,
                by_group=by_group,
            )
        repeats, guessed = tuple(np.flatnonzero(np.isin(positions, whole.repeats)).tolist()), None
        if guesses is not None:
            guessed = AuditGuesses(
                drawn="".join(GUESSES[at] for at in guesses[queued]),
                by_row=_tally(guesses[chosen]),
                by_group=_tally(guesses[firsts]),
                repeated=math.ceil(len(chosen) * len(repeats) / max(1, len(queued))),
            )
        made = int(np.count_nonzero(seen[self.rows[chosen]]))
        own = whole._replace(changed=len(chosen), seen_changed=made, groups=groups)
        return own._replace(repeats=repeats, guesses=guessed), positions.tolist()

    def _leaders(self, chosen: Integers) -> tuple[Integers, np.ndarray, Integers]:
        """For each group, the row that stands for it, a uniform key, and how many rows it has."""
        _, firsts, counts = np.unique(self._groups[chosen], True, return_counts=True)
        # The least of c uniform keys, made uniform again.
        return chosen[firsts], -np.expm1(counts * np.log1p(-self._keys[chosen[firsts]])), counts


def within(positions: Sequence[int] | Integers, end: int) -> tuple[int, ...]:
    """The longest start of an order that lies before `end` in the queue."""
    start = np.asarray(positions[:end], np.int64)
    return tuple(start[np.logical_and.accumulate(start < end)].tolist())


def guessed_outcomes(judge: Labels, found: Changes, rows: Integers, classes: Classes) -> Integers:
    """What these changed rows' outcomes would be if the judge were right, as places in GUESSES."""
    said, current, proposed = judge.codes[rows], found.current.at(rows), found.proposed.at(rows)
    meant = np.array([classes.spelt(name) or name for name in judge.names], object)[said]
    counts = class_counts(select_labels(judge, rows))
    strange = Counter({name: n for name, n in counts.items() if not classes.spelt(name)})
    # Without the classifier's answers, its classes may be unknown. The proposed ones never are.
    excused = UNKNOWN in current and (meant == proposed).any()
    if len(rows) and not counts:
        raise InputError("The judge's column is empty on every changed row. Fill in those rows.")
    if 2 * strange.total() > counts.total() and not excused:
        raise InputError(
            f"Most of the judge's answers on changed rows, such as "
            f"{strange.most_common(1)[0][0][:80]!r}, are no known class, such as {proposed[0]!r}. "
            "Give its guess at each row's true class, spelt as the answers are."
        )
    kinds = meant == NO_ANSWER, meant == proposed, (meant == current) | (current == UNKNOWN)
    letters = [GUESSES.index(letter) for letter in (SKIPPED, FIXED, BROKEN)]
    return np.select(kinds, letters, GUESSES.index(NEITHER))


def _tally(guesses: Integers) -> dict[str, int]:
    return {letter: int(n) for letter, n in zip(GUESSES, np.bincount(guesses), strict=False) if n}
