"""The `theorem` and `sharp` bounds, as a pure function of what a certificate stores."""

import math
from fractions import Fraction
from typing import Literal

from certify.bounds import cap, sharp, theorem
from certify.record.paper import Assumptions, Direction, Side
from certify.record.parts import ClaimBound, ClassParameters, ModelSummary, Parameters

Claim = Literal["recall", "retention"]
Name = Literal["theorem", "sharp"]
NO_THRESHOLD = "There is no threshold. Calibrate one with `certify fit`."
_SAW_SUPPORT = (
    "The feature space was chosen with the examples in view, so the theorem does not cover "
    "recall. Fit the space without them."
)
_REPEATS = (
    "An example repeats another or an origin row, and the theorem needs independent ones. "
    "Remove the repeats, or give --independent-rows."
)


def has_inputs(claim: Claim, name: Name, assumptions: Assumptions) -> bool:
    """Whether the input allows this bound. No score or estimate changes the answer."""
    return _missing(claim, name, assumptions) is None


def assumed_bound(
    claim: Claim,
    name: Name,
    parameters: Parameters,
    assumptions: Assumptions,
    model: ModelSummary,
    eta: Fraction,
) -> ClaimBound:
    """One lower bound that rests on the assumptions. Only recall spends the error rate `eta`."""
    side = _side(claim, assumptions)
    missing = _missing(claim, name, assumptions)
    if missing or model.theta is None:
        reason = missing or NO_THRESHOLD
        return ClaimBound(lower=0.0, basis=side.basis, status="unavailable", reason=reason)
    spent = float(eta) if claim == "recall" else None
    deployed = side.deployed if name == "sharp" else None
    candidates = []
    if deployed is not None and not deployed.withdrawn:
        candidates.append(along_deployed(claim, deployed, model.theta))
    if not side.withdrawn and not (claim == "recall" and _dependent_support(assumptions)):
        values = parameters.new if claim == "recall" else parameters.legacy
        module = sharp if name == "sharp" else theorem
        if (shape := cap_of(values, side)) is None:
            candidates.append(cap.Bound(0.0, _first_gap(values)))
        elif claim == "recall":
            mean_norm = max(_difference_below(model.D, model.D_error), 0.0)
            theta = -_difference_below(-model.theta, model.D_error)
            candidates.append(module.recall_lower(shape, model.k, mean_norm, theta, eta))
        else:
            theta = _difference_below(model.theta, model.D_error)
            candidates.append(module.retention_lower(shape, theta, assumptions.b))
    if withdrawn := (deployed and deployed.withdrawn) or (not candidates and side.withdrawn):
        return ClaimBound(
            lower=0.0, eta=spent, basis=side.basis, status="withdrawn", reason=withdrawn
        )
    nothing = cap.Bound(0.0, _first_gap(parameters.new))
    best = max(candidates, key=lambda bound: bound.lower, default=nothing)
    status: Literal["ok", "vacuous"] = "ok" if best.lower > 0 else "vacuous"
    return ClaimBound(
        lower=best.lower, eta=spent, basis=side.basis, status=status, reason=best.reason
    )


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


def _side(claim: Claim, assumptions: Assumptions) -> Side:
    return assumptions.new if claim == "recall" else assumptions.legacy


def _missing(claim: Claim, name: Name, assumptions: Assumptions) -> str | None:
    side = _side(claim, assumptions)
    # Held-out rows along the deployed direction do not care how that direction was chosen.
    from_held_out = name == "sharp" and (side.basis, side.reading) == ("estimated", "mass")
    if claim == "recall" and not from_held_out and (reason := _dependent_support(assumptions)):
        return reason
    return side.missing


def _dependent_support(assumptions: Assumptions) -> str | None:
    """Why the examples may not be draws that are independent of each other and of the space."""
    if assumptions.reason or assumptions.space_saw_support:
        return assumptions.reason or _SAW_SUPPORT
    return _REPEATS if assumptions.support_repeats else None


def _first_gap(values: ClassParameters) -> str:
    gaps = (value for value in (values.r, values.alpha, values.C, values.A) if value.value is None)
    return next((gap.note for gap in gaps if gap.note), "The parameters could not be estimated.")


def _difference_below(first: float, second: float) -> float:
    return math.nextafter(first - second, -math.inf)
