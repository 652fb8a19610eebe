"""`simulate`: count each statement's event in worlds whose truth is known, and show the result."""

import math
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.base.text import rounded_down, rounded_up
from certify.base.workers import Workers, progress
from certify.paper.statements import Family, Statement, statements_for
from certify.paper.worlds import (
    FRESH_ROWS,
    Configuration,
    World,
    coordinates,
    draw_episodes,
    world_of,
)
from certify.rates.binomial import rate_lower, rate_upper
from certify.record.parts import Record
from certify.report.page import TextTable
from certify.report.plots import save_plot
from certify.report.terminal import Part, styled

FALSE_ALARM = Fraction(1, 1000)  # the chance that any interval of a run misses its rate
_BATCH_ENTRIES = 2**18
COLUMNS = ("respected", "vacuous", "violated", "bound", "rate", "interval")
_SHOWN_VIOLATIONS = 5
_COLOURS = {"corrected": "#0072b2", "sharp": "#009e73", "printed": "#999999", "violated": "#d55e00"}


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


def simulate(
    configurations: Sequence[Configuration],
    episodes: int,
    seed: int,
    workers: Workers,
    *,
    printed: bool = False,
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
    statements = [statements_for(world, with_printed=printed) for world in worlds]
    counts = [np.zeros(len(own), np.int64) for own in statements]
    batches = (
        (at, world, statements[at], size, own_seed)
        for at, world in enumerate(worlds)
        for size, own_seed in _batches(world.configuration, episodes, seed)
    )
    with progress("Simulating", episodes * len(worlds)) as advance:
        for at, size, successes in workers.map(lambda batch: _count(*batch), batches):
            counts[at] += successes
            advance(size)
    eta = FALSE_ALARM / (2 * sum(map(len, statements)))
    outcomes = tuple(
        WorldFindings(
            configuration=world.configuration,
            formula=world.kernel.formula,
            r=float(world.cap.radius),
            beta=float(world.cap.alpha),
            log10_K=math.log10(world.cap.A),
            comparisons=tuple(
                _finding(statement, int(successes), episodes, eta)
                for statement, successes in zip(own, found, strict=True)
            ),
        )
        for world, own, found in zip(worlds, statements, counts, strict=True)
    )
    statuses = Counter(c.status for outcome in outcomes for c in outcome.comparisons)
    return Run(
        seed=seed,
        episodes=episodes,
        confidence=float(1 - FALSE_ALARM),
        respected=statuses["respected"],
        vacuous=statuses["vacuous"],
        violated=statuses["violated"],
        outcomes=outcomes,
    )


def _batches(c: Configuration, episodes: int, seed: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The size and the seed of each."""
    entries = (c.k + FRESH_ROWS + 1) * max(c.k, coordinates(c.distribution, c.n, c.k))
    step, key = max(1, _BATCH_ENTRIES // entries), zlib.crc32(msgspec.json.encode(c))
    return ((min(step, episodes - at), (key, at, seed)) for at in range(0, episodes, step))


def _count(
    at: int, world: World, statements: list[Statement], size: int, seed: tuple[int, ...]
) -> tuple[int, int, list[int]]:
    episodes = draw_episodes(world, size, np.random.default_rng(seed))
    return at, size, [int(statement.event(episodes).sum()) for statement in statements]


def _finding(statement: Statement, successes: int, trials: int, eta: Fraction) -> Finding:
    low, high = _interval(successes, trials, eta)
    # A printed "probability" may be negative, NaN or infinite.
    bound = min(float(statement.bound), sys.float_info.max) if statement.bound > 0 else 0.0
    return Finding(
        family=statement.family,
        statement=statement.words,
        bound=bound,
        successes=successes,
        rate=successes / trials,
        low=low,
        high=high,
        status="vacuous" if bound == 0 else "violated" if bound > high else "respected",
    )


@cache
def _interval(successes: int, trials: int, eta: Fraction) -> tuple[float, float]:
    return rate_lower(successes, trials, eta), rate_upper(successes, trials, eta)


def summary(run: Run, key: Callable[[WorldFindings, Finding], str]) -> list[tuple[str, ...]]:
    """A row for each key: its name, then COLUMNS, with the figures of its closest comparison."""
    groups = defaultdict(list)
    for outcome in run.outcomes:
        for comparison in outcome.comparisons:
            groups[key(outcome, comparison)].append(comparison)
    return [(name, *_cells(comparisons)) for name, comparisons in groups.items()]


def _cells(comparisons: list[Finding]) -> list[str]:
    counts = [f"{sum(c.status == status for c in comparisons):,}" for status in COLUMNS[:3]]
    tested = [c for c in comparisons if c.status != "vacuous"]
    if not tested:
        return [*counts, "", "", ""]
    # The closest call uses up the greatest share of the failures that its bound allows.
    closest = max(tested, key=lambda c: (1 - c.high) / max(1 - c.bound, 1e-12) + 1e-9 * c.bound)
    return [*counts, *_figures(closest)]


def _figures(comparison: Finding) -> tuple[str, str, str]:
    interval = f"{rounded_down(comparison.low, 3)}–{rounded_up(comparison.high, 3)}"
    return f"{comparison.bound:.3f}", f"{comparison.rate:.3f}", interval


def screen(run: Run) -> Iterator[Part]:
    yield styled(
        f"{len(run.outcomes):,} configurations × {run.episodes:,} episodes, seed {run.seed}. "
        f"The intervals are exact, and all hold together at {run.confidence:.1%}. "
        "Each row's bound and rate are those of its closest call."
    )
    rows = summary(run, lambda outcome, comparison: comparison.statement)
    rows += summary(run, lambda outcome, comparison: f"{outcome.configuration.kernel} kernel")
    yield from ("", TextTable(("Statement", *COLUMNS), rows), "")
    violations = [(o, c) for o in run.outcomes for c in o.comparisons if c.status == "violated"]
    violations.sort(key=lambda pair: pair[1].high - pair[1].bound)
    for outcome, comparison in violations[:_SHOWN_VIOLATIONS]:
        bound, rate, _ = _figures(comparison)
        yield styled(f"{comparison.statement} claims {bound}, got {rate}: {outcome.configuration}")
    if len(violations) > _SHOWN_VIOLATIONS:
        yield styled(f"and {len(violations) - _SHOWN_VIOLATIONS:,} more; --format json has all.")
    verdict = f"{run.violated:,} violated" if run.violated else "No violation"
    yield styled(
        f"{verdict}; {run.respected:,} respected; {run.vacuous:,} vacuous, and so not tested.",
        style="bold red" if run.violated else "bold green",
    )


def write_plot(run: Run, path: Path) -> None:
    """Bound against rate; and the same as chances of failure, which spreads out those near 1."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    chances, failures = figure.subplots(1, 2)
    floor = 0.3 / run.episodes
    tested = [c for o in run.outcomes for c in o.comparisons if c.status != "vacuous"]
    for group, colour in _COLOURS.items():
        own = [c for c in tested if (c.status if c.status == "violated" else c.family) == group]
        if own:
            values = np.array([(min(c.bound, 1), c.rate, c.low, c.high) for c in own]).T
            _points(chances, values, colour, f"{group} ({len(own):,})")
            _points(failures, np.maximum(1 - values, floor), colour, group)
    for axes, start in ((chances, 0.0), (failures, floor)):
        axes.plot([start, 1], [start, 1], color="black", linewidth=0.8, label="rate = bound")
    chances.set(xlabel="lower bound", ylabel="rate in the episodes, with its exact interval")
    chances.set_title("A sound bound lies on or above the line", fontsize=10)
    figure.legend(*chances.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    failures.set(xscale="log", yscale="log", xlabel="1 − bound")
    failures.set_ylabel(f"1 − rate (0 is drawn at {floor:.2g})")
    failures.set_title("As failures: a sound bound lies on or below the line", fontsize=10)
    figure.suptitle(
        f"{len(run.outcomes):,} configurations × {run.episodes:,} episodes "
        f"({run.vacuous:,} vacuous bounds are left out)"
    )
    save_plot(figure, path)


def _points(axes: Any, values: np.ndarray, colour: str, label: str) -> None:
    bounds, rates, one_end, other_end = values
    seen = (rates != one_end) & (rates != other_end)  # bars from "never failed" would hide the rest
    axes.vlines(bounds[seen], one_end[seen], other_end[seen], colour, alpha=0.15, linewidth=0.7)
    axes.scatter(bounds, rates, s=9, color=colour, alpha=0.7, linewidths=0, label=label)
