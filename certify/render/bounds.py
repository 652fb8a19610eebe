"""What `certify bounds` prints."""

import json
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from rich import box
from rich.console import Console
from rich.table import Table

from certify.base.text import rounded_down, rounded_up
from certify.bounds.comparison import Comparison, Figure, Printed, Proved, Question, Range

PLACES = 6
LEGEND = """\
recall        The share of the new class that it catches, at that confidence.
retention     The share of legacy traffic that it leaves alone, always.
joint recall  The paper's p_n: an average over the examples too, for a θ that
              moves with D. It says nothing of the one corrector in hand.
The printed forms are false in general. Never rely on them.
"""


def as_json(comparison: Comparison) -> str:
    shared = _fields({"confidence": comparison.confidence, "delta": comparison.delta})
    document = {
        "printed": _fields(vars(comparison.printed)),
        "theorem": _fields(vars(comparison.theorem)) | shared,
        "sharp": _fields(vars(comparison.sharp)),
    }
    return json.dumps(document, indent=2, allow_nan=False)


def show(setting: Question, comparison: Comparison) -> None:
    console = Console(markup=False, highlight=False)
    console.print(
        f"Lower bounds at θ = {float(setting.theta):.15g}, with confidence "
        f"{_short(comparison.confidence)} (δ = {rounded_up(comparison.delta.value or 0, PLACES)})",
        style="bold",
    )
    console.print(_summary(setting, comparison))
    for name, form in ("theorem", comparison.theorem), ("sharp", comparison.sharp):
        for claim, reason in ("recall", form.recall_reason), ("retention", form.retention_reason):
            if reason:
                console.print(f"The {name} {claim} is vacuous. {reason}\n", style="yellow")
    console.print(LEGEND, style="dim")
    for label, figure in _in_full(comparison).items():
        console.print(f"{label:<22}{figure.decimal or 'not a real number'}", soft_wrap=True)


def _fields(values: dict[str, object]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, value in values.items():
        if isinstance(value, Figure):
            fields |= {name: value.value, f"{name}_decimal": value.decimal}
            if value.complement is not None:
                fields[f"{name}_complement"] = value.complement
        else:
            fields[name] = value
    return fields


def _summary(setting: Question, comparison: Comparison) -> Table:
    labels = [
        "recall",
        "retention",
        "joint recall",
        "admissible θ",
        f"θ for recall {float(setting.min_recall):.15g}, retention "
        f"{float(setting.min_retention):.15g}",
        "best θ for that retention",
        "recall at the best θ",
    ]
    columns = (
        _printed_column(comparison.printed),
        _proved_column(comparison.theorem),
        _proved_column(comparison.sharp),
    )
    table = Table("", "printed (unsound)", "theorem", "sharp", box=box.SIMPLE_HEAD)
    for column in table.columns:
        column.overflow = "fold"  # an ellipsis would hide an exponent
    for row in zip(labels, *columns, strict=True):
        table.add_row(*row)
    return table


def _printed_column(form: Printed) -> list[str]:
    p_e, p_n = _unsound(form.p_e), _unsound(form.p_n)
    return ["-", p_e, p_n, _range(form.admissible_theta), "-", "-", "-"]


def _proved_column(form: Proved) -> list[str]:
    return [
        _short(form.recall),
        _short(form.retention),
        _short(form.joint_recall),
        _range(form.admissible_theta),
        _range(form.goal_theta),
        _significant(form.best_theta, ROUND_CEILING),
        rounded_down(form.best_recall, PLACES),
    ]


def _in_full(comparison: Comparison) -> dict[str, Figure]:
    printed, theorem, sharp = comparison.printed, comparison.theorem, comparison.sharp
    return {
        "recall, theorem": theorem.recall,
        "recall, sharp": sharp.recall,
        "retention, printed": printed.p_e,
        "retention, theorem": theorem.retention,
        "retention, sharp": sharp.retention,
        "joint recall, printed": printed.p_n,
        "joint recall, theorem": theorem.joint_recall,
        "joint recall, sharp": sharp.joint_recall,
        "confidence": comparison.confidence,
        "δ": comparison.delta,
    }


def _short(figure: Figure) -> str:
    if not figure.value:
        return "0"
    if figure.complement and 1 - 10**-PLACES < figure.value < 1:
        return f"1 − {figure.complement}"
    return rounded_down(figure.value, PLACES).rstrip("0").rstrip(".")


def _unsound(figure: Figure) -> str:
    if figure.value is None:
        return "beyond 1e308" if figure.decimal else "not real"
    return f"{figure.value:.8g}"


def _range(ends: Range) -> str:
    if ends is None:
        return "none"
    low, high = _significant(ends[0], ROUND_CEILING), _significant(ends[1], ROUND_FLOOR)
    return f"{low} to {high}" if float(low) <= float(high) else f"{ends[0]!r} to {ends[1]!r}"


def _significant(value: float, rounding: str) -> str:
    return f"{float(Context(prec=5, rounding=rounding).plus(Decimal(repr(value)))):.5g}"
