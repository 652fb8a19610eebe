"""Two files that hold the same rows, even if one was rounded when it was saved."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from certify.base.errors import InputError
from certify.files.table import Table, block_rows

_HEAD_ROWS = 64
_OF_THE_GAP = 0.2  # rounding to two decimals moves a unit row of 384 features by 0.06
_OF_THE_ROW = 1e-3
_ENOUGH_VALUES = 32  # fewer could all be near their counterparts by chance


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
