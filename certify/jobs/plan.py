"""Before labelling more: the rows and shots that a requirement needs. The records are its JSON."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import betaincinv

from certify.base.arrays import Floats
from certify.base.errors import InputError, as_typed, error_budget
from certify.base.workers import Workers
from certify.gate.evidence import Evidence, claim_shares
from certify.gate.ledger import one_per_group
from certify.jobs.check.legacy_rows import observe_legacy
from certify.jobs.check.new_rows import observe_patch
from certify.jobs.check.plot_data import trade_between
from certify.jobs.learning_curve import Curve, learning_curve
from certify.models.model import Model
from certify.paper.study import no_study
from certify.rates.binomial import rate_lower, rows_needed
from certify.record.check import Observed, Settings, Tally
from certify.record.fit import Calibration
from certify.record.parts import Record, TradePoint
from certify.training import sample_size
from certify.training.history import Memory

Source = Literal["given", "rows", "learning curve"]
# The scenarios fail so many times as often as the requirement allows.
_SCENARIOS = tuple(map(Fraction, ("0.75", "0.5", "0.25", "0.1", "0")))
_QUANTILES = (np.arange(200) + 0.5) / 200


class Scenario(Record, frozen=True, kw_only=True):
    """If the true rate is `rate`, so many fresh rows pass; they may hold so many `misses`."""

    rate: float
    rows: int | None
    misses: int | None


class InHand(Record, frozen=True, kw_only=True):
    successes: int
    trials: int
    enough: bool


class Outlook(Record, frozen=True, kw_only=True):
    """The rate that we expect (a median), and the fresh rows that would settle the claim."""

    source: Source
    rate: float
    chance_short: float  # that the rate is not above the requirement
    rows: int | None
    misses: int | None
    rows_to_refute: int | None


class RowPlan(Record, frozen=True, kw_only=True):
    required: float
    fewest_rows: int
    label: str | None  # the weakest of several new classes
    in_hand: InHand | None
    outlook: Outlook | None
    scenarios: tuple[Scenario, ...]


class HoldOut(Record, frozen=True, kw_only=True):
    examples: int
    fewest_examples: int
    held_out: int | None
    misses: int | None
    chance: float | None


class ShotsPoint(Record, frozen=True, kw_only=True):
    """Estimates. Recall is at least `recall_low` with the plan's chance."""

    shots: int
    recall: float
    recall_low: float
    held_out: int | None


class Shots(Record, frozen=True, kw_only=True):
    """`needed` is the size that passes with the fewest labels, held-out rows included."""

    status: Literal["reached", "rising", "levels off", "unavailable"]
    reason: str | None = None
    source: Literal["examples", "legacy classes"] | None = None
    classes: int | None = None
    now: int | None = None
    needed: int | None = None
    curve: tuple[ShotsPoint, ...] = ()


class Plan(Record, frozen=True, kw_only=True):
    format: int
    confidence: float
    chance: float
    theta: float | None
    recall: RowPlan
    retention: RowPlan
    split: HoldOut | None
    shots: Shots
    trade_off: tuple[TradePoint, ...]
    warnings: tuple[str, ...]
    grouped: bool = False  # then every count of rows is one of groups


@dataclass(frozen=True)
class Goal:
    """What the user asks for and expects. The caller has checked every value."""

    settings: Settings
    chance: float
    expected_recall: float | None = None
    expected_retention: float | None = None
    examples: int | None = None


class _Belief(NamedTuple):
    source: Source
    rates: Floats  # equally likely


class _Claim(NamedTuple):
    """A requirement, the error rate that `check` gives it, and what is known of the true rate."""

    required: float
    eta: Fraction
    chance: float
    counts: Tally | None
    belief: _Belief | None

    def size(self, rates: float | Floats) -> tuple[int | None, int | None]:
        """The fresh rows that pass at these true rates, and the misses that they may hold."""
        rows = sample_size.rows_to_pass(rates, self.required, self.eta, self.chance)
        return rows, self.misses(rows)

    def misses(self, rows: int | None) -> int | None:
        return None if rows is None else sample_size.misses_allowed(rows, self.required, self.eta)


