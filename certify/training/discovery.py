"""Candidates for the classes that a log holds and the legacy rows lack.

The list comes from a search of all the rows, up to a limit. Whether a candidate stands out comes
from a second search, of a part of them, whose finds are counted on the rest.
docs/proofs/discover.md says what that proves, and reports/discover.md measures it.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from certify.base.arrays import Flags, Floats, Integers
from certify.files.copies import copy_radius, originals, sketches
from certify.files.keys import MISSING
from certify.files.rows import Rows
from certify.training.regions import Region, Search, first_owner, squared_distances

_LISTED, _FINDING_SHARE = 10, 0.4
_MOST_ROWS, _MOST_NUMBERS = 20_000, 2**23  # of each sample, in a search
_MOST_COUNTED, _ALIKE = 2_000, 0.25  # a share of the distance between neighbouring legacy rows


class Find(NamedTuple):
    rows: Integers  # positions in the log, the most typical first; repeats come last
    distinct: int  # how many come before the repeats
    nearest_class: str | None
    p_value: float  # allows for all the regions that were tested


class _Shuffled(NamedTuple):
    """Rows of a sample in random order, with their positions in it."""

    at: Integers
    rows: Floats
    codes: Integers | None

    def part(self, chosen: Flags | slice) -> "_Shuffled":
        codes = None if self.codes is None else self.codes[chosen]
        return _Shuffled(self.at[chosen], self.rows[chosen], codes)


def find_candidates(log: Rows, legacy: Rows, seed: int = 0) -> list[Find]:
    """Best first. The log's labels play no part."""
    rng = np.random.default_rng(seed)
    (new, new_alone, distinct), (old, old_alone, _) = _draw(log, rng), _draw(legacy, rng)
    search = Search(new.rows, old.rows, old.codes, rng)
    if not (regions := search.regions(_LISTED)):
        return []
    centres, parents = search.centres(regions)

    def nearest_kind(block: Floats) -> tuple[Integers, Floats]:
        placed = search.place(block)
        own = parents[:, None] == first_owner(placed.beyond(regions))
        far = np.where(own, placed.remoteness(centres), np.inf)
        return np.where(own.any(axis=0), far.argmin(axis=0), -1), far.min(axis=0)

    owner, depth = map(np.concatenate, zip(*map(nearest_kind, log.blocks()), strict=True))
    order = np.lexsort((depth, ~distinct))
    members = [order[owner[order] == each] for each in range(len(centres))]
    p_values = np.ones(len(centres))
    for held, p_value in _tested(new.part(new_alone), old.part(old_alone), rng):
        # Its p-value goes to the listed candidate that is mostly the same rows, if there is one.
        counted = new.at[new_alone][_finders(new_alone.sum()) :]
        shared, sizes = (
            np.bincount(owner[rows] + 1, minlength=len(centres) + 1)[1:] for rows in (held, counted)
        )
        if 2 * shared[match := shared.argmax()] > min(len(held), sizes[match]):
            p_values[match] = min(p_values[match], p_value)
    codes = search.classes[squared_distances(centres, search.means).argmin(axis=1)]
    names = [legacy.labels.names[code] if legacy.labels else None for code in codes]
    return [
        Find(rows, int(distinct[rows].sum()), name, float(p))
        for rows, name, p in zip(members, names, p_values, strict=True)
        if distinct[rows].sum() > 1
    ][:_LISTED]


def region_p_value(inside: Integers, outside: Integers) -> float:
    """The largest one-sided p-value of Fisher's exact test, of a region against each suspect.

    `inside` counts the (log, legacy) rows in it, and each line of `outside` a suspect's other rows.
    """
    held, logged = inside.sum(), inside[0] + outside[:, 0]
    tails = hypergeom.sf(inside[0] - 1, held + outside.sum(axis=1), logged, held)
    return float(tails.max()) if inside[0] else 1.0


