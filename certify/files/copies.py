"""Finding the copies of a row or of a file, without holding either side whole.

A fingerprint finds exact copies. A sketch, of a few fixed projections, finds those that were
encoded again, rounded, or saved as text.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, SortedKeys, scrambled
from certify.base.errors import InputError
from certify.files.table import Table, block_rows

SIZE = 12
_BLUR = 2.0**-12  # of the range of a row's values
_WIDEST, _NARROWEST = 2.0**-7, 2.0**-20  # radii, as shares of the distance between rows
_PER_PAIR, _PER_SAMPLE = 1e-9, 1e-3  # chances at which draws of their own may be taken for copies
_GRID_AXES, _CELL = 8, 24  # a cell's side, in radii
_MOST_COMPARED = 64  # known rows in one cell
_FEWEST_LEVELS, _OFF_LEVEL = 8, 0.05  # values that show a rounding, and their slack in steps
_ROWS_AT_ONCE = 1_024
# Of whole files.
_HEAD_ROWS = 64
_OF_THE_GAP = 0.2  # rounding to two decimals moves a unit row of 384 features by 0.06
_OF_THE_ROW = 1e-3
_ENOUGH_VALUES = 32  # fewer could all be near their counterparts by chance


def fingerprints(rows: Floats) -> Integers:
    """Equal for a row and its copy in float32 or as text. Others collide with chance at most 2⁻³³.

    Models store these, so the function is part of the file format.
    """
    with np.errstate(over="ignore"):
        single = rows.astype(np.float32, copy=False) + np.float32(0)  # −0 becomes 0
    prints = _multilinear(single, "single")
    if rows.dtype != np.float32:
        # Far from zero, float32 would merge rows that differ.
        blurred = np.abs(rows - single).max(axis=1) > _BLUR * np.ptp(rows, axis=1)
        prints[blurred] += _multilinear(rows[blurred] + 0.0, "double")
    return prints


def _multilinear(values: Floats, salt: str) -> Integers:
    words = np.ascontiguousarray(values).view(np.uint32)
    return np.einsum("ij,j->i", words, _multipliers(salt, words.shape[1]))


@cache
def _multipliers(salt: str, count: int) -> Integers:
    # A hash, since numpy does not promise that its random streams never change.
    return np.frombuffer(hashlib.shake_128(salt.encode()).digest(8 * count), "<u8")


def sketches(rows: Floats) -> Floats:
    """N × SIZE weighted sums of each row. Models store these, so they must never change."""
    with np.errstate(all="ignore"):
        found = rows @ _weights(rows.shape[1]).astype(rows.dtype)
    found[~np.isfinite(found)] = 0
    return found.astype(np.float64, copy=False)


def copy_radius(points: Floats) -> float:
    """How near two sketches of such a sample must be, as a root mean square, to be copies.

    The fewer dimensions the sample fills, the likelier a coincidence, and the smaller the radius.
    """
    coincidence = max(_PER_PAIR, _PER_SAMPLE / max(1, len(points)) ** 2)
    points = points[:: len(points) // 4096 + 1]
    if len(points) < 2 or not (unit := float(np.abs(points - points[0]).max())):
        return 0.0
    near = (points - np.median(points, axis=0)) / unit
    lengths = np.sqrt(np.square(near).mean(axis=1))
    # By directions and a quantile, so that a few outliers set neither figure.
    directions = near[lengths > 0] / lengths[lengths > 0, None]
    moments = directions.T @ directions
    dimension = np.trace(moments) ** 2 / np.square(moments).sum()
    share = np.clip(coincidence ** (1 / dimension), _NARROWEST, _WIDEST)
    return float(share * unit * np.quantile(lengths[lengths > 0], 0.75, method="lower") * 2**0.5)


class KnownRows:
    """Sketches on a grid, each entered in every cell that a copy of it could fall in."""

    def __init__(self, points: Floats, radius: float) -> None:
        self._points, self._radius = points, radius
        owners = np.sort(np.unique(_keys(_cells(points, radius / 4)), return_index=True)[1])
        keys: Integers = np.zeros(len(owners), np.uint64)
        for axis in range(_GRID_AXES):
            ends = (points[owners, axis] + reach for reach in (-2 * radius, 2 * radius))
            low, high = (_cells(end, _CELL * radius) for end in ends)
            both = low != high
            cells = np.concatenate([low, high[both]])
            keys = _joined(np.concatenate([keys, keys[both]]), cells)
            owners = np.concatenate([owners, owners[both]])
        order = np.lexsort((owners, keys))
        self._grid, self._owners = SortedKeys(keys[order]), owners[order]

    def find(self, points: Floats) -> Integers:
        """For each sketch, the position of the first known one that it copies, or −1."""
        found = np.full(len(points), -1)
        for waiting, candidates in self._candidates(points, found):
            gaps = np.abs(points[waiting] - self._points[candidates])
            copies = np.hypot.reduce(gaps, axis=1) <= self._radius * SIZE**0.5
            found[waiting[copies]] = candidates[copies]
        return found

    def _candidates(self, points: Floats, found: Integers) -> Iterator[tuple[Integers, Integers]]:
        keys, known = _keys(_cells(points[:, :_GRID_AXES], _CELL * self._radius)), self._grid.keys
        waiting, at = self._grid.find(keys)
        for _ in range(_MOST_COMPARED if len(waiting) else 0):
            alive = known[at % len(known)] == keys[waiting]
            alive &= (at < len(known)) & (found[waiting] < 0)
            waiting, at = waiting[alive], at[alive] + 1
            if not len(waiting):
                return
            yield waiting, self._owners[at - 1]


def originals(points: Floats, radius: float) -> Integers:
    """For each sketch, the position of the first one that it is a copy of, which may be itself."""
    found, own = KnownRows(points, radius).find(points), np.arange(len(points))
    return np.where((found >= 0) & (found < own), found, own)


def copied_share(points: Floats) -> float:
    """The share of these sketches that copy an earlier one, less what chance accounts for.

    Rows on a line or a plane come near one another by chance, and more so at a wider radius.
    """
    radius, own = copy_radius(points), np.arange(len(points))
    if (distinct := float((originals(points, radius) == own).mean())) == 1:
        return 0.0
    by_chance = float((originals(points, 3 * radius) == own).mean()) / distinct
    return max(0.0, 1 - distinct / by_chance)


def copies_of(rows: Floats, known: Floats) -> Flags:
    """Whether each row is a copy of a `known` one of the same class."""
    points, theirs = sketches(rows), sketches(known)
    radius = max(copy_radius(theirs), copy_radius(np.concatenate([theirs, points])))
    near = KnownRows(theirs, radius).find(points) >= 0
    return near | _rounded_copies(rows, known)


def repeats_among(rows: Floats, known: Floats, others: Floats | None = None) -> Flags:
    """Whether each row is a copy of a `known` row or of an earlier one.

    `others` are rows of any other class. They give the scale if the rest are all copies of one.
    """
    points = np.concatenate([sketches(known), sketches(rows)])
    radius = copy_radius(points[len(known) :])
    wider = points if others is None else np.concatenate([points, sketches(others)])
    radius = max(radius, copy_radius(wider) / 8)
    near = originals(points, radius)[len(known) :] < np.arange(len(known), len(points))
    return near | _rounded_copies(rows, known)


def _rounded_copies(rows: Floats, known: Floats) -> Flags:
    """Whether each row is within one step of rounding of a known row, in every value.

    Two decimals or 8 bits move a row beyond the radius, but leave its values evenly spaced.
    """
    found, theirs = np.zeros(len(rows), bool), _steps(known)
    for start in range(0, len(rows) * bool(len(known)), _ROWS_AT_ONCE):
        block = rows[start : start + _ROWS_AT_ONCE]
        if (steps := _steps(block)).any() or theirs.any():
            with np.errstate(all="ignore"):
                near, others = (part.astype(np.float64) - known[0] for part in (block, known))
                nearest = (np.square(others).sum(axis=1) - 2 * near @ others.T).argmin(axis=1)
                gaps = np.abs(near - others[nearest]).max(axis=1)
            reach = 0.999 * np.maximum(steps, theirs[nearest])
            found[start : start + len(block)] = gaps < reach
    return found


def _steps(rows: Floats) -> Floats:
    """The spacing of each row's values, where they lie on even levels or fit float16, or else 0."""
    with np.errstate(all="ignore"):
        half = rows.astype(np.float16)
        halved = (half == rows).all(axis=1) & (rows.shape[1] >= _FEWEST_LEVELS)
        coarsest = np.where(halved, np.spacing(np.abs(half).max(axis=1, initial=0)), 0)
        gaps = np.diff(np.sort(rows, axis=1), axis=1)
        least = np.where(gaps > 0, gaps, np.inf).min(axis=1, initial=np.inf)
        levels = gaps / least[:, None]
        even = (np.abs(levels - levels.round()) < _OFF_LEVEL).all(axis=1)
    return np.where(even & (np.count_nonzero(gaps, axis=1) >= _FEWEST_LEVELS - 1), least, coarsest)


