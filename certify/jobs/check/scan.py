"""The one pass over legacy traffic, which keeps a few bytes of each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.workers import Workers
from certify.files.blocks import map_blocks
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.scoring.corrector import Corrector


class Rule(NamedTuple):
    corrector: Corrector
    theta: float


class Scan(NamedTuple):
    may_fire: Flags  # some patch's score is at θ or above, or within rounding error of it
    must_fire: Flags  # some patch's score is above θ beyond doubt
    scores: Floats  # upper bounds on the last patch's scores, in float32
    fingerprints: Integers  # empty unless asked for
    kept: Floats  # the rows at the wanted indices


def scan(
    sample: Rows, rules: Sequence[Rule], wanted: Integers, workers: Workers, *, prints: bool
) -> tuple[Scan, tuple[str, ...]]:
    """Score every row, and give each shard's digest too. `wanted` is sorted."""
    blocks, digests = map_blocks(sample, _BlockScan(tuple(rules), wanted, prints), workers)
    return Scan(*map(np.concatenate, zip(*blocks, strict=True))), digests


@dataclass(frozen=True)
class _BlockScan:
    rules: tuple[Rule, ...]
    wanted: Integers
    prints: bool

    def __call__(self, start: int, rows: Floats) -> Scan:
        may_fire, must_fire = np.zeros((2, len(rows)), bool)
        high: Floats = np.empty(0)
        for corrector, theta in self.rules:
            low, high = corrector.bracket_near(rows, theta)
            may_fire |= high >= theta
            must_fire |= low >= theta
        first, last = np.searchsorted(self.wanted, [start, start + len(rows)])
        with np.errstate(over="ignore"):
            scores = np.nextafter(high.astype(np.float32), np.float32(np.inf))
        prints = fingerprints(rows) if self.prints else np.empty(0, np.uint64)
        return Scan(may_fire, must_fire, scores, prints, rows[self.wanted[first:last] - start])
