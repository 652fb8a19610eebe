"""The statements that `check` simulates on its rows. Proofs: docs/proofs/montecarlo.md."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from flint import arb

from certify.base.arrays import Flags, Floats, Integers
from certify.base.text import rounded_down
from certify.base.workers import Workers
from certify.bounds import lemma, mean_error, sharp
from certify.bounds.cap import BITS, Cap, Number
from certify.paper.assumed_bounds import Claim
from certify.rates.binomial import rate_upper, tail
from certify.rates.rounding import exact, precision
from certify.record.parts import Simulation
from certify.scoring.episodes import Episodes, Pool

Source = Literal["rows", "synthetic"]
Margin = Callable[[Floats], Floats]  # from D to the least score of the new class's centre
POOL_ROWS = 400
LEAST_POOL_ROWS = 4
_SYNTHETIC_ROWS = 256
_SHOTS = 50
_BLOCKS = 4  # supports that must fit in a pool side by side, or its rate is mostly luck
_TABLE = 257
_INNER_BUDGET = Fraction(1, 20)
# The chance that one check calls a true statement violated.
FALSE_ALARM: dict[Source, Fraction] = {"rows": Fraction(1, 1000), "synthetic": Fraction(1, 10**6)}
CHUNK = 4096  # each chunk has its own seed, so the workers cannot change the result
_ENTRIES = 2**18
_BITS = 192
_HINGES = 12


class Check(NamedTuple):
    """One simulated statement, and the claim whose bounds rest on it."""

    claim: Claim
    simulation: Simulation
    doubtful: bool  # the rate is below the bound on these rows, but they are too few to refute it
    deployed: bool = False  # it tests the constants along the deployed direction alone

    @property
    def finding(self) -> str:
        row = self.simulation
        return (
            f"“{row.statement}” held in {rounded_down(100 * row.rate, 1)}% of {row.trials:,} "
            f"trials, against a bound of {rounded_down(100 * row.bound, 1)}%"
        )


class Spare(NamedTuple):
    """Draws of one class that gave no estimate: the scores of all, and a few `rows` as a `pool`.

    The pool's centre is within `slack` of the one that the parameters are about.
    """

    source: Source
    pool: Pool
    slack: float
    scores: Floats
    rows: Floats


def centre_slack(cap: Cap, rows: int) -> float:
    """How far the mean of this many rows can be from the centre, which need not be the mean."""
    forms = [form for form in mean_error.forms(cap) if form != "chain"]  # that one takes long
    return min(mean_error.rho_upper(cap, rows, FALSE_ALARM["rows"] / 10, form) for form in forms)


def counted(claim: Claim, words: str, bound: float, held: Flags, source: Source) -> Check:
    """A check on trials that are independent draws."""
    successes, trials = int(held.sum()), len(held)
    violated = falls_short(successes, trials, bound, FALSE_ALARM[source])
    return Check(claim, _row(words, bound, successes, trials, source, violated), False)


def simulate(
    cap: Cap,
    new: Spare,
    legacy: tuple[Floats, float] | None,
    corrector: tuple[int, float, float | None],
    eta: Fraction,
    episodes: int,
    seed: int,
    workers: Workers,
    *,
    inner_ball: bool,
) -> Iterator[Check]:
    """Redraw the support, and check each statement. `corrector` is the deployed k, D and θ.

    `legacy` has some rows' ⟨φ(x) − o, φ(xᵢ) − o⟩ with the pool, and the retention that is claimed.
    `inner_ball` says that `cap` bounds the mass near the centre too, as in the volume reading.
    """
    rows, (deployed_shots, mean_norm, theta) = len(new.pool.gram), corrector
    shots = max(2, min(deployed_shots, _SHOTS, rows // _BLOCKS))
    delta = lemma.delta_upper(cap, shots, eta)
    inner = _inner_share(cap, shots, eta)
    gap = 0.0 if theta is None else sharp.margin_lower(cap, deployed_shots, mean_norm, eta) - theta
    margin = projection_margin(cap, shots, eta, math.sqrt(new.pool.offset), new.pool.lengths.max())
    counts = Events(
        pool=new.pool,
        shots=shots,
        seed=seed,
        slack=new.slack,
        product=delta * float(cap.radius) ** 2,
        inner=inner * float(cap.radius),
        error=lemma.rho_upper(cap, shots, delta),
        threshold=lambda D: margin(D) - gap,
        theta=theta or 0.0,
        legacy=legacy[0] if legacy else None,
    ).run(episodes, workers)

    def check(event: str, words: str, bound: float, blocks: int = rows // shots) -> Check:
        bound = math.nextafter(bound, 0)
        outcome, level = (counts[event], episodes, bound), FALSE_ALARM[new.source]
        violated = pool_falls_short(*outcome, blocks, level)
        row = _row(words, bound, counts[event], episodes, new.source, violated)
        claim: Claim = "retention" if event == "retention" else "recall"
        return Check(claim, row, not violated and falls_short(*outcome, level))

    informative = delta < 1 and new.slack < cap.radius
    pairs = informative * (1 - lemma.one_sided_failure_upper(cap, shots, delta))
    yield check("orthogonal", f"{shots} examples are near-orthogonal", pairs)
    if inner_ball:
        both = informative * (1 - lemma.two_sided_failure_upper(cap, shots, delta, 1 - inner))
        yield check("shell", "…and lie near their ball's edge", both)
    yield check("mean", "Their mean is near the centre", pairs)
    if theta is not None:
        recall = float(1 - eta) * sharp.retention_lower(cap, gap, 0.0).lower
        yield check("recall", "Recall, examples redrawn", recall, rows // (shots + 1))
    if legacy:
        yield check("retention", "Retention, examples redrawn", legacy[1], len(legacy[0]))


def _inner_share(cap: Cap, shots: int, eta: Fraction) -> float:
    """1 − ε, where k·C·A·(1 − ε)^α is a small share of η.

    A ball attains this term, so at a larger one the rate would often dip below the bound by luck.
    """
    per_row = _INNER_BUDGET * eta / shots
    return math.exp((math.log(per_row) - math.log(cap.C) - math.log(cap.A)) / cap.alpha)


def projection_margin(cap: Cap, shots: int, eta: Number, distance: float, reach: float) -> Margin:
    """The margin of `sharp`, tabulated over every D within `reach` of `distance`."""
    norms = np.linspace(max(distance - reach, 0), distance + reach, _TABLE)
    with precision(BITS):
        rho = mean_error.rho_ball(cap, shots, exact(eta / 2))
        tau = mean_error.tau_ball(cap, shots, exact(eta / 2))
        margins = [float(sharp.projection_ball(exact(D), rho, tau)) for D in norms.tolist()]
    return lambda mean_norm: np.interp(mean_norm, norms, margins)


def _row(
    statement: str, bound: float, successes: int, trials: int, source: Source, violated: bool
) -> Simulation:
    return Simulation(
        statement=statement,
        bound=float(bound),
        rate=successes / trials,
        trials=trials,
        status="vacuous" if bound <= 0 else "violated" if violated else "respected",
        source=source,
    )


@dataclass(frozen=True, eq=False)
class Events:
    """Tally the episodes in which each event holds.

    orthogonal   |⟨ψᵢ, ψⱼ⟩| ≤ `product` for every pair of examples
    shell        that, and every ‖ψᵢ‖ ≥ `inner`
    mean         the mean of the ψᵢ is within `error` of the centre
    recall       a further row scores at least `threshold` of the episode's D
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
    threshold: Margin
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
            "recall": heights >= D * self.threshold(D),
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


