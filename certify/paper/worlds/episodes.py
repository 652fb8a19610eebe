"""Episodes: k examples, some fresh rows of their class and one of legacy traffic."""

from typing import NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.paper.worlds import shapes
from certify.paper.worlds.worlds import World
from certify.scoring.episodes import Episodes, Pool

FRESH_ROWS = 12


class Seen(NamedTuple):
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


def draw_episodes(world: World, count: int, rng: np.random.Generator) -> Seen:
    c = world.configuration
    points = c.radius * shapes.draw(c.distribution, c.n, c.k, FRESH_ROWS + 1, count, rng)
    points[:, :-1, :2] += world.poles[1]
    points[:, -1, :2] += world.poles[0]
    return observe(world, points)


def observe(world: World, points: Floats) -> Seen:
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
    return Seen(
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
