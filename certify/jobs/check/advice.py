"""What to do next. Row counts here are estimates for planning, never guarantees."""

from collections.abc import Iterator
from fractions import Fraction

from certify.base.errors import error_budget
from certify.base.text import percent_down, percent_up
from certify.gate.evidence import Evidence
from certify.rates import binomial
from certify.record.check import Judgement, RateClaim, Repairs
from certify.record.parts import ClaimBound
from certify.training import sample_size

_PROBABLY = 0.8
_RECHECK_ROWS = 5_000
_ROWS = {"recall": "held-out rows of the new class (--new)", "retention": "legacy rows (--legacy)"}
_AUDIT = "Short of labelled rows? `certify audit` shows a gain from a log and a few dozen labels."
_DECLARED = "If the parameters that you declared are true, give `--accept declared`."
_ONCE = "Check fresh rows once, on their own: topping up until it passes is unsound."
_SETTLE = "Settle the doubt that the first warning raises, in the way that it names."
_REFUTED = {  # by claim
    "recall": "It misses too much of the new class. Fit again with more examples or `--kernel "
    "auto`, and check that on fresh rows. `certify plan` shows what a lower θ would cost.",
    "retention": "It fires on more of these rows than is allowed. If they are a log from after it "
    "was deployed, or may hold the new class, those catches may be right: label a few of them "
    "with `certify sample` and `certify audit`, and don't fit on that log. If they are all legacy "
    "traffic, set θ again on such rows with `certify fit`.",
    "net_gain": "It does more harm than good. Fit again with a higher --min-retention, or don't "
    "ship.",
    "worst_class": "It takes too much of one legacy class. Fit again with a higher "
    "--min-retention, or check whether that class and the new one overlap.",
}
_REFUTED_REPAIRS = _REFUTED | {
    "net_gain": "It breaks more than it fixes. Fit again with more reported errors, or don't ship."
}


def fresh_rows(judgement: Judgement) -> dict[str, int]:
    """For each undecided rate, about how many fresh rows would settle it, where any would."""
    eta = error_budget(judgement.confidence)
    needed = {name: _rows_to_settle(rate, eta) for name, rate in _open_rates(judgement).items()}
    return {name: rows for name, rows in needed.items() if rows is not None}


def next_steps(
    judgement: Judgement, evidence: Evidence, needed: dict[str, int], *, doubted: bool
) -> list[str]:
    """`judgement` is that of the counts alone, since more rows would not settle a doubt."""
    if judgement.verdict == "refuted":
        remedies = _REFUTED_REPAIRS if evidence.mends_errors else _REFUTED
        return [remedies[claim.name] for claim in judgement.claims if claim.verdict == "refuted"]
    steps = [_SETTLE] * doubted
    if not evidence.model.deployed:
        return [*steps, _deploy_first(evidence)]
    if judgement.verdict == "certified":
        return steps or list(_after_passing(judgement, evidence))
    rates, gain, settings = _open_rates(judgement), judgement.net_gain, evidence.settings
    declared = bool(rates) and "declared" not in settings.accept
    declared &= all(
        any(
            each.basis == "declared" and each.lower >= rate.required
            for each in rate.bounds.values()
        )
        for rate in rates.values()
    )
    steps += [_DECLARED] * declared
    for name, rate in rates.items():
        steps += _more_rows(name, rate, evidence, needed.get(name))
    steps += _other_claims(judgement, evidence)
    repairs = evidence.mends_errors and gain and gain.verdict == "undecided"
    if (rates or repairs) and not settings.monitor:
        steps += [_ONCE] if declared else [_ONCE, _AUDIT]
    return steps


def _open_rates(judgement: Judgement) -> dict[str, RateClaim]:
    undecided = (claim.name for claim in judgement.claims if claim.verdict == "undecided")
    return {name: getattr(judgement, name) for name in undecided if name in _ROWS}


def _rows_to_settle(claim: RateClaim, eta: Fraction) -> int | None:
    measured = claim.bounds["measured"]
    if not measured.trials:
        return binomial.rows_needed(claim.required, eta)
    rate = _likely_rate(measured)
    if measured.successes == measured.trials:  # rows without a miss are no reason to expect failure
        rate = max(rate, 1 - (1 - claim.required) / 4)
    settle = sample_size.rows_to_pass if rate > claim.required else sample_size.rows_to_refute
    return settle(rate, claim.required, eta, _PROBABLY)


def _likely_rate(measured: ClaimBound) -> float:
    """Half a miss stands in for none, since a few rows never show a rate of 1."""
    successes, trials = measured.successes or 0, measured.trials or 1
    return successes / trials if successes < trials else 1 - 0.5 / (trials + 1)


def _deploy_first(evidence: Evidence) -> str:
    if evidence.model.theta is not None:
        return (
            "The model has no theta, so nothing is deployed. The bounds are for a trial θ = "
            f"{evidence.model.theta!r}, calibrated on these legacy rows. Deploy one with "
            "`certify fit`."
        )
    settings = evidence.settings
    needed = binomial.rows_needed(settings.min_retention, error_budget(settings.confidence))
    return (
        f"The model has no theta, and calibrating one takes at least {needed:,} legacy rows. "
        "Give them to `certify fit`."
    )


