"""How `fit` divides the legacy rows between learning and vouching (docs/proofs/split.md).

No embedding has a say: only the seed, the counts, the groups and, for an error patch, the labels.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.base import limits, workers
from certify.base.arrays import Flags, Floats, Integers, Labels, has_label, occurs_in, select_labels
from certify.base.errors import InputError
from certify.files.copies import fingerprints
from certify.files.rows import Rows
from certify.gate.ledger import one_per_group
from certify.gate.shares import calibration_rows
from certify.rates.binomial import rows_needed

_FOR_AN_ORIGIN, _FOR_A_SPACE = (4, 5_000), (2, 6_000)  # one part in so many, and the most rows
_MOST_IN_ORIGIN, _FEWEST_IN_ORIGIN = 1_000, 5
_MOST_STORED = 250_000  # more would sharpen θ little, and swell the file
_BLOCK_ENTRIES = 2**21


@dataclass(frozen=True, eq=False)
class LegacyPart:
    """Some legacy rows, in the order of the user's file."""

    indices: Integers
    rows: Floats
    prints: Integers
    labels: Labels | None
    predictions: Labels | None
    groups: Integers | None

    def __len__(self) -> int:
        return len(self.indices)

    def select(self, chosen: Flags | Integers | slice) -> "LegacyPart":
        return LegacyPart(
            self.indices[chosen],
            self.rows[chosen],
            self.prints[chosen],
            select_labels(self.labels, chosen),
            select_labels(self.predictions, chosen),
            None if self.groups is None else self.groups[chosen],
        )


class Split(NamedTuple):
    aside: LegacyPart  # these may shape the score
    stored: LegacyPart  # these may only place θ
    origin: Integers  # positions in `aside`, in random order
    against: Floats  # a row of each group that gave an example; these may only raise θ
    vouches: bool = True  # or else the stored rows placed θ, but prove nothing of it


class Needs(NamedTuple):
    """What the split has to provide for."""

    retention: float
    eta: Fraction
    seed: int
    learns: bool = False  # whether the space gets better with many rows
    when_predicted: str | None = None
    support_groups: Integers | None = None  # these chose already, and may not vouch
    taught_groups: Integers | None = None  # likewise, by their place in a log
    new_groups: Integers | None = None  # these will vouch, and may not choose


def split_legacy(legacy: Rows, needs: Needs) -> Split:
    """A random split. An error patch's origin is the class that the classifier wrongly gives."""
    rng = np.random.default_rng(needs.seed)
    stored: Integers
    if needs.when_predicted is not None and legacy.predictions is None:
        aside, stored = _training_rows(legacy, needs, rng), np.empty(0, np.int64)
    elif legacy.groups is None:
        aside, stored = _by_row(legacy, needs, rng)
    else:
        aside, stored = _by_group(legacy, legacy.groups, needs, rng)
    origin: Integers = np.arange(min(len(aside), _MOST_IN_ORIGIN))
    if needs.when_predicted is not None:
        origin = _class_origin(legacy, needs.when_predicted, aside)
    ordered = np.sort(aside)
    origin = np.searchsorted(ordered, aside[origin if len(origin) >= _FEWEST_IN_ORIGIN else []])
    used = _read(legacy, np.concatenate([ordered, np.sort(stored)]))
    against = used.rows[:0]
    if legacy.groups is not None and len(
        givers := np.flatnonzero(_among(legacy.groups, needs.support_groups))
    ):
        against = legacy.take(givers[one_per_group(legacy.groups[givers])])
    return Split(
        used.select(slice(len(aside))), used.select(slice(len(aside), None)), origin, against
    )


def compact(labels: Labels | None) -> Labels | None:
    """Without the names that no row has, as a model's file gives them back."""
    if labels is None:
        return None
    present, codes = np.unique(labels.codes, return_inverse=True)
    names = tuple(labels.names[code] for code in present)
    return replace(labels, codes=codes.astype(np.int32), names=names)


