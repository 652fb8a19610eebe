"""The numbers behind a report's plots."""

from fractions import Fraction

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import error_budget
from certify.jobs.check.legacy_rows import LegacyRows
from certify.jobs.check.new_rows import NewRows
from certify.jobs.check.tradeoff import trade_off
from certify.paper.study import Study
from certify.record.certificate import Histogram, Plots
from certify.record.parts import TradePoint
from certify.record.settings import Settings

_BINS = 40


def plot_data(
    legacy: LegacyRows, new: NewRows, theory: Study, settings: Settings, *, trade: bool
) -> Plots:
    """With `trade`, θ alone decides both rates, so the trade between them is tabulated."""
    eta = error_budget(settings.confidence)
    points = trade_between(legacy, new, eta) if trade and len(legacy.scores) else ()
    scores = _histogram(legacy.scores, new.scores)
    return Plots(scores=scores, trade_off=points, tails=theory.tails)


def trade_between(legacy: LegacyRows, new: NewRows, eta: Fraction) -> tuple[TradePoint, ...]:
    repeats = legacy.ledger.repeats[: len(legacy.scores)]  # without a θ, no row was scored
    points = trade_off(
        legacy.scores[~repeats] if repeats.any() else legacy.scores,  # they may be very many
        new.scores[~new.repeats],
        eta,
        legacy_repeats=legacy.scores[repeats],
        new_repeats=new.scores[new.repeats],
    )
    return tuple(points)


def _histogram(legacy: Floats, new: Floats) -> Histogram | None:
    ends = [float(end) for side in (legacy, new) if len(side) for end in (side.min(), side.max())]
    if not ends or not 0 < max(ends) - min(ends) < np.inf:
        return None
    edges = np.linspace(min(ends), max(ends), _BINS + 1)
    counts = [tuple(np.histogram(side, edges)[0].tolist()) for side in (legacy, new)]
    return Histogram(edges=tuple(edges.tolist()), legacy=counts[0], new=counts[1])
