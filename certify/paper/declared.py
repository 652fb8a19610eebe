"""Tests that can refute declared parameters. Proofs: docs/proofs/declared.md.

None of them knows the class's centre. Together they refute true parameters with a chance of at
most FALSE_ALARM.
"""

import math
from functools import lru_cache

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.bounds.cap import Cap
from certify.paper.cloud import DIRECTIONS, Cloud, along_widest, enclosing_radius_lower, halves
from certify.paper.mass import outer_ranks
from certify.rates.search import rates_reaching
from certify.record.paper import DeclaredSet
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Cosine, Gaussian, Laplacian
from certify.scoring.space import Affine, Space

FALSE_ALARM = 1e-3
_RANKS = 12
# Both tails of the widest, the outward and the deployed directions, and the inner ball.
_LEVEL = FALSE_ALARM / (_RANKS * (2 * (DIRECTIONS + 2) + 1))
_STORAGE = 1e-3  # rows kept as float16 move by this share of their length
_USE_MASS = 'Declare `reading` as "mass"'


def is_affine(space: Space) -> bool:
    """Whether φ is an affine map, so that the preimage of a ball is an ellipsoid."""
    affine = all(isinstance(step, Affine) for step in space.pipeline)
    return space.explicit and not space.mapped and affine


def impossible_volumes(
    declared: DeclaredSet, corrector: Corrector, offset: float | None, dimension: int, bounded: bool
) -> str | None:
    """Why no distribution has these parameters in the volume reading, if none has.

    `offset` is b for legacy traffic, and `bounded` says that the user stated a domain.
    """
    space = corrector.space
    if min(declared.C, declared.A) < 1:
        return (
            f"In the volume reading neither C ({declared.C:g}) nor A ({declared.A:g}) can be "
            "below 1. Declare larger values."
        )
    if not bounded and isinstance(space.kernel, Cosine):
        return (
            "Under the cosine kernel the preimage of a ball is a cone of infinite volume, so no "
            f"density has the declared A. {_USE_MASS}, or state a bounded domain."
        )
    at_zero = offset == 0 and not len(corrector.origin)
    if not bounded and at_zero and isinstance(space.inner, Gaussian | Laplacian):
        return (
            f"The {space.kernel.name} kernel puts every row at distance 1 from zero, so a ball "
            f"there has volume 0 or ∞. {_USE_MASS}, give `origin`, or state a bounded domain."
        )
    greatest = (
        _rank(space, min(corrector.width, dimension)) if is_affine(space) else corrector.width
    )
    greatest *= 2 if isinstance(space.kernel, Laplacian) else 1
    if declared.alpha > greatest and space.kernel.name != "custom":
        return (
            f"The declared α is {declared.alpha:g}, but volumes shrink no faster than the radius "
            f"to the power {greatest:,} here. Declare α at most {greatest:,}."
        )
    return None


def _rank(space: Space, most: int) -> int:
    """At least the dimension of an affine map's image. A singular step flattens the ball."""
    matrices = [step.matrix for step in space.pipeline if isinstance(step, Affine)]
    ranks = (np.count_nonzero(m) if m.ndim == 1 else np.linalg.matrix_rank(m) for m in matrices)
    return min([most, *map(int, ranks)])


def refutation(
    cap: Cap,
    offset: float | None,
    cloud: Cloud,
    scores: Floats,
    volume: bool,
    rng: np.random.Generator,
) -> str | None:
    """What in the rows contradicts the declared parameters, if anything does.

    The cloud's rows are independent draws in random order. `scores` are those of draws that did
    not make the corrector. `offset` is b for legacy traffic, and None for the new class.
    """
    rows, radius = len(cloud), float(cap.radius)
    if not cloud.finite:
        return "The kernel overflows between the rows, so they cannot be tested. Scale them down."
    slack = _STORAGE * radius + math.sqrt(cloud.noise)
    needed = enclosing_radius_lower(cloud, slice(0, rows))
    if len(scores):
        needed = max(needed, float(np.ptp(scores)) / 2)
    if needed > radius + slack:
        return (
            f"No ball of the declared radius {radius:.4g} holds the rows, wherever its centre is. "
            f"Declare r of at least {needed:.4g}."
        )
    first, second = halves(rows)
    widest = list(along_widest(cloud, first, second, rng).T) if rows >= 4 else []
    from_origin = [scores, _along_outward(cloud, first, second)]
    for values in (*widest, *from_origin):
        low, high = _centre_range(cap, values)
        if low > high + 2 * slack:
            return (
                f"Along one direction the rows have a standard deviation of {values.std():.3g}, "
                f"too wide for r = {radius:.4g}, α = {float(cap.alpha):g} and "
                f"C·A = {float(cap.C) * float(cap.A):g}. Declare a lower α, or a larger r or A."
            )
    if offset is not None:
        ranges = [_centre_range(cap, values) for values in from_origin]
        farthest = math.sqrt(max((cloud.squares + 2 * cloud.outward).max() + cloud.offset, 0))
        least = max(farthest - radius, *(max(low, -high) for low, high in ranges))
        if least > offset + slack:
            return (
                f"The centre of legacy traffic is at least {least:.3g} from the origin, and b_X is "
                f"{offset:.3g}. Declare a larger b_X or r_X, or give `origin` rows."
            )
    return _too_dense(cap, cloud, slack) if volume and rows >= 2 else None


