"""The flags that every command which reads samples shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

Command = Callable[..., Any]


def column_options(command: Command) -> Command:
    """Add the flags that name a table's columns. The command receives `columns: Columns`."""

    @click.option("--label-column", metavar="NAME", help="A table's column of true classes.")
    @click.option(
        "--prediction-column", metavar="NAME", help="Its column of the classifier's predictions."
    )
    @click.option(
        "--id-column", metavar="NAME", multiple=True, help="A column to ignore. Repeatable."
    )
    @click.option(
        "--feature-column",
        metavar="NAME",
        multiple=True,
        help="A column of features, or a pattern such as 'emb_*'. Repeatable. [default: the rest]",
    )
    @wraps(command)
    def with_columns(
        *arguments: Any,
        label_column: str | None,
        prediction_column: str | None,
        id_column: tuple[str, ...],
        feature_column: tuple[str, ...],
        **options: Any,
    ) -> Any:
        from certify.files.columns import Columns

        columns = Columns(label_column, prediction_column, id_column, feature_column or None)
        return command(*arguments, columns=columns, **options)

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
