"""The flags that every command which reads samples shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Command = Callable[..., Any]


# Each fills the field of `Columns` that follows `table_`; a command has --features of its own.
_COLUMN_FLAGS = (
    click.option(
        "--label-column", "table_label", metavar="NAME", help="A table's column of true classes."
    ),
    click.option(
        "--prediction-column",
        "table_prediction",
        metavar="NAME",
        help="Its column of the classifier's predictions.",
    ),
    click.option(
        "--group-column",
        "table_group",
        metavar="NAME",
        help="Its column of the unit that was drawn independently, such as the user.",
    ),
    click.option(
        "--known-class",
        "table_classes",
        metavar="NAME",
        multiple=True,
        help="A class of its own, and no other's spelling. Repeatable; a message asks for it.",
    ),
    click.option(
        "--id-column",
        "table_ids",
        metavar="NAME",
        multiple=True,
        help="A column to ignore. Repeatable.",
    ),
    click.option(
        "--feature-column",
        "table_features",
        metavar="NAME",
        multiple=True,
        help="A column of features, or a pattern such as 'emb_*'. Repeatable. [default: the rest]",
    ),
    click.option(
        "--encoding",
        "table_encoding",
        metavar="NAME",
        help="That of the text files. [default: utf-8]",
    ),
    click.option(
        "--separator",
        "table_separator",
        metavar="CHAR",
        help="Between their cells, or `tab` or `space`.",
    ),
    click.option(
        "--decimal", "table_decimal", metavar="CHAR", help="Their decimal mark: a point or a comma."
    ),
    click.option(
        "--quoting",
        "table_quoting",
        type=click.Choice(["double", "backslash", "none"]),
        help="How they write a quote inside a cell.",
    ),
    click.option(
        "--header/--no-header",
        "table_header",
        default=None,
        help="Whether their first row is names.",
    ),
    click.option(
        "--skip-lines",
        "table_skip_lines",
        type=int,
        metavar="N",
        help="The lines above their table.",
    ),
)


def column_options(command: Command) -> Command:
    """Add the flags that describe a table. The command receives `columns: Columns`."""

    @wraps(command)
    def with_columns(*arguments: Any, **options: Any) -> Any:
        from certify.files.columns import Columns

        flags = [name for name in options if name.startswith("table_")]
        given = {name.removeprefix("table_"): options.pop(name) for name in flags}
        given["features"] = given["features"] or None
        return command(*arguments, columns=Columns(**given), **options)

    for flag in reversed(_COLUMN_FLAGS):
        flag(with_columns)
    return with_columns


def worker_options(command: Command) -> Command:
    """Add --jobs and --dask. The command receives `workers: Workers`."""

    @click.option("--jobs", type=int, metavar="N", help="Local threads. [default: one per core]")
    @click.option("--dask", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
    @wraps(command)
    def with_workers(*arguments: Any, jobs: int | None, dask: str | None, **options: Any) -> Any:
        from certify.base.workers import Workers

        return command(*arguments, workers=Workers(jobs, dask), **options)

    return with_workers
