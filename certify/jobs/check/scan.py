"""The one pass over legacy traffic, which keeps a few bytes of each row."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.labels import Labels, select_labels
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.copies import sketches
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.gate.ledger import NO_KEYS
from certify.scoring.decider import Batch, Stack
from certify.training.history import Known

IN_DOUBT = -2
_LOOKALIKES, _GOLDEN = 8_192, np.uint32(0x9E3779B1)


class Scan(NamedTuple):
    may_fire: Flags
    must_fire: Flags
    noisy: Integers  # the rows that only encoder noise could make fire
    answers: Integers  # indices into the stack's outputs; empty without predictions to compare
    scores: Floats  # upper bounds on the last patch's scores, in float32
    names: Integers  # empty unless the patches know some legacy rows
    lookalikes: Floats  # the sketches of some rows, and with each those of all its copies
    kept: Floats  # the rows at the wanted indices


@dataclass(frozen=True)
class Scanner:
    stack: Stack
    predictions: Labels | None
    wanted: Integers  # sorted
    known: Known | None
    total: int

    def scan(self, sample: Rows, workers: Workers) -> tuple[Scan, tuple[str, ...]]:
        """Decide every row, and give each shard's digest too."""
        blocks, digests = map_blocks(sample, self, workers)
        return Scan(*map(np.concatenate, zip(*blocks, strict=True))), digests

    def __call__(self, start: int, rows: Floats) -> Scan:
        predictions = select_labels(self.predictions, slice(start, start + len(rows)))
        found = self.stack.decide(Batch(rows, predictions))
        answers = np.empty(0, np.int16)
        if predictions is not None:
            answers = np.where(found.settled, found.answers, IN_DOUBT).astype(np.int16)
        if len(noisy := np.flatnonzero(found.possible & ~found.sure)):
            near = Batch(rows[noisy], select_labels(predictions, noisy))
            noisy = noisy[~self.stack.exact().decide(near).possible]
        with np.errstate(over="ignore"):
            scores = np.nextafter(found.scores.astype(np.float32), np.float32(np.inf))
            lookalikes = self._lookalikes(rows, scores)
        first, last = np.searchsorted(self.wanted, [start, start + len(rows)])
        return Scan(
            found.possible,
            found.sure,
            start + noisy,
            answers,
            scores,
            self.known.names(fingerprints(rows), sketches(rows)) if self.known else NO_KEYS,
            lookalikes,
            rows[self.wanted[first:last] - start],
        )

    def _lookalikes(self, rows: Floats, scores: Floats) -> Floats:
        """Rows are picked by the leading digits of two values, which they share with any copy."""
        stride = self.total // _LOOKALIKES + 1
        keys = rows[:, rows.shape[1] // 2].astype(np.float32).view(np.uint32) >> 16 << 16
        if len(scores):
            keys ^= scores.view(np.uint32) >> 14
        picked = np.flatnonzero(keys * _GOLDEN <= (2**32 - 1) // stride)  # a multiplicative hash
        return sketches(rows[picked[: 16 * len(rows) // stride + 8]])
