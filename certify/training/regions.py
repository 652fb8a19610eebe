"""The search for regions where a log is denser than any mix of the known classes explains.

It needs no proof, since other rows test what it finds. Pairs of counts are (log, legacy).
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from certify.base.arrays import Flags, Floats, Integers

_MOST_AXES, _FITTED_ROWS, _SHRINKAGE, _LIFT = 384, 5_000, 0.3, 4.0
_ROWS_PER_CLUSTER, _MOST_CLUSTERS, _CLUSTER_ROUNDS = 10, 400, 3
_FEWEST_PROBES, _ROWS_PER_PROBE, _AT_ONCE, _CORE, _GROWN = 800, 8, 128, 8, 30
_SIZES = np.unique((5 * 1.2 ** np.arange(50)).astype(int))
_NEAREST_SUSPECTS, _SUSPECT_SHARE, _SOLID = 3, 0.1, 6
_MOST_SPLIT, _APART = 300, 0.4  # the most likeness between two kinds, as a share of their own
_PULL, _NOVELTY = 0.6, 9.0  # how far being unlike every known class draws a row in, and ranks


class Region(NamedTuple):
    centre: Floats
    reach: float
    suspects: Flags  # the known classes whose growth might have filled it
    surprise: float  # for ranking only


class Placed(NamedTuple):
    """Rows on a sphere, each in the cell of the known class whose mean is nearest."""

    rows: Floats
    cells: Integers
    novelty: Floats  # the squared distance to that mean

    def remoteness(self, centres: Floats) -> Floats:
        return -2 * centres @ self.rows.T - _PULL * self.novelty

    def beyond(self, regions: list[Region]) -> Floats:
        """How far outside each region each row lies."""
        reaches = np.array([[region.reach] for region in regions])
        return self.remoteness(np.array([region.centre for region in regions])) - reaches


class _Sphere:
    """Whitens the spread within clusters, and maps rows one to one onto a sphere.

    Wide rows are in effect normalised, and narrow ones keep their distances.
    """

    def __init__(self, log: Floats, legacy: Floats, rng: np.random.Generator) -> None:
        pooled = np.concatenate([legacy[:_FITTED_ROWS], log[:_FITTED_ROWS]])
        some = pooled[:: len(pooled) // 500 + 1]
        self._origin = np.median(some, axis=0)
        usual, most = np.quantile(np.abs(some - self._origin), [0.95, 1], axis=0)
        self._units = 10 * np.where(usual > 0, usual, np.where(most > 0, most, 1)).astype(
            some.dtype
        )
        pooled = flat = self._tamed(pooled)
        axes = np.eye(min(pooled.shape[1], _MOST_AXES), dtype=np.float32)
        if pooled.shape[1] > _MOST_AXES:
            mixes = rng.standard_normal((len(pooled), _MOST_AXES), np.float32)
            axes = np.linalg.qr(pooled.T @ (pooled @ (pooled.T @ mixes)))[0]
            flat = pooled @ axes
        # Clusters of both samples, or a new class would be whitened away as a known one's spread.
        means, own = _clusters(flat, 4 * _ROWS_PER_CLUSTER, rng)
        within, shrinkage = flat - means[own], _SHRINKAGE + 4 * flat.shape[1] / len(flat)
        values, vectors = np.linalg.eigh(within.T @ within)
        self._axes = axes @ (vectors / np.sqrt(values / (values.mean() or 1) + shrinkage))
        self._lift = np.sqrt(_LIFT * np.square(self._tamed(some) @ self._axes).mean()) or 1

    def __call__(self, rows: Floats) -> Floats:
        flat = self._tamed(rows) @ self._axes
        lifted = np.column_stack([flat, np.full(len(flat), self._lift, np.float32)])
        return lifted / np.sqrt(_squares(lifted))[:, None]

    def _tamed(self, rows: Floats) -> Floats:
        """Neither a column's unit nor a wild row may outweigh the rest."""
        scaled = (rows - self._origin) / self._units
        return np.copysign(np.log(1 + np.abs(scaled)), scaled).astype(np.float32, copy=False)


