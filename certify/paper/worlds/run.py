"""Running the episodes, and judging each bound by an exact interval for its rate."""

import math
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.paper.worlds.claims import Family, Statement, claims_for
from certify.paper.worlds.episodes import FRESH_ROWS, draw_episodes
from certify.paper.worlds.shapes import coordinates
from certify.paper.worlds.worlds import Configuration, World, world_of
from certify.rates.binomial import rate_lower, rate_upper
from certify.record.parts import Record

FALSE_ALARM = Fraction(1, 1000)  # the chance that any interval of a run misses its rate
_BATCH_ENTRIES = 2**18


class Finding(Record, frozen=True, kw_only=True):
    """A lower `bound` on a chance, which lies in [low, high]. Violated if it is above `high`."""

    family: Family
    statement: str
    bound: float
    successes: int
    rate: float
    low: float
    high: float
    status: Literal["respected", "violated", "vacuous"]


class WorldFindings(Record, frozen=True, kw_only=True):
    """`r`, `beta` and `log10_K`, with K = C*·A, are the true parameters of both classes."""

    configuration: Configuration
    formula: str
    r: float
    beta: float
    log10_K: float
    comparisons: tuple[Finding, ...]


class Run(Record, frozen=True, kw_only=True):
    """All intervals hold together with this `confidence`. `episodes` is per configuration."""

    seed: int
    episodes: int
    confidence: float
    respected: int
    vacuous: int
    violated: int
    outcomes: tuple[WorldFindings, ...]


class _Batch(NamedTuple):
    at: int
    world: World
    claims: list[Statement]
    size: int
    seed: tuple[int, ...]


def simulate(
    configurations: Sequence[Configuration],
    episodes: int,
    seed: int,
    workers: Workers,
    *,
    printed: bool = False,
    advance: Callable[[int], None] = lambda episodes: None,
) -> Run:
    """A configuration's counts depend on the seed, not on the workers or the other ones."""
    if episodes < 1 or seed < 0:
        raise InputError("--episodes must be 1 or more, and --seed 0 or more.")
    limits.require_at_most(
        f"The number of episodes over all {len(configurations)} configurations",
        episodes * len(configurations),
        limits.EPISODES,
        "Lower --episodes, which counts those of one configuration.",
    )
    worlds = [world_of(configuration) for configuration in configurations]
    claims = [claims_for(world, with_printed=printed) for world in worlds]
    counts = [np.zeros(len(own), np.int64) for own in claims]
    for at, size, successes in workers.map(_count, _batches(worlds, claims, episodes, seed)):
        counts[at] += successes
        advance(size)
    eta = FALSE_ALARM / (2 * sum(map(len, claims)))
    interval = cache(lambda s: (rate_lower(s, episodes, eta), rate_upper(s, episodes, eta)))
    outcomes = tuple(
        _outcome(
            world,
            [
                _compare(c, s, episodes, *interval(s))
                for c, s in zip(own, found.tolist(), strict=True)
            ],
        )
        for world, own, found in zip(worlds, claims, counts, strict=True)
    )
    statuses = [c.status for outcome in outcomes for c in outcome.comparisons]
    return Run(
        seed=seed,
        episodes=episodes,
        confidence=float(1 - FALSE_ALARM),
        outcomes=outcomes,
        **{status: statuses.count(status) for status in ("respected", "vacuous", "violated")},
    )


def _batches(
    worlds: list[World], claims: list[list[Statement]], episodes: int, seed: int
) -> Iterator[_Batch]:
    for at, world in enumerate(worlds):
        c = world.configuration
        entries = (c.k + FRESH_ROWS + 1) * max(c.k, coordinates(c.distribution, c.n, c.k))
        step, key = max(1, _BATCH_ENTRIES // entries), zlib.crc32(msgspec.json.encode(c))
        for start in range(0, episodes, step):
            yield _Batch(at, world, claims[at], min(step, episodes - start), (key, start, seed))


def _count(batch: _Batch) -> tuple[int, int, list[int]]:
    episodes = draw_episodes(batch.world, batch.size, np.random.default_rng(batch.seed))
    return batch.at, batch.size, [int(claim.event(episodes).sum()) for claim in batch.claims]


def _compare(claim: Statement, successes: int, trials: int, low: float, high: float) -> Finding:
    # A printed "probability" may be negative, NaN or infinite.
    bound = min(float(claim.bound), sys.float_info.max) if claim.bound > 0 else 0.0
    return Finding(
        family=claim.family,
        statement=claim.statement,
        bound=bound,
        successes=successes,
        rate=successes / trials,
        low=low,
        high=high,
        status="vacuous" if bound == 0 else "violated" if bound > high else "respected",
    )


def _outcome(world: World, comparisons: list[Finding]) -> WorldFindings:
    return WorldFindings(
        configuration=world.configuration,
        formula=world.kernel.formula,
        r=float(world.cap.radius),
        beta=float(world.cap.alpha),
        log10_K=math.log10(world.cap.A),
        comparisons=tuple(comparisons),
    )