def _by_row(legacy: Rows, needs: Needs, rng: np.random.Generator) -> tuple[Integers, Integers]:
    needed = _needed(legacy.count, needs)
    parts, most = _shares(needs)
    aside = min(most, legacy.count // parts, legacy.count - needed)
    used = min(legacy.count, max(aside + needed, _most_stored(legacy, needed)))
    indices = rng.choice(legacy.count, used, replace=False)
    if needs.when_predicted is not None:
        spare = max(aside, min(used // parts, used - needed))
        origin = _class_origin(legacy, needs.when_predicted, indices[:spare])
        # One class is a small part of a large log, so read on until the origin is full. The rule
        # stops on the rows read so far, which leaves the rest a fair sample.
        aside = max(aside, origin[-1] + 1) if len(origin) == _MOST_IN_ORIGIN else spare
    return indices[:aside], indices[aside:]


def too_few_groups(legacy: Rows, needs: Needs) -> str | None:
    """Why these rows cannot prove the retention, if their groups are too few for that."""
    if legacy.groups is None or (needs.when_predicted and legacy.predictions is None):
        return None
    count, needed = len(_free_picks(legacy.groups, needs)), rows_needed(needs.retention, needs.eta)
    if count >= max(1, needed):
        return None
    return (
        f"The legacy rows come from {count:,} groups that gave no example or answer, and proving a "
        f"retention of {needs.retention} takes {needed:,}. So they all shaped the patch, and none "
        "is kept for `check`. Prove it with `certify audit` on a log, or give --independent-rows "
        "if each row is a draw of its own."
    )


def _free_picks(groups: Integers, needs: Needs) -> Integers:
    """The row that stands for each group that has not chosen yet."""
    picks = one_per_group(groups)
    chose = _among(groups[picks], needs.support_groups) | _among(groups[picks], needs.taught_groups)
    return picks[~chose]


def _by_group(
    legacy: Rows, groups: Integers, needs: Needs, rng: np.random.Generator
) -> tuple[Integers, Integers]:
    """Whole groups go one way or the other, and one row stands for each that calibrates."""
    gave, taught = _among(groups, needs.support_groups), _among(groups, needs.taught_groups)
    picks = rng.permutation(_free_picks(groups, needs))
    needed = _needed(len(picks), needs)
    parts, most = _shares(needs)
    count = min(most, len(picks) // parts, len(picks) - needed)
    chose = _among(groups, groups[picks[:count]]) & ~_among(groups, needs.new_groups)
    aside = rng.permutation(np.flatnonzero((chose | taught) & ~gave))
    if needs.when_predicted is None:
        aside = aside[:most]
    else:
        aside = _with_whole_origin(legacy, needs.when_predicted, aside, most)
    return aside, picks[count:][: max(needed, _most_stored(legacy, needed))]


def _training_rows(legacy: Rows, needs: Needs, rng: np.random.Generator) -> Integers:
    """Rows without predictions cannot show an error patch's gain, so none is held out."""
    assert needs.when_predicted is not None
    shuffled = rng.permutation(legacy.count)
    return _with_whole_origin(legacy, needs.when_predicted, shuffled, _FOR_A_SPACE[1])


def _with_whole_origin(legacy: Rows, name: str, shuffled: Integers, most: int) -> Integers:
    """The first `most` rows, and any later ones that the origin takes."""
    origin = _class_origin(legacy, name, shuffled)
    return np.concatenate([shuffled[:most], shuffled[origin[origin >= most]]])


def _shares(needs: Needs) -> tuple[int, int]:
    # An error patch's few errors are worth more as evidence of its gain.
    return _FOR_A_SPACE if needs.learns and needs.when_predicted is None else _FOR_AN_ORIGIN


def _needed(count: int, needs: Needs) -> int:
    needed = max(1, rows_needed(needs.retention, needs.eta))
    if count < needed:
        raise InputError(
            f"There are {count:,} legacy rows, but a retention of {needs.retention} at confidence "
            f"{float(1 - needs.eta)} takes at least {needed:,} to calibrate, and a third more to "
            "learn an origin too. Give more rows, or lower --min-retention."
        )
    return max(needed, calibration_rows(count, needs.retention, needs.eta))


def _most_stored(legacy: Rows, needed: int) -> int:
    loadable = limits.LOADED_BYTES // (8 * legacy.width) - _FOR_A_SPACE[1] - _MOST_IN_ORIGIN
    return min(loadable, max(_MOST_STORED, 10 * needed))


def _class_origin(legacy: Rows, name: str, indices: Integers) -> Integers:
    assert legacy.labels is not None
    origin = np.flatnonzero(has_label(legacy.labels, name)[indices])[:_MOST_IN_ORIGIN]
    if len(origin) < _FEWEST_IN_ORIGIN:
        raise InputError(
            f"The patch's origin takes {_FEWEST_IN_ORIGIN} rows whose true label is {name!r}, and "
            f"the {len(indices):,} legacy rows that can be set aside have {len(origin)}. "
            "Give more labelled legacy rows."
        )
    return origin


def _among(keys: Integers, known: Integers | None) -> Flags:
    return occurs_in(keys, keys[:0] if known is None else known)


def _read(legacy: Rows, indices: Integers) -> LegacyPart:
    workers.give_back_memory()  # these rows are most of what `fit` holds
    rows = legacy.take(indices)
    blocks = np.array_split(rows, rows.size // _BLOCK_ENTRIES + 1)
    return LegacyPart(
        indices,
        rows,
        np.concatenate([fingerprints(block) for block in blocks]),
        select_labels(legacy.labels, indices),
        select_labels(legacy.predictions, indices),
        None if legacy.groups is None else legacy.groups[indices],
    )
