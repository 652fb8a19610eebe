"""Two classes under a kernel, with proved parameters (docs/proofs/volume.md), and their episodes.

Each class is uniform on part of a ball. The half-ball and the cap point along axis 0.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.bounds.cap import Cap
from certify.paper import volume_balls
from certify.paper.domain import log_ball_volume
from certify.record.parts import Record
from certify.scoring.episodes import Episodes, Pool
from certify.scoring.kernels import Cosine, Gaussian, Kernel, Laplacian, Linear, Polynomial
from certify.scoring.space import Space

_SHARES = {"ball": 1.0, "half-ball": 0.5, "cap": 0.25}  # of the ball's volume
DISTRIBUTIONS = (*_SHARES, "cube")
KERNELS = ("linear", "cosine", "polynomial", "gaussian", "laplacian")
_GRIDS = {  # (n, k)
    "quick": [(10, 5), (50, 2), (200, 10)],
    "full": list(product((3, 10, 50, 200, 1000), (1, 2, 5, 20))),
}
_WIDEST_CUBE = 200  # its points are drawn in full
_RADII, _SEPARATIONS, _OFFSETS = (0.1, 10.0, 1.0), (3.0, 1.0, 2.0, 1.5, 4.0), (0.0, 0.0, 0.0, 0.1)
_GOLDEN = 0.618034  # its multiples spread η evenly, on a log scale from 0.01 to 0.5
_COSINE_HEIGHT = 20.0
FRESH_ROWS = 12


def log_volume(distribution: str, n: int) -> float:
    if distribution == "cube":
        return n * math.log(2 / math.sqrt(n))
    return log_ball_volume(n) + math.log(_SHARES[distribution])


def ball_quantile(n: int, share: float) -> float:
    """The height below which lies this share of the unit ball."""
    from scipy.special import betaincinv

    return 2 * float(betaincinv((n + 1) / 2, (n + 1) / 2, share)) - 1


def coordinates(distribution: str, n: int, shots: int) -> int:
    """How many coordinates `draw` gives each point."""
    return n if distribution == "cube" else min(n, shots + 3)


def draw(
    distribution: str, n: int, shots: int, tests: int, episodes: int, rng: np.random.Generator
) -> Floats:
    """episodes × (shots + tests) × coordinates independent points, each episode in its own basis.

    Exact for: coordinates 0 and 1, every length, and every inner product with one of the first
    `shots` points. Inner products between two test points are not. Needs n ≥ 3.
    """
    size = (episodes, shots + tests)
    if distribution == "cube":
        return rng.uniform(-(n**-0.5), n**-0.5, (*size, n))
    points = rng.standard_normal((*size, coordinates(distribution, n, shots)))
    if points.shape[2] < n:
        _fold_unseen_axes(points, n, shots, rng)
    heights = _heights(n, _SHARES[distribution], math.prod(size), rng).reshape(size)
    points[..., 0] = 0
    # A normal vector over the root of its squared length plus χ²₂ is uniform in the ball.
    squares = np.einsum("epi,epi->ep", points, points) + rng.exponential(2, size)
    points *= np.sqrt((1 - heights**2) / squares)[..., None]
    points[..., 0] = heights
    return points


def _fold_unseen_axes(points: Floats, n: int, shots: int, rng: np.random.Generator) -> None:
    """Bartlett's decomposition: what the earlier examples do not span becomes one χ coordinate."""
    episodes, count, width = points.shape
    own = np.minimum(np.arange(count), shots) + 2
    points *= np.arange(width) < own[:, None]
    points[:, np.arange(count), own] = np.sqrt(rng.chisquare(n - own, (episodes, count)))


def _heights(n: int, share: float, count: int, rng: np.random.Generator) -> Floats:
    """The first coordinate of a uniform point in the top `share` of the ball, by rejection."""
    floor, found = ball_quantile(n, 1 - share), np.empty(0)
    while len(found) < count:
        heights = 2 * rng.beta((n + 1) / 2, (n + 1) / 2, count - len(found)) - 1
        heights = heights if share == 1 else np.abs(heights)
        found = np.concatenate([found, heights[heights >= floor]])
    return found