def falls_short(successes: int, trials: int, bound: float, level: Fraction) -> bool:
    """The exact binomial test that independent trials have a rate below `bound`."""
    if successes >= bound * trials:
        return False
    if bound >= 1:
        return True
    with precision(_BITS):
        return bool(tail(trials - successes, trials, 1 - Fraction(bound)) <= exact(level))


def pool_falls_short(
    successes: int, trials: int, bound: float, blocks: int, level: Fraction
) -> bool:
    """Whether episodes from one pool show that the class's own rate is below `bound`.

    The pool's rate is a U-statistic, and strays no more than the mean of `blocks` independent
    episodes would: that many fit in the pool without sharing a row.
    """
    if not falls_short(successes, trials, bound, level / 2):
        return False
    if bound >= 1:
        return True
    failures = blocks * (1 - Fraction(rate_upper(successes, trials, level / 2)))
    last, chance = math.ceil(failures), 1 - Fraction(bound)
    with precision(_BITS):
        return any(
            _excess(blocks, chance, hinge) <= exact((failures - hinge) * level / 2)
            for hinge in range(max(last - _HINGES, 0), last)
        )


def _excess(trials: int, chance: Fraction, hinge: int) -> arb:
    """E(B − hinge)₊ for B ~ Binomial(trials, chance)."""
    reached = tail(hinge, trials - 1, chance) if hinge else arb(1)
    return exact(trials * chance) * reached - hinge * tail(hinge + 1, trials, chance)


def uniform_ball(cap: Cap, distance: float, draws: int, rng: np.random.Generator) -> Spare:
    """A stand-in for a class without rows: a ball in ⌈α⌉ dimensions, this far from the origin.

    Its scores are along the line to its centre. The pool is drawn in a basis that follows its rows
    (Bartlett's), so the dimension costs nothing.
    """
    dimension, radius, rows = float(math.ceil(cap.alpha)), float(cap.radius), _SYNTHETIC_ROWS
    heights = 2 * rng.beta((dimension + 1) / 2, (dimension + 1) / 2, draws) - 1
    width = int(min(dimension, rows + 1))
    points = np.tril(rng.standard_normal((rows, width)))
    opening = np.arange(width - 1)  # row i opens axis i + 1; axis 0 points away from the origin
    points[opening, opening + 1] = np.sqrt(rng.chisquare(dimension - 1 - opening))
    lengths = radius * rng.random(rows) ** (1 / dimension)
    points *= (lengths / np.linalg.norm(points, axis=1))[:, None]
    pool = Pool(points @ points.T, distance * points[:, 0], distance**2)
    return Spare("synthetic", pool, 0.0, distance + radius * heights, points)
