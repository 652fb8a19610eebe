"""Episodes: k examples, some fresh rows of their class and one of legacy traffic."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.paper.worlds import shapes
from certify.paper.worlds.worlds import World
from certify.scoring.kernels import Cosine, Gaussian, Kernel, Laplacian, Polynomial

FRESH_ROWS = 12


class Episodes(NamedTuple):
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


def draw_episodes(world: World, count: int, rng: np.random.Generator) -> Episodes:
    c = world.configuration
    points = c.radius * shapes.draw(c.distribution, c.n, c.k, FRESH_ROWS + 1, count, rng)
    points[:, :-1, :2] += world.poles[1]
    points[:, -1, :2] += world.poles[0]
    return observe(world, points)


def observe(world: World, points: Floats) -> Episodes:
    """Each episode's points are the examples, then the fresh rows, then the legacy row."""
    k, kernel, pole_gram = world.configuration.k, world.kernel, world.pole_gram
    squares = np.einsum("epi,epi->ep", points, points)[..., None]
    products = points @ points[:, :k].transpose(0, 2, 1)
    products[:, range(k), range(k)] = squares[:, :k, 0]  # so that these distances are exactly 0
    with_support = _kernel_values(kernel, products, squares, squares[:, :k].transpose(0, 2, 1))
    pole_squares = (world.poles**2).sum(axis=1)
    with_poles = _kernel_values(kernel, points[..., :2] @ world.poles.T, squares, pole_squares)
    # Inner products of φ(point) and φ̄ with the centre c, the origin o and the examples' mean φ̄.
    with_c, with_o = with_poles @ world.centre, with_poles @ world.origin
    with_mean = with_support.mean(axis=2)
    mean_c, mean_o, mean_mean = (part[:, :k].mean(axis=1) for part in (with_c, with_o, with_mean))
    ends = np.stack([world.centre, world.origin])
    (cc, co), (_, oo) = ends @ pole_gram @ ends.T

    centred = with_support[:, :k] - with_c[:, :k, None] - with_c[:, None, :k] + cc
    shortest = np.sqrt(np.maximum(centred[:, range(k), range(k)].min(axis=1), 0))
    centred[:, range(k), range(k)] = 0
    heights = (with_c - with_o - cc + co)[:, :k] / world.distance
    mean_norm = np.sqrt(mean_mean - 2 * mean_o + oo)
    scores = ((with_mean - with_o)[:, k:] + (oo - mean_o)[:, None]) / mean_norm[:, None]
    return Episodes(
        overlap=np.abs(centred).max(axis=(1, 2)),
        shortest=shortest,
        squared_error=mean_mean - 2 * mean_c + cc,
        height=heights[:, 0],
        drift=heights.mean(axis=1),
        mean_norm=mean_norm,
        centre_score=(mean_c - co - mean_o + oo) / mean_norm,
        new_scores=scores[:, :-1],
        legacy_score=scores[:, -1],
    )


def _kernel_values(kernel: Kernel, products: Floats, squares: Floats, others: Floats) -> Floats:
    """κ(x, y) from ⟨x, y⟩, ‖x‖² and ‖y‖², for all episodes at once."""
    if isinstance(kernel, Cosine):
        return products / np.sqrt(squares * others)
    if isinstance(kernel, Polynomial):
        return (kernel.gamma * products + kernel.coef0) ** kernel.degree
    if isinstance(kernel, Gaussian | Laplacian):
        apart = np.maximum(squares + others - 2 * products, 0)
        return np.exp(-kernel.gamma * (apart if isinstance(kernel, Gaussian) else np.sqrt(apart)))
    return products