class Configuration(Record, frozen=True, kw_only=True):
    """Each class fills `distribution` within a ball of this `radius` in ℝⁿ.

    Their centres are `separation` radii apart (its square, for the Laplacian kernel). The origin
    lies behind the legacy centre, by the share `offset` of the distance between the centres.
    """

    distribution: str
    kernel: str
    n: int
    k: int
    radius: float
    separation: float
    offset: float
    eta: float

    def __str__(self) -> str:
        return (
            f"{self.kernel}, {self.distribution} of radius {self.radius:g}, n={self.n}, k={self.k}"
        )


def configurations(
    grid: str, distributions: tuple[str, ...] = (), kernels: tuple[str, ...] = ()
) -> list[Configuration]:
    """The grid, or the part of it with these distributions and kernels."""
    cases = product(KERNELS, DISTRIBUTIONS, _GRIDS[grid])
    return [
        Configuration(
            distribution=distribution,
            kernel=kernel,
            n=n,
            k=k,
            radius=_RADII[at % len(_RADII)],
            separation=_SEPARATIONS[at % len(_SEPARATIONS)],
            offset=_OFFSETS[(at + at // 4) % len(_OFFSETS)],
            eta=round(0.5 / 50 ** (at * _GOLDEN % 1), 3),
        )
        for at, (kernel, distribution, (n, k)) in enumerate(cases)
        if kernel in (kernels or KERNELS)
        and distribution in (distributions or DISTRIBUTIONS)
        and (distribution != "cube" or n <= _WIDEST_CUBE)
    ]


@dataclass(frozen=True, eq=False)
class World:
    """The legacy class surrounds poles[0] and the new class poles[1], given on axes 0 and 1.

    Their centres are `weight`·φ(pole). `cap` holds for both, in the volume reading.
    """

    configuration: Configuration
    kernel: Kernel
    poles: Floats
    weight: float
    cap: Cap

    @property
    def centre(self) -> Floats:
        """The new class's centre, as coefficients of the poles' images."""
        return self.weight * np.array([0.0, 1.0])

    @property
    def origin(self) -> Floats:
        return self.weight * np.array([1 + self.configuration.offset, -self.configuration.offset])

    @cached_property
    def pole_gram(self) -> Floats:
        return Space(self.kernel).gram(self.poles, self.poles)

    @property
    def distance(self) -> float:
        """‖c_Y − o‖."""
        gap = self.centre - self.origin
        return math.sqrt(gap @ self.pole_gram @ gap)

    @property
    def legacy_offset(self) -> float:
        """b = ‖c_X − o‖."""
        return self.distance * self.configuration.offset / (1 + self.configuration.offset)


def world_of(configuration: Configuration) -> World:
    """K = C*·A is the envelope of all balls' volumes, over the volume that the class fills."""
    n, size, apart = configuration.n, configuration.radius, configuration.separation
    filled = log_volume(configuration.distribution, n) + n * math.log(size)
    kernel = _kernel(configuration.kernel, size)
    apart = apart**2 if isinstance(kernel, Laplacian) else apart
    height = _COSINE_HEIGHT if isinstance(kernel, Cosine) else 0.0
    poles = size * np.array([[-apart / 2, height], [apart / 2, height]])
    weight, radius, envelope = _ball(kernel, n, size, math.hypot(*poles[0]), filled)
    constant = max(1.0, math.exp(envelope.log_volume - filled))
    cap = Cap(radius, envelope.beta, A=constant, linear=type(kernel) is Linear)
    return World(configuration, kernel, poles, weight, cap)


def _kernel(name: str, size: float) -> Kernel:
    return {
        "linear": Linear(),
        "cosine": Cosine(),
        "polynomial": Polynomial(2, 0.02 / size**2),
        "gaussian": Gaussian(0.2 / size**2),
        "laplacian": Laplacian(0.1 / size),
    }[name]


def _ball(
    kernel: Kernel, n: int, size: float, distance: float, log_filled: float
) -> tuple[float, float, volume_balls.Envelope]:
    """The centre's weight, r and the envelope, for rows within `size` of a pole at `distance`."""
    if isinstance(kernel, Gaussian | Laplacian):
        weight = math.exp(-volume_balls.exponent(kernel, size))
        radius = math.sqrt(1 - weight**2)
        return weight, radius, volume_balls.radial_envelope(kernel, n, radius, log_filled)
    if isinstance(kernel, Polynomial):
        radius = size * volume_balls.polynomial_stretch(kernel, distance + size)
        envelope = volume_balls.polynomial_envelope(kernel, n, radius)
        assert envelope is not None
        return 1.0, radius, envelope
    if isinstance(kernel, Cosine):
        radius = size / distance
        cylinder = log_ball_volume(n - 1, (distance + size) * radius) + math.log(2 * size)
        return math.sqrt(1 - radius**2), radius, volume_balls.Envelope(cylinder, n - 1)
    return 1.0, size, volume_balls.Envelope(log_ball_volume(n, size), n)


class Quantities(NamedTuple):
    """One value per episode. ψᵢ = φ(xᵢ) − c, e is their mean, and v points from o to c."""

    overlap: Floats  # the greatest |⟨ψᵢ, ψⱼ⟩|, i ≠ j
    shortest: Floats  # the least ‖ψᵢ‖
    squared_error: Floats  # ‖e‖²
    height: Floats  # ⟨v, ψ₁⟩
    drift: Floats  # ⟨v, e⟩
    mean_norm: Floats  # D
    centre_score: Floats
    new_scores: Floats  # episodes × FRESH_ROWS
    legacy_score: Floats


def draw_episodes(world: World, count: int, rng: np.random.Generator) -> Quantities:
    c = world.configuration
    points = c.radius * draw(c.distribution, c.n, c.k, FRESH_ROWS + 1, count, rng)
    points[:, :-1, :2] += world.poles[1]
    points[:, -1, :2] += world.poles[0]
    return observe(world, points)


def observe(world: World, points: Floats) -> Quantities:
    """Each episode's points are the examples, then the fresh rows, then the legacy row."""
    k, kernel, pole_gram = world.configuration.k, world.kernel, world.pole_gram
    squares = np.einsum("epi,epi->ep", points, points)[..., None]
    products = points @ points[:, :k].transpose(0, 2, 1)
    products[:, range(k), range(k)] = squares[:, :k, 0]  # so that these distances are exactly 0
    gram = kernel.of_products(products, squares, squares[:, :k].transpose(0, 2, 1))
    pole_squares = (world.poles**2).sum(axis=1)
    with_poles = kernel.of_products(points[..., :2] @ world.poles.T, squares, pole_squares)
    centre, line = world.centre, world.centre - world.origin
    along = with_poles @ centre - centre @ pole_gram @ centre / 2
    gram = gram - along[..., None] - along[:, None, :k]
    outward = (with_poles - centre @ pole_gram) @ line
    examples = Pool(gram[:, :k], outward[:, :k], world.distance**2)
    episodes = Episodes(examples)
    scores = (
        episodes.heights(gram[:, k:].mean(axis=2), outward[:, k:]) / episodes.mean_norm[:, None]
    )
    return Quantities(
        overlap=examples.overlap(),
        shortest=examples.lengths.min(axis=1),
        squared_error=episodes.squared_error,
        height=outward[:, 0] / world.distance,
        drift=episodes.drift / world.distance,
        mean_norm=episodes.mean_norm,
        centre_score=(episodes.drift + examples.offset) / episodes.mean_norm,
        new_scores=scores[:, :-1],
        legacy_score=scores[:, -1],
    )
