"""`certify sample`, and the flags that it shares with `certify audit`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from certify.base.text import printable
from certify.cli.model_options import warn
from certify.cli.paths import require_not_inputs
from certify.cli.sample_options import column_options, worker_options

_OPTIONS = (
    click.argument("models", metavar="[MODEL]...", nargs=-1),
    click.option(
        "--log",
        metavar="FILE",
        multiple=True,
        required=True,
        help="Unlabelled traffic: a file, a folder or a pattern. Repeatable.",
    ),
    click.option(
        "--candidate-column",
        metavar="NAME",
        help="In place of MODEL: the new predictions, to compare with --prediction-column.",
    ),
    click.option(
        "--answers", metavar="SHEET", multiple=True, help="A sheet that came back. Repeatable."
    ),
    click.option(
        "--show",
        metavar="NAME",
        multiple=True,
        help="A column for the labeller to see. Repeatable. [default: the text columns]",
    ),
    click.option(
        "--text-column",
        metavar="NAME",
        multiple=True,
        help="Rows that agree in all of these are asked once. [default: all but ids and times]",
    ),
    click.option(
        "--independent-rows",
        is_flag=True,
        help="Each row is a draw of its own, even where a user or a message repeats.",
    ),
)


def log_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command("sample", short_help="Write a sheet of the rows that a change alters, to label.")
@log_options
@click.option("--rows", type=int, default=30, show_default=True, help="Lines on the sheet.")
@click.option(
    "-o", "--output", metavar="SHEET", type=click.Path(path_type=Path), required=True, help="A CSV."
)
@column_options
@worker_options
def command(models: tuple[str, ...], output: Path, **options: Any) -> None:
    """Write the next rows of the log that need a label, in the order in which to label them.

    The change is MODEL (several are a stack), or else the step from --prediction-column to
    --candidate-column. Fill in the sheet from the top, and give it to `certify audit`.
    """
    from certify.jobs.audit.audit import sample

    require_not_inputs([output], [models, options["log"], options["answers"]])
    sheet = sample(models, output=output, **options)
    warn(sheet.warnings)
    click.echo(f"Wrote {len(sheet):,} row{'s' * (len(sheet) != 1)} to {printable(output)}.")
    for note in sheet.notes:
        click.echo(note)
    if len(sheet):
        click.echo(
            "From the top, write yes or no under `correct`, or the true class under `label`.\n"
            "Then run `certify audit` with the same arguments, and each sheet as --answers."
        )
