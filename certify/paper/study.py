"""The parameters of the paper's assumptions for one corrector, and the checks on them."""

import dataclasses
import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers, repeats_earlier
from certify.base.workers import Workers
from certify.bounds import sharp
from certify.bounds.cap import Cap
from certify.files.copies import repeats_among
from certify.paper import montecarlo
from certify.paper.assumed_bounds import NO_THRESHOLD, Claim, along_deployed, cap_of
from certify.paper.domain import Domain
from certify.paper.mass import all_unknown
from certify.paper.montecarlo import Check
from certify.paper.side import Examined, Examiner
from certify.record.paper import Assumptions, Declared, Side, Tail, VolumeReading
from certify.record.parts import Parameters, Reading, Simulation
from certify.scoring.corrector import Corrector
from certify.scoring.frame import Frame

EPISODES = 2000
_SYNTHETIC_ROWS = 256


@dataclass(frozen=True)
class Study:
    parameters: Parameters
    assumptions: Assumptions
    monte_carlo: tuple[Simulation, ...] = ()
    volume: dict[str, VolumeReading] = field(default_factory=dict)
    tails: tuple[Tail, ...] = ()
    warnings: tuple[str, ...] = ()


def no_study(reason: str) -> Study:
    """For a corrector that the theorem does not describe."""
    nothing, side = all_unknown(reason), Side(basis="estimated", reading="mass", missing=reason)
    return Study(Parameters(legacy=nothing, new=nothing), Assumptions(legacy=side, new=side))


def study(
    corrector: Corrector,
    theta: float | None,
    legacy: Floats,
    new: Floats,
    *,
    eta: Fraction,
    declared: Declared | None = None,
    space_saw_support: bool = False,
    seed: int = 0,
    episodes: int = EPISODES,
    reading: Reading = "mass",
    domain: Domain | None = None,
    workers: Workers | None = None,
    independent_rows: bool = False,
    taught: bool = False,
    support_groups: Integers | None = None,
) -> Study:
    """Estimate the parameters or test the declared ones, then check the bounds by simulation.

    `legacy` and `new` are held-out rows, N × n in any order; either may be empty. The caller
    ensures that the corrector has one new class, and that the rows are finite and fit in memory.
    `taught` says that some examples were found by their score.
    """
    rng, frame, declared = (
        np.random.default_rng([seed, 2]),
        Frame(corrector),
        declared or Declared(),
    )
    reason = _why_not_random(taught, support_groups)
    random_support = not (space_saw_support or reason)
    examiner = Examiner(frame, declared, random_support, float(eta), seed, reading, domain)
    old = examiner.examine("legacy", legacy.reshape(-1, corrector.width))
    fresh = examiner.examine("new", new.reshape(-1, corrector.width))
    if theta is None:
        old, fresh = _without_threshold(old), _without_threshold(fresh)
    centre = old.parameters.c
    offset = centre.high or centre.value or 0.0

    found: dict[str, Check] = {}
    retention = None
    if theta is not None and (cap := _cap_to_simulate(old)):
        retention = sharp.retention_lower(cap, theta, offset).lower
    if pool := _new_class(fresh, corrector.mean_norm, rng):
        crossed = None
        if retention is not None and old.checking and fresh.checking and pool.source == "rows":
            products = frame.products(old.checking.rows, fresh.checking.rows)
            crossed = montecarlo.Legacy(products, retention)
        deployed = (corrector.shots, corrector.mean_norm, theta)
        found = montecarlo.simulate(
            pool, crossed, deployed, eta, episodes, seed, workers or Workers()
        )
    if theta is not None:
        if retention is not None and "retention" not in found:
            found["retention"] = _fixed_support(old, retention, theta, offset, episodes, rng)
        found |= _along_deployed("recall", fresh, theta) | _along_deployed("retention", old, theta)

    of_new = [found.get(event) for event in ("orthogonal", "shell", "mean", "recall")]
    repeats = repeats_among(corrector.support, corrector.origin)
    sides = {"legacy": old, "new": fresh}
    return Study(
        Parameters(legacy=old.parameters, new=fresh.parameters),
        Assumptions(
            legacy=_judged(old.side, [found.get("retention")], found.get("deployed retention")),
            new=_judged(fresh.side, of_new, found.get("deployed recall")),
            b=offset,
            space_saw_support=space_saw_support,
            support_repeats=0 if independent_rows else int(repeats.sum()),
            reason=reason,
        ),
        tuple(check.simulation for check in found.values()),
        {name: side.volume for name, side in sides.items() if side.volume is not None},
        old.plots + fresh.plots,
        tuple(_doubt(check) for check in found.values() if check.doubtful)[:1],
    )


