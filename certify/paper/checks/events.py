"""How often each statement's event holds, over supports drawn from a pool of rows."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.workers import Workers
from certify.scoring.episodes import Episodes, Pool

CHUNK = 4096  # each chunk has its own seed, so the workers cannot change the result
_ENTRIES = 2**18


@dataclass(frozen=True, eq=False)
class Events:
    """Tally the episodes in which each event holds.

    orthogonal   |⟨ψᵢ, ψⱼ⟩| ≤ `product` for every pair of examples
    shell        that, and every ‖ψᵢ‖ ≥ `inner`
    mean         the mean of the ψᵢ is within `error` of the centre
    recall       a further row scores at least D − shortfall(D), which is a table of both
    retention    a legacy row scores below `theta`; `legacy` holds ⟨φ(x) − o, φ(xᵢ) − o⟩

    The true centre is within `slack` of the pool's, and each event gets the benefit of that doubt.
    """

    pool: Pool
    shots: int
    seed: int
    slack: float
    product: float
    inner: float
    error: float
    shortfall: tuple[Floats, Floats]
    theta: float
    legacy: Floats | None

    def run(self, episodes: int, workers: Workers) -> Counter[str]:
        chunks = [(start, min(CHUNK, episodes - start)) for start in range(0, episodes, CHUNK)]
        # One chunk takes less time than reaching a worker does.
        return sum(map(self, chunks) if len(chunks) == 1 else workers.map(self, chunks), Counter())

    def __call__(self, chunk: tuple[int, int]) -> Counter[str]:
        start, count = chunk
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=[start]))
        supports, probes = draw(len(self.pool.gram), self.shots, count, rng)
        olds = rng.integers(1 if self.legacy is None else len(self.legacy), size=count)
        runs = np.array_split(np.arange(count), 1 + count * self.shots**2 // _ENTRIES)
        return sum((self._count(supports.T[at], probes[at], olds[at]) for at in runs), Counter())

    def _count(self, supports: Integers, probes: Integers, olds: Integers) -> Counter[str]:
        pool, examples = self.pool, self.pool.within(supports)
        episodes, orthogonal = Episodes(examples), examples.overlap(self.slack) <= self.product
        D, products = episodes.mean_norm, pool.gram[probes[:, None], supports].mean(axis=1)
        heights = episodes.heights(products[:, None], pool.outward[probes, None])[:, 0]
        events = {
            "orthogonal": orthogonal,
            "shell": orthogonal & (examples.lengths.min(axis=1) + self.slack >= self.inner),
            "mean": episodes.squared_error <= (self.error + self.slack) ** 2,
            "recall": heights >= D * (D - np.interp(D, *self.shortfall)),
        }
        if self.legacy is not None:
            heights = self.legacy[olds[:, None], supports].mean(axis=1)
            events["retention"] = heights <= D * self.theta
        return Counter({name: int(held.sum()) for name, held in events.items()})


def draw(rows: int, shots: int, count: int, rng: np.random.Generator) -> tuple[Integers, Integers]:
    """`count` supports (shots × count) and a further row for each, with no row twice.

    A row drawn twice is parallel to itself, which two independent draws never are. This is
    Floyd's sampling algorithm, for all the episodes at once.
    """
    probe = rng.integers(rows, size=count)
    support = np.empty((shots, count), np.intp)
    for j, last in enumerate(range(rows - 1 - shots, rows - 1)):
        pick = rng.integers(last + 1, size=count)
        support[j] = np.where((support[:j] == pick).any(axis=0), last, pick)
    return support + (support >= probe), probe
