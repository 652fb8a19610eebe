"""The commands that study the paper's bounds, and plan what to label."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from pathlib import Path
from typing import Any

import click

from certify.base import limits
from certify.base.errors import InputError, require_probability
from certify.cli.command import TABLES, WORKERS, command, warn
from certify.jobs.options import DEFAULTS, SPACE, Option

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
    from certify.jobs import plan as job
    from certify.jobs.samples import Given, open_samples
    from certify.jobs.settings import require_count, resolve
    from certify.models.model import load
    from certify.record.check import Settings

    old, new = (Given(given.get(role), given.get(f"{role}_labels")) for role in ("legacy", "new"))
    pilot = None
    if model is not None:
        pilot = load(model)
        rows = open_samples([pilot], old, new, given["columns"])
        pilot = replace(pilot, legacy=rows.legacy, new=rows.new[0])
    elif old.keys("legacy") or new.keys("new"):
        raise InputError("Rows can be scored only by a model. Give MODEL, or leave the files out.")
    settings = Settings(
        **resolve({name: given.get(name) for name in DEFAULTS}, [pilot] if pilot else []),
        independent_rows="independent_rows" in given,
        episodes=0,
        seed=require_count("seed", given["seed"]),
    )
    with naming_zero_rows(*((pilot.legacy, pilot.new) if pilot else ())):
        result = job.plan(
            pilot,
            settings,
            given["workers"],
            chance=require_probability("--chance", given["chance"]),
            expected_recall=_rate("--expected-recall", given.get("expected_recall")),
            expected_retention=_rate("--expected-retention", given.get("expected_retention")),
            examples=given.get("examples"),
        )
    warn(result.warnings)
    _print(result, format, job.screen(result))


def _print(result: Any, format: str, screen: Iterable[Any]) -> None:
    import msgspec

    from certify.report.terminal import show

    if format == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(result)))
    else:
        show(screen)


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
    from certify.jobs import backtest as job
    from certify.jobs.settings import require_count
    from certify.report.plots import require_plot_path
    from certify.training.space import SpaceOptions

    require_plot_path(plot)
    require_count("seed", given["seed"])
    SpaceOptions(**_among(given, SPACE))  # refuse bad flags before any row is read
    rows = open_rows(data, "data", labels=given.get("labels"), columns=given["columns"])
    require_same_columns(rows)
    counts = _among(given, ("shots", "held_out", "classes", "repeats", "seed"))
    result = job.backtest(rows, _among(given, (*SPACE, *DEFAULTS)), **counts)
    _print(result, format, job.screen(result))
    if plot:
        job.write_plot(result, Path(plot))


def _among(given: dict[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    return {key: given[key] for key in keys if key in given}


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
    from certify.bounds.comparison import compare
    from certify.jobs import bounds as job

    question = job.question_of(given)
    forms = compare(question, digits)
    fields = {name: job.as_fields(form) for name, form in forms.items()}
    _print(fields, format, job.screen(question, forms))
    if format == "text":
        click.echo(job.in_full(forms))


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
    from certify.jobs import simulate as job
    from certify.paper.worlds import configurations
    from certify.report.plots import require_plot_path

    require_plot_path(plot)
    chosen = configurations(given["grid"], given.get("distribution", ()), given.get("kernel", ()))
    run = job.simulate(chosen, episodes, seed, given["workers"], printed="printed" in given)
    _print(run, format, job.screen(run))
    if plot:
        job.write_plot(run, Path(plot))
    return VIOLATED if run.violated else 0


COMMANDS = (plan, backtest, bounds, simulate)