def holm(p_values: Floats) -> Floats:
    """Holm's adjusted p-values, with the weight 1/(j(j + 1)) on the j-th best region."""
    weights = 1 / np.cumsum(np.arange(1, len(p_values) + 1))
    order, adjusted = np.argsort(p_values / weights), np.empty(len(p_values))
    left = np.cumsum(weights[order][::-1])[::-1]
    adjusted[order] = np.maximum.accumulate((p_values / weights)[order] * left)
    return adjusted.clip(max=1)


def _draw(sample: Rows, rng: np.random.Generator) -> tuple[_Shuffled, Flags, Flags]:
    """The rows to search, which of those stand alone for a group, and the sample's distinct rows.

    No group gives the search more rows than most groups have.
    """
    points = np.concatenate([sketches(block) for block in sample.blocks()])
    distinct = originals(points, copy_radius(points)) == np.arange(sample.count)
    at = rng.permutation(np.flatnonzero(distinct))
    turns = np.zeros(len(at), int)
    if sample.groups is not None:
        order = np.argsort(keys := sample.groups[at], kind="stable")
        turns[order] = np.arange(len(at)) - np.searchsorted(keys[order], keys[order])
        turns[keys == MISSING] = 0
    givers = np.bincount(turns)
    kept = rng.permutation(np.flatnonzero(10 * givers[turns] > givers[0]))
    kept = kept[np.argsort(turns[kept] > 0, kind="stable")]
    kept = rng.permutation(kept[: min(_MOST_ROWS, _MOST_NUMBERS // sample.width)])
    codes = sample.labels.codes[at[kept]] if sample.labels else None
    return _Shuffled(at[kept], sample.take(at[kept]), codes), turns[kept] == 0, distinct


def _finders(count: int) -> int:
    return int(np.ceil(_FINDING_SHARE * count))


def _tested(
    log: _Shuffled, legacy: _Shuffled, rng: np.random.Generator
) -> list[tuple[Integers, float]]:
    """Regions that one part of the rows finds: the other log rows in each, and its p-value."""
    new, old = (each.part(slice(_finders(len(each.at)))) for each in (log, legacy))
    log, legacy = log.part(slice(len(new.at), None)), legacy.part(slice(len(old.at), None))
    search = Search(new.rows, old.rows, old.codes, rng)
    if not len(legacy.at) or not (regions := search.regions(_LISTED)):
        return []
    placed = search.place(log.rows), search.place(legacy.rows, legacy.codes)
    finders, gaps = search.place(old.rows), _gaps(old.rows[:256], old.rows)
    spacing = np.median(np.sort(gaps)[:, :2].max(axis=1))

    def test(region: Region) -> tuple[Integers, float]:
        logged, known, earlier = (each.beyond([region])[0] for each in (*placed, finders))
        held, suspects, depths = logged <= 0, region.suspects, np.concatenate([known, earlier])
        if legacy.codes is None or old.codes is None:
            # Only the want of legacy rows at its core tells a new class from a rare one that grew.
            doubt = not held.any() or depths.min() < np.median(logged[held])
        else:
            nearest = depths <= max(0, np.sort(depths)[:3][-1])
            classes = np.concatenate([legacy.codes, old.codes])[nearest]
            doubt = not np.isin(classes, search.classes).all()
            suspects = suspects | np.isin(search.classes, classes)
        rows = log.rows[held][:_MOST_COUNTED]
        apart = ~np.tril(_gaps(rows, rows) < _ALIKE**2 * spacing, -1).any(axis=1)
        cells = placed[0].cells[~held], placed[1].cells[known > 0]
        outside = np.array([np.bincount(each, minlength=len(suspects) + 1) for each in cells])
        inside = np.array([apart.sum(), (known <= 0).sum()])
        return log.at[held], 1.0 if doubt else region_p_value(inside, outside.T[:-1][suspects])

    rows, p_values = zip(*map(test, regions), strict=True)
    return list(zip(rows, holm(np.array(p_values)), strict=True))


def _gaps(rows: Floats, others: Floats) -> Floats:
    origin = others[:1].astype(np.float64)
    return squared_distances(rows - origin, others - origin)
