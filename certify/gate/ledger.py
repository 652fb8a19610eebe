"""Which rows may vouch, for `fit`, `check` and `audit` alike (docs/proofs/ledger.md).

A row is known here only by its name, a 64-bit key that it shares with its copies, and by the key
of its group. The ledger gives each row one role. No score and no label has a say.
"""

from collections.abc import Collection, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers, occurs_in, repeats_earlier, same_members, scrambled
from certify.record.check import Grouping
from certify.record.fit import Calibration

MOST_REUSED = 0.25  # with a greater share, a bound that holds at any θ is the cheaper
NO_KEYS: Integers = np.empty(0, np.uint64)


class Role(IntEnum):
    FRESH = 0  # counts in full
    REPEAT = 1  # may have helped to make a patch: its failure counts, and its success does not
    LOST = 2  # was picked by its score to teach a patch, and counts as a failure
    # The rest are left out, by rules that never look at a score.
    SAME_GROUP = 3  # another row stands for its group
    USED_GROUP = 4  # its group helped to make a patch
    SET_ASIDE = 5  # `fit` drew it at random to learn from
    TAUGHT = 6  # it lies in the part of a log that taught a patch


class Lineage(NamedTuple):
    """The names of the rows that made one patch, and the keys of their groups."""

    examples: Integers = NO_KEYS
    origin: Integers = NO_KEYS
    taught: Integers = NO_KEYS  # the answered rows of a log
    legacy: Integers = NO_KEYS  # the rows that `fit` split, in the order of their file
    is_stored: Flags = np.empty(0, bool)  # which of those it held out; the rest shaped the score
    chose_theta: bool = False  # whether the stored rows did
    calibration: Calibration | None = None  # present if it holds for the stack at hand
    mends: bool = False  # an error patch, whose examples are legacy traffic too
    close_groups: Integers = NO_KEYS  # these gave examples or answers
    shaping_groups: Integers = NO_KEYS  # all that shaped the score
    theta_groups: Integers = NO_KEYS
    grouped: Collection[str] = ()  # which of "support", "legacy" and "log" came with groups

    @property
    def stored(self) -> Integers:
        return self.legacy[self.is_stored]

    @property
    def set_aside(self) -> Integers:
        return np.concatenate([self.origin, self.legacy[~self.is_stored]])

    @property
    def makers(self) -> Integers:
        """Every row that chose the score or θ."""
        tuned = self.stored if self.chose_theta else NO_KEYS
        return np.concatenate([self.examples, self.set_aside, self.taught, tuned])

    @property
    def groups(self) -> Integers:
        return np.concatenate([self.shaping_groups, self.theta_groups])


def one_per_group(keys: Integers, *, first: bool = False) -> Integers:
    """The sorted positions of one row from each group: a random one, or else the `first`.

    A hash of the group's key picks the row, so no score and no seed has a say.

    >>> len(one_per_group(np.array([7, 7, 7, 8, 9, 9], np.uint64)))
    3
    """
    order = np.argsort(keys, kind="stable")
    groups, starts, sizes = np.unique(keys[order], return_index=True, return_counts=True)
    # Twice, so that the pick owes nothing to any other use of the hash.
    picks = 0 if first else (scrambled(scrambled(groups)) % sizes.astype(np.uint64)).astype(int)
    return np.sort(order[starts + picks])


