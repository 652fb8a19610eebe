"""What `certify plan` prints."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from certify.base.text import printable, rounded_down
from certify.jobs.plan import HoldOut, Outlook, Plan, RowPlan, Shots

_OUT_OF_REACH = "out of reach"


def as_json(plan: Plan) -> str:
    return msgspec.json.format(msgspec.json.encode(plan)).decode()


def show(plan: Plan) -> None:
    console = Console(markup=False, highlight=False)
    console.width = min(console.width, 100)
    console.print(
        f"For a {_percent(plan.chance)} chance of certifying each claim at "
        f"{_percent(plan.confidence)} confidence",
        style="bold",
    )
    if plan.grouped:
        console.print(
            "The rows come in groups, and one random row stands for each. So every count below is "
            "of groups: more rows from the same groups add nothing, and a split takes whole groups."
        )
    recall, retention = plan.recall, plan.retention
    weakest = f" (for each class; {printable(recall.label)} is the weakest)" if recall.label else ""
    sections = {
        f"Held-out rows, for recall ≥ {recall.required}{weakest}": _rows("recall", recall),
        f"Legacy rows, for retention ≥ {retention.required}": _rows("retention", retention),
        "Splitting the examples": _split(plan.split) if plan.split else (),
        "Shots (an estimate, not a guarantee)": _shots(plan, plan.shots),
        "Recall against retention (certified)": _trade_off(plan) if plan.trade_off else (),
    }
    for title, section in sections.items():
        if parts := list(section):
            console.print(Text("\n" + title, "bold cyan"))
            console.print(Group(*parts))


def _rows(claim: str, rows: RowPlan) -> Iterator[RenderableType]:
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
    lines = [
        [f"if true {claim} is", *(f"{each.rate:.12g}" for each in rows.scenarios)],
        ["fresh rows", *(_count(each.rows) for each in rows.scenarios)],
        ["misses allowed", *(_count(each.misses, "-") for each in rows.scenarios)],
    ]
    yield _table(lines[0], lines[1:])


def _outlook(claim: str, outlook: Outlook, required: float, subject: str) -> Text:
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
    return Text.assemble(start, " ", (end, "bold"))


def _split(split: HoldOut) -> Iterator[RenderableType]:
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


def _shots(plan: Plan, shots: Shots) -> Iterator[RenderableType]:
    if shots.reason:
        yield shots.reason
        return
    source = (
        "your examples, split at random"
        if shots.source == "examples"
        else f"{shots.classes} legacy classes playing the new one, which may be harder or easier"
    )
    yield f"From {source}, with θ recalibrated."
    yield Text(_shots_advice(shots), "bold")
    yield _table(
        ["shots", "median recall", f"{_percent(plan.chance)} reach", "held-out rows", ""],
        (
            [
                f"{point.shots:,}",
                f"{point.recall:.3f}",
                f"{point.recall_low:.3f}",
                _count(point.held_out),
                "now" if point.shots == shots.now else "",
            ]
            for point in shots.curve
        ),
    )
    if shots.source == "examples":
        yield "If you change the corrector because of this, certify it on fresh held-out rows."


def _shots_advice(shots: Shots) -> str:
    if shots.status == "levels off":
        return (
            "More shots will probably not reach it. Try `fit --whiten` or `--kernel auto`, or "
            "lower a requirement."
        )
    if shots.status == "rising":
        return (
            f"{shots.curve[-1].shots} shots fall short, and the rows show no further. Recall is "
            "still rising, so more may reach it."
        )
    held_out = next(point.held_out for point in shots.curve if point.shots == shots.needed)
    return f"The fewest labels that pass: {shots.needed} to fit on, and {held_out:,} to hold out."


def _trade_off(plan: Plan) -> Iterator[RenderableType]:
    yield (
        f"All these bounds hold together at {_percent(plan.confidence)}, so you may pick θ from "
        "them. That makes them lower than the bounds of `check` for one θ."
    )
    lines = [
        [
            repr(point.theta),
            rounded_down(point.recall) if point.recall else "-",
            rounded_down(point.retention, 5) if point.retention else "-",
            "meets both"
            if point.recall >= plan.recall.required and point.retention >= plan.retention.required
            else "",
        ]
        for point in plan.trade_off
    ]
    yield _table(["θ", "recall ≥", "retention ≥", ""], lines)
    if plan.theta is not None:
        yield f"The counts above are at θ = {plan.theta:.6g}."
    for claim, rows in ("recall", "held-out"), ("retention", "legacy"):
        if not any(getattr(point, claim) for point in plan.trade_off):
            yield f"No {claim} is certified at any θ; that takes {rows} rows."


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    for name in header:
        table.add_column(name, justify="right", overflow="fold")
    table.columns[0].justify = "left"
    for line in lines:
        table.add_row(*line)
    return table


def _count(rows: int | None, missing: str = _OUT_OF_REACH) -> str:
    return missing if rows is None else f"{rows:,}"


def _percent(share: float) -> str:
    return f"{100 * share:.12g}%"
