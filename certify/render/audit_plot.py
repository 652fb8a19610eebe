"""The plot of an audit's bounds as its labels came in."""

from functools import partial
from typing import TYPE_CHECKING

from certify.record.audit import Audit
from certify.render.report_plots import COLOURS, Plot, percent, plot

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def audit_plots(audit: Audit) -> list[Plot]:
    if not audit.outcomes:
        return []
    caption = (
        "Each bound holds at all of these looks at once. The net gain is shown to be enough where "
        "the lower one is above the dotted line."
    )
    return [plot("The net gain as labels came in", caption, partial(_bounds, audit))]


def _bounds(audit: Audit, axes: "Axes") -> None:
    counted = [look.counted for look in audit.looks]
    lower, upper = ([getattr(look, side) for look in audit.looks] for side in ("lower", "upper"))
    axes.fill_between(counted, lower, upper, color=COLOURS["legacy"], alpha=0.15, linewidth=0)
    axes.plot(counted, lower, "o-", markersize=2.5, color=COLOURS["legacy"], label="lower bound")
    axes.plot(counted, upper, color=COLOURS["quiet"], linewidth=1, label="upper bound")
    axes.axhline(audit.net_gain.required, color=COLOURS["new"], linestyle=":", label="required")
    axes.set(xlabel="changed rows counted", ylabel="net gain, of all traffic")
    axes.locator_params(axis="x", integer=True)
    axes.yaxis.set_major_formatter(percent)
