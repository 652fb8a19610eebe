"""Plots: the HTML page's, as inline SVG in the page's colours, and those that --plot saves."""

import io
import re
from functools import partial
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from certify.base.errors import InputError
from certify.base.text import printable
from certify.base.workers import SHARED_STATE
from certify.files.atomic import replacing
from certify.record.audit import AuditRecord
from certify.record.check import CheckRecord, Histogram
from certify.report.page import Plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILE_METADATA = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}
# Stand-ins, which become the variables of report.css.
COLOURS = {
    name: f"#0a0b{position:02}"
    for position, name in enumerate(("ink", "quiet", "rule", "legacy", "new", "refuted"))
}
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "font.size": 9,
    "text.parse_math": False,
    "text.color": COLOURS["ink"],
    "axes.labelcolor": COLOURS["quiet"],
    "axes.edgecolor": COLOURS["quiet"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": COLOURS["rule"],
    "grid.linewidth": 0.5,
    "xtick.color": COLOURS["quiet"],
    "ytick.color": COLOURS["quiet"],
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "lines.markersize": 4,
}


def measured(certificate: CheckRecord) -> list[Plot]:
    """The plots of the held-out rows, as far as the certificate has data for them."""
    found = []
    data = certificate.plots
    if data.scores:
        caption = "The corrector fires on the rows to the right of θ."
        if certificate.model.when_predicted is not None:
            caption = "The patch fires to the right of θ, but only on the prediction that it mends."
        if certificate.earlier_patches:
            caption = "The last patch fires on the rows to the right of θ."
        if certificate.model.theta is None:
            caption = "There is no θ yet; the corrector would fire on the rows to the right of it."
        found.append(Plot("Scores", caption, partial(_scores, data.scores, certificate)))
    if data.trade_off:
        caption = "Bounds for every θ at once, so lower than those for one θ."
        found.append(Plot("The certified trade-off", caption, partial(_trade_off, certificate)))
    return found


def of_the_paper(certificate: CheckRecord) -> list[Plot]:
    """Those of the paper's parameters and checks."""
    caption = "An estimate: each fitted line should clear the rows' dots."
    found = [
        Plot(f"Tails of the {side} rows", caption, partial(_tails, certificate, side))
        for side in dict.fromkeys(tail.side for tail in certificate.plots.tails)
    ]
    if certificate.monte_carlo:
        caption = "A dot well inside its bar would contradict the parameters."
        draw = partial(_monte_carlo, certificate)
        found.append(Plot("Monte Carlo against the bounds", caption, draw))
    return found


def _scores(scores: Histogram, certificate: CheckRecord, axes: "Axes") -> None:
    for side, counts in (("legacy", scores.legacy), ("new", scores.new)):
        if total := sum(counts):
            shares, colour = np.divide(counts, total), COLOURS[side]
            label = f"{side}, {total:,} rows"
            axes.stairs(shares, scores.edges, fill=True, color=colour, alpha=0.4, label=label)
            axes.stairs(shares, scores.edges, color=colour)
    _mark_theta(certificate, axes)
    axes.set(xlabel="score", ylabel="share of the class")
    axes.yaxis.set_major_formatter(percent)


def _trade_off(certificate: CheckRecord, axes: "Axes") -> None:
    points = certificate.plots.trade_off
    thetas = [point.theta for point in points]
    # Between two points only the worse bound is proved, hence steps and not slopes.
    for name, side, steps in (("recall", "new", "pre"), ("retention", "legacy", "post")):
        if any(bounds := [getattr(point, name) for point in points]):
            colour = COLOURS[side]
            axes.plot(thetas, bounds, "o-", drawstyle=f"steps-{steps}", color=colour, label=name)
            axes.axhline(getattr(certificate, name).required, color=colour, linestyle=":")
    axes.plot([], [], ":", color=COLOURS["quiet"], label="required")
    _mark_theta(certificate, axes)
    axes.set(xlabel="threshold", ylabel="lower bound")
    axes.yaxis.set_major_formatter(percent)


def _tails(certificate: CheckRecord, side: str, axes: "Axes") -> None:
    for tail in certificate.plots.tails:
        if tail.side == side:
            along_score = tail.direction == "deployed"
            colour = COLOURS[side if along_score else "quiet"]
            label = "along the score" if along_score else "along the widest direction"
            axes.plot(tail.s, tail.fitted, color=colour, label=label)
            seen = np.array(tail.empirical) > 0
            axes.plot(np.array(tail.s)[seen], np.array(tail.empirical)[seen], "o", color=colour)
    axes.set(xlabel="distance from the centre, in radii", ylabel="share beyond it", yscale="log")
    low = axes.get_ylim()[0]
    axes.set_ylim(min(low, 0.09), 1.2)
    axes.yaxis.set_major_formatter(percent)
    axes.minorticks_off()


