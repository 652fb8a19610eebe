"""What `certify plan` prints."""

from collections.abc import Iterator

from certify.base.text import rounded_down
from certify.jobs.plan import HoldOut, Outlook, Plan, RowPlan, Shots
from certify.report.page import TextTable, as_percent
from certify.report.terminal import Part, styled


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
        f"Held-out rows, for recall ≥ {recall.required}{weakest}": _rows("recall", recall),
        f"Legacy rows, for retention ≥ {retention.required}": _rows("retention", retention),
        "Splitting the examples": _split(plan.split) if plan.split else (),
        "Shots (an estimate, not a guarantee)": _shots(plan, plan.shots),
        "Recall against retention (certified)": _trade_off(plan) if plan.trade_off else (),
    }
    for title, section in sections.items():
        if parts := list(section):
            yield from ("", styled(title, "bold cyan"), *parts)


def _rows(claim: str, rows: RowPlan) -> Iterator[Part]:
    if not rows.required:
        yield "Nothing is required."
        return
    enough = rows.in_hand is not None and rows.in_hand.enough
    if rows.in_hand:
        verb = "caught" if claim == "recall" else "left alone"
        advice = "That looks enough: run `certify check`." if enough else "That is not enough."
        yield f"In hand: {rows.in_hand.successes:,} of {rows.in_hand.trials:,} {verb}. {advice}"
    if rows.outlook:
        yield _outlook(claim, rows.outlook, rows.required, "A recheck" if enough else "It")
    if claim == "retention" and not enough:
        yield f"`certify fit` gets there by moving θ, given {rows.fewest_rows:,} calibration rows."
    header = (f"if true {claim} is", *(f"{each.rate:.12g}" for each in rows.scenarios))
    fresh = ("fresh rows", *(_count(each.rows) for each in rows.scenarios))
    misses = ("misses allowed", *(_count(each.misses, "-") for each in rows.scenarios))
    yield TextTable(header, [fresh, misses])


def _outlook(claim: str, outlook: Outlook, required: float, subject: str) -> str:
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


def _split(split: HoldOut) -> Iterator[Part]:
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


def _shots(plan: Plan, shots: Shots) -> Iterator[Part]:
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


def _trade_off(plan: Plan) -> Iterator[Part]:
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
