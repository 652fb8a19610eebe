"""The flags that `fit` and `check` share. Their names are those of the Python calls' arguments."""

from collections.abc import Callable, Iterable
from typing import Any

import click

from certify.base.errors import InputError
from certify.base.text import printable

_OPTIONS = (
    click.option("--legacy-labels", metavar="FILE", help="The true class of each legacy row."),
    click.option(
        "--legacy-predictions",
        metavar="FILE",
        help="The frozen classifier's prediction for each legacy row, for an error patch.",
    ),
    click.option(
        "--new", metavar="FILE", multiple=True, help="Held-out rows of the new class. Repeatable."
    ),
    click.option(
        "--new-labels", metavar="FILE", multiple=True, help="Their classes, if there are several."
    ),
    click.option("--min-recall", type=float, metavar="P", help="[default: 0.8]"),
    click.option("--min-retention", type=float, metavar="P", help="[default: 0.99]"),
    click.option("--confidence", type=float, metavar="P", help="[default: 0.95]"),
    click.option("--seed", type=int, default=0, show_default=True),
    click.option("--data-date", metavar="YYYY-MM-DD", help="When the rows were collected."),
    click.option("--encoder", metavar="NAME", help="Your name for what made the embeddings."),
    click.option("--classifier", metavar="NAME", help="Your name for the frozen classifier."),
)


def model_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def group_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """For rows whose own file has no column of groups."""
    new = click.option("--new-groups", metavar="FILE", multiple=True, help="Likewise for --new.")
    legacy = click.option(
        "--legacy-groups", metavar="FILE", help="The user or other group of each legacy row."
    )
    return legacy(new(command))


def only_one(flag: str, files: tuple[str, ...]) -> str | None:
    if len(files) > 1:
        raise InputError(f"{flag} is given {len(files)} times. Give one file for all the rows.")
    return files[0] if files else None


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        click.echo(f"Warning: {printable(warning)}", err=True)
