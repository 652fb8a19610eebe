"""From evidence to a verdict. `verify` repeats this on a certificate's own counts."""

from fractions import Fraction
from typing import TypeVar

from msgspec.structs import replace

from certify.base.errors import error_budget
from certify.gate.alarms import alarm
from certify.gate.evidence import Evidence, claim_shares
from certify.gate.shares import Counted, shared_bounds
from certify.gate.verdict import together, verdict_of
from certify.rates import binomial, gain
from certify.record.check import (
    Approximation,
    ClassRetention,
    Judgement,
    NetGain,
    RateClaim,
    Tally,
    Window,
    WorstClass,
)
from certify.record.parts import BasisName, Doubt

WORST_HIT_SHOWN = 5
_NO_ROWS = {"recall": "no held-out rows of the new class", "retention": "no legacy rows"}
_BEARS_ON: dict[Doubt, tuple[str, ...]] = {  # any other doubt bears on every claim
    "picked": ("recall", "net_gain"),
    "stale": ("recall", "net_gain"),
    "copies": ("retention", "net_gain", "worst_class"),
    "uncovered": ("worst_class",),
}
Judged = TypeVar("Judged", RateClaim, NetGain, WorstClass)


def judge(evidence: Evidence) -> Judgement:
    """A pass is wrong with chance at most `verdict_error_rate`, and a doubt never passes."""
    settings, observed = evidence.settings, evidence.observed
    eta, shares = error_budget(settings.confidence), claim_shares(evidence)
    recall, retention = _claims(evidence, shares.recall, shares.retention)
    used = [recall, retention]
    break_even = net_gain = None
    if evidence.mends_errors:
        net_gain = _repair_gain(evidence, shares.gain)
    else:
        both = _claims(evidence, shares.gain, shares.gain, like=(recall, retention))
        break_even = gain.break_even_upper(both[0].lower, both[1].lower)
        if settings.prevalence is not None:
            net_gain = _net_gain(settings.prevalence, *both)
            used += both
    classes = _legacy_classes(evidence, shares.classes)
    worst_class = _worst_class(evidence, classes, shares.classes)
    claims = (recall, retention, net_gain, worst_class)
    verdict = together((claim.verdict for claim in claims if claim), evidence.doubts)
    if not evidence.model.deployed:
        verdict = "undecided"
    conditions = _conditions(used)
    error_rate = shares.wrong_refutation if verdict == "refuted" else shares.wrong_pass
    hit = sorted((c for c in classes if c.fired), key=lambda c: (-c.fired / c.rows, c.label))
    return Judgement(
        verdict=verdict,
        confidence=settings.confidence,
        verdict_error_rate=None if "estimated" in conditions else min(1.0, float(error_rate)),
        conditions=conditions,
        recall=_doubted(recall, evidence, "recall"),
        retention=_doubted(retention, evidence, "retention"),
        break_even_prevalence=break_even,
        net_gain=net_gain and _doubted(net_gain, evidence, "net_gain"),
        worst_class=worst_class and _doubted(worst_class, evidence, "worst_class"),
        worst_hit=tuple(hit[:WORST_HIT_SHOWN]),
        approximation={
            side: _approximation(evidence, side, eta) for side in observed.disagreements
        },
    )


def _doubted(claim: Judged, evidence: Evidence, name: str) -> Judged:
    doubted = any(name in _BEARS_ON.get(doubt, (name,)) for doubt in evidence.doubts)
    gates = isinstance(claim, NetGain) or claim.required
    if doubted and gates and claim.verdict == "certified":
        return replace(claim, verdict="undecided")
    return claim


def _claims(
    evidence: Evidence,
    for_recall: Fraction,
    for_retention: Fraction,
    like: tuple[RateClaim, RateClaim] | None = None,
) -> tuple[RateClaim, RateClaim]:
    """Recall and retention. A bound that is withdrawn in `like` stays withdrawn."""
    observed, eta = evidence.observed, error_budget(evidence.settings.confidence)
    # If their groups set θ, the rows had a say in which class is the worst.
    share = for_recall / len(observed.new) if observed.new_thresholds_chosen else for_recall
    by_class = {
        name: _claim(evidence, "recall", counts, share, like and like[0])
        for name, counts in sorted(observed.new.items())
    }
    if not like:  # the alarms share one η, half of it for each side
        for name, window in observed.new_windows.items():
            by_class[name] = _watched(by_class[name], window, eta / 2 / len(by_class))
    recall = min(by_class.values(), key=lambda claim: claim.lower)
    if len(by_class) > 1:
        verdict = together(claim.verdict for claim in by_class.values())
        recall = replace(recall, verdict=verdict, by_class=by_class)
    retention = _claim(evidence, "retention", observed.legacy, for_retention, like and like[1])
    if observed.legacy_window and not like:
        retention = _watched(retention, observed.legacy_window, eta / 2)
    return recall, retention


def _watched(claim: RateClaim, window: Window, eta: Fraction) -> RateClaim:
    found = alarm(window, claim.required, eta)
    return replace(claim, alarm=found, verdict="refuted" if found.raised else claim.verdict)


