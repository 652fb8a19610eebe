"""How claims share the verdict's error rate, and bounds a claim's (docs/proofs/verdict.md)."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from msgspec.structs import replace

from certify.base.text import rounded_down, rounded_up
from certify.gate.designs import Design
from certify.rates.binomial import rows_needed
from certify.rates.retention import joint_rank
from certify.record.check import Tally
from certify.record.parts import BasisName, ClaimBound

# The parts of η that a calibration may spend, and still leave at least half for the other claims.
TENTHS = tuple(Fraction(tenths, 10) for tenths in range(1, 6))


def calibration_share(rows: int, retention: float, eta: Fraction, thresholds: int = 1) -> Fraction:
    """The error rate at which `fit` calibrates θ on this many rows: the least that they allow.

    >>> [float(calibration_share(rows, 0.99, Fraction(1, 20))) for rows in (528, 368, 299)]
    [0.005, 0.025, 0.05]
    """
    shares = (eta * part for part in TENTHS)
    return next((each for each in shares if joint_rank(rows, retention, each, thresholds)), eta)


def calibration_rows(rows: int, retention: float, eta: Fraction) -> int:
    """How many of these rows `fit` must keep for calibration, before it sets any aside to learn.

    It leaves a tenth of them for learning, unless the verdict's confidence needs those too.

    >>> [calibration_rows(rows, 0.99, Fraction(1, 20)) for rows in (2_000, 500, 400, 350)]
    [528, 418, 368, 299]
    """
    halved = rows_needed(retention, eta * TENTHS[-1])
    usable = min(rows, max(halved, rows - rows // 10))
    return rows_needed(retention, calibration_share(usable, retention, eta))


class Basis(Protocol):
    """One way to bound a claim from below."""

    def applies(self, eta: Fraction) -> bool:
        """Whether it would spend this error rate. No score may affect the answer."""

    def bound(self, eta: Fraction) -> ClaimBound: ...


@dataclass(frozen=True)
class Counted:
    """The bound from counted rows. `lack` says why there are none, if so."""

    tally: Tally | None
    design: Design
    required: float
    lack: str
    refuters: int = 1  # any one of this many rates can refute the claim, so they share η

    def applies(self, eta: Fraction) -> bool:
        return self.tally is not None

    def bound(self, eta: Fraction) -> ClaimBound:
        if self.tally is None:
            needed = rows_needed(self.required, eta)
            reason = self.lack + (f"; it takes at least {needed:,}" if needed else "")
            return ClaimBound(lower=0.0, basis="iid", status="unavailable", reason=reason)
        lower, _, successes, trials = self.design.interval(self.tally, eta)
        return ClaimBound(
            lower=lower,
            upper=self.design.interval(self.tally, eta / self.refuters).upper,
            eta=float(eta),
            basis="iid",
            status="ok" if lower > 0 else "vacuous",
            reason=None if lower > 0 else f"only {successes} of {trials:,} rows count as successes",
            successes=successes,
            trials=trials,
        )


def shared_bounds(
    bases: Mapping[str, Basis], accept: Collection[BasisName], eta: Fraction
) -> dict[str, ClaimBound]:
    """Every bound on a claim. The accepted ones are all right except with probability η."""
    bounds = {name: basis.bound(eta) for name, basis in bases.items()}
    accepted = [name for name in bases if bounds[name].basis in accept and bases[name].applies(eta)]
    # The theorem's bound is never above the sharp one, so it is wrong only if that is.
    dominated = {"theorem", "sharp"} <= set(accepted)
    takers = [name for name in accepted if not (dominated and name == "theorem")]
    shares = {name: eta / len(takers) for name in takers}
    # One that cannot apply at its share stays unavailable, and spends nothing.
    left = [name for name in takers if bases[name].applies(shares[name])]
    shares |= {name: eta / len(left) for name in left}
    if dominated:
        shares["theorem"] = shares["sharp"]
    bounds |= {name: bases[name].bound(share) for name, share in shares.items() if share != eta}
    return _withdrawn_if_contradicted(bounds)


def _withdrawn_if_contradicted(bounds: dict[str, ClaimBound]) -> dict[str, ClaimBound]:
    ceiling = bounds["measured"].upper
    if ceiling is None:
        return bounds
    wrong = {
        name: bound.lower
        for name, bound in bounds.items()
        if bound.basis != "iid" and bound.lower > ceiling
    }
    if "sharp" in wrong and bounds["theorem"].basis == "declared":  # it has the same premises
        wrong.setdefault("theorem", wrong["sharp"])
    return bounds | {
        name: replace(
            bounds[name],
            lower=0.0,
            status="withdrawn",
            reason=f"its premises give {rounded_down(lower)}, but the held-out rows show at most "
            f"{rounded_up(ceiling)}",
        )
        for name, lower in wrong.items()
    }
