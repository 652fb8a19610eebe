"""The one pass over legacy traffic, which keeps a few bytes of each row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.labels import Labels, select_labels
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.scoring.decider import Batch, Decider

NO_ANSWER, IN_DOUBT = -1, -2


class Scan(NamedTuple):
    may_fire: Flags
    must_fire: Flags
    answers: Integers  # indices into the decider's outputs; empty without predictions to compare
    scores: Floats  # upper bounds on the last patch's scores, in float32
    fingerprints: Integers  # empty unless asked for
    kept: Floats  # the rows at the wanted indices


def scan(
    sample: Rows, decider: Decider, wanted: Integers, workers: Workers, *, prints: bool
) -> tuple[Scan, tuple[str, ...]]:
    """Decide every row, and give each shard's digest too. `wanted` is sorted."""
    work = _BlockScan(decider, sample.predictions, wanted, prints)
    blocks, digests = map_blocks(sample, work, workers)
    return Scan(*map(np.concatenate, zip(*blocks, strict=True))), digests


@dataclass(frozen=True)
class _BlockScan:
    decider: Decider
    predictions: Labels | None
    wanted: Integers
    prints: bool

    def __call__(self, start: int, rows: Floats) -> Scan:
        predictions = select_labels(self.predictions, slice(start, start + len(rows)))
        found = self.decider.decide(Batch(rows, predictions))
        answers = np.empty(0, np.int16)
        if predictions is not None:
            answers = np.where(found.settled, found.answers, IN_DOUBT).astype(np.int16)
        with np.errstate(over="ignore"):
            scores = np.nextafter(found.scores.astype(np.float32), np.float32(np.inf))
        prints = fingerprints(rows) if self.prints else np.empty(0, np.uint64)
        first, last = np.searchsorted(self.wanted, [start, start + len(rows)])
        kept = rows[self.wanted[first:last] - start]
        return Scan(found.possible, found.sure, answers, scores, prints, kept)
