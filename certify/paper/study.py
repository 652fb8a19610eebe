"""The parameters of the paper's assumptions for one corrector, and the checks on them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, Integers, repeats_earlier
from certify.base.workers import Workers
from certify.bounds import sharp
from certify.bounds.cap import Cap
from certify.files.copies import repeats_among
from certify.paper import declared as declarations
from certify.paper import mass, montecarlo
from certify.paper.assumed_bounds import NO_THRESHOLD, Claim, along_deployed, cap_of
from certify.paper.cloud import Cloud, capacity, cloud_of, scorable
from certify.paper.domain import Domain
from certify.paper.mass import SideName, all_unknown
from certify.paper.montecarlo import LEAST_POOL_ROWS, POOL_ROWS, Check, Spare
from certify.paper.volume import cautious_parameters, read_volume
from certify.record.paper import Assumptions, Declared, DeclaredSet, Side, Tail, VolumeReading
from certify.record.parts import ClassParameters, Parameter, Parameters, Reading, Simulation
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Pool
from certify.scoring.frame import Frame

EPISODES = 2000
LEAST_HELD_OUT = 3 * LEAST_POOL_ROWS
_CHECKING_ROWS = 1000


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
    reason = _why_not_random(taught, support_groups)
    random_support = not (space_saw_support or reason)
    examiner = _Examiner(
        Frame(corrector), declared or Declared(), random_support, eta, seed, reading, domain
    )
    old = examiner.examine("legacy", legacy.reshape(-1, corrector.width))
    fresh = examiner.examine("new", new.reshape(-1, corrector.width))
    if theta is None:
        old = old._replace(side=replace(old.side, missing=NO_THRESHOLD))
        fresh = fresh._replace(side=replace(fresh.side, missing=NO_THRESHOLD))
    offset = old.parameters.c.high or old.parameters.c.value or 0.0
    checks = [*examiner.simulate(old, fresh, theta, offset, episodes, workers or Workers())]
    if theta is not None:
        checks += [*_deployed("recall", fresh, theta), *_deployed("retention", old, theta)]
    repeats = repeats_among(corrector.support, corrector.origin)
    return Study(
        Parameters(legacy=old.parameters, new=fresh.parameters),
        Assumptions(
            legacy=_judged(old.side, [check for check in checks if check.claim == "retention"]),
            new=_judged(fresh.side, [check for check in checks if check.claim == "recall"]),
            b=offset,
            space_saw_support=space_saw_support,
            support_repeats=0 if independent_rows else int(repeats.sum()),
            reason=reason,
        ),
        tuple(check.simulation for check in checks),
        {name: each.volume for name, each in (("legacy", old), ("new", fresh)) if each.volume},
        old.tails + fresh.tails,
        tuple(_doubt(check) for check in checks if check.doubtful)[:1],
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


class _Examined(NamedTuple):
    """One class's parameters, how they may be used, and the rows that are left to check them."""

    parameters: ClassParameters
    side: Side
    volume: VolumeReading | None = None
    spare: Spare | None = None
    tails: tuple[Tail, ...] = ()
    centred_on: int = 0  # rows whose mean stands in for the centre, unless it is the centre

    @property
    def cap(self) -> Cap | None:
        """The cap condition to simulate. Where the tails went unseen, that of a uniform ball."""
        if (cap := cap_of(self.parameters, self.side)) or self.spare or not self.side.missing:
            return cap
        r, alpha = self.parameters.r.value, self.parameters.alpha.value
        return None if r is None or alpha is None else Cap(r, alpha)


