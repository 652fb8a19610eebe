"""Each claim's bounds, and how they share its error budget. A function of the certificate alone."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Literal

from msgspec.structs import replace

from certify import transfer
from certify.base.text import rounded_down, rounded_up
from certify.paper.parameters import assumed_bounds
from certify.rates import binomial, sequential
from certify.rates.retention import retention_lower, retention_upper
from certify.record.observed import Observed, Tally
from certify.record.parts import Basis, Bound, ModelSummary, Parameters
from certify.record.settings import Settings

ClaimName = Literal["recall", "retention"]
_NO_ROWS = {"recall": "no held-out rows of the new class", "retention": "no legacy rows"}


@dataclass(frozen=True)
class Evidence:
    settings: Settings
    model: ModelSummary
    observed: Observed
    parameters: Parameters

    def bounds(self, claim: ClaimName, counts: Tally | None, eta: Fraction) -> dict[str, Bound]:
        """Every bound on a claim. The accepted ones are all right except with probability η."""
        assumptions = self.observed.assumptions
        makers: dict[str, Callable[[Fraction], Bound]] = {
            name: partial(
                assumed_bounds.assumed_bound, claim, name, self.parameters, assumptions, self.model
            )
            for name in ("theorem", "sharp")
        }
        makers["measured"] = partial(self._measured, claim, counts)
        if claim == "recall":
            makers["transfer"] = self._transfer
        bounds = {name: make(eta) for name, make in makers.items()}
        # Given its parameters, the theorem's retention is certain, so it takes no share.
        takers = self._recall_takers(bounds, counts, eta) if claim == "recall" else []
        if len(takers) > 1:
            bounds |= {name: makers[name](eta / len(takers)) for name in takers}
        return _withdrawn_if_contradicted(bounds)

    def interval(
        self, counts: Tally, eta: Fraction, upper_eta: Fraction, required: float, thresholds: int
    ) -> tuple[float, float]:
        """Bounds on a rate, from rows on which `thresholds` values of θ were chosen."""
        lower = counts.successes, counts.trials, eta
        upper = counts.upper_successes, counts.upper_trials, upper_eta
        if self.settings.monitor:
            return sequential.rate_lower(*lower, required), sequential.rate_upper(*upper, required)
        return retention_lower(*lower, thresholds), retention_upper(*upper, thresholds)

    def _recall_takers(
        self, bounds: dict[str, Bound], counts: Tally | None, eta: Fraction
    ) -> list[str]:
        takers = ["measured"] if counts else []
        takers += [
            name
            for name in ("theorem", "sharp")
            if bounds[name].basis in self.settings.accept
            and assumed_bounds.has_inputs("recall", name, self.observed.assumptions)
        ]
        calibrated = self.observed.transfer
        if (
            "transfer" in self.settings.accept
            and not isinstance(calibrated, str)
            and transfer.has_inputs(calibrated, eta)
        ):
            takers.append("transfer")
        return takers

    def _measured(self, claim: ClaimName, counts: Tally | None, eta: Fraction) -> Bound:
        if counts is None:
            required = getattr(self.settings, f"min_{claim}")
            needed = binomial.rows_needed(required, eta)
            reason = _NO_ROWS[claim] + (f"; it takes at least {needed:,}" if needed else "")
            return _unavailable("iid", reason if self.model.theta is not None else "there is no θ")
        successes, trials = counts.successes, counts.trials
        if claim == "recall":
            # Any one class can refute the whole, so the upper bounds share η.
            upper_eta = eta / len(self.observed.new)
            lower, upper = self.interval(counts, eta, upper_eta, self.settings.min_recall, 0)
        else:
            thresholds, planned = self.observed.thresholds_chosen, self.observed.calibration
            lower, upper = self.interval(counts, eta, eta, self.settings.min_retention, thresholds)
            if planned and trials - successes <= planned.trials - planned.rank:
                successes, trials = planned.rank, planned.trials
                lower = retention_lower(successes, trials, eta, thresholds, fixed=True)
        return Bound(
            lower=lower,
            upper=upper,
            eta=float(eta),
            basis="iid",
            status="ok" if lower > 0 else "vacuous",
            reason=None if lower > 0 else f"only {successes} of {trials:,} rows count as successes",
            successes=successes,
            trials=trials,
        )

    def _transfer(self, eta: Fraction) -> Bound:
        if isinstance(self.observed.transfer, str):
            return _unavailable("transfer", self.observed.transfer)
        return transfer.transfer_bound(self.observed.transfer, eta)


def _unavailable(basis: Basis, reason: str) -> Bound:
    return Bound(lower=0.0, basis=basis, status="unavailable", reason=reason)


def _withdrawn_if_contradicted(bounds: dict[str, Bound]) -> dict[str, Bound]:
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
