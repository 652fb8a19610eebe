"""Every statement over the full grid of distributions with known truth."""

from pathlib import Path

from common import table, write_report

from certify.base.workers import Workers
from certify.jobs.simulate import COLUMNS, simulate, summary, write_plot
from certify.paper.worlds import configurations

EPISODES = 27_000


def main():
    run = simulate(configurations("full"), EPISODES, 0, Workers(), printed=True)
    write_plot(run, Path(__file__).with_suffix(".png"))
    total = EPISODES * len(run.outcomes)

    def grouped(title, key):
        return table([title, *COLUMNS], summary(run, key))

    write_report(
        __file__,
        "# The bounds against known truth",
        f"`python reports/simulation.py`, which is `certify simulate --grid full --printed "
        f"--episodes {EPISODES}`: {total:,} episodes over {len(run.outcomes)} configurations. "
        "They cross five kernels, four distributions, n from 3 to 1,000 (to 200 for the cube) and "
        "k from 1 to 20; the radius, separation, origin and η vary along the grid. "
        "[The method](../docs/paper.md#simulations-against-known-truth).",
        f"The intervals are Clopper–Pearson, and all hold together at {run.confidence:.1%}. A "
        "bound is violated if it lies above its interval. Each row counts comparisons, and gives "
        "the bound, rate and interval of its closest call, or of its worst violation.",
        grouped("formulas", lambda outcome, comparison: comparison.family),
        "![Bound against rate](simulation.png)",
        "## By statement",
        grouped("statement", lambda outcome, comparison: comparison.statement),
        "The exact cap, and the sharp retention that rests on it, are attained by the linear "
        "kernel's distributions, so their rates fall on either side of the bound by chance.",
    )


if __name__ == "__main__":
    main()
