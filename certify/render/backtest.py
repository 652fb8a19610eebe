"""A backtest as a table or a plot."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from certify.base.text import rounded_down
from certify.jobs.backtest import Backtest, BoundRecord
from certify.render.simulation import save_plot
from certify.report.page import TextTable
from certify.report.terminal import Part, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = ("too high", "clearly high", "passed", "wrongly", "clearly wrong")
_KEY = (
    "Too high: above the rate on unseen rows. Passed: met the requirement; wrongly, if the unseen "
    "rows did not. Those rows are a sample too, and often fall just under a tight bound, so "
    "'clearly' counts only gaps that are significant at 5%."
)
_RIGHT, _CLOSE, _WRONG = "#0072b2", "#e69f00", "#b2182b"


def screen(result: Backtest) -> Iterator[Part]:
    yield styled(_title(result), "bold")
    if result.grouped:
        yield styled("Counts are of groups: each has equal weight, and one role in a trial.", "dim")
    if result.small_classes:
        yield styled(f"Too small to play the new class: {result.small_classes:,} more.", "dim")
    for claim in ("recall", "retention"):
        required, median = (getattr(result, f"{key}_{claim}") for key in ("min", "median"))
        summaries = [each for each in result.bounds if each.claim == claim]
        notes = (
            f"The median {claim} on unseen rows is {median:.4f}.",
            *(f"{each.bound} was unavailable: {each.reason}" for each in summaries if each.reason),
        )
        header = (f"{claim.capitalize()} ≥ {required}", "rests on", "trials", "median", *_COLUMNS)
        yield from ("", TextTable(header, [_row(each) for each in summaries], notes))
    yield from ("", styled(_KEY, "dim"))


def draw(result: Backtest, path: Path) -> None:
    """One panel for each bound that was available: its value against the unseen rate."""
    from matplotlib.figure import Figure

    shown = [
        [each for each in result.bounds if each.claim == claim and each.trials]
        for claim in ("recall", "retention")
    ]
    shown = [row for row in shown if row]
    columns = max(map(len, shown))
    figure = Figure(figsize=(max(7, 3.1 * columns), 3.2 * len(shown) + 0.7), layout="constrained")
    for row, summaries in enumerate(shown):
        for column, summary in enumerate(summaries, 1):
            axes = figure.add_subplot(len(shown), columns, row * columns + column)
            _panel(axes, result, summary)
    figure.suptitle(_title(result), fontsize=11)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_plot(figure, path)


def _panel(axes: "Axes", result: Backtest, summary: BoundRecord) -> None:
    outcomes = [getattr(trial, summary.claim) for trial in result.trials]
    groups: dict[str, list[tuple[float, float]]] = {_RIGHT: [], _CLOSE: [], _WRONG: []}
    for each in outcomes:
        if (lower := each.bounds.get(summary.bound)) is not None:
            colour = _WRONG if lower > each.upper else _CLOSE if lower > each.rate else _RIGHT
            groups[colour].append((each.rate, lower))
    words = ("held", "too high", "clearly too high")
    for (colour, points), label, marker in zip(groups.items(), words, "o^X", strict=True):
        rates, bounds = [point[0] for point in points], [point[1] for point in points]
        axes.scatter(rates, bounds, 18, colour, marker=marker, alpha=0.7, lw=0, label=label)
    required = getattr(result, f"min_{summary.claim}")
    axes.axhline(required, color="0.5", lw=0.8, ls="--", label="requirement")
    axes.axvline(required, color="0.5", lw=0.8, ls="--")
    axes.axline((required, required), slope=1, color="0.2", lw=0.8, label="bound = rate")
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.set_ylim(min(left, bottom), max(right, top))  # so that the whole diagonal shows
    axes.set_title(f"{summary.bound} ({summary.basis})", fontsize=10)
    axes.set(xlabel=f"{summary.claim} on unseen rows", ylabel="lower bound")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def _title(result: Backtest) -> str:
    return (
        f"Classes: {result.classes:,}, trials: {len(result.trials):,}, examples: {result.shots:,}, "
        f"held out: {result.held_out:,}, confidence: {result.confidence}"
    )


def _row(summary: BoundRecord) -> tuple[str, ...]:
    start = (summary.bound, summary.basis, f"{summary.trials:,}")
    if summary.median is None:
        return (*start, *["–"] * 6)
    counts = (
        summary.exceeded,
        summary.exceeded_clearly,
        summary.passed,
        summary.passed_wrongly,
        summary.passed_clearly_wrongly,
    )
    return (*start, rounded_down(summary.median), *(f"{n / summary.trials:.1%}" for n in counts))
