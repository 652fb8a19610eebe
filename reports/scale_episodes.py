"""Time the Monte-Carlo episodes of `check` against a plain loop, and write scale_episodes.md.

python reports/scale_episodes.py
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from common import hardware, table, write_report
from scale import GAMMA, SHOTS, unit_rows
from sklearn.metrics.pairwise import rbf_kernel

import certify
from certify.base.workers import Workers
from certify.paper.montecarlo import Events
from certify.scoring.episodes import Pool
from certify.scoring.kernels import Gaussian

POOL, REPEATS = 500, 3


def our_episodes(new: np.ndarray, legacy: np.ndarray, theta: float, count: int) -> np.ndarray:
    """Recall and retention by the engine inside `check`, with the time of its Gram matrices."""
    kernel = Gaussian(GAMMA)
    gram = kernel.gram(new, new)
    means, offset = gram.mean(axis=1), gram.mean()
    pool = Pool(gram - means - means[:, None] + offset, means - offset, offset)
    ends = np.array([0.0, 2.0])
    counts = Events(
        pool=pool,
        shots=SHOTS,
        seed=0,
        slack=0.0,
        product=0.1,
        inner=0.1,
        error=0.1,
        shortfall=(ends, ends - theta),  # so that a row is recalled at θ
        theta=theta,
        legacy=kernel.gram(legacy, new),
    ).run(count, Workers())
    return np.array([counts["recall"], counts["retention"]]) / count


def plain_episodes(new: np.ndarray, legacy: np.ndarray, theta: float, count: int) -> np.ndarray:
    rng, held = np.random.default_rng(1), np.zeros(2)
    for _ in range(count):
        drawn = new[rng.choice(len(new), SHOTS + 1, replace=False)]
        rows = np.vstack([drawn, legacy[rng.integers(len(legacy))]])
        means = rbf_kernel(rows, drawn[:SHOTS], gamma=GAMMA).mean(axis=1)
        probe, other = means[SHOTS:] / np.sqrt(means[:SHOTS].mean())
        held += probe >= theta, other < theta
    return held / count


def episodes(repeats: int) -> dict[str, tuple[int, float, np.ndarray]]:
    """For each way: the number of episodes, episodes per second, and the two rates."""
    rng = np.random.default_rng(0)
    new, legacy = (unit_rows(POOL, shift, rng).astype(float) for shift in (5, 0))
    support = {"support": new[:SHOTS], "kernel": "gaussian", "gamma": GAMMA}
    theta = float(np.quantile(certify.load(support).score(legacy), 0.9))

    def timed(run: Callable[..., np.ndarray], count: int) -> tuple[int, float, np.ndarray]:
        seconds = []
        for _ in range(repeats):
            start = time.perf_counter()
            rates = run(new, legacy, theta, count)
            seconds.append(time.perf_counter() - start)
        return count, count / statistics.median(seconds), rates

    return {
        "plain loop": timed(plain_episodes, 20_000),
        "certify, `check`'s default count": timed(our_episodes, 2_000),
        "certify": timed(our_episodes, 100_000),
    }


def main() -> None:
    found = episodes(REPEATS)
    plain = found["plain loop"][1]
    write_report(
        __file__,
        "# Speed of the Monte-Carlo episodes",
        f"`python reports/scale_episodes.py`, on {hardware()}. Medians of {REPEATS} runs.",
        f"An episode draws {SHOTS} examples from {POOL} rows, and scores another of those rows and "
        f"one of {POOL} legacy rows. The loop makes one call to `rbf_kernel` per episode. "
        "certify's time includes its Gram matrices, and three further events that the loop "
        "leaves out. The rates should agree to within sampling error. The target is 50 times "
        "the loop's speed.",
        table(
            ["", "episodes", "per second", "× the loop", "recall", "retention"],
            [
                (name, f"{n:,}", f"{speed:,.0f}", f"{speed / plain:.0f}", *rates.round(3))
                for name, (n, speed, rates) in found.items()
            ],
        ),
    )


if __name__ == "__main__":
    main()
