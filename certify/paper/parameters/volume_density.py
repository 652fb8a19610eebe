"""How high the density of some rows must rise: it is at least P(S)/vol(S), for every set S."""

import math
from collections.abc import Iterator

import numpy as np

from certify.base.arrays import Floats
from certify.base.matching import repeats_earlier
from certify.files.fingerprints import fingerprints
from certify.paper.parameters.domain import lengths, log_ball_volume
from certify.paper.parameters.volume_sampling import Interval

ERROR_RATE = 0.001
_FLOOR = 1e-9  # no set is taken thinner than this share of the rows' spread
_NEIGHBOURHOODS = 16
_LOCAL_WIDTH = 32  # in more dimensions a ball about one row holds no more than one about the mean


def log_peak(rows: Floats, matrix_work: float) -> Interval | None:
    """The log of the greatest mean density on some balls, ellipsoids and boxes.

    Half of the rows, which must be in random order and not all equal, shape the sets; the other
    half count. `low` is below the density's peak with confidence 1 − ERROR_RATE. `high` is no
    bound on the peak, only on the mean densities. No covariance is formed past `matrix_work`.
    """
    from scipy.special import betaincinv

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
        betaincinv(ranks, total + 1 - ranks, eta),
        betaincinv(ranks, total + 1 - ranks, 1 - eta),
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