def _more_rows(name: str, rate: RateClaim, evidence: Evidence, needed: int | None) -> Iterator[str]:
    settings, measured = evidence.settings, rate.bounds["measured"]
    trials, rows = measured.trials or 0, _ROWS[name]
    if settings.monitor and name == "recall" and not trials:
        yield "To monitor recall, give --new. To monitor retention alone, give --min-recall 0."
    elif settings.monitor:
        yield f"The monitor has not settled {name} yet. Add rows as they come, and look again."
    else:
        if name == "retention" and evidence.observed.calibration:
            yield (
                "θ was calibrated for less than this check requires. Fit again with the same "
                "--confidence and --min-retention as here, or check on fresh rows."
            )
        fewest = binomial.rows_needed(rate.required, error_budget(settings.confidence))
        said = [f"{name.capitalize()} takes at least {fewest:,} {rows}, all fresh."] * (
            trials < fewest
        )
        if trials and needed:
            outcome = "certify" if (measured.successes or 0) > rate.required * trials else "refute"
            what = (
                f"would probably {outcome} it"
                if said
                else f"fresh {rows} would probably {outcome} {name}"
            )
            said.append(f"At the rate seen so far, about {needed:,} {what}.")
        elif trials:
            said.append(
                f"The measured {name} is too close to the requirement for rows to settle it."
            )
        yield " ".join(said)
    if name == "recall" and not trials:
        yield from _without_new_rows(rate, evidence)


def _without_new_rows(recall: RateClaim, evidence: Evidence) -> Iterator[str]:
    shots, eta = evidence.model.k, error_budget(evidence.settings.confidence)
    if not recall.by_class and (rows := sample_size.advise_holdout(shots, recall.required, eta)):
        yield f"Or split the {shots} examples at random: fit on {shots - rows}, hold out {rows}."
    transfer = recall.bounds["transfer"]
    if transfer.status == "ok" and "transfer" not in evidence.settings.accept:
        yield (
            "If the new class is like the legacy ones, `--accept transfer` admits recall ≥ "
            f"{percent_down(transfer.lower)} without new rows. Try it with `certify backtest`."
        )


def _other_claims(judgement: Judgement, evidence: Evidence) -> Iterator[str]:
    gain, worst = judgement.net_gain, judgement.worst_class
    if gain and gain.verdict == "undecided" and gain.prevalence is None:
        yield _more_repairs(evidence.observed.repairs, error_budget(judgement.confidence))
    elif gain and gain.verdict == "undecided" and gain.prevalence and judgement.recall.lower:
        spare = gain.prevalence * judgement.recall.lower / (1 - gain.prevalence)
        yield (
            f"At this prevalence it may do harm: it must fire on under {percent_down(spare)} of "
            "legacy traffic. Fit again with a higher --min-retention, or check it once on "
            "more rows, all fresh. `certify audit` measures the gain on an unlabelled log."
        )
    if worst and worst.verdict == "undecided":
        yield (
            f"The class {worst.label!r} may lose up to {percent_up(1 - worst.lower)} of its rows. "
            "Check once on more rows of every class, all fresh, or fit again with a higher "
            "--min-retention."
        )


def _more_repairs(repairs: Repairs | None, eta: Fraction) -> str:
    if repairs is None:
        return "Give fresh labelled traffic: --legacy, --legacy-labels and --legacy-predictions."
    changed = repairs.fixed + repairs.broken
    share = (repairs.fixed + 0.5) / (changed + 1)  # a handful of rows never shows a share of 1
    if (needed := sample_size.rows_to_pass(share, 0.5, eta, _PROBABLY)) is None:
        return "It fixed no more rows than it broke. Fit again with more reported errors."
    rows = needed * repairs.trials // changed
    return f"About {rows:,} fresh labelled rows would probably certify the gain."


def _after_passing(judgement: Judgement, evidence: Evidence) -> Iterator[str]:
    settings, measured = evidence.settings, judgement.retention.bounds["measured"]
    if judgement.verdict_error_rate == 0:
        yield "Require something: give --min-recall or --min-retention above 0."
    elif judgement.conditions:
        yield "Confirm it on fresh held-out rows as they arrive, given as --new and --legacy."
    elif judgement.net_gain is None:
        yield (
            "Before you ship, show that it helps: run `certify audit`, or give `check` the new "
            "class's share of traffic as --prevalence."
        )
    else:
        yield "Ship it with `certify export`, and recheck with `certify audit` as traffic drifts."
    if evidence.observed.calibration and measured.trials and not evidence.observed.theta_raised:
        rate = _likely_rate(measured)
        eta = error_budget(settings.confidence)
        chance = sample_size.chance_to_pass(rate, settings.min_retention, _RECHECK_ROWS, eta)
        if 0 < chance < 0.9:
            yield (
                f"θ is near the edge: with no drift, a recheck on {_RECHECK_ROWS:,} rows would "
                f"pass about {chance:.0%} of the time. `fit --recheck-rows {_RECHECK_ROWS}` "
                "leaves headroom."
            )