class Ledger:
    """The roles of one sample's rows under a stack of patches. Every row starts as fresh.

    With `independent`, the user states that equal rows are draws of their own. In a `stream`, the
    rows are all the traffic so far, and are looked at again as it grows.
    """

    def __init__(
        self,
        lineages: Sequence[Lineage],
        count: int,
        groups: Integers | None = None,
        *,
        independent: bool = False,
        stream: bool = False,
    ) -> None:
        self.lineages, self.groups = lineages, groups
        self.independent, self.stream = independent, stream
        self.roles = np.zeros(count, np.int8)
        self.tuned: set[int] = set()  # the patches whose θ the counted rows helped to choose
        self.calibration: Calibration | None = None  # if they are the very rows that set the last

    @property
    def counted(self) -> Flags:
        return self.roles < Role.SAME_GROUP

    @property
    def repeats(self) -> Flags:
        """For each counted row, whether it may only count against a bound."""
        return self.roles[self.counted] != Role.FRESH

    def having(self, role: Role) -> Flags:
        return self.roles == role

    def mark(self, rows: Flags, role: Role) -> None:
        """A row never gets a better role, and keeps the first reason for which it is left out."""
        self.roles[rows & (self.roles < min(role, Role.SAME_GROUP))] = role

    def pick_from_groups(self, among: Flags) -> Grouping:
        """One of these rows stands for each group, unless the group shaped a score.

        Groups that set a θ are left out too if they are few. If they are many, the bound pays.
        """
        assert self.groups is not None
        rows, stands = np.flatnonzero(among), np.zeros(len(among), bool)
        stands[rows[one_per_group(self.groups[rows], first=self.stream)]] = True
        self.mark(among & ~stands, Role.SAME_GROUP)
        for lineage in self.lineages:
            self.mark(stands & occurs_in(self.groups, lineage.shaping_groups), Role.USED_GROUP)
        for at, lineage in enumerate(self.lineages):
            free = stands & self.counted
            reused = free & occurs_in(self.groups, lineage.theta_groups)
            if reused.sum() > MOST_REUSED * free.sum():
                self.tuned.add(at)
            else:
                self.mark(reused, Role.USED_GROUP)
        left_out = int((stands & ~self.counted).sum())
        return Grouping(rows=len(rows), groups=int(stands.sum()), left_out=left_out)

    def enter_legacy(self, names: Integers) -> None:
        """Rows of legacy traffic. If they have groups, those have been picked from."""
        last = self.lineages[-1]
        if self.groups is None and same_members(names, last.legacy):  # the file that `fit` had
            aside = np.empty(len(names), bool)
            order = np.argsort(last.legacy, kind="stable")
            aside[np.argsort(names, kind="stable")] = ~last.is_stored[order]
            self.mark(aside, Role.SET_ASIDE)
        if not self.counted.any():
            return
        for at, lineage in enumerate(self.lineages):
            examples = lineage.examples if lineage.mends else NO_KEYS
            shaped = np.concatenate([lineage.set_aside, lineage.taught])
            self.mark(self._reused(at, names, examples, shaped, lineage.stored), Role.REPEAT)
        if same_members(names[self.counted], last.stored):
            self.calibration = last.calibration
        if self.groups is not None:
            self._enter_holders(names, self.groups)
        if not (self.calibration or self.independent):  # a rank has counted them as lost already
            taught = occurs_in(names, np.concatenate([each.taught for each in self.lineages]))
            taught[taught] = ~repeats_earlier(names[taught])  # each can have leaked once
            self.mark(self._with_their_groups(taught), Role.LOST)

    def enter_trial(self, plan: Calibration) -> None:
        """The last patch has no θ, so one was calibrated on the rows that were picked."""
        self.tuned.add(len(self.lineages) - 1)
        whole = plan.trials == self.having(Role.FRESH).sum()
        self.calibration = plan if whole else None

    def enter_new(self, at: int, names: Integers, copies: Flags) -> None:
        """Held-out rows of patch `at`. `copies` are those that are nearly another, or an example.

        Unlike traffic, they are few and gathered by hand, so one that comes twice is a repeat.
        """
        if self.independent:
            return
        lineage, counted = self.lineages[at], self.counted
        made = np.concatenate([lineage.examples, lineage.origin, lineage.taught])
        repeats = copies | occurs_in(names, made)
        repeats[counted] |= repeats_earlier(names[counted])
        if "support" not in lineage.grouped:
            repeats |= self._with_their_groups(occurs_in(names, lineage.examples))
        self.mark(repeats, Role.REPEAT)

    def enter_log(
        self, taught: Sequence[Flags], made: Flags, changed: Flags, drawn: Flags | None = None
    ) -> list[int]:
        """An audit's log, of which a part `taught` each patch. `made` flags the patches' `makers`.

        Where only the `drawn` row of each group may count, no used group does. Otherwise groups
        that merely gave legacy rows stay if they are most of the log. Returns the patches for
        which they stayed.
        """
        returning = []
        for at, (lineage, part) in enumerate(zip(self.lineages, taught, strict=True)):
            self.mark(part, Role.TAUGHT)
            if self.groups is not None and len(lineage.groups):
                self.mark(occurs_in(self.groups, lineage.close_groups), Role.USED_GROUP)
                known = occurs_in(self.groups, lineage.groups) & self.counted
                if drawn is None and 2 * known.sum() > self.counted.sum():
                    returning.append(at)
                else:
                    self.mark(known, Role.USED_GROUP)
        if drawn is not None:
            self.mark(~drawn, Role.SAME_GROUP)
        if any("support" not in each.grouped for each in self.lineages):
            made = made | self._with_their_groups(made & changed)  # these may be the examples
        self.mark(made, Role.REPEAT)
        return returning

    def _reused(
        self, at: int, keys: Integers, examples: Integers, shaped: Integers, stored: Integers
    ) -> Flags:
        """The repeats among rows with these keys, given those that made patch `at`.

        Rows that set θ are repeats if they are few, and are paid for by the bound if they are many.
        """
        counted, chose_theta, seen = keys[self.counted], self.lineages[at].chose_theta, [examples]
        if same_members(counted, stored):  # split from the others at random, so equal ones are fair
            tuned = chose_theta
        else:
            tuned = chose_theta and not self.independent and self._many(counted, stored)
            seen += [shaped, stored if chose_theta and not tuned else NO_KEYS]
        if tuned:
            self.tuned.add(at)
        return occurs_in(keys, NO_KEYS if self.independent else np.concatenate(seen))

    def _many(self, keys: Integers, stored: Integers) -> bool:
        """Either answer leads to a sound bound."""
        shared = keys[occurs_in(keys, stored)]
        count = len(shared)
        if self.stream:  # an input may grow to any share, but leaked only as often as it was stored
            values, times = np.unique(shared, return_counts=True)
            then = np.unique(stored[occurs_in(stored, values)], return_counts=True)[1]
            count = np.minimum(times, then).sum()
        return bool(count > MOST_REUSED * len(keys))

    def _enter_holders(self, names: Integers, groups: Integers) -> None:
        """Where `fit` had rows without their groups, any group that holds one may have chosen."""

        def holders(lineage: Lineage, sample: str, known: Integers) -> Integers:
            return NO_KEYS if sample in lineage.grouped else groups[occurs_in(names, known)]

        for at, each in enumerate(self.lineages):
            examples = holders(each, "support", each.examples if each.mends else NO_KEYS)
            shaped = [holders(each, "legacy", each.set_aside), holders(each, "log", each.taught)]
            stored = holders(each, "legacy", each.stored)
            repeats = self._reused(at, groups, examples, np.concatenate(shaped), stored)
            if (repeats & self.counted).any():
                self.calibration = None
            self.mark(repeats, Role.REPEAT)

    def _with_their_groups(self, rows: Flags) -> Flags:
        return rows if self.groups is None else occurs_in(self.groups, self.groups[rows])