class Search:
    """`log` is in random order. Without `codes`, small clusters stand in for the classes."""

    def __init__(
        self, log: Floats, legacy: Floats, codes: Integers | None, rng: np.random.Generator
    ) -> None:
        self._sphere = _Sphere(log, legacy, rng)
        legacy = self._sphere(legacy)
        self.means, own = (
            _clusters(legacy, _ROWS_PER_CLUSTER, rng) if codes is None else _means(legacy, codes)
        )
        self.classes = np.unique(own if codes is None else codes)
        # A mean of few rows seems far from all but those rows. Take out both of these biases.
        distances, mine = squared_distances(legacy, self.means), (np.arange(len(own)), own)
        sizes = np.bincount(own)
        spread = distances[mine].sum() / max(1, len(own) - len(sizes))
        self._noise, others = (spread / sizes).astype(np.float32), sizes[own] - 1
        left_out = distances[mine] * (1 + 1 / others.clip(1)) ** 2 - spread / others.clip(1)
        distances -= self._noise
        distances[mine] = np.where(others, left_out, 4)
        self._log, self._own = self.place(log), distances.argmin(axis=1) if codes is None else own
        both: Iterable[Any] = zip(self._log, self._placed(legacy, distances, codes), strict=True)
        self._pooled, self._logged = Placed(*map(np.concatenate, both)), len(log)
        count = len(log) + len(legacy)
        self._sizes = _SIZES[count >= 2 * _SIZES]
        self._kinds = 2 * self._pooled.cells + (np.arange(count) >= len(log))
        self._totals = np.bincount(self._kinds, minlength=2 * len(self.means) + 2).reshape(-1, 2)
        self._bonus = _NOVELTY * self._pooled.novelty.argsort().argsort() / count
        # Cells count as sharing one mix so far as they seem to: a beta-binomial, by moments.
        sizes, share = self._totals[:-1].sum(axis=1), len(log) / count
        excess = np.square(self._totals[:-1, 0] - share * sizes).sum() / (share - share**2) - count
        self._prior = np.array([share, 1 - share]) / max(excess / np.square(sizes).sum(), 1e-3)

    def place(self, rows: Floats, codes: Integers | None = None) -> Placed:
        """A labelled row outside its own class's cell goes to a spare cell, after the last."""
        rows = self._sphere(rows)
        return self._placed(rows, squared_distances(rows, self.means) - self._noise, codes)

    def regions(self, most: int) -> list[Region]:
        """The most surprising regions that barely overlap, best first."""
        if not len(self._sizes) or self._logged <= _CORE:
            return []
        probes = self._log.rows[: max(_FEWEST_PROBES, self._logged // _ROWS_PER_PROBE)]
        seeds = map(self._seeds, np.array_split(probes, len(probes) // _AT_ONCE + 1))
        cores, promise = map(np.concatenate, zip(*seeds, strict=True))
        taken, kept = np.zeros(self._logged, bool), []
        found: list[tuple[Region, Integers]] = []
        for core in cores[np.argsort(-promise)]:
            if len(found) < _GROWN and taken[core].mean() < 0.5:
                region, held = self._grow(core)
                for _ in range(2):  # a region's own rows give a better centre
                    region, held = self._grow(held) if len(held) > 3 else (region, held)
                taken[held] = taken[core] = True
                found.append((region, held))
        taken[:] = False
        for region, held in sorted(found, key=lambda each: -each[0].surprise):
            if region.surprise > 0 and len(held) > 1 and taken[held].mean() < 0.25:
                taken[held] = True
                kept.append(region)
        return kept[:most]

    def centres(self, regions: list[Region]) -> tuple[Floats, Integers]:
        """The centre of each kind of row that these regions hold, and the position of its region.

        Being unlike every known class draws a row in, so one region can hold several new classes.
        """
        owner, found = first_owner(self._log.beyond(regions)), list[list[Floats]]()
        for at, region in enumerate(regions):
            kinds = _kinds(self._log.rows[owner == at][:_MOST_SPLIT])
            centres = [rows.mean(axis=0) for rows in sorted(kinds, key=len, reverse=True)]
            found.append(centres if len(kinds) > 1 else [region.centre])
        return np.concatenate(found), np.repeat(np.arange(len(regions)), [*map(len, found)])

    def _nearest(self, centres: Floats) -> Integers:
        """A class of very few rows is a suspect only where a region draws on its cell."""
        sizes = self._totals[:-1, 1]
        solid = np.flatnonzero(sizes >= min(_SOLID, sizes.max()))
        return solid[squared_distances(centres, self.means[solid]).argsort()[:, :_NEAREST_SUSPECTS]]

    def _placed(self, rows: Floats, distances: Floats, codes: Integers | None) -> Placed:
        cells = distances.argmin(axis=1)
        if codes is not None:
            cells[self.classes[cells] != codes] = len(self.means)
        return Placed(rows, cells, distances.min(axis=1))

    def _around(self, cores: Integers) -> tuple[Floats, Floats]:
        """Each core's mean, and every row's remoteness from it, with no row drawn to itself."""
        centres, size = self._log.rows[cores].mean(axis=1), cores.shape[1]
        far, own = self._pooled.remoteness(centres), (np.arange(len(cores))[:, None], cores)
        far[own] += (far[own] + _PULL * self._pooled.novelty[cores] + 2) / (size - 1)
        return centres, far

    def _seeds(self, probes: Floats) -> tuple[Integers, Floats]:
        """The neighbours of each probe, and a quick forecast of what `_grow` would make of them."""
        cores = self._log.remoteness(probes).argpartition(_CORE, axis=1)[:, :_CORE].copy()
        centres, far = self._around(cores)
        sizes = self._sizes[self._sizes <= max(100, len(self._kinds) // 100)][::2]
        near = far.argpartition(sizes[-1], axis=1)[:, : sizes[-1]]
        kinds = self._kinds[np.take_along_axis(near, np.take_along_axis(far, near, 1).argsort(), 1)]
        held = (kinds[..., None] % 2 == [0, 1]).cumsum(axis=1)[:, sizes - 1]
        least = _log_ratio(held, self._totals.sum(axis=0) - held)
        for cells in self._nearest(centres).T[..., None]:
            own = ((kinds - 2 * cells)[..., None] == [0, 1]).cumsum(axis=1)[:, sizes - 1]
            least = np.minimum(least, _log_ratio(held, self._totals[cells] - own + self._prior))
        return cores, least.max(axis=1) + self._bonus[cores].mean(axis=1)

    def _grow(self, core: Integers) -> tuple[Region, Integers]:
        """Of the regions about this core, the one that the suspects' growth explains least."""
        (centre,), (far,) = self._around(core[None])
        order, sizes, kinds = np.argsort(far), self._sizes, self._totals.size
        shells = np.repeat(kinds * np.arange(len(sizes)), np.diff(sizes, prepend=0))
        rings = np.bincount(shells + self._kinds[order[: sizes[-1]]], minlength=len(sizes) * kinds)
        inside = rings.reshape(len(sizes), -1, 2).cumsum(axis=0)
        held = inside.sum(axis=1)
        suspects = inside[:, :-1, 0] > _SUSPECT_SHARE * held[:, :1]
        suspects[:, self._nearest(centre[None])[0]] = True
        suspects[:, self._own[order[order >= self._logged][:_NEAREST_SUSPECTS] - self._logged]] = 1
        size, cell = np.nonzero(suspects)
        least = _log_ratio(held, self._totals.sum(axis=0) - held)
        outside = self._totals[cell] - inside[size, cell] + self._prior
        np.minimum.at(least, size, _log_ratio(held[size], outside))
        best = least.argmax()
        count, first = sizes[best], sizes[best] * 2 // 3
        gaps = np.diff(far[order[first : 2 * count]])
        if 3 * gaps.max() > gaps.sum():  # a class that stands apart ends there
            count = first + gaps.argmax() + 1
        rows, edge = order[:count], order[count - 1 : count + 1]
        surprise = least[best] + self._bonus[rows].mean() if least[best] > 0 else 0
        return Region(centre, far[edge].mean(), suspects[best], surprise), rows[rows < self._logged]


def first_owner(beyond: Floats) -> Integers:
    """The best region that holds each row, or −1."""
    return np.where((beyond <= 0).any(axis=0), (beyond <= 0).argmax(axis=0), -1)


def _kinds(rows: Floats) -> list[Floats]:
    """Cut the rows in two across their main axis, while each part is far more like itself."""
    if (count := len(rows)) < 2 * _CORE:
        return [rows]
    rows = rows[np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[0][:, 0].argsort()]
    sizes = np.arange(_CORE, count - _CORE + 1)
    first = rows.cumsum(axis=0)[sizes - 1]
    rest, others = rows.sum(axis=0) - first, count - sizes
    # Mean products of pairs of different rows, each of which has the length 1.
    within = [(_squares(sums) / n - 1) / (n - 1) for sums, n in ((first, sizes), (rest, others))]
    across = (first * rest).sum(axis=1) / (sizes * others)
    margins = _APART * np.minimum(*within) - across
    cut = sizes[margins.argmax()]
    return [*_kinds(rows[:cut]), *_kinds(rows[cut:])] if margins.max() > 0 else [rows]


def squared_distances(rows: Floats, others: Floats) -> Floats:
    return _squares(rows)[:, None] - 2 * (rows @ others.T) + _squares(others)


def _clusters(rows: Floats, size: int, rng: np.random.Generator) -> tuple[Floats, Integers]:
    means = rows[rng.choice(len(rows), min(_MOST_CLUSTERS, 1 + len(rows) // size), replace=False)]
    for _ in range(_CLUSTER_ROUNDS):
        distances = squared_distances(rows, means)
        sizes = np.bincount(distances.argmin(axis=1), minlength=len(means))
        # Nothing could be shown against the growth of a cluster of one or two stray rows.
        means, own = _means(rows, distances[:, sizes >= min(3, sizes.max())].argmin(axis=1))
    return means, own


def _means(rows: Floats, codes: Integers) -> tuple[Floats, Integers]:
    """The mean of each code's rows, and the position of each row's mean."""
    _, own, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    sums = np.add.reduceat(rows[np.argsort(own)], np.cumsum(sizes) - sizes)
    return sums / sizes[:, None].astype(rows.dtype), own


def _log_ratio(inside: Floats | Integers, outside: Floats | Integers) -> Floats:
    """Half the G statistic of 2 × 2 tables, negative where the log is the rarer inside."""
    counts = np.stack([inside, outside, inside + outside])
    fit = xlogy(counts, counts).sum(axis=-1) - xlogy(sums := counts.sum(axis=-1), sums)
    sign = np.sign(inside[..., 0] * outside[..., 1] - inside[..., 1] * outside[..., 0])
    return sign * (fit[0] + fit[1] - fit[2])


def _squares(rows: Floats) -> Floats:
    return np.einsum("ij,ij->i", rows, rows)
