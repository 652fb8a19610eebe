"""The `theorem` and `sharp` bounds, as a pure function of what a certificate stores."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from certify.bounds import cap, sharp, theorem
from certify.record.paper import Assumptions, Direction, Side
from certify.record.parts import ClaimBound, ClassParameters, ModelSummary, Parameters

Claim = Literal["recall", "retention"]
NO_THRESHOLD = "There is no threshold. Calibrate one with `certify fit`."
_SAW_SUPPORT = (
    "The feature space was chosen with the examples in view, so the theorem does not cover "
    "recall. Fit the space without them."
)
_REPEATS = (
    "An example repeats another or an origin row, and the theorem needs independent ones. "
    "Remove the repeats, or give --independent-rows."
)


@dataclass(frozen=True)
class AssumedBound:
    """One lower bound that rests on the assumptions."""

    claim: Claim
    name: Literal["theorem", "sharp"]
    parameters: Parameters
    assumptions: Assumptions
    model: ModelSummary

    def applies(self, eta: Fraction) -> bool:
        # Given its parameters, retention is certain, so it takes no share of the error rate.
        return self.claim == "recall" and self._missing is None

    def bound(self, eta: Fraction) -> ClaimBound:
        side, theta = self._side, self.model.theta
        if self._missing or theta is None:
            reason = self._missing or NO_THRESHOLD
            return ClaimBound(lower=0.0, basis=side.basis, status="unavailable", reason=reason)
        spent = float(eta) if self.claim == "recall" else None
        deployed = side.deployed if self.name == "sharp" else None
        candidates = [along_deployed(self.claim, deployed, theta)] if deployed else []
        if not (side.withdrawn or self._dependent_support):
            candidates.append(self._in_every_direction(theta, eta))
        if withdrawn := (deployed and deployed.withdrawn) or (not candidates and side.withdrawn):
            return ClaimBound(
                lower=0.0, eta=spent, basis=side.basis, status="withdrawn", reason=withdrawn
            )
        nothing = cap.Bound(0.0, _first_gap(self.parameters.new))
        best = max(candidates, key=lambda bound: bound.lower, default=nothing)
        status: Literal["ok", "vacuous"] = "ok" if best.lower > 0 else "vacuous"
        return ClaimBound(
            lower=best.lower, eta=spent, basis=side.basis, status=status, reason=best.reason
        )

    def _in_every_direction(self, theta: float, eta: Fraction) -> cap.Bound:
        values = self.parameters.new if self.claim == "recall" else self.parameters.legacy
        if (shape := cap_of(values, self._side)) is None:
            return cap.Bound(0.0, _first_gap(values))
        form, model = sharp if self.name == "sharp" else theorem, self.model
        if self.claim == "retention":
            least = _difference_below(theta, model.D_error)
            return form.retention_lower(shape, least, self.assumptions.b)
        mean_norm = max(_difference_below(model.D, model.D_error), 0.0)
        greatest = -_difference_below(-theta, model.D_error)
        return form.recall_lower(shape, model.k, mean_norm, greatest, eta)

    @property
    def _side(self) -> Side:
        return self.assumptions.new if self.claim == "recall" else self.assumptions.legacy

    @property
    def _missing(self) -> str | None:
        """What the input lacks for this bound. No score or estimate changes the answer."""
        side = self._side
        # Held-out rows along the deployed direction do not care how that direction was chosen.
        if (self.name, side.basis, side.reading) == ("sharp", "estimated", "mass"):
            return side.missing
        return self._dependent_support or side.missing

    @property
    def _dependent_support(self) -> str | None:
        """Why the examples may depend on each other or on the space. Only recall cares."""
        stated = self.assumptions
        if self.claim == "retention":
            return None
        if stated.reason or stated.space_saw_support:
            return stated.reason or _SAW_SUPPORT
        return _REPEATS if stated.support_repeats else None


def cap_of(values: ClassParameters, side: Side) -> cap.Cap | None:
    """The cap condition of these parameters, if they are all known."""
    r, alpha, C, A = values.r.value, values.alpha.value, values.C.value, values.A.value
    if r is None or alpha is None or C is None or A is None:
        return None
    return cap.Cap(r, alpha, C, A, linear=side.exact_caps)


def along_deployed(claim: Claim, direction: Direction, theta: float) -> cap.Bound:
    """1 − G(t/r), with t the margin between `direction.centre` and the threshold."""
    ends = (direction.centre, theta) if claim == "recall" else (theta, direction.centre)
    shape = cap.Cap(direction.r, direction.alpha, direction.C)
    if (bound := sharp.retention_lower(shape, _difference_below(*ends), 0.0)).lower > 0:
        return bound
    rows, way = ("new", "lower") if claim == "recall" else ("legacy", "higher")
    return cap.Bound(
        0.0,
        f"The tail fitted to {direction.rows:,} {rows} rows leaves the whole class free to score "
        f"on the wrong side of {theta:.3g}. It takes a {way} threshold or more rows.",
    )


def _first_gap(values: ClassParameters) -> str:
    gaps = (value for value in (values.r, values.alpha, values.C, values.A) if value.value is None)
    return next((gap.note for gap in gaps if gap.note), "The parameters could not be estimated.")


def _difference_below(first: float, second: float) -> float:
    return math.nextafter(first - second, -math.inf)
