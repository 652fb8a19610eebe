"""`bounds`: the question that its flags ask, and the answer as JSON or on a screen."""

from collections.abc import Callable, Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.base.text import rounded_down, rounded_up
from certify.bounds.cap import Cap
from certify.bounds.comparison import Figure, Form, Question, Range
from certify.report.page import TextTable
from certify.report.terminal import Part, styled, titled

PLACES = 6
_MEANINGS = {
    "recall": "The share of the new class that it catches, at that confidence.",
    "retention": "The share of legacy traffic that it leaves alone, always.",
    "joint recall": "The paper's p_n: an average over the examples too, for a θ that moves with D. "
    "It says nothing of the one corrector in hand.",
}


def question_of(given: Mapping[str, Any]) -> Question:
    confidence, delta = given.get("confidence"), given.get("delta")
    if confidence is not None and delta is not None:
        raise InputError("--confidence and --delta each fix the other. Give only one of them.")
    return Question(
        new=_cap("y", given),
        legacy=_cap("x", given),
        shots=given["shots"],
        mean_norm=given["mean_norm"],
        theta=given["theta"],
        offset=given["b_x"],
        confidence=(confidence or Fraction("0.95")) if delta is None else None,
        delta=delta,
        min_recall=given["min_recall"],
        min_retention=given["min_retention"],
    )


def _cap(side: str, given: Mapping[str, Any]) -> Cap:
    alpha, constant = given.get(f"alpha_{side}", given.get("alpha")), given[f"c_{side}"]
    linear = "linear" in given
    if alpha is None:
        raise InputError(f"The exponent is missing. Give --alpha, or --alpha-{side}.")
    if linear and (alpha.denominator != 1 or alpha > limits.FEATURES):
        raise InputError(
            f"With --linear, alpha is the dimension, but {float(alpha):.15g} is not a whole number "
            f"up to {limits.FEATURES:,}. Give the dimension, or leave out --linear."
        )
    if linear and constant != 1:
        raise InputError(
            f"--C-{side} is {float(constant):.15g}, but a linear kernel has C = 1. "
            f"Leave out --C-{side} or --linear."
        )
    return Cap(given[f"r_{side}"], alpha, constant, given[f"a_{side}"], linear)


def as_fields(form: Form) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in form.items():
        if isinstance(value, Figure):
            fields |= {name: value.value, f"{name}_decimal": value.decimal}
            if value.complement is not None:
                fields[f"{name}_complement"] = value.complement
        else:
            fields[name] = value
    return fields


def screen(question: Question, forms: dict[str, Form]) -> Iterator[Part]:
    printed, theorem, sharp = forms.values()
    yield styled(
        f"Lower bounds at θ = {float(question.theta):.15g}, with confidence "
        f"{_short(theorem['confidence'])} (δ = {rounded_up(theorem['delta'].value, PLACES)})",
        "bold",
    )
    recall, retention = float(question.min_recall), float(question.min_retention)
    # A title, the printed form's cell, and the field that the other two forms show.
    lines: list[tuple[str, str, str, Callable[[Any], str]]] = [
        ("recall", "-", "recall", _short),
        ("retention", _unsound(printed["p_e"]), "retention", _short),
        ("joint recall", _unsound(printed["p_n"]), "joint_recall", _short),
        ("admissible θ", _range(printed["admissible_theta"]), "admissible_theta", _range),
        (f"θ for recall {recall:.15g}, retention {retention:.15g}", "-", "goal_theta", _range),
        ("best θ for that retention", "-", "best_theta", _significant),
        ("recall at the best θ", "-", "best_recall", lambda rate: rounded_down(rate, PLACES)),
    ]
    rows = [(title, cell, show(theorem[key]), show(sharp[key])) for title, cell, key, show in lines]
    yield from ("", TextTable(("", "printed (unsound)", "theorem", "sharp"), list(rows)), "")
    for name in ("theorem", "sharp"):
        for claim in ("recall", "retention"):
            if reason := forms[name][f"{claim}_reason"]:
                yield from (styled(f"The {name} {claim} is vacuous. {reason}", "yellow"), "")
    yield from (titled(term, meaning, "dim", indent=14) for term, meaning in _MEANINGS.items())
    yield from (styled("The printed forms are false in general. Never rely on them.", "dim"), "")


def in_full(forms: dict[str, Form]) -> str:
    """Every digit. No line is wrapped, so that a number can be copied."""
    printed, theorem, sharp = forms.values()
    figures = {
        "recall, theorem": theorem["recall"],
        "recall, sharp": sharp["recall"],
        "retention, printed": printed["p_e"],
        "retention, theorem": theorem["retention"],
        "retention, sharp": sharp["retention"],
        "joint recall, printed": printed["p_n"],
        "joint recall, theorem": theorem["joint_recall"],
        "joint recall, sharp": sharp["joint_recall"],
        "confidence": theorem["confidence"],
        "δ": theorem["delta"],
    }
    return "\n".join(f"{name:<22}{f.decimal or 'not a real number'}" for name, f in figures.items())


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
    low, high = _significant(ends[0]), _significant(ends[1], ROUND_FLOOR)
    return f"{low} to {high}" if float(low) <= float(high) else f"{ends[0]!r} to {ends[1]!r}"


def _significant(value: float, rounding: str = ROUND_CEILING) -> str:
    return f"{float(Context(prec=5, rounding=rounding).plus(Decimal(repr(value)))):.5g}"