def _claim(
    evidence: Evidence, name: str, counts: Tally | None, eta: Fraction, like: RateClaim | None
) -> RateClaim:
    # The rank says nothing of how far θ was raised, which is what a gain comes from.
    at_rank = not (like and evidence.observed.theta_raised)
    bases = {"measured": _measured(evidence, name, counts, at_rank), **evidence.bases[name]}
    bounds = shared_bounds(bases, evidence.settings.accept, eta)
    if like:
        bounds |= {key: bound for key, bound in like.bounds.items() if bound.status == "withdrawn"}
    accepted = [
        key
        for key, bound in bounds.items()
        if bound.status == "ok" and bound.basis in evidence.settings.accept
    ]
    best = max(accepted, key=lambda key: (bounds[key].lower, key == "measured"), default=None)
    lower = bounds[best].lower if best else 0.0
    required = getattr(evidence.settings, f"min_{name}")
    verdict = verdict_of(name, lower, bounds["measured"].upper, required)
    return RateClaim(verdict=verdict, required=required, lower=lower, evidence=best, bounds=bounds)


def _measured(evidence: Evidence, name: str, counts: Tally | None, at_rank: bool) -> Counted:
    observed, required = evidence.observed, getattr(evidence.settings, f"min_{name}")
    if evidence.model.theta is None:
        return Counted(counts, evidence.design(required), 0, "there is no θ")
    if name == "recall":
        design = evidence.design(required, observed.new_thresholds_chosen)
        return Counted(counts, design, required, _NO_ROWS[name], len(observed.new))
    design = evidence.design(required, observed.thresholds_chosen, at_rank=at_rank)
    return Counted(counts, design, required, _NO_ROWS[name])


def _net_gain(prevalence: float, recall: RateClaim, retention: RateClaim) -> NetGain:
    """With several new classes, the prevalence is their total, in any mixture."""
    best_recall = max(_upper(claim.bounds["measured"].upper) for claim in _each(recall))
    lower = gain.net_gain_lower(prevalence, recall.lower, retention.lower)
    upper = gain.net_gain_upper(prevalence, best_recall, _upper(retention.bounds["measured"].upper))
    verdict = verdict_of("net_gain", lower, upper, 0)
    return NetGain(verdict=verdict, lower=lower, upper=upper, prevalence=prevalence)


def _repair_gain(evidence: Evidence, eta: Fraction) -> NetGain:
    seen = evidence.observed.repairs
    if seen is None:
        return NetGain(verdict="undecided", lower=-1.0, upper=1.0)
    # Leaving repeats out makes a gain look larger, and counting them makes a loss look smaller.
    lower = min(
        gain.repair_gain_lower(seen.fixed, seen.broken, trials, eta)
        for trials in (seen.trials, seen.rows)
    )
    upper = max(
        gain.repair_gain_upper(seen.upper_fixed, seen.upper_broken, trials, eta)
        for trials in (seen.upper_trials, seen.rows)
    )
    return NetGain(verdict=verdict_of("net_gain", lower, upper, 0), lower=lower, upper=upper)


def _legacy_classes(evidence: Evidence, eta: Fraction) -> list[ClassRetention]:
    observed, settings = evidence.observed, evidence.settings
    required = settings.min_class_retention or settings.min_retention
    design, classes = evidence.design(required, observed.thresholds_chosen), []
    for label, counts in sorted(observed.legacy_classes.items()):
        lower, upper, *_ = design.interval(counts, eta / observed.legacy_class_count)
        fired, rows = counts.trials - counts.successes, counts.trials
        classes.append(
            ClassRetention(label=label, fired=fired, rows=rows, lower=lower, upper=upper)
        )
    return classes


def _worst_class(
    evidence: Evidence, classes: list[ClassRetention], eta: Fraction
) -> WorstClass | None:
    observed, required = evidence.observed, evidence.settings.min_class_retention
    if required is None:
        return None
    if not classes:
        return WorstClass(verdict="undecided", required=required, lower=0.0, label=None)
    lowers = {each.label: each.lower for each in classes}
    if not observed.thresholds_chosen:
        # Which class is worst was fixed before the rows, so only its bound has to be right.
        design = evidence.design(required)
        lowers = {
            name: design.interval(observed.legacy_classes[name], eta).lower for name in lowers
        }
    label = min(lowers, key=lowers.__getitem__)
    verdict = verdict_of("worst_class", lowers[label], min(c.upper for c in classes), required)
    return WorstClass(verdict=verdict, required=required, lower=lowers[label], label=label)


def _approximation(evidence: Evidence, side: str, eta: Fraction) -> Approximation:
    observed = evidence.observed
    seen = observed.disagreements[side]
    trials = seen.trials
    if side == "legacy" and observed.thresholds_chosen and observed.legacy:
        # θ is a function of one row: allow for each row being that one, and leave it out.
        eta, trials = eta / max(1, observed.legacy.trials), max(seen.rows, trials - 1)
    upper = binomial.rate_upper(seen.rows, trials, eta)
    return Approximation(rows=seen.rows, trials=seen.trials, upper=upper)


def _conditions(claims: list[RateClaim]) -> tuple[BasisName, ...]:
    bases = {c.bounds[c.evidence].basis for claim in claims for c in _each(claim) if c.evidence}
    return tuple(sorted(bases - {"iid"}))


def _each(claim: RateClaim) -> list[RateClaim]:
    return list(claim.by_class.values()) or [claim]


def _upper(measured: float | None) -> float:
    return 1.0 if measured is None else measured
