"""The commands that study the paper's bounds, and plan what to label."""

from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from certify.base import limits
from certify.base.errors import InputError, require_probability
from certify.cli.command import TABLES, WORKERS, command, warn
from certify.jobs.options import DEFAULTS, SPACE, Option

if TYPE_CHECKING:
    from certify.bounds.cap import Cap

SMALLEST, LARGEST = Decimal("1e-300"), Decimal("1e300")
VIOLATED = 1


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


@command(
    "Work out the rows and shots that a requirement needs.",
    "[MODEL] min_recall min_retention expected_recall expected_retention examples",
    f"confidence chance legacy legacy_labels new new_labels independent_rows seed format {TABLES} "
    f"{WORKERS}",
    chance=Option("P", "The chance of passing that each claim should have.", float, 0.9),
    expected_recall=Option("P", "The true recall to plan for.", float),
    expected_retention=Option("P", "The true retention to plan for.", float),
    examples=Option(
        "N", "Advise how many of N examples to hold out.", click.IntRange(1, limits.SAMPLE_ROWS)
    ),
)
def plan(format: str, model: str | None = None, **given: Any) -> None:
    """Before labelling more: the held-out rows, legacy rows and shots that a requirement needs.

    With MODEL, its rows serve as a pilot study, and give the certified trade between recall and
    retention as θ moves.

    \b
    Examples:
      certify plan --min-recall 0.9 --expected-recall 0.97
      certify plan model.npz
    """
    from certify.files.rows import naming_zero_rows
    from certify.jobs.plan import Goal, plan_from_model, plan_from_numbers
    from certify.jobs.samples import Given, open_samples
    from certify.jobs.settings import require_count, resolve
    from certify.models.model import load
    from certify.record.check import Settings
    from certify.render.plan import screen

    old, new = (Given(given.get(role), given.get(f"{role}_labels")) for role in ("legacy", "new"))
    if model is None and (old.keys("legacy") or new.keys("new")):
        raise InputError("Rows can be scored only by a model. Give MODEL, or leave the files out.")
    models = [] if model is None else [load(model)]
    if models:
        rows = open_samples(models, old, new, given["columns"], given["workers"])
        warn(note for each in (rows.legacy, *rows.new) if each for note in each.notes)
        models = [replace(models[0], legacy=rows.legacy, new=rows.new[0])]
    goal = Goal(
        settings=Settings(
            **resolve({name: given.get(name) for name in DEFAULTS}, models),
            independent_rows="independent_rows" in given,
            episodes=0,
            seed=require_count("seed", given["seed"]),
        ),
        chance=require_probability("--chance", given["chance"]),
        expected_recall=_rate("--expected-recall", given.get("expected_recall")),
        expected_retention=_rate("--expected-retention", given.get("expected_retention")),
        examples=given.get("examples"),
    )
    if models:
        with naming_zero_rows(models[0].legacy, models[0].new):
            result = plan_from_model(goal, models[0], given["workers"])
    else:
        result = plan_from_numbers(goal)
    warn(result.warnings)
    _print(result, format, screen)


def _print(result: Any, format: str, screen: Callable[[Any], Any]) -> None:
    import msgspec

    from certify.report.terminal import show

    if format == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        show(screen(result))


def _rate(flag: str, value: float | None) -> float | None:
    if value is None or 0 <= value <= 1:
        return value
    raise InputError(f"{flag} is {value!r}, but must be a share from 0 to 1. Write 95% as 0.95.")


@command(
    "Try every bound on your own labelled classes.",
    "DATA... labels shots classes plot",
    f"held_out repeats {' '.join([*DEFAULTS, *SPACE])} seed format {TABLES}",
    labels=Option("FILE", "The class of each row, if DATA does not hold it."),
    shots=Option("K", "Examples in each support.", click.IntRange(1, limits.SUPPORT_ROWS), 10),
    held_out=Option(
        "N", "Further rows of the class, for `check`.", click.IntRange(0, limits.SAMPLE_ROWS), 30
    ),
    classes=Option("N", "Play a random N of the classes.", click.IntRange(1), unset="all"),
    repeats=Option("N", "How often each class plays.", click.IntRange(1), 1),
)
def backtest(data: tuple[str, ...], format: str, plot: str | None = None, **given: Any) -> None:
    """Let each class of DATA play the new one: fit a corrector, check it, and compare every bound
    with the rate on rows that neither step saw.

    \b
    Example:
      certify backtest embeddings.npy --labels intents.txt --classes 30 --plot backtest.png
    """
    from certify.files.opening import open_rows, require_same_columns
    from certify.jobs.backtest import BacktestOptions, backtest
    from certify.jobs.settings import require_count
    from certify.render import backtest as render
    from certify.render.simulation import require_plot_path
    from certify.training.space import SpaceOptions

    if plot:
        require_plot_path(Path(plot))
    space = {key: given[key] for key in SPACE if key in given}
    SpaceOptions(**space)  # refuse bad flags before any row is read
    counts: dict[str, Any] = {k: given.get(k) for k in ("shots", "held_out", "classes", "repeats")}
    design = BacktestOptions(
        **counts,
        seed=require_count("seed", given["seed"]),
        space=space,
        requirements={key: given.get(key) for key in DEFAULTS},
    )
    rows = open_rows(data, "data", labels=given.get("labels"), columns=given["columns"])
    require_same_columns(rows)
    warn(rows.notes)
    result = backtest(rows, design)
    _print(result, format, render.screen)
    if plot:
        render.draw(result, Path(plot))