@dataclass(frozen=True, eq=False)
class _Examiner:
    """Reads the parameters of either class of one corrector, and simulates what follows."""

    frame: Frame
    declared: Declared
    random_support: bool  # independent draws, which the space did not see
    eta: Fraction
    seed: int
    reading: Reading
    domain: Domain | None

    def examine(self, name: SideName, held_out: Floats) -> _Examined:
        """`held_out` are the class's rows that did not make the corrector."""
        rng = np.random.default_rng([self.seed, name == "new"])
        corrector = self.frame.corrector
        held_out = held_out[rng.permutation(len(held_out))[: scorable(self.frame)]]
        own = corrector.support if name == "new" else corrector.origin
        own = own[rng.permutation(len(own))[: capacity(self.frame) // 2]]
        if (values := getattr(self.declared, name)) is not None:
            # An origin may be any point, and a space that saw the support has drawn it together.
            independent = name == "new" and self.random_support
            return self._declared(name, values, held_out, own if independent else own[:0], rng)
        if len(held_out) < LEAST_HELD_OUT:
            return self._sketched(name, held_out, own, rng)
        return self._estimated(name, held_out, rng)

    def simulate(
        self,
        old: _Examined,
        fresh: _Examined,
        theta: float | None,
        offset: float,
        episodes: int,
        workers: Workers,
    ) -> Iterator[Check]:
        """Check the bounds over all directions. Without spare rows, draw from a ball."""
        rng, corrector = np.random.default_rng([self.seed, 2]), self.frame.corrector
        old_cap, cap, crossed = old.cap, fresh.cap, None
        if old_cap and theta is not None:
            retention = sharp.retention_lower(old_cap, theta, offset).lower
            if cap and old.spare and fresh.spare:
                crossed = self.frame.products(old.spare.rows, fresh.spare.rows), retention
        if cap:
            centre = fresh.parameters.c.value
            distance = corrector.mean_norm if centre is None else centre
            new = fresh.spare or montecarlo.uniform_ball(cap, distance, 0, rng)
            if fresh.spare and fresh.centred_on:
                new = new._replace(slack=new.slack + montecarlo.centre_slack(cap, fresh.centred_on))
            deployed = corrector.shots, corrector.mean_norm, theta
            run = self.eta, episodes, self.seed, workers
            by_volume = fresh.side.reading == "volume"
            yield from montecarlo.simulate(cap, new, crossed, deployed, *run, inner_ball=by_volume)
        if old_cap and theta is not None and not crossed:
            # Retention needs no new rows: it holds in every direction, and so in the deployed one.
            draws = old.spare or montecarlo.uniform_ball(old_cap, offset, episodes, rng)
            words, kept = "Retention, in any direction", draws.scores < theta
            yield montecarlo.counted("retention", words, retention, kept, draws.source)

    def _estimated(self, name: SideName, rows: Floats, rng: np.random.Generator) -> _Examined:
        estimating = len(rows) - min(len(rows) // 3, _CHECKING_ROWS)
        pooled = min(len(rows) - estimating, POOL_ROWS, capacity(self.frame) // 3)
        held = min(estimating, capacity(self.frame) - pooled)
        volume = self._volume(name, rows[:estimating])
        cloud = cloud_of(self.frame, rows[estimating - held : estimating + pooled], held)
        scores, checking = np.split(self.frame.corrector.score(rows), [estimating])
        spare = _spare(cloud, checking, rows[estimating : estimating + pooled])
        if self.reading == "volume":
            side = Side(
                basis="estimated", reading="volume", rows=volume.rows, exact_caps=volume.exact_caps
            )
            return _Examined(cautious_parameters(volume), side, volume, spare, centred_on=held)
        parameters, deployed, tails = mass.read_mass(
            name, cloud, held, scores, float(self.eta), rng
        )
        side = Side(basis="estimated", reading="mass", rows=held, deployed=deployed)
        return _Examined(parameters, side, volume, spare, tails)

    def _sketched(
        self, name: SideName, held_out: Floats, own: Floats, rng: np.random.Generator
    ) -> _Examined:
        lacking = (
            f"It takes at least {LEAST_HELD_OUT} held-out {name} rows to estimate the tails, and "
            f"there {'is' if len(held_out) == 1 else 'are'} {len(held_out) or 'none'}. "
            f"Give them with --{name}, or declare the parameters."
        )
        # A lone origin row is a point that the user chose, not a draw.
        lone = name == "legacy" and len(own) == 1
        rows = rng.permutation(np.concatenate([held_out, own[:0] if lone else own]))
        side = Side(basis="estimated", reading=self.reading, rows=len(rows), missing=lacking)
        if not len(rows):
            return _Examined(all_unknown(lacking), side)
        volume = self._volume(name, rows)
        if self.reading == "volume":
            return _Examined(cautious_parameters(volume), side, volume)
        cloud = cloud_of(self.frame, rows, len(rows))
        parameters = mass.read_mass(name, cloud, len(rows), lacking, float(self.eta), rng)[0]
        return _Examined(parameters, side, volume)

    def _declared(
        self,
        name: SideName,
        values: DeclaredSet,
        held_out: Floats,
        own: Floats,
        rng: np.random.Generator,
    ) -> _Examined:
        corrector, reading = self.frame.corrector, self.declared.reading
        offset = self.declared.offset if name == "legacy" else None
        rows = np.concatenate([own, held_out[: capacity(self.frame) - len(own)]], dtype=float)
        cloud = cloud_of(self.frame, rows, len(rows)) if len(rows) else None
        parameters = self._as_parameters(values, offset, cloud)
        reason, exact_caps, by_volume = None, False, reading == "volume"
        if by_volume:
            dimension, bounded = self.frame.dimension, self.domain is not None
            reason = declarations.impossible_volumes(values, corrector, offset, dimension, bounded)
            linear = declarations.is_affine(corrector.space)
            exact_caps = linear and not reason and values.alpha == dimension
        side = Side(basis="declared", reading=reading, rows=len(rows), exact_caps=exact_caps)
        if cloud is None:
            return _Examined(parameters, replace(side, withdrawn=reason))
        scores, cap = corrector.score(held_out), cap_of(parameters, side)
        assert cap is not None
        reason = reason or declarations.refutation(cap, offset, cloud, scores, by_volume, rng)
        side, pooled = replace(side, withdrawn=reason), min(len(rows) - len(own), POOL_ROWS)
        spare = _spare(cloud, scores, rows[-pooled:]) if pooled >= LEAST_POOL_ROWS else None
        return _Examined(parameters, side, self._volume(name, rows), spare, centred_on=len(rows))

    def _as_parameters(
        self, values: DeclaredSet, offset: float | None, cloud: Cloud | None
    ) -> ClassParameters:
        if offset is not None:
            centre = Parameter(value=offset, source="declared", note="At most this: it is b_X.")
        elif cloud is None:
            centre = mass.unknown("There are no rows to estimate it from. Give them with --new.")
        else:
            centre = mass.centre_distance(cloud, len(cloud), float(self.eta))
        given = {key: Parameter(value=v, source="declared") for key, v in vars(values).items()}
        return ClassParameters(**given, c=centre)

    def _volume(self, name: SideName, rows: Floats) -> VolumeReading:
        """The quick reading limits its own work by the sizes, so it can always be shown."""
        thorough, corrector = self.reading == "volume", self.frame.corrector
        space, origin = corrector.space, corrector.origin
        return read_volume(space, rows, origin, self.domain, self.seed, thorough, name=name)


def _spare(cloud: Cloud, scores: Floats, rows: Floats) -> Spare | None:
    """`rows` are the cloud's last."""
    if not cloud.finite:
        return None
    last = slice(len(cloud) - len(rows), len(cloud))
    pool = Pool(np.ascontiguousarray(cloud.gram(last)), cloud.outward[last], cloud.offset)
    return Spare("rows", pool, math.sqrt(cloud.noise), scores, rows)


def _deployed(claim: Claim, examined: _Examined, theta: float) -> Iterator[Check]:
    if examined.side.deployed and examined.spare:
        bound = along_deployed(claim, examined.side.deployed, theta).lower
        right = (examined.spare.scores >= theta) == (claim == "recall")
        words = f"{claim.capitalize()} of this corrector"
        yield montecarlo.counted(claim, words, bound, right, "rows")._replace(deployed=True)


def _judged(side: Side, checks: list[Check]) -> Side:
    """Withdraw what a check contradicts. The deployed direction is one of all."""
    if side.deployed and (reason := _violation(side, [c for c in checks if c.deployed])):
        side = replace(side, deployed=replace(side.deployed, withdrawn=reason))
    return replace(side, withdrawn=side.withdrawn or _violation(side, checks))


def _violation(side: Side, checks: list[Check]) -> str | None:
    """A doubt withdraws an estimate too. True parameters, if tight, often raise one by chance."""
    for check in checks:
        if check.simulation.status == "violated":
            return f"{check.finding}, so the parameters do not describe these rows."
    doubts = [check for check in checks if check.doubtful and side.basis == "estimated"]
    return _doubt(doubts[0]) if doubts else None


def _doubt(check: Check) -> str:
    return f"{check.finding}. So few rows could do that by chance; more held-out rows would tell."
