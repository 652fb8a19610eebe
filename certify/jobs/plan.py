"""Before labelling more: the rows and shots that a requirement needs. The records are its JSON."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats
from certify.base.errors import as_typed, error_budget
from certify.base.workers import Workers
from certify.jobs.check.plot_data import trade_between
from certify.jobs.pilot import Curve, run_pilot
from certify.models.model import Model
from certify.rates import sample_size
from certify.rates.binomial import rate_lower, rows_needed
from certify.record.observed import Tally
from certify.record.parts import Record, TradePoint
from certify.record.settings import Settings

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

    @property
    def eta(self) -> Fraction:
        return error_budget(self.settings.confidence)


@dataclass(frozen=True)
class _Belief:
    source: Source
    rates: Floats  # equally likely


@dataclass(frozen=True)
class _Known:
    """What a model's rows say about one claim."""

    counts: Tally | None = None
    guess: _Belief | None = None
    label: str | None = None

    def belief(self, expected: float | None) -> _Belief | None:
        if expected is not None:
            return _Belief("given", np.array([expected]))
        if self.counts and self.counts.trials:
            return _Belief("rows", _posterior(self.counts))
        return self.guess


def plan_from_numbers(goal: Goal) -> Plan:
    shots = Shots(status="unavailable", reason="Give a model with legacy rows for an estimate.")
    return _plan(goal, _Known(), _Known(), goal.examples, shots)


def plan_from_model(goal: Goal, model: Model, workers: Workers) -> Plan:
    """Treat the model's rows as a pilot study. Without a θ, use the one `fit` would choose."""
    pilot = run_pilot(model, goal.settings, workers)
    legacy, new, curve, shots = pilot.legacy, pilot.new, pilot.curve, pilot.shots
    several = len(new.counts) > 1
    recall = _Known(new.counts[pilot.label], _guess(curve, shots), pilot.label if several else None)
    to_split = goal.examples or (None if pilot.held_out else shots)
    return replace(
        _plan(goal, recall, _Known(legacy.counts.spared), to_split, _shots(goal, curve, shots)),
        theta=legacy.theta,
        # With rival classes, θ alone does not decide recall.
        trade_off=() if several else trade_between(legacy, new, goal.eta),
        warnings=pilot.warnings,
        grouped=pilot.grouped,
    )


def _plan(
    goal: Goal, recall: _Known, retention: _Known, examples: int | None, shots: Shots
) -> Plan:
    belief = recall.belief(goal.expected_recall)
    return Plan(
        format=1,
        confidence=goal.settings.confidence,
        chance=goal.chance,
        theta=None,
        recall=_rows(goal, goal.settings.min_recall, goal.expected_recall, recall),
        retention=_rows(goal, goal.settings.min_retention, goal.expected_retention, retention),
        split=_split(goal, examples, belief) if examples and goal.settings.min_recall else None,
        shots=shots,
        trade_off=(),
        warnings=(),
    )


def _posterior(counts: Tally) -> Floats:
    """Jeffreys's, so that a few rows without a miss are not taken for perfection."""
    from scipy.special import betaincinv

    return betaincinv(counts.successes + 0.5, counts.trials - counts.successes + 0.5, _QUANTILES)


def _guess(curve: Curve | str, now: int) -> _Belief | None:
    if isinstance(curve, str) or now not in curve.shots:
        return None
    return _Belief("learning curve", curve.recalls[:, curve.shots.index(now)])


def _rows(goal: Goal, required: float, expected: float | None, known: _Known) -> RowPlan:
    successes, trials = (known.counts.successes, known.counts.trials) if known.counts else (0, 0)
    belief = known.belief(expected)
    enough = rate_lower(successes, trials, goal.eta) >= required
    rates = [float(1 - share * (1 - as_typed(required))) for share in _SCENARIOS if required]
    sizes = [_size(goal, rate, required) for rate in rates]
    return RowPlan(
        required=required,
        fewest_rows=rows_needed(required, goal.eta),
        label=known.label,
        in_hand=InHand(successes=successes, trials=trials, enough=enough) if trials else None,
        outlook=_outlook(goal, required, belief) if belief and required else None,
        scenarios=tuple(
            Scenario(rate=rate, rows=rows, misses=misses)
            for rate, (rows, misses) in zip(rates, sizes, strict=True)
        ),
    )


def _size(goal: Goal, rates: float | Floats, required: float) -> tuple[int | None, int | None]:
    """The fresh rows that pass, and the misses that they may hold."""
    rows = sample_size.rows_to_pass(rates, required, goal.eta, goal.chance)
    return rows, None if rows is None else sample_size.misses_allowed(rows, required, goal.eta)


def _outlook(goal: Goal, required: float, belief: _Belief) -> Outlook:
    rate = float(np.median(belief.rates))
    rows, misses = _size(goal, belief.rates, required)
    return Outlook(
        source=belief.source,
        rate=rate,
        chance_short=float(np.mean(belief.rates <= required)),
        rows=rows,
        misses=misses,
        rows_to_refute=sample_size.rows_to_refute(belief.rates, required, goal.eta, goal.chance),
    )


def _split(goal: Goal, examples: int, belief: _Belief | None) -> HoldOut:
    required, eta = goal.settings.min_recall, goal.eta
    held = sample_size.advise_holdout(examples, required, eta)
    return HoldOut(
        examples=examples,
        fewest_examples=rows_needed(required, eta) + sample_size.FEWEST_SHOTS,
        held_out=held,
        misses=sample_size.misses_allowed(held, required, eta) if held else None,
        chance=sample_size.chance_to_pass(belief.rates, required, held, eta)
        if held and belief
        else None,
    )


def _shots(goal: Goal, curve: Curve | str, now: int) -> Shots:
    if isinstance(curve, str):
        return Shots(status="unavailable", reason=curve)
    points = tuple(
        ShotsPoint(
            shots=shots,
            recall=float(np.median(recalls)),
            recall_low=float(np.quantile(recalls, 1 - goal.chance)),
            held_out=sample_size.rows_to_pass(
                recalls, goal.settings.min_recall, goal.eta, goal.chance
            ),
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
    return replace(
        found, status="rising" if _limit(points) > goal.settings.min_recall else "levels off"
    )


def _limit(points: tuple[ShotsPoint, ...]) -> float:
    """Where `recall_low` is heading: the mean's squared error falls as 1/shots."""
    last = points[-3:]
    return float(np.polyfit([1 / p.shots for p in last], [p.recall_low for p in last], 1)[1])