def _cells(values: Floats, side: float) -> Floats:
    with np.errstate(over="ignore"):
        return (np.floor(values / side) if side else values) + 0.0  # never −0


def _keys(cells: Floats) -> Integers:
    keys: Integers = np.zeros(len(cells), np.uint64)
    for column in cells.T:
        keys = _joined(keys, column)
    return keys


def _joined(keys: Integers, cells: Floats) -> Integers:
    return scrambled(keys ^ np.ascontiguousarray(cells).view(np.uint64))


@cache
def _weights(width: int) -> Floats:
    # A hash, since numpy does not promise that its random streams never change.
    draws = np.frombuffer(hashlib.shake_128(b"sketch").digest(width * SIZE), np.uint8)
    return (draws.reshape(width, SIZE) - 127.5) / 256


def require_no_copy(shards: Sequence[Table]) -> None:
    """A copy has as many rows, each far nearer its counterpart than rows are to each other."""
    by_count = defaultdict(list)
    for shard in shards:
        by_count[shard.count].append(shard)
    for alike in (each for count, each in by_count.items() if count and len(each) > 1):
        probes, reaches = np.empty((len(alike), alike[0].width)), np.empty(len(alike))
        for at, shard in enumerate(alike):
            size = min(shard.count, _HEAD_ROWS, block_rows(shard.width))
            head = next(shard.blocks(0, size)).astype(float)
            with np.errstate(all="ignore"):
                probes[at], reaches[at] = head[-1], _reach(head)
                reach = np.minimum(reaches[:at], reaches[at])
                near = np.linalg.norm(probes[:at] - probes[at], axis=1) <= reach
            for other in np.flatnonzero(near):
                if _are_near(shard, alike[other], reach[other]):
                    raise InputError(
                        f"{shard.name} holds the same rows as {alike[other].name}, up to rounding, "
                        "so they would count twice. Give each file once."
                    )


def _reach(head: np.ndarray) -> float:
    """How far rounding may have moved a row of this file."""
    distinct = np.unique(head, axis=0)
    if len(distinct) < 2 or distinct.size < _ENOUGH_VALUES:
        return _OF_THE_ROW * float(np.linalg.norm(head[0] - head[0].mean()))
    centred = distinct - distinct.mean(axis=0)
    squares = np.einsum("ij,ij->i", centred, centred)
    gaps = squares[:, None] + squares - 2 * centred @ centred.T
    np.fill_diagonal(gaps, np.inf)
    return _OF_THE_GAP * float(np.sqrt(max(0, np.median(gaps.min(axis=1)))))


def _are_near(first: Table, second: Table, reach: float) -> bool:
    pairs = zip(first.blocks(0, first.count), second.blocks(0, second.count), strict=True)
    with np.errstate(all="ignore"):
        return all(np.linalg.norm(one - other, axis=1).max() <= reach for one, other in pairs)
