"""The statements that `check` simulates, each with its bound and its verdict."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.base.text import rounded_down
from certify.base.workers import Workers
from certify.bounds import lemma, mean_error, sharp
from certify.bounds.cap import BITS, Cap
from certify.paper.checks.events import Events
from certify.paper.checks.exact_tests import falls_short, pool_falls_short
from certify.rates.rounding import exact, precision
from certify.record.parts import Simulation
from certify.scoring.episodes import Pool

Source = Literal["rows", "synthetic"]
POOL_ROWS = 400
LEAST_POOL_ROWS = 4
_SHOTS = 50
_BLOCKS = 4  # supports that must fit in a pool side by side, or its rate is mostly luck
_TABLE = 129
_INNER_BUDGET = Fraction(1, 20)
# The chance that one check calls a true statement violated.
FALSE_ALARM: dict[Source, Fraction] = {"rows": Fraction(1, 1000), "synthetic": Fraction(1, 10**6)}


class Check(NamedTuple):
    """`doubtful`: the rate is below the bound on these rows, but they are too few to refute it."""

    simulation: Simulation
    doubtful: bool = False

    @property
    def finding(self) -> str:
        row = self.simulation
        return (
            f"“{row.statement}” held in {rounded_down(100 * row.rate, 1)}% of {row.trials:,} "
            f"trials, against a bound of {rounded_down(100 * row.bound, 1)}%"
        )


@dataclass(frozen=True, eq=False)
class NewClass:
    """A pool and the parameters claimed for it. Its ĉ is within `slack` of their centre."""

    cap: Cap
    pool: Pool
    source: Source
    slack: float
    has_inner_ball: bool  # only the volume reading bounds the mass near the centre


@dataclass(frozen=True, eq=False)
class Legacy:
    """Legacy rows by their ⟨φ(x) − o, φ(xᵢ) − o⟩ with the pool, and the retention claimed."""

    products: Floats
    bound: float


def centre_slack(cap: Cap, rows: int) -> float:
    """How far the mean of this many rows can be from the centre, which need not be the mean."""
    forms = [form for form in mean_error.forms(cap) if form != "chain"]  # that one takes long
    return min(mean_error.rho_upper(cap, rows, FALSE_ALARM["rows"] / 10, form) for form in forms)


def counted(statement: str, bound: float, successes: int, trials: int, source: Source) -> Check:
    """A check on trials that are independent draws."""
    violated = bound > 0 and falls_short(successes, trials, bound, FALSE_ALARM[source])
    return Check(_row(statement, bound, successes, trials, source, violated))


def simulate(
    new: NewClass,
    legacy: Legacy | None,
    corrector: tuple[int, float, float | None],
    eta: Fraction,
    episodes: int,
    seed: int,
    workers: Workers,
) -> dict[str, Check]:
    """Redraw the support, and check each statement. `corrector` is the deployed k, D and θ.

    The caller ensures that the pool's rows gave neither the parameters nor the corrector.
    """
    cap, rows, (deployed_shots, mean_norm, theta) = new.cap, len(new.pool.gram), corrector
    shots = max(2, min(deployed_shots, _SHOTS, rows // _BLOCKS))
    delta = lemma.delta_upper(cap, shots, eta)
    inner = _inner_share(cap, shots, eta)
    margin = 0.0
    if theta is not None:
        margin = sharp.margin_lower(cap, deployed_shots, mean_norm, eta) - theta
    counts = Events(
        pool=new.pool,
        shots=shots,
        seed=seed,
        slack=new.slack,
        product=delta * float(cap.radius) ** 2,
        inner=inner * float(cap.radius),
        error=lemma.rho_upper(cap, shots, delta),
        shortfall=_shortfall(cap, new.pool, shots, margin, eta),
        theta=theta or 0.0,
        legacy=None if legacy is None else legacy.products,
    ).run(episodes, workers)

    def check(event: str, statement: str, bound: float, blocks: int) -> tuple[str, Check]:
        bound = math.nextafter(bound, 0)
        outcome, level = (counts[event], episodes, bound), FALSE_ALARM[new.source]
        violated = bound > 0 and pool_falls_short(*outcome, blocks, level)
        doubtful = bound > 0 and not violated and falls_short(*outcome, level)
        row = _row(statement, bound, counts[event], episodes, new.source, violated)
        return event, Check(row, doubtful)

    informative, blocks = delta < 1 and new.slack < cap.radius, rows // shots
    pairs = informative * (1 - lemma.one_sided_failure_upper(cap, shots, delta))
    checks = [check("orthogonal", f"{shots} examples are near-orthogonal", pairs, blocks)]
    if new.has_inner_ball:
        both = informative * (1 - lemma.two_sided_failure_upper(cap, shots, delta, 1 - inner))
        checks.append(check("shell", "…and lie near their ball's edge", both, blocks))
    checks.append(check("mean", "Their mean is near the centre", pairs, blocks))
    if theta is not None:
        recall = float(1 - eta) * sharp.retention_lower(cap, margin, 0.0).lower
        checks.append(check("recall", "Recall, examples redrawn", recall, rows // (shots + 1)))
    if legacy is not None:
        blocks = len(legacy.products)
        checks.append(check("retention", "Retention, examples redrawn", legacy.bound, blocks))
    return dict(checks)


def _inner_share(cap: Cap, shots: int, eta: Fraction) -> float:
    """1 − ε, where k·C·A·(1 − ε)^α is a small share of η.

    A ball attains this term, so at a larger one the rate would often dip below the bound by luck.
    """
    per_row = _INNER_BUDGET * eta / shots
    return math.exp((math.log(per_row) - math.log(cap.C) - math.log(cap.A)) / cap.alpha)


def _shortfall(
    cap: Cap, pool: Pool, shots: int, margin: float, eta: Fraction
) -> tuple[Floats, Floats]:
    """For values of D, how far below D lies the threshold that leaves the deployed margin."""
    centre, reach = math.sqrt(pool.offset), math.sqrt(max(pool.gram.diagonal().max(), 0))
    norms = np.linspace(max(centre - reach, 0), centre + reach, _TABLE)
    with precision(BITS):
        rho = mean_error.rho_ball(cap, shots, exact(eta / 2))
        tau = mean_error.tau_ball(cap, shots, exact(eta / 2))
        losses = [exact(D) - sharp.projection_ball(exact(D), rho, tau) for D in norms.tolist()]
    return norms, np.array([float(loss) for loss in losses]) + margin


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
