"""One class's parameters: where they come from, and which rows are left to check them."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats
from certify.paper import declared, mass
from certify.paper.assumed_bounds import cap_of
from certify.paper.cloud import Cloud, capacity, cloud_of, scorable
from certify.paper.domain import Domain
from certify.paper.montecarlo import LEAST_POOL_ROWS, POOL_ROWS
from certify.paper.volume import read_volume
from certify.record.paper import Declared, DeclaredSet, Side, VolumeReading
from certify.record.parts import ClassParameters, Parameter, Reading
from certify.scoring.episodes import Pool
from certify.scoring.frame import Frame

SideName = Literal["legacy", "new"]
LEAST_HELD_OUT = 3 * LEAST_POOL_ROWS
_CHECKING_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Checking:
    """Rows that gave no estimate: the scores of all, and a few of them as `rows` and a `pool`."""

    scores: Floats
    rows: Floats
    pool: Pool
    noise: float
    centred_on: int | None  # rows whose mean stands in for the centre; None if it is the centre


@dataclass(frozen=True, eq=False)
class Examined:
    parameters: ClassParameters
    side: Side
    checking: Checking | None = None
    volume: VolumeReading | None = None
    plots: tuple[mass.Tail, ...] = ()


@dataclass(frozen=True, eq=False)
class Examiner:
    """Reads the parameters of either class of one corrector."""

    frame: Frame
    declared: Declared
    random_support: bool  # independent draws, which the space did not see
    eta: float
    seed: int
    reading: Reading
    domain: Domain | None

    def examine(self, name: SideName, held_out: Floats) -> Examined:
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

    def _estimated(self, name: SideName, rows: Floats, rng: np.random.Generator) -> Examined:
        estimating = len(rows) - min(len(rows) // 3, _CHECKING_ROWS)
        pooled = min(len(rows) - estimating, POOL_ROWS, capacity(self.frame) // 3)
        held = min(estimating, capacity(self.frame) - pooled)
        volume = self._volume(name, rows[:estimating])
        cloud = cloud_of(self.frame, rows[estimating - held : estimating + pooled], held)
        scores = self.frame.corrector.score(rows)
        pool_rows = rows[estimating : estimating + pooled]
        if self.reading == "volume":
            side = Side(
                basis="estimated", reading="volume", rows=volume.rows, exact_caps=volume.exact_caps
            )
            checking = _checking(cloud, scores[estimating:], pool_rows, held)
            return Examined(_from_volume(volume), side, checking, volume)
        sign = 1 if name == "legacy" else -1
        reading = mass.read_mass(cloud, held, scores[:estimating], sign, self.eta, rng)
        side = Side(basis="estimated", reading="mass", rows=held, deployed=reading.deployed)
        checking = _checking(cloud, scores[estimating:], pool_rows, None)
        return Examined(reading.parameters, side, checking, volume, _tails(name, reading))

    def _sketched(
        self, name: SideName, held_out: Floats, own: Floats, rng: np.random.Generator
    ) -> Examined:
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
            return Examined(mass.all_unknown(lacking), side)
        volume = self._volume(name, rows)
        if self.reading == "volume":
            return Examined(_from_volume(volume), side, volume=volume)
        cloud = cloud_of(self.frame, rows, len(rows))
        parameters = mass.sketch_mass(cloud, len(rows), lacking, self.eta, rng)
        return Examined(parameters, side, volume=volume)

    def _declared(
        self,
        name: SideName,
        values: DeclaredSet,
        held_out: Floats,
        own: Floats,
        rng: np.random.Generator,
    ) -> Examined:
        corrector, reading = self.frame.corrector, self.declared.reading
        offset = self.declared.offset if name == "legacy" else None
        rows = np.concatenate([own, held_out[: capacity(self.frame) - len(own)]], dtype=float)
        cloud = cloud_of(self.frame, rows, len(rows)) if len(rows) else None
        parameters = self._as_parameters(values, offset, cloud)
        reason, exact_caps = None, False
        if reading == "volume":
            dimension, bounded = self.frame.dimension, self.domain is not None
            reason = declared.impossible_volumes(values, corrector, offset, dimension, bounded)
            linear = declared.is_linear(corrector.space)
            exact_caps = linear and not reason and values.alpha == dimension
        side = Side(basis="declared", reading=reading, rows=len(rows), exact_caps=exact_caps)
        if cloud is None:
            return Examined(parameters, replace(side, withdrawn=reason))
        scores, cap = corrector.score(held_out), cap_of(parameters, side)
        assert cap is not None
        reason = reason or declared.refutation(cap, offset, cloud, scores, reading == "volume", rng)
        pooled = min(len(rows) - len(own), POOL_ROWS)
        checking = None
        if pooled >= LEAST_POOL_ROWS:
            checking = _checking(cloud, scores, rows[-pooled:], len(rows))
        return Examined(
            parameters, replace(side, withdrawn=reason), checking, self._volume(name, rows)
        )

    def _as_parameters(
        self, values: DeclaredSet, offset: float | None, cloud: Cloud | None
    ) -> ClassParameters:
        if offset is not None:
            centre = Parameter(value=offset, source="declared", note="At most this: it is b_X.")
        elif cloud is None:
            centre = mass.unknown("There are no rows to estimate it from. Give them with --new.")
        else:
            centre = mass.centre_distance(cloud, len(cloud), self.eta)
        given = {key: Parameter(value=v, source="declared") for key, v in vars(values).items()}
        return ClassParameters(**given, c=centre)

    def _volume(self, name: SideName, rows: Floats) -> VolumeReading:
        """The quick reading limits its own work by the sizes, so it can always be shown."""
        thorough, corrector = self.reading == "volume", self.frame.corrector
        space, origin = corrector.space, corrector.origin
        return read_volume(space, rows, origin, self.domain, self.seed, thorough, name=name)


def _checking(
    cloud: Cloud, scores: Floats, rows: Floats, centred_on: int | None
) -> Checking | None:
    """`rows` are the cloud's last."""
    if not cloud.finite:
        return None
    last = slice(len(cloud) - len(rows), len(cloud))
    pool = Pool(np.ascontiguousarray(cloud.gram(last)), cloud.outward[last], cloud.offset)
    return Checking(scores, rows, pool, cloud.noise, centred_on)