def plan_from_numbers(goal: Goal) -> Plan:
    """For a θ that `fit` will calibrate on plenty of legacy rows."""
    eta = _recall_share(goal.settings, 1, None)
    return _plan(goal, eta, goal.examples, "Give a model with legacy rows for an estimate.")


def plan_from_model(goal: Goal, model: Model, workers: Workers) -> Plan:
    """Treat the model's rows as a pilot study. Without a θ, use one that is calibrated on them."""
    if model.when_predicted is not None:
        raise InputError(
            "The model is an error patch, which answers for its net gain and not for recall. "
            "Run `certify check`, which counts the rows that it fixes and breaks."
        )
    settings, whole = goal.settings, error_budget(goal.settings.confidence)
    memory = Memory([model])
    legacy = observe_legacy(memory, model.legacy, settings, workers, for_transfer=False)
    new = observe_patch(memory, 0, model.new, legacy.theta, settings)
    thresholds = len(legacy.ledger.tuned) or int(model.theta is None)
    eta = _recall_share(settings, thresholds, legacy.ledger.calibration)
    bounds = [rate_lower(c.successes, c.trials, eta) if c else 0 for c in new.counts.values()]
    weakest, several = int(np.argmin(bounds)), len(bounds) > 1
    label, own = list(new.counts)[weakest], model.corrector.groups == weakest
    support = model.corrector.support[own]
    if model.support_groups is not None:
        support = support[one_per_group(model.support_groups[own])]
    held_out, shots = new.rows[~new.repeats & (new.classes == weakest)], len(support)
    curve = learning_curve(model, settings, legacy, np.concatenate([support, held_out]), shots)
    to_split = goal.examples or (None if len(held_out) else shots)
    plan = _plan(goal, eta, to_split, curve, shots, new.counts[label], legacy.counts.spared)
    warnings = [*model.warnings, *legacy.warnings, *new.warnings]
    if model.theta is None and legacy.theta is not None:
        warnings.append("The model has no `theta`, so the plan uses one calibrated on its rows.")
    if model.provenance and model.provenance.record.space_saw_legacy:
        warnings.append("The table of θ holds only if your feature map saw none of these rows.")
    return replace(
        plan,
        theta=legacy.theta,
        recall=replace(plan.recall, label=label if several else None),
        # With rival classes, θ alone does not decide recall.
        trade_off=() if several else trade_between(legacy, new, whole),
        warnings=tuple(warnings),
        grouped=bool(legacy.grouping or new.groupings or model.support_groups is not None),
    )


def _recall_share(settings: Settings, thresholds: int, calibration: Calibration | None) -> Fraction:
    """What `check` leaves to recall, if that many thresholds were chosen on its legacy rows."""
    observed = Observed(
        new={},
        legacy=Tally(successes=0, trials=0, upper_successes=0, upper_trials=0),
        thresholds_chosen=thresholds,
        calibration=calibration,
        assumptions=no_study("").assumptions,
        transfer="",
    )
    return claim_shares(Evidence(settings, (), observed, {"recall": {}})).recall


def _plan(
    goal: Goal,
    recall_eta: Fraction,
    examples: int | None,
    curve: Curve | str,
    now: int = 0,
    caught: Tally | None = None,
    spared: Tally | None = None,
) -> Plan:
    settings, belief = goal.settings, _belief(goal.expected_recall, caught)
    if belief is None and isinstance(curve, Curve) and now in curve.shots:
        belief = _Belief("learning curve", curve.recalls[:, curve.shots.index(now)])
    recall = _Claim(settings.min_recall, recall_eta, goal.chance, caught, belief)
    # Fresh legacy rows did not choose θ, so they have the whole error rate.
    eta, belief = error_budget(settings.confidence), _belief(goal.expected_retention, spared)
    return Plan(
        format=1,
        confidence=settings.confidence,
        chance=goal.chance,
        theta=None,
        recall=_rows(recall),
        retention=_rows(_Claim(settings.min_retention, eta, goal.chance, spared, belief)),
        split=_split(recall, examples) if examples and recall.required else None,
        shots=_shots(recall, curve, now),
        trade_off=(),
        warnings=(),
    )


