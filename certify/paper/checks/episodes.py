"""Episodes: supports drawn from a pool of rows, all answered by one Gram matrix."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.workers import Workers

CHUNK = 4096  # each chunk has its own seed, so the workers cannot change the result


@dataclass(frozen=True, eq=False)
class Pool:
    """Rows of the new class, as ψᵢ = φ(xᵢ) − ĉ: ⟨ψᵢ, ψⱼ⟩, ⟨ψᵢ, ĉ − o⟩ and ‖ĉ − o‖²."""

    gram: Floats
    outward: Floats
    offset: float


@dataclass(frozen=True, eq=False)
class Episodes:
    """Tally the episodes in which each event holds.

    orthogonal   |⟨ψᵢ, ψⱼ⟩| ≤ `product` for every pair of examples
    shell        that, and every ‖ψᵢ‖ ≥ `inner`
    mean         the mean of the ψᵢ is within `error` of the centre
    recall       a further row scores at least D − shortfall(D), which is a table of both
    retention    a legacy row scores below `theta`; `legacy` holds ⟨φ(x) − o, φ(xᵢ) − o⟩

    The true centre is within `slack` of ĉ, and each event gets the benefit of that doubt.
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
        pool, shots = self.pool, self.shots
        support, probe = draw(len(pool.gram), shots, count, rng)
        lengths = np.sqrt(np.maximum(pool.gram.diagonal(), 0))[support]
        total, worst = (lengths**2).sum(axis=0), np.full(count, -np.inf)
        for j in range(1, shots):
            products = pool.gram[support[:j], support[j]]
            total += 2 * products.sum(axis=0)
            doubt = self.slack * (lengths[:j] + lengths[j] + self.slack)
            np.maximum(worst, (np.abs(products) - doubt).max(axis=0), out=worst)
        squared_error, outward = total / shots**2, pool.outward[support].mean(axis=0)
        norm = np.sqrt(np.maximum(squared_error + 2 * outward + pool.offset, 0))
        # Scores are compared times D, which may be 0.
        score = pool.gram[support, probe].mean(axis=0) + pool.outward[probe] + outward + pool.offset
        orthogonal = worst <= self.product
        events = {
            "orthogonal": orthogonal,
            "shell": orthogonal & (lengths.min(axis=0) + self.slack >= self.inner),
            "mean": squared_error <= (self.error + self.slack) ** 2,
            "recall": score >= norm * (norm - np.interp(norm, *self.shortfall)),
        }
        if self.legacy is not None:
            rows = rng.integers(len(self.legacy), size=count)
            events["retention"] = self.legacy[rows, support].mean(axis=0) <= norm * self.theta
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
