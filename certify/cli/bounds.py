"""`certify bounds`: the theorem's three forms, from numbers alone."""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import click

from certify.base import limits
from certify.base.errors import InputError

if TYPE_CHECKING:
    from certify.bounds.cap import Cap

SMALLEST, LARGEST = Decimal("1e-300"), Decimal("1e300")


class _Exact(click.ParamType):
    """A decimal, read exactly: as a float, 0.1 would spoil all but 16 of the digits asked for."""

    name = "number"

    def __init__(self, wanted: str, allows: Callable[[Decimal], bool]) -> None:
        self.wanted, self.allows = wanted, allows

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            number = Decimal(value)
        except InvalidOperation:
            number = Decimal("NaN")
        if not (number.is_finite() and self.allows(number)):
            self.fail(f"{value!r} is not {self.wanted}.", param, ctx)
        if number and not SMALLEST <= number.copy_abs() <= LARGEST:
            self.fail(f"{value!r} is not between 1e-300 and 1e300 in size.", param, ctx)
        return Fraction(number)


REAL = _Exact("a finite number", lambda x: True)
LENGTH = _Exact("a length above 0", lambda x: x > 0)
DISTANCE = _Exact("a distance of 0 or more", lambda x: x >= 0)
EXPONENT = _Exact("an exponent above 0 and at most 1e12", lambda x: 0 < x <= 10**12)
CONSTANT = _Exact("at least 1, as it is for every distribution", lambda x: x >= 1)
SHARE = _Exact("a share above 0 and below 1. Write 95% as 0.95", lambda x: 0 < x < 1)


@click.command(
    short_help="Theorem 2 as printed, corrected and sharpened.",
    context_settings={"show_default": True},
)
@click.option(
    "--shots", type=click.IntRange(1, limits.SUPPORT_ROWS), required=True, help="k, the examples."
)
@click.option("--mean-norm", type=LENGTH, required=True, help="D, from the origin to their mean.")
@click.option("--theta", type=REAL, required=True, help="The threshold.")
@click.option("--r-x", type=LENGTH, required=True, help="The radius of legacy traffic.")
@click.option("--r-y", type=LENGTH, required=True, help="The radius of the new class.")
@click.option("--alpha", type=EXPONENT, help="The exponent of both sides: an effective dimension.")
@click.option("--alpha-x", type=EXPONENT, help="Replaces --alpha for legacy traffic.")
@click.option("--alpha-y", type=EXPONENT, help="Replaces --alpha for the new class.")
@click.option("--C-x", type=CONSTANT, default="1", help="The volume constant of legacy traffic.")
@click.option("--C-y", type=CONSTANT, default="1", help="The volume constant of the new class.")
@click.option("--A-x", type=CONSTANT, default="1", help="Legacy density, at most, over uniform.")
@click.option("--A-y", type=CONSTANT, default="1", help="The new class's, likewise.")
@click.option("--b-x", type=DISTANCE, default="0", help="From the origin to the legacy centre.")
@click.option("--linear", is_flag=True, help="The kernel is linear, and alpha is the dimension.")
@click.option("--confidence", type=SHARE, help="Over the draw of the examples.  [default: 0.95]")
@click.option("--delta", type=SHARE, help="The paper's δ. It sets the confidence of every form.")
@click.option("--min-recall", type=SHARE, default="0.8", help="The goal for the best threshold.")
@click.option("--min-retention", type=SHARE, default="0.99", help="Likewise.")
@click.option("--digits", type=click.IntRange(1, limits.DIGITS), default=50, help="Of each result.")
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text")
def command(digits: int, output: str, **given: Any) -> None:
    """Theorem 2 as printed, corrected and sharpened, from numbers alone.

    \b
    Example:
      certify bounds --shots 10 --mean-norm 1 --theta 0.25 --r-x 1 --r-y 1 --alpha 200
    """
    from certify.bounds.comparison import Question, compare
    from certify.render.bounds import as_json, show

    confidence, delta = given["confidence"], given["delta"]
    if confidence is not None and delta is not None:
        raise InputError("--confidence and --delta each fix the other. Give only one of them.")
    setting = Question(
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
    comparison = compare(setting, digits)
    if output == "json":
        click.echo(as_json(comparison))
    else:
        show(setting, comparison)


def _cap(side: str, given: dict[str, Any]) -> "Cap":
    from certify.bounds.cap import Cap

    alpha, constant = given[f"alpha_{side}"] or given["alpha"], given[f"c_{side}"]
    if alpha is None:
        raise InputError(f"The exponent is missing. Give --alpha, or --alpha-{side}.")
    if given["linear"] and (alpha.denominator != 1 or alpha > limits.FEATURES):
        raise InputError(
            f"With --linear, alpha is the dimension, but {float(alpha):.15g} is not a whole number "
            f"up to {limits.FEATURES:,}. Give the dimension, or leave out --linear."
        )
    if given["linear"] and constant != 1:
        raise InputError(
            f"--C-{side} is {float(constant):.15g}, but a linear kernel has C = 1. "
            f"Leave out --C-{side} or --linear."
        )
    return Cap(given[f"r_{side}"], alpha, constant, given[f"a_{side}"], given["linear"])