def _belief(expected: float | None, counts: Tally | None) -> _Belief | None:
    """Jeffreys's posterior, so that a few rows without a miss are not taken for perfection."""
    if expected is not None:
        return _Belief("given", np.array([expected]))
    if not (counts and counts.trials):
        return None
    hits, misses = counts.successes, counts.trials - counts.successes
    return _Belief("rows", betaincinv(hits + 0.5, misses + 0.5, _QUANTILES))


def _rows(claim: _Claim) -> RowPlan:
    required, eta, _, counts, belief = claim
    successes, trials = (counts.successes, counts.trials) if counts else (0, 0)
    enough = rate_lower(successes, trials, eta) >= required
    rates = [float(1 - share * (1 - as_typed(required))) for share in _SCENARIOS if required]
    return RowPlan(
        required=required,
        fewest_rows=rows_needed(required, eta),
        label=None,
        in_hand=InHand(successes=successes, trials=trials, enough=enough) if trials else None,
        outlook=_outlook(claim, belief) if belief and required else None,
        scenarios=tuple(
            Scenario(rate=rate, rows=rows, misses=misses)
            for rate, (rows, misses) in zip(rates, map(claim.size, rates), strict=True)
        ),
    )


def _outlook(claim: _Claim, belief: _Belief) -> Outlook:
    rates, (rows, misses) = belief.rates, claim.size(belief.rates)
    return Outlook(
        source=belief.source,
        rate=float(np.median(rates)),
        chance_short=float(np.mean(rates <= claim.required)),
        rows=rows,
        misses=misses,
        rows_to_refute=sample_size.rows_to_refute(rates, claim.required, claim.eta, claim.chance),
    )


def _split(recall: _Claim, examples: int) -> HoldOut:
    required, eta, _, _, belief = recall
    held, chance = sample_size.advise_holdout(examples, required, eta), None
    if held and belief:
        chance = sample_size.chance_to_pass(belief.rates, required, held, eta)
    return HoldOut(
        examples=examples,
        fewest_examples=rows_needed(required, eta) + sample_size.FEWEST_SHOTS,
        held_out=held,
        misses=recall.misses(held),
        chance=chance,
    )


def _shots(recall: _Claim, curve: Curve | str, now: int) -> Shots:
    if isinstance(curve, str):
        return Shots(status="unavailable", reason=curve)
    points = tuple(
        ShotsPoint(
            shots=shots,
            recall=float(np.median(recalls)),
            recall_low=float(np.quantile(recalls, 1 - recall.chance)),
            held_out=recall.size(recalls)[0],
        )
        for shots, recalls in zip(curve.shots, curve.recalls.T, strict=True)
    )
    found = Shots(
        status="reached", source=curve.source, classes=curve.classes, now=now, curve=points
    )
    last_short = max((point.shots for point in points if point.held_out is None), default=0)
    labels = {p.shots: p.shots + p.held_out for p in points if p.held_out and p.shots > last_short}
    if labels:
        return replace(found, needed=min(labels, key=labels.__getitem__))
    return replace(found, status="rising" if _limit(points) > recall.required else "levels off")


def _limit(points: tuple[ShotsPoint, ...]) -> float:
    """Where `recall_low` is heading: the mean's squared error falls as 1/shots."""
    last = points[-3:]
    return float(np.polyfit([1 / p.shots for p in last], [p.recall_low for p in last], 1)[1])