def _along_outward(cloud: Cloud, chooser: slice, rows: slice) -> Floats:
    """⟨φ(x) − o, v⟩ for each of `rows`, with v the direction of the `chooser` rows' mean."""
    if not chooser.stop:
        return np.empty(0)
    shift = float(cloud.outward[chooser].mean()) + cloud.offset
    products = _with_mean(cloud, chooser) + cloud.outward + shift
    square = float(products[chooser].mean())
    return products[rows] / math.sqrt(square) if square > 1e6 * cloud.noise else np.empty(0)


def _with_mean(cloud: Cloud, chooser: slice) -> Floats:
    """⟨ψᵢ, the mean of the `chooser` rows' ψ⟩ for every row."""
    weights = np.full((chooser.stop, 1), 1 / chooser.stop)
    return cloud.project(slice(0, len(cloud)), chooser, weights)[:, 0]


def _centre_range(cap: Cap, values: Floats) -> tuple[float, float]:
    """Where the centre must lie along a direction, for both of its tails to be below G."""
    if not len(values):
        return -math.inf, math.inf
    ranks, masses = _least_masses(len(values))
    reach, ordered = float(cap.radius) * _quantiles(cap, masses), np.sort(values)
    return float((ordered[-ranks] - reach).max()), float((ordered[ranks - 1] + reach).min())


def _too_dense(cap: Cap, cloud: Cloud, slack: float) -> str | None:
    """A ball of radius t about any point of the class's ball holds at most C·A·(t/r)^α."""
    first, second = halves(len(cloud))
    along = _with_mean(cloud, first)
    squares = cloud.squares[second] - 2 * along[second] + along[first].mean()
    ranks, masses = _least_masses(len(squares))
    distances = np.sqrt(np.maximum(np.sort(squares)[ranks - 1], 0))
    excess = np.log(masses) - float(cap.alpha) * np.log((distances + slack) / float(cap.radius))
    worst = int(np.argmax(excess))
    if excess[worst] <= _log_constant(cap):
        return None
    return (
        f"{ranks[worst]:,} of {len(squares):,} rows lie within {distances[worst]:.3g} of one "
        f"point, too dense for r = {float(cap.radius):.4g} and α = {float(cap.alpha):g} unless "
        f"C·A is 10^{excess[worst] / math.log(10):.3g} or more. Declare a larger A or a lower α."
    )


def _quantiles(cap: Cap, masses: Floats) -> Floats:
    """For each mass, the s beyond which G is below it."""
    from scipy.special import betainccinv

    alpha, log_shares = float(cap.alpha), np.log(masses) - _log_constant(cap)
    power = np.sqrt(-np.expm1(2 * log_shares / alpha))
    if not cap.linear:
        return power
    both_tails = np.minimum(2 * np.exp(log_shares), 1)
    return np.fmin(power, np.sqrt(betainccinv(0.5, (alpha + 1) / 2, both_tails)))


def _log_constant(cap: Cap) -> float:
    return math.log(cap.C) + math.log(cap.A)


@lru_cache(maxsize=16)
def _least_masses(rows: int) -> tuple[Integers, Floats]:
    """Ranks j, and the mass that lies at or beyond the j-th row except with chance _LEVEL."""
    ranks = outer_ranks(rows, _RANKS)
    return ranks, rates_reaching(ranks, rows, _LEVEL)
