"""`certify simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from certify.cli.paths import require_not_inputs
from certify.cli.sample_options import worker_options

if TYPE_CHECKING:
    from certify.base.workers import Workers

VIOLATED = 1


@click.command("simulate")
@click.option(
    "--episodes", default=2000, show_default=True, metavar="N", help="For each configuration."
)
@click.option(
    "--distribution",
    "distributions",
    type=click.Choice(["ball", "half-ball", "cap", "cube"], case_sensitive=False),
    multiple=True,
    help="Repeatable. [default: all]",
)
@click.option(
    "--kernel",
    "kernels",
    type=click.Choice(
        ["linear", "cosine", "polynomial", "gaussian", "laplacian"], case_sensitive=False
    ),
    multiple=True,
    help="Repeatable. [default: all]",
)
@click.option(
    "--grid",
    type=click.Choice(["quick", "full"]),
    default="quick",
    show_default=True,
    help="3 or 20 pairs of dimension and shots.",
)
@click.option(
    "--printed", is_flag=True, help="Test the paper's formulas as printed too. They fail."
)
@click.option("--seed", default=0, show_default=True)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text")
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Plot bound against rate to a .png, .svg or .pdf file.",
)
@worker_options
def command(
    episodes: int,
    distributions: tuple[str, ...],
    kernels: tuple[str, ...],
    grid: str,
    printed: bool,
    seed: int,
    form: str,
    plot: Path | None,
    workers: "Workers",
) -> None:
    """Test every bound against distributions whose truth is known.

    Exits with 1 if a bound lies above the exact interval for its rate, and with 0 otherwise.
    """
    import msgspec

    from certify.base.progress import progress
    from certify.paper.simulation import simulate
    from certify.paper.worlds import configurations
    from certify.render.simulation import print_run, require_plot_path, write_plot

    if plot:
        require_plot_path(plot)
        require_not_inputs([plot], [])
    chosen = configurations(grid, distributions, kernels)
    with progress("Simulating", episodes * len(chosen)) as advance:
        run = simulate(chosen, episodes, seed, workers, printed=printed, advance=advance)
    if form == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(run)))
    else:
        print_run(run)
    if plot:
        write_plot(run, plot)
    if run.violated:
        raise click.exceptions.Exit(VIOLATED)
