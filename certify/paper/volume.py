"""The paper's own reading of Assumptions 1–3, in volumes. See docs/paper.md and its proof note."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base.arrays import Floats, repeats_earlier
from certify.files.copies import fingerprints
from certify.paper.domain import Chart, Domain, lengths, log_ball_volume, require_inside
from certify.paper.volume_balls import Centre, FeatureBall, ball_around, is_linear
from certify.paper.volume_growth import SIGMAS, Growth, Interval, growth_of
from certify.rates.search import rates_reaching
from certify.record.paper import VolumeReading
from certify.record.parts import ClassParameters, Parameter
from certify.scoring.kernels import Cosine, Gaussian, Laplacian
from certify.scoring.space import Affine, Space

_ROWS_FOR_AN_ESTIMATE = 40
ERROR_RATE = 0.001
_FLOOR = 1e-9  # no set is taken thinner than this share of the rows' spread
_NEIGHBOURHOODS = 16
_LOCAL_WIDTH = 32  # in more dimensions a ball about one row holds no more than one about the mean
_PAIRS_PER_ROW = 32  # kernel values that cost as much as reading one row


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


def cautious_parameters(reading: VolumeReading) -> ClassParameters:
    """What Theorem 2 needs, each at the cautious end of its error bar. C is C*, and α is β.

    A has no value unless all of them have an estimate that fits a float.
    """
    density = reading.log10_A
    low, high = (
        10**end if end is not None and end <= 300 else None for end in (density.low, density.high)
    )
    A = Parameter(value=None, source="estimated", low=low, high=high)
    C, beta, r, c = reading.C_star, reading.beta, reading.r, reading.c
    if high is None or any(parameter.value is None for parameter in (C, beta, r, c)):
        note = f"A is at least 10^{math.floor(density.low or 0):,}; {density.note}."
        return ClassParameters(C=C, alpha=beta, A=replace(A, note=reading.reason or note), r=r, c=c)
    C, A, r, c = (p if p.high is None else replace(p, value=p.high) for p in (C, A, r, c))
    return ClassParameters(C=C, alpha=replace(beta, value=beta.low or beta.value), A=A, r=r, c=c)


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


def log_peak(rows: Floats, matrix_work: float) -> Interval | None:
    """The log of the greatest mean density on some balls, ellipsoids and boxes.

    Half of the rows, which must be in random order and not all equal, shape the sets; the other
    half count. `low` is below the density's peak with confidence 1 − ERROR_RATE. `high` is no
    bound on the peak, only on the mean densities. No covariance is formed past `matrix_work`.
    """
    count, width = rows.shape
    shaping, counting = rows[: count // 2], rows[count // 2 :]
    if len(shaping) < 2:
        return None
    mean = shaping.mean(axis=0)
    scale = float(lengths(shaping - mean).max())
    if scale == 0:
        return None
    with np.errstate(over="ignore"):
        families = list(_families((shaping - mean) / scale, (counting - mean) / scale, matrix_work))
    total = len(counting)
    ranks = np.unique(
        np.geomspace(min(total, 20 + math.isqrt(total)), total, 8).round().astype(int)
    )
    log_volumes = width * math.log(scale) + np.array(
        [unit + width * np.log(np.maximum(np.sort(g)[ranks - 1], _FLOOR)) for g, unit in families]
    )
    eta = ERROR_RATE / log_volumes.size
    masses = (  # the set that reaches the j-th of N rows has mass Beta(j, N + 1 − j), or more
        ranks / (total + 1),
        rates_reaching(ranks, total, eta),
        rates_reaching(ranks, total, 1 - eta),
    )
    peak = Interval(*(float((np.log(mass) - log_volumes).max()) for mass in masses))
    return peak if math.isfinite(peak.value) else None


def _families(
    shaping: Floats, counting: Floats, matrix_work: float
) -> Iterator[tuple[Floats, float]]:
    """Nested sets: the factor by which one must grow to reach each row, and its log volume."""
    count, width = shaping.shape
    ball = log_ball_volume(width)
    yield lengths(counting), ball
    low, high = shaping.min(axis=0), shaping.max(axis=0)
    sides = np.maximum(high - low, _FLOOR)
    yield (np.abs(2 * counting - low - high) / sides).max(axis=1), float(np.log(sides).sum())
    variances = np.einsum("ij,ij->j", shaping, shaping) / count
    axes = np.sqrt(variances + variances.mean() * max(_FLOOR**2, 1 / count**2))
    yield lengths(counting / axes), ball + float(np.log(axes).sum())
    if (count + width) * width**2 <= matrix_work:
        ridge = variances.mean() * (_FLOOR + min(1, width / count) ** 2 / 4)
        root = np.linalg.cholesky(shaping.T @ shaping / count + ridge * np.eye(width))
        whitened = np.linalg.solve(root, counting.T).T
        yield lengths(whitened), ball + float(np.log(np.diag(root)).sum())
    if width <= _LOCAL_WIDTH and count >= 4 * _NEIGHBOURHOODS:
        for centre in _crowded(shaping):
            yield lengths(counting - centre), ball


def _crowded(rows: Floats) -> Floats:
    """Some of the rows whose neighbours are nearest."""
    candidates, others = rows[:128], rows[:2048]
    squares = lengths(others) ** 2 - 2 * candidates @ others.T + lengths(candidates)[:, None] ** 2
    neighbour = math.isqrt(len(others))
    reach = np.partition(squares, neighbour, axis=1)[:, neighbour]
    return candidates[np.argsort(reach)[:_NEIGHBOURHOODS]]


def why_no_density(rows: Floats, matrix_work: float) -> str | None:
    """What shows that these rows, which are not all equal, lie on a set of zero volume."""
    count, width = rows.shape
    if count < 8:
        return None
    constant = int((rows == rows[0]).all(axis=0).sum())
    if constant:
        return f"{constant:,} of the {width:,} features never vary"
    near = rows - rows.mean(axis=0)
    scale = float(lengths(near).max())
    near /= scale
    if width > 1 and np.std(lengths(rows) / scale) < 0.1 * lengths(near).mean() / width:
        return "the rows all have the same length"
    if repeats_earlier(fingerprints(near)).mean() > 0.1:
        return "over a tenth of the rows are repeats"
    if count > 2 * width and 4 * count * width**2 <= matrix_work:
        near /= np.abs(near).max(axis=0)
        eigenvalues = np.linalg.eigvalsh(near.T @ near)
        if eigenvalues[0] < 1e-12 * eigenvalues[-1]:
            return "some features are linear functions of the others"
    return None


def distance_from_origin(
    centre: Centre, chart: Chart, origin: Floats | None, most: int, rng: np.random.Generator
) -> Parameter:
    """‖c − o‖. Where the origin has too many rows, from a sample of them, with an error bar."""
    if origin is None or not len(origin):
        return _parameter(centre.length, 0.0)
    space = centre.space
    count = min(len(origin), most if space.explicit else math.isqrt(_PAIRS_PER_ROW * most))
    rows = space.embed(chart.forward(origin[rng.choice(len(origin), count, replace=False)]))
    unread = 1 - count / len(origin)
    if space.explicit:
        mean = rows.mean(axis=0)
        distance = float(lengths((mean - centre.point)[None])[0])
        spread = math.hypot(*lengths(rows - mean)) / math.sqrt(count)
    else:
        gram = space.kernel.gram(rows, rows)
        square = np.square(centre.length) - 2 * centre.products(rows).mean() + gram.mean()
        distance = float(np.sqrt(np.maximum(square, 0)))
        spread = float(np.sqrt(np.maximum(gram.diagonal().mean() - gram.mean(), 0)))
    return _parameter(distance, SIGMAS * spread * math.sqrt(unread / count))


def _parameter(distance: float, error: float) -> Parameter:
    if not math.isfinite(distance + error):
        return Parameter(value=None, source="estimated", note="the kernel overflows on these rows")
    low, high = max(0.0, distance - error), distance + error
    return Parameter(value=distance, source="estimated", low=low, high=high)
