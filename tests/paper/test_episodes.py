import math

import numpy as np
import pytest
from scipy.stats import ks_2samp

from certify.paper import worlds
from certify.paper.worlds import (
    FRESH_ROWS,
    KERNELS,
    Configuration,
    draw_episodes,
    observe,
    world_of,
)
from certify.scoring.corrector import Corrector
from certify.scoring.space import Space


def world(distribution, kernel, n=12, k=3, offset=0.1):
    fields = {"radius": 2.0, "separation": 1.5, "offset": offset, "eta": 0.1}
    return world_of(Configuration(distribution=distribution, kernel=kernel, n=n, k=k, **fields))


def brute_force(world, episodes, rng):
    """Every coordinate of every point, by rejection from the ball."""
    c = world.configuration
    count = episodes * (c.k + FRESH_ROWS + 1)
    points = rng.standard_normal((5 * count, c.n))
    points *= rng.random((5 * count, 1)) ** (1 / c.n) / np.linalg.norm(points, axis=1)[:, None]
    cut = {"ball": 0, "half-ball": 0.5, "cap": 0.75}[c.distribution]
    points = points[points[:, 0] >= np.quantile(points[:, 0], cut)][:count]
    points = c.radius * points.reshape(episodes, -1, c.n)
    points[:, :-1, :2] += world.poles[1]
    points[:, -1, :2] += world.poles[0]
    return points


@pytest.mark.parametrize(
    ("distribution", "kernel", "n", "k"),
    [
        ("ball", "linear", 7, 3),
        ("ball", "cosine", 12, 3),
        ("ball", "polynomial", 4, 3),
        ("half-ball", "laplacian", 6, 1),
        ("cap", "gaussian", 12, 4),
    ],
)
def test_a_few_scalars_give_the_same_law_as_brute_force(distribution, kernel, n, k):
    rng, case = np.random.default_rng(0), world(distribution, kernel, n, k)
    quick, slow = draw_episodes(case, 8000, rng), observe(case, brute_force(case, 8000, rng))
    for name, one, other in zip(quick._fields, quick, slow, strict=True):
        if name == "new_scores":
            one, other = one.min(axis=1), other.min(axis=1)
        assert ks_2samp(one, other).pvalue > 1e-4, name


def test_the_cost_does_not_grow_with_the_dimension():
    points = worlds.draw("ball", 10**9, 5, 2, 2000, np.random.default_rng(0))
    assert points.shape == (2000, 7, 8)
    products = (points[:, 0] * points[:, -1]).sum(axis=1)
    assert products.std() == pytest.approx(10**-4.5, rel=0.05)


@pytest.mark.parametrize("kernel", KERNELS)
def test_episodes_agree_with_the_products_own_kernels(kernel):
    case = world("cap", kernel)
    points = brute_force(case, 1, np.random.default_rng(0))
    seen, space = observe(case, points), Space(case.kernel)
    everything = np.vstack([points[0], np.pad(case.poles, ((0, 0), (0, 10)))])
    values, vectors = np.linalg.eigh(space.gram(everything, everything))
    features = vectors * np.sqrt(np.maximum(values, 0))
    centre, origin = case.centre @ features[-2:], case.origin @ features[-2:]
    corrector = Corrector(Space(world("cap", "linear").kernel), features[:3], origin[None])
    psi = features[:3] - centre
    assert seen.mean_norm[0] == pytest.approx(corrector.mean_norm)
    scores = [*seen.new_scores[0], *seen.legacy_score, *seen.centre_score]
    assert scores == pytest.approx(corrector.score(np.vstack([features[3:-2], centre])))
    assert seen.overlap[0] == pytest.approx(np.abs(np.triu(psi @ psi.T, 1)).max())
    assert seen.shortest[0] == pytest.approx(np.linalg.norm(psi, axis=1).min())
    assert seen.squared_error[0] == pytest.approx((psi.mean(axis=0) ** 2).sum())
    assert seen.drift[0] * case.distance == pytest.approx(psi.mean(axis=0) @ (centre - origin))
    assert case.legacy_offset == pytest.approx(np.linalg.norm(case.weight * features[-2] - origin))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("distribution", worlds.DISTRIBUTIONS)
def test_the_radius_is_true_and_nearly_reached(kernel, distribution):
    case = world(distribution, kernel, n=3, k=1)
    lengths = draw_episodes(case, 4000, np.random.default_rng(0)).shortest
    assert 0.8 * case.cap.radius < lengths.max() <= case.cap.radius


def test_the_linear_constants_are_the_known_ones():
    found = [world(name, "linear", n=4).cap.A for name in worlds.DISTRIBUTIONS]
    assert found == pytest.approx([1, 2, 4, math.pi**2 / 2])