@command(
    "Theorem 2 as printed, corrected and sharpened.",
    "shots! mean_norm! theta! r_x! r_y! alpha",
    "alpha_x alpha_y C_x C_y A_x A_y b_x linear delta digits confidence min_recall min_retention "
    "format",
    shots=Option("K", "The number of examples.", click.IntRange(1, limits.SUPPORT_ROWS)),
    mean_norm=Option("D", "The distance from the origin to their mean.", LENGTH),
    theta=Option("X", "The threshold.", REAL),
    r_x=Option("X", "The radius of legacy traffic.", LENGTH),
    r_y=Option("X", "The radius of the new class.", LENGTH),
    alpha=Option("X", "The exponent of both sides: an effective dimension.", EXPONENT),
    alpha_x=Option("X", "Replaces --alpha for legacy traffic.", EXPONENT),
    alpha_y=Option("X", "Replaces --alpha for the new class.", EXPONENT),
    C_x=Option("X", "The volume constant of legacy traffic.", CONSTANT, "1"),
    C_y=Option("X", "The volume constant of the new class.", CONSTANT, "1"),
    A_x=Option("X", "Legacy density, at most, over uniform.", CONSTANT, "1"),
    A_y=Option("X", "The new class's density, at most, over uniform.", CONSTANT, "1"),
    b_x=Option("X", "The distance from the origin to the legacy centre.", DISTANCE, "0"),
    linear=Option("", "The kernel is linear, and alpha is the dimension."),
    confidence=Option("P", "Over the draw of the examples.", SHARE, unset=0.95),
    delta=Option("P", "The paper's δ. It sets the confidence of every form.", SHARE),
    min_recall=Option("P", "The recall that the best threshold aims at.", SHARE, "0.8"),
    min_retention=Option("P", "The retention that it aims at.", SHARE, "0.99"),
    digits=Option("N", "Of each result.", click.IntRange(1, limits.DIGITS), 50),
)
def bounds(digits: int, format: str, **given: Any) -> None:
    """Theorem 2 as printed, corrected and sharpened, from numbers alone.

    \b
    Example:
      certify bounds --shots 10 --mean-norm 1 --theta 0.25 --r-x 1 --r-y 1 --alpha 200
    """
    from certify.bounds.comparison import Question, compare
    from certify.render.bounds import as_json, show

    confidence, delta = given.get("confidence"), given.get("delta")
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
    if format == "json":
        click.echo(as_json(comparison))
    else:
        show(setting, comparison)


def _cap(side: str, given: dict[str, Any]) -> "Cap":
    from certify.bounds.cap import Cap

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


_SHAPES = ("ball", "half-ball", "cap", "cube")
_KERNELS = ("linear", "cosine", "polynomial", "gaussian", "laplacian")


@command(
    "Test every bound on distributions whose truth is known.",
    "episodes distribution kernel grid printed plot",
    f"seed format {WORKERS}",
    distribution=Option("NAME", "Of the rows.", _SHAPES, many=True, unset="all"),
    kernel=Option("NAME", "Of the corrector.", _KERNELS, many=True, unset="all"),
    grid=Option("NAME", "3 or 20 pairs of dimension and shots.", ("quick", "full"), "quick"),
    printed=Option("", "Test the paper's formulas as printed too. They fail."),
)
def simulate(episodes: int, seed: int, format: str, plot: str | None = None, **given: Any) -> int:
    """Test every bound against distributions whose truth is known, with --episodes for each.

    Exits with 1 if a bound lies above the exact interval for its rate, and with 0 otherwise.
    """
    from certify.base.workers import progress
    from certify.paper.simulation import simulate
    from certify.paper.worlds import configurations
    from certify.render.simulation import require_plot_path, screen, write_plot

    if plot:
        require_plot_path(Path(plot))
    chosen = configurations(given["grid"], given.get("distribution", ()), given.get("kernel", ()))
    with progress("Simulating", episodes * len(chosen)) as advance:
        printed = "printed" in given
        run = simulate(chosen, episodes, seed, given["workers"], printed=printed, advance=advance)
    _print(run, format, screen)
    if plot:
        write_plot(run, Path(plot))
    return VIOLATED if run.violated else 0


COMMANDS = (plan, backtest, bounds, simulate)