def _monte_carlo(certificate: CheckRecord, axes: "Axes") -> None:
    checks = certificate.monte_carlo
    rows, bounds = range(len(checks)), [each.bound for each in checks]
    axes.barh(rows, bounds, 0.5, color=COLOURS["legacy"], alpha=0.4, label="lower bound")
    for violated, colour, label in ((False, "ink", "simulated"), (True, "refuted", "violated")):
        if at := [row for row in rows if (checks[row].status == "violated") == violated]:
            rates, marker = [checks[row].rate for row in at], "X" if violated else "o"
            axes.plot(rates, at, marker, markersize=6, color=COLOURS[colour], label=label)
    axes.set_yticks(rows, [printable(each.statement) for each in checks])
    axes.set(xlim=(-0.03, 1.03), ylim=(len(checks) - 0.5, -0.5), xlabel="probability")
    axes.xaxis.set_major_formatter(percent)


def _mark_theta(certificate: CheckRecord, axes: "Axes") -> None:
    if (theta := certificate.model.theta) is not None:
        label = f"{'' if certificate.model.deployed else 'trial '}θ = {theta:.4g}"
        axes.axvline(theta, color=COLOURS["ink"], linestyle="--", linewidth=1, label=label)


def percent(share: float, position: float) -> str:
    return f"{100 * share:.6g}%"


def svg(plot: Plot) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure

    file, (title, _, draw) = io.StringIO(), plot
    # The salt makes the ids the same in every run, and different in every plot.
    with style.context(["default", _STYLE, {"svg.hashsalt": title}]):
        figure = Figure(figsize=(5.2, 3.2), layout="constrained")
        draw(figure.add_subplot())
        figure.legend(loc="outside upper center", ncols=4)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(file, format="svg", transparent=True, metadata=metadata)
        width, height = 72 * figure.get_size_inches()
    content = file.getvalue().partition("<svg")[2].partition(">")[2]
    content = re.sub(r'<g id="\w[\w.]*"', "<g", content)  # they would repeat from plot to plot
    for name, colour in COLOURS.items():
        content = content.replace(colour, f"var(--{name})")
    return (
        f'<svg role="img" aria-label="{escape(title)}" viewBox="0 0 {width:g} {height:g}">{content}'
    )


def audit_plots(audit: AuditRecord) -> list[Plot]:
    if not audit.outcomes:
        return []
    caption = (
        "Each bound holds at all of these looks at once. The net gain is shown to be enough where "
        "the lower one is above the dotted line."
    )
    return [Plot("The net gain as labels came in", caption, partial(_audit_bounds, audit))]


def _audit_bounds(audit: AuditRecord, axes: "Axes") -> None:
    counted = [look.counted for look in audit.looks]
    lower, upper = ([getattr(look, side) for look in audit.looks] for side in ("lower", "upper"))
    axes.fill_between(counted, lower, upper, color=COLOURS["legacy"], alpha=0.15, linewidth=0)
    axes.plot(counted, lower, "o-", markersize=2.5, color=COLOURS["legacy"], label="lower bound")
    axes.plot(counted, upper, color=COLOURS["quiet"], linewidth=1, label="upper bound")
    axes.axhline(audit.net_gain.required, color=COLOURS["new"], linestyle=":", label="required")
    axes.set(xlabel="changed rows counted", ylabel="net gain, of all traffic")
    axes.locator_params(axis="x", integer=True)
    axes.yaxis.set_major_formatter(percent)


def require_plot_path(path: str | None) -> None:
    """Refuse before the work is done, not after."""
    if path and Path(path).suffix.lower() not in _FILE_METADATA:
        raise InputError(f"Cannot plot to {path}. Name a .png, .svg or .pdf file.")


def save_plot(figure: Any, path: Path) -> None:
    """The same figure gives the same bytes."""
    from matplotlib import rc_context

    suffix = path.suffix.lower()
    with SHARED_STATE, replacing(path) as file, rc_context({"svg.hashsalt": "certify"}):
        figure.savefig(file, format=suffix[1:], dpi=110, metadata=_FILE_METADATA[suffix])
