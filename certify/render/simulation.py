"""A run of `certify simulate`, as tables and as a plot."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from certify.base.errors import InputError
from certify.base.text import rounded_down, rounded_up
from certify.base.workers import SHARED_STATE
from certify.files.atomic import replacing
from certify.paper.simulation import Finding, Run, WorldFindings
from certify.report.page import TextTable
from certify.report.terminal import Part, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = ("respected", "vacuous", "violated", "bound", "rate", "interval")
_SHOWN_VIOLATIONS = 5
_PLOT_METADATA = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
_COLOURS = {"corrected": "#0072b2", "sharp": "#009e73", "printed": "#999999", "violated": "#d55e00"}


def summary(run: Run, key: Callable[[WorldFindings, Finding], str]) -> list[tuple[str, ...]]:
    """A row for each key: its name, then COLUMNS, with the figures of its closest comparison."""
    groups = defaultdict(list)
    for outcome in run.outcomes:
        for comparison in outcome.comparisons:
            groups[key(outcome, comparison)].append(comparison)
    return [(name, *_cells(comparisons)) for name, comparisons in groups.items()]


def _cells(comparisons: list[Finding]) -> list[str]:
    counts = [f"{sum(c.status == status for c in comparisons):,}" for status in COLUMNS[:3]]
    tested = [c for c in comparisons if c.status != "vacuous"]
    if not tested:
        return [*counts, "", "", ""]
    # The closest call uses up the greatest share of the failures that its bound allows.
    closest = max(tested, key=lambda c: (1 - c.high) / max(1 - c.bound, 1e-12) + 1e-9 * c.bound)
    return [*counts, *_figures(closest)]


def _figures(comparison: Finding) -> tuple[str, str, str]:
    interval = f"{rounded_down(comparison.low, 3)}–{rounded_up(comparison.high, 3)}"
    return f"{comparison.bound:.3f}", f"{comparison.rate:.3f}", interval


def screen(run: Run) -> Iterator[Part]:
    yield styled(
        f"{len(run.outcomes):,} configurations × {run.episodes:,} episodes, seed {run.seed}. "
        f"The intervals are exact, and all hold together at {run.confidence:.1%}. "
        "Each row's bound and rate are those of its closest call."
    )
    rows = summary(run, lambda outcome, comparison: comparison.statement)
    rows += summary(run, lambda outcome, comparison: f"{outcome.configuration.kernel} kernel")
    yield from ("", TextTable(("Statement", *COLUMNS), rows), "")
    violations = [(o, c) for o in run.outcomes for c in o.comparisons if c.status == "violated"]
    violations.sort(key=lambda pair: pair[1].high - pair[1].bound)
    for outcome, comparison in violations[:_SHOWN_VIOLATIONS]:
        bound, rate, _ = _figures(comparison)
        yield styled(f"{comparison.statement} claims {bound}, got {rate}: {outcome.configuration}")
    if len(violations) > _SHOWN_VIOLATIONS:
        yield styled(f"and {len(violations) - _SHOWN_VIOLATIONS:,} more; --format json has all.")
    verdict = f"{run.violated:,} violated" if run.violated else "No violation"
    yield styled(
        f"{verdict}; {run.respected:,} respected; {run.vacuous:,} vacuous, and so not tested.",
        style="bold red" if run.violated else "bold green",
    )


def require_plot_path(path: Path) -> None:
    """Refuse before the episodes are run, not after."""
    if path.suffix.lower() not in _PLOT_METADATA or not path.parent.is_dir():
        raise InputError(
            f"Cannot plot to {path}. Name a .png, .svg or .pdf file in a folder that exists."
        )


def save_plot(figure: "Figure", path: Path) -> None:
    """The same figure gives the same bytes."""
    from matplotlib import rc_context

    suffix = path.suffix.lower()
    with SHARED_STATE, replacing(path) as file, rc_context({"svg.hashsalt": "certify"}):
        figure.savefig(file, format=suffix[1:], dpi=110, metadata=_PLOT_METADATA[suffix])


def write_plot(run: Run, path: Path) -> None:
    """Bound against rate; and the same as chances of failure, which spreads out those near 1."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 5.2), layout="constrained")
    chances, failures = figure.subplots(1, 2)
    floor = 0.3 / run.episodes
    tested = [c for o in run.outcomes for c in o.comparisons if c.status != "vacuous"]
    for group, colour in _COLOURS.items():
        own = [c for c in tested if (c.status if c.status == "violated" else c.family) == group]
        if own:
            values = np.array([(min(c.bound, 1), c.rate, c.low, c.high) for c in own]).T
            _points(chances, values, colour, f"{group} ({len(own):,})")
            _points(failures, np.maximum(1 - values, floor), colour, group)
    for axes, start in ((chances, 0.0), (failures, floor)):
        axes.plot([start, 1], [start, 1], color="black", linewidth=0.8, label="rate = bound")
    chances.set(xlabel="lower bound", ylabel="rate in the episodes, with its exact interval")
    chances.set_title("A sound bound lies on or above the line", fontsize=10)
    figure.legend(*chances.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    failures.set(xscale="log", yscale="log", xlabel="1 − bound")
    failures.set_ylabel(f"1 − rate (0 is drawn at {floor:.2g})")
    failures.set_title("As failures: a sound bound lies on or below the line", fontsize=10)
    figure.suptitle(
        f"{len(run.outcomes):,} configurations × {run.episodes:,} episodes "
        f"({run.vacuous:,} vacuous bounds are left out)"
    )
    save_plot(figure, path)


def _points(axes: "Axes", values: np.ndarray, colour: str, label: str) -> None:
    bounds, rates, one_end, other_end = values
    seen = (rates != one_end) & (rates != other_end)  # bars from "never failed" would hide the rest
    axes.vlines(bounds[seen], one_end[seen], other_end[seen], colour, alpha=0.15, linewidth=0.7)
    axes.scatter(bounds, rates, s=9, color=colour, alpha=0.7, linewidths=0, label=label)
