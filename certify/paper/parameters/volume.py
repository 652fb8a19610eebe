"""The paper's own reading of Assumptions 1–3, in volumes. See docs/paper.md and its proof note."""

import math
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.paper.parameters.domain import Domain, require_inside
from certify.paper.parameters.volume_balls import FeatureBall, ball_around, is_linear
from certify.paper.parameters.volume_chart import Chart
from certify.paper.parameters.volume_density import log_peak, why_no_density
from certify.paper.parameters.volume_growth import Growth, growth_of
from certify.paper.parameters.volume_origin import distance_from_origin
from certify.paper.parameters.volume_sampling import Interval
from certify.record.paper import VolumeReading
from certify.record.parts import Parameter
from certify.scoring.kernels import Cosine, Gaussian, Laplacian
from certify.scoring.space import Affine, Space

_ROWS_FOR_AN_ESTIMATE = 40


class _Budget(NamedTuple):
    rows: int
    products: float  # multiplications in one pass over the rows
    matrix_work: float


_QUICK, _THOROUGH = _Budget(1024, 1.5e8, 1.5e8), _Budget(20_000, 2e10, 2e10)


def read_volume(
    space: Space,
    rows: Floats,
    origin: Floats | None,
    domain: Domain | None,
    seed: int,
    thorough: bool,
    *,
    name: str = "the class",
) -> VolumeReading:
    """Estimate the parameters from N ≥ 1 finite raw rows of one class; `name` is for refusals.

    Without `thorough`, fewer rows are read and no volume is measured by Monte Carlo.

    >>> from certify.scoring.kernels import Linear
    >>> square = np.array([[0.0, 0.0], [0.0, 2.0], [2.0, 0.0], [2.0, 2.0]])
    >>> reading = read_volume(Space(Linear()), square, None, None, 0, False)
    >>> reading.alpha.value, round(10**reading.log10_V.value / math.pi, 9)
    (2.0, 2.0)
    """
    if domain is not None:
        require_inside(domain, rows, name)
    rng, budget = np.random.default_rng(seed), _THOROUGH if thorough else _QUICK
    chart, width = Chart.of(space), rows.shape[1]
    with np.errstate(all="ignore"):  # what overflows is reported as unknown
        cost = _cost_per_row(space, rows)
        most = int(min(budget.rows, max(16, budget.products / cost)))
        sample = rows[rng.choice(len(rows), min(len(rows), most), replace=False)].astype(np.float64)
        points = chart.forward(sample)
        ball = ball_around(chart.rest, points, domain and chart.image(domain))
        usable = 0 < ball.radius < math.inf
        growth = growth_of(ball, points, cost if thorough else None, rng) if usable else None
        singular = why_no_density(sample, budget.matrix_work) if usable else None
        peak = log_peak(points, budget.matrix_work) if usable else None
        c = distance_from_origin(ball.centre, chart, origin, most, rng)
    if growth is None:
        growth = Growth.unknown(
            "the rows are too alike to give a radius"
            if ball.radius == 0
            else "the kernel overflows on these rows",
            width if is_linear(chart.rest) else None,
        )
    return VolumeReading(
        domain=_in_words(ball, domain, chart),
        rows=len(sample),
        log10_V=_log10_volume(ball, growth, chart.log_determinant),
        C=growth.C,
        alpha=growth.alpha,
        C_star=growth.C_star,
        beta=growth.beta,
        log10_A=_log10_density_ratio(ball, growth, peak, singular, sample.shape),
        r=_radius(ball, len(sample), growth.note),
        c=c,
        exact_caps=is_linear(chart.rest),
        reason=_reason(space, singular),
    )


def _cost_per_row(space: Space, rows: Floats) -> float:
    """Roughly, in multiplications. A pass over memory counts as many."""
    width, features = rows.shape[1], space.embed(rows[:1]).shape[1]
    steps = (s.matrix.size if isinstance(s, Affine) else width * features for s in space.steps)
    return 400 * (width + space.mapped * features) + sum(steps)


def _in_words(ball: FeatureBall, stated: Domain | None, chart: Chart) -> str:
    if ball.domain is None:
        checked = f"; the rows lie in {stated}" if stated else ""
        return f"all of ℝⁿ, as a linear map needs no bounded domain{checked}"
    if stated:
        return f"{stated}, as stated"
    mapped = "" if chart.step is None else " after the affine step"
    return f"{ball.domain}{mapped}, taken from the rows"


def _radius(ball: FeatureBall, count: int, note: str) -> Parameter:
    if not 0 < ball.radius < math.inf:
        return Parameter(value=None, source="estimated", note=note)
    note = f"reaches the farthest of {count:,} rows; the class may reach farther"
    return Parameter(value=ball.radius, source="estimated", low=ball.radius, note=note)


def _log10_volume(ball: FeatureBall, growth: Growth, log_determinant: float) -> Parameter:
    value, low, high = (
        (end - log_determinant) / math.log(10) if math.isfinite(end) else None
        for end in growth.log_volume or (math.nan, ball.log_low, ball.log_high)
    )
    return Parameter(value=value, source="estimated", low=low, high=high, note=growth.note)


def _log10_density_ratio(
    ball: FeatureBall,
    growth: Growth,
    peak: Interval | None,
    singular: str | None,
    shape: tuple[int, ...],
) -> Parameter:
    """A = V·(the density's peak), and is never below 1."""
    volume = growth.log_volume
    least = (volume.low if volume else ball.log_low) + (peak.low if peak else -math.inf)
    low, needed = max(0.0, least / math.log(10)), max(_ROWS_FOR_AN_ESTIMATE, 2 * shape[1])
    if singular:
        note = f"infinite, since {singular}"
    elif volume is None:
        note = f"only a lower bound: {growth.note}"
    elif peak is None or shape[0] < needed:
        note = f"only a lower bound: an estimate takes {needed:,} rows, and {shape[0]:,} were read"
    else:
        value, high = (max(0.0, volume[end] + peak[end]) / math.log(10) for end in (0, 2))
        note = (
            "from the densest of some balls, ellipsoids and boxes; finer detail can only raise it"
        )
        return Parameter(value=value, source="estimated", low=low, high=high, note=note)
    return Parameter(value=None, source="estimated", low=low, note=note)


def _reason(space: Space, singular: str | None) -> str | None:
    reasons = []
    if singular:
        reasons.append(
            f"Assumptions 2 and 3 cannot hold: {singular}, so the class has no density and A is "
            "infinite. The mass reading needs no density."
        )
    if isinstance(space.kernel, Cosine):
        reasons.append(
            "Over all of ℝⁿ, Assumptions 2 and 3 cannot hold for the cosine kernel: the preimage "
            "of a ball is a cone, of infinite volume. Volumes are taken within the domain."
        )
    elif isinstance(space.kernel, Gaussian | Laplacian):
        reasons.append(
            f"Over all of ℝⁿ, Assumption 2 cannot hold at c = 0 for the {space.kernel.name} "
            "kernel: every φ(x) has length 1, so V(0, r) is 0 or infinite. The centre is moved "
            "to the class, and volumes are taken within the domain."
        )
    return " ".join(reasons) or None