def _from_volume(volume: VolumeReading) -> ClassParameters:
    """The values that the bounds use, each with the error bar that it is the cautious end of."""
    density = volume.log10_A
    low, high = (
        10**end if end is not None and end <= 300 else None for end in (density.low, density.high)
    )
    shown = ClassParameters(
        C=volume.C_star,
        alpha=volume.beta,
        A=Parameter(value=None, source="estimated", low=low, high=high),
        r=volume.r,
        c=volume.c,
    )
    if (constants := volume.constants()) is None:
        note = f"A is at least 10^{math.floor(density.low or 0):,}; {density.note}."
        return replace(shown, A=replace(shown.A, note=volume.reason or note))
    used = dict(zip(("C", "alpha", "A", "r", "c"), constants, strict=True))
    return ClassParameters(
        **{key: replace(getattr(shown, key), value=float(value)) for key, value in used.items()}
    )


def _tails(name: SideName, reading: mass.MassReading) -> tuple[mass.Tail, ...]:
    found = []
    C, alpha = reading.parameters.C.value, reading.parameters.alpha.value
    if reading.widest_band and C and alpha:
        found.append(mass.plotted(name, "widest", reading.widest_band, C, alpha))
    if reading.deployed_band and (along := reading.deployed):
        found.append(mass.plotted(name, "deployed", reading.deployed_band, along.C, along.alpha))
    return tuple(tail for tail in found if tail.s)