def _why_not_random(taught: bool, groups: Integers | None) -> str | None:
    if taught:
        return (
            "Some examples were picked from a log, by an answered sheet or by `discover`, "
            "and the theorem needs random ones. Use `certify audit`."
        )
    if groups is not None and repeats_earlier(groups).any():
        return (
            "Some examples share a group, and the theorem needs independent ones. "
            "Fit with one example from each group."
        )
    return None


def _without_threshold(examined: Examined) -> Examined:
    return dataclasses.replace(examined, side=replace(examined.side, missing=NO_THRESHOLD))


def _cap_to_simulate(examined: Examined) -> Cap | None:
    """The class's cap condition. Where the tails went unseen, that of a uniform ball."""
    values = examined.parameters
    if (cap := cap_of(values, examined.side)) or examined.checking or not examined.side.missing:
        return cap
    if values.r.value is None or values.alpha.value is None:
        return None
    return Cap(values.r.value, values.alpha.value)


def _new_class(
    fresh: Examined, mean_norm: float, rng: np.random.Generator
) -> montecarlo.NewClass | None:
    if (cap := _cap_to_simulate(fresh)) is None:
        return None
    inner_ball = fresh.side.reading == "volume"
    if (checking := fresh.checking) is None:
        distance = mean_norm if fresh.parameters.c.value is None else fresh.parameters.c.value
        shape = (float(cap.alpha), float(cap.radius), distance)
        pool = montecarlo.ball_pool(_SYNTHETIC_ROWS, *shape, rng)
        return montecarlo.NewClass(cap, pool, "synthetic", 0.0, inner_ball)
    slack = math.sqrt(checking.noise)
    if checking.centred_on is not None:
        slack += montecarlo.centre_slack(cap, checking.centred_on)
    return montecarlo.NewClass(cap, checking.pool, "rows", slack, inner_ball)


def _fixed_support(
    old: Examined, bound: float, theta: float, offset: float, draws: int, rng: np.random.Generator
) -> Check:
    """Retention needs no new rows: it holds for every direction, and so for the deployed one."""
    source: montecarlo.Source = "synthetic" if old.checking is None else "rows"
    if old.checking is None:
        cap = _cap_to_simulate(old)
        assert cap is not None
        spread = montecarlo.ball_projections(draws, float(cap.alpha), float(cap.radius), rng)
        scores = offset + spread  # the worst case: the centre lies along the direction
    else:
        scores = old.checking.scores
    kept = int((scores < theta).sum())
    return montecarlo.counted("Retention, in any direction", bound, kept, len(scores), source)


def _along_deployed(claim: Claim, examined: Examined, theta: float) -> dict[str, Check]:
    direction, checking = examined.side.deployed, examined.checking
    if direction is None or checking is None:
        return {}
    bound, rows = along_deployed(claim, direction, theta).lower, len(checking.scores)
    fired = int((checking.scores >= theta).sum())
    successes = fired if claim == "recall" else rows - fired
    statement = f"{claim.capitalize()} of this corrector"
    return {f"deployed {claim}": montecarlo.counted(statement, bound, successes, rows, "rows")}


def _judged(side: Side, general: list[Check | None], deployed: Check | None) -> Side:
    """Withdraw what a check contradicts. The deployed direction is one of all."""
    if side.deployed and (reason := _violation(side, [deployed])):
        side = replace(side, deployed=replace(side.deployed, withdrawn=reason))
    return replace(side, withdrawn=side.withdrawn or _violation(side, [*general, deployed]))


def _violation(side: Side, found: list[Check | None]) -> str | None:
    """A doubt withdraws an estimate too. True parameters, if tight, often raise one by chance."""
    made = [check for check in found if check]
    for check in made:
        if check.simulation.status == "violated":
            return f"{check.finding}, so the parameters do not describe these rows."
    doubts = [check for check in made if check.doubtful and side.basis == "estimated"]
    return _doubt(doubts[0]) if doubts else None


def _doubt(check: Check) -> str:
    return f"{check.finding}. So few rows could do that by chance; more held-out rows would tell."
