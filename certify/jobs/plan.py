"""Before labelling more: the rows and shots that a requirement needs. The records are its JSON."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np
from msgspec.structs import replace
from scipy.special import betaincinv

from certify.base.arrays import Floats
from certify.base.errors import InputError, as_typed, error_budget
from certify.base.text import rounded_down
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
from certify.report.page import TextTable, as_percent
from certify.report.terminal import Part, styled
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


class _Claim(NamedTuple):
    """A requirement, the error rate that `check` gives it, and what is known of the true rate."""

    required: float
    eta: Fraction
    chance: float
    expected: float | None
    counts: Tally | None = None
    estimates: Floats | None = None  # from the learning curve

    @property
    def belief(self) -> tuple[Source, Floats] | None:
        """Equally likely true rates, from the best source that there is."""
        if self.expected is not None:
            return "given", np.array([self.expected])
        if self.counts and self.counts.trials:
            # Jeffreys's posterior, so that a few rows without a miss are not taken for perfection.
            hits, misses = self.counts.successes, self.counts.trials - self.counts.successes
            return "rows", betaincinv(hits + 0.5, misses + 0.5, _QUANTILES)
        return None if self.estimates is None else ("learning curve", self.estimates)

    def rows(self, rates: float | Floats) -> int | None:
        """The fresh rows that pass at these true rates."""
        return sample_size.rows_to_pass(rates, self.required, self.eta, self.chance)

    def misses(self, rows: int | None) -> int | None:
        return None if rows is None else sample_size.misses_allowed(rows, self.required, self.eta)


def plan(
    model: Model | None,
    settings: Settings,
    workers: Workers,
    *,
    chance: float,
    expected_recall: float | None = None,
    expected_retention: float | None = None,
    examples: int | None = None,
) -> Plan:
    """Treat the model's rows as a pilot study. Without a θ, use one that is calibrated on them.

    Without a model, plan for a θ that `fit` will calibrate on plenty of legacy rows.
    """
    # Fresh legacy rows did not choose θ, so they have the whole error rate.
    whole = error_budget(settings.confidence)
    retention = _Claim(settings.min_retention, whole, chance, expected_retention)
    recall = _Claim(settings.min_recall, _recall_share(settings, 1, None), chance, expected_recall)
    if model is None:
        shots = Shots(status="unavailable", reason="Give a model with legacy rows for an estimate.")
        return _advice(settings, recall, retention, examples, shots)
    if model.when_predicted is not None:
        raise InputError(
            "The model is an error patch, which answers for its net gain and not for recall. "
            "Run `certify check`, which counts the rows that it fixes and breaks."
        )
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
    held_out, now = new.rows[~new.repeats & (new.classes == weakest)], len(support)
    curve = learning_curve(model, settings, legacy, np.concatenate([support, held_out]), now)
    estimates = None if isinstance(curve, str) else curve.recalls.get(now)
    recall = recall._replace(eta=eta, counts=new.counts[label], estimates=estimates)
    retention = retention._replace(counts=legacy.counts.spared)
    to_split = examples or (None if len(held_out) else now)
    advice = _advice(settings, recall, retention, to_split, _shots(recall, curve, now))
    warnings = [*model.warnings, *legacy.warnings, *new.warnings]
    if model.theta is None and legacy.theta is not None:
        warnings.append("The model has no `theta`, so the plan uses one calibrated on its rows.")
    if model.provenance and model.provenance.record.space_saw_legacy:
        warnings.append("The table of θ holds only if your feature map saw none of these rows.")
    return replace(
        advice,
        theta=legacy.theta,
        recall=replace(advice.recall, label=label if several else None),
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


def _advice(
    settings: Settings, recall: _Claim, retention: _Claim, examples: int | None, shots: Shots
) -> Plan:
    return Plan(
        format=1,
        confidence=settings.confidence,
        chance=recall.chance,
        theta=None,
        recall=_rows(recall),
        retention=_rows(retention),
        split=_split(recall, examples) if examples and recall.required else None,
        shots=shots,
        trade_off=(),
        warnings=(),
    )


def _rows(claim: _Claim) -> RowPlan:
    required, belief = claim.required, claim.belief
    successes, trials = (claim.counts.successes, claim.counts.trials) if claim.counts else (0, 0)
    enough = rate_lower(successes, trials, claim.eta) >= required
    rates = [float(1 - share * (1 - as_typed(required))) for share in _SCENARIOS if required]
    return RowPlan(
        required=required,
        fewest_rows=rows_needed(required, claim.eta),
        label=None,
        in_hand=InHand(successes=successes, trials=trials, enough=enough) if trials else None,
        outlook=_outlook(claim, *belief) if belief and required else None,
        scenarios=tuple(
            Scenario(rate=rate, rows=rows, misses=claim.misses(rows))
            for rate, rows in zip(rates, map(claim.rows, rates), strict=True)
        ),
    )


def _outlook(claim: _Claim, source: Source, rates: Floats) -> Outlook:
    rows = claim.rows(rates)
    return Outlook(
        source=source,
        rate=float(np.median(rates)),
        chance_short=float(np.mean(rates <= claim.required)),
        rows=rows,
        misses=claim.misses(rows),
        rows_to_refute=sample_size.rows_to_refute(rates, claim.required, claim.eta, claim.chance),
    )


def _split(recall: _Claim, examples: int) -> HoldOut:
    required, eta, belief = recall.required, recall.eta, recall.belief
    held, chance = sample_size.advise_holdout(examples, required, eta), None
    if held and belief:
        chance = sample_size.chance_to_pass(belief[1], required, held, eta)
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
            held_out=recall.rows(recalls),
        )
        for shots, recalls in curve.recalls.items()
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


def screen(plan: Plan) -> Iterator[Part]:
    chance, confidence = as_percent(plan.chance), as_percent(plan.confidence)
    yield styled(
        f"For a {chance} chance of certifying each claim at {confidence} confidence", "bold"
    )
    if plan.grouped:
        yield (
            "The rows come in groups, and one random row stands for each. So every count below is "
            "of groups: more rows from the same groups add nothing, and a split takes whole groups."
        )
    recall, retention = plan.recall, plan.retention
    weakest = f" (for each class; {recall.label} is the weakest)" if recall.label else ""
    sections = {
        f"Held-out rows, for recall ≥ {recall.required}{weakest}": _rows_text("recall", recall),
        f"Legacy rows, for retention ≥ {retention.required}": _rows_text("retention", retention),
        "Splitting the examples": _split_text(plan.split) if plan.split else (),
        "Shots (an estimate, not a guarantee)": _shots_text(plan, plan.shots),
        "Recall against retention (certified)": _trade_off_text(plan) if plan.trade_off else (),
    }
    for title, section in sections.items():
        if parts := list(section):
            yield from ("", styled(title, "bold cyan"), *parts)


def _rows_text(claim: str, rows: RowPlan) -> Iterator[Part]:
    if not rows.required:
        yield "Nothing is required."
        return
    enough = rows.in_hand is not None and rows.in_hand.enough
    if rows.in_hand:
        verb = "caught" if claim == "recall" else "left alone"
        advice = "That looks enough: run `certify check`." if enough else "That is not enough."
        yield f"In hand: {rows.in_hand.successes:,} of {rows.in_hand.trials:,} {verb}. {advice}"
    if rows.outlook:
        yield _outlook_text(claim, rows.outlook, rows.required, "A recheck" if enough else "It")
    if claim == "retention" and not enough:
        yield f"`certify fit` gets there by moving θ, given {rows.fewest_rows:,} calibration rows."
    header = (f"if true {claim} is", *(f"{each.rate:.12g}" for each in rows.scenarios))
    fresh = ("fresh rows", *(_count(each.rows) for each in rows.scenarios))
    misses = ("misses allowed", *(_count(each.misses, "-") for each in rows.scenarios))
    yield TextTable(header, [fresh, misses])


def _outlook_text(claim: str, outlook: Outlook, required: float, subject: str) -> str:
    places = max(3, len(f"{required:f}".rstrip("0")))
    start = {
        "given": f"You expect a {claim} of {outlook.rate}.",
        "rows": f"They suggest a {claim} near {outlook.rate:.{places}f}.",
        "learning curve": f"The estimate of shots suggests a {claim} near {outlook.rate:.3f}.",
    }[outlook.source]
    if outlook.rows is not None:
        end = f"{subject} takes {outlook.rows:,} fresh rows (misses allowed: {outlook.misses:,})."
    elif outlook.rows_to_refute is not None:
        end = f"More rows won't pass it; {outlook.rows_to_refute:,} would refute it."
    elif outlook.source == "given":
        end = "That is too close to the requirement to settle."
    else:
        end = (
            f"With a {outlook.chance_short:.0%} chance that it falls short, no number of rows "
            "passes often enough."
        )
    return f"{start} {end}"


def _split_text(split: HoldOut) -> Iterator[Part]:
    if split.held_out is None:
        yield (
            f"A split takes at least {split.fewest_examples:,} examples, and there are "
            f"{split.examples:,}. Label more, or with labelled legacy classes try "
            "`certify check --accept transfer`."
        )
        return
    yield (
        f"Hold out {split.held_out:,} of the {split.examples:,} at random (misses allowed: "
        f"{split.misses:,}), and fit on the other {split.examples - split.held_out:,}."
    )
    if split.chance is not None:
        yield f"At the recall above, that passes with a chance of {split.chance:.0%}."


def _shots_text(plan: Plan, shots: Shots) -> Iterator[Part]:
    if shots.reason:
        yield shots.reason
        return
    source = (
        "your examples, split at random"
        if shots.source == "examples"
        else f"{shots.classes} legacy classes playing the new one, which may be harder or easier"
    )
    yield f"From {source}, with θ placed anew for each."
    yield styled(_shots_advice(shots), "bold")
    header = ("shots", "median recall", f"{as_percent(plan.chance)} reach", "held-out rows")
    lines: list[tuple[str, ...]] = [
        (
            f"{point.shots:,}" + " (now)" * (point.shots == shots.now),
            f"{point.recall:.3f}",
            f"{point.recall_low:.3f}",
            _count(point.held_out),
        )
        for point in shots.curve
    ]
    yield TextTable(header, lines)
    if shots.source == "examples":
        yield "If you change the corrector because of this, certify it on fresh held-out rows."


def _shots_advice(shots: Shots) -> str:
    if shots.status == "levels off":
        return (
            "More shots will probably not reach it. Try another kernel, a lower requirement, or "
            "`fit --min-recall`, which keeps θ as low as retention allows."
        )
    if shots.status == "rising":
        return (
            f"{shots.curve[-1].shots} shots fall short, and the rows show no further. Recall is "
            "still rising, so more may reach it."
        )
    held_out = next(point.held_out for point in shots.curve if point.shots == shots.needed)
    return f"The fewest labels that pass: {shots.needed} to fit on, and {held_out:,} to hold out."


def _trade_off_text(plan: Plan) -> Iterator[Part]:
    yield (
        f"All these bounds hold together at {as_percent(plan.confidence)}, so you may pick θ from "
        "them. That makes them lower than the bounds of `check` for one θ."
    )
    lines: list[tuple[str, ...]] = [
        (
            repr(point.theta),
            rounded_down(point.recall) if point.recall else "-",
            rounded_down(point.retention, 5) if point.retention else "-",
            "meets both"
            if point.recall >= plan.recall.required and point.retention >= plan.retention.required
            else "",
        )
        for point in plan.trade_off
    ]
    yield TextTable(("θ", "recall ≥", "retention ≥", ""), lines)
    if plan.theta is not None:
        yield f"The counts above are at θ = {plan.theta:.6g}."
    for claim, rows in ("recall", "held-out"), ("retention", "legacy"):
        if not any(getattr(point, claim) for point in plan.trade_off):
            yield f"No {claim} is certified at any θ; that takes {rows} rows."


def _count(rows: int | None, missing: str = "out of reach") -> str:
    return missing if rows is None else f"{rows:,}"
