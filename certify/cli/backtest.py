"""`certify backtest`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from certify.base import limits
from certify.base.errors import InputError
from certify.cli.paths import require_not_inputs
from certify.cli.sample_options import column_options
from certify.cli.space_options import space_options

if TYPE_CHECKING:
    from certify.files.columns import Columns

_REQUIREMENTS = ("min_recall", "min_retention", "confidence")
_PLOTS = (".png", ".svg", ".pdf")


@click.command("backtest", short_help="Try every bound on your own labelled classes.")
@click.argument("data", nargs=-1, required=True)
@click.option("--labels", metavar="FILE", help="The class of each row, if DATA does not hold it.")
@click.option(
    "--shots",
    type=click.IntRange(1, limits.SUPPORT_ROWS),
    default=10,
    metavar="K",
    help="Examples in each support. [default: 10]",
)
@click.option(
    "--held-out",
    type=click.IntRange(0, limits.SAMPLE_ROWS),
    default=30,
    metavar="N",
    help="Further rows of the class that `check` is given. [default: 30]",
)
@click.option(
    "--classes", type=click.IntRange(1), metavar="N", help="Play a random N. [default: all]"
)
@click.option(
    "--repeats", type=click.IntRange(1), default=1, metavar="N", help="For each class. [default: 1]"
)
@space_options
@click.option("--min-recall", type=float, metavar="P", help="[default: as for check]")
@click.option("--min-retention", type=float, metavar="P", help="[default: as for check]")
@click.option("--confidence", type=float, metavar="P", help="[default: as for check]")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="[default: 0]")
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text")
@click.option("--plot", type=Path, metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
@column_options
def command(
    data: tuple[str, ...],
    labels: str | None,
    output: str,
    plot: Path | None,
    columns: "Columns",
    **options: Any,
) -> None:
    """Let each class of DATA play the new one: fit a corrector, check it, and compare every bound
    with the rate on rows that neither step saw.

    \b
    Example:
      certify backtest embeddings.npy --labels intents.txt --classes 30 --plot backtest.png
    """
    from certify.files.opening import open_rows, require_same_columns
    from certify.jobs.backtest import BacktestOptions, backtest
    from certify.jobs.settings import resolve
    from certify.render import backtest as render
    from certify.render.terminal import show
    from certify.training.spaces import SpaceOptions

    if plot is not None:
        if plot.suffix.lower() not in _PLOTS:
            raise InputError(f"{plot} names no format. End it in one of: {', '.join(_PLOTS)}.")
        require_not_inputs([plot], [data, labels])
    settings = resolve({key: options.pop(key) for key in _REQUIREMENTS})
    counts = {key: options.pop(key) for key in ("shots", "held_out", "classes", "repeats", "seed")}
    SpaceOptions(**options)  # refuse bad flags before any row is read
    design = BacktestOptions(
        **counts, space=options, requirements={key: settings[key] for key in _REQUIREMENTS}
    )
    rows = open_rows(data, "data", labels=labels, columns=columns)
    require_same_columns(rows)
    result = backtest(rows, design)
    if output == "json":
        click.echo(render.as_json(result))
    else:
        show(render.screen(result))
    if plot is not None:
        render.draw(result, plot)
