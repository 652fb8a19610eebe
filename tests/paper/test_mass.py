import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from studied import ball, studied

from certify.models.model import load
from certify.paper import mass
from certify.paper.cloud import Coordinates, along_widest, enclosing_radius_lower, halves
from certify.scoring.frame import Frame


@pytest.mark.parametrize("n", [5, 50, 200])
def test_a_uniform_ball_gives_back_its_radius_dimension_and_centre(n):
    rng = np.random.default_rng(n)
    keys = {"support": ball(rng, 10, n, 2.5, 4)}
    found, _ = studied(keys, 2.0, ball(rng, 5000, n, 1.5), ball(rng, 5000, n, 2.5, 4))
    for values, r, c in ((found.parameters.legacy, 1.5, 0), (found.parameters.new, 2.5, 4)):
        assert values.r.value == pytest.approx(r, rel=0.03)
        assert values.r.low <= r
        assert values.alpha.value == pytest.approx(n, rel=0.2)
        assert values.c.value == pytest.approx(c, abs=0.03 * r)
        assert (values.A.value, values.A.source) == (1, "fixed")
        for estimate in (values.C, values.alpha, values.r, values.c):
            assert estimate.low <= estimate.value <= estimate.high


def test_alpha_follows_the_widest_direction_not_the_number_of_features():
    rng = np.random.default_rng(0)
    rows = np.hstack([ball(rng, 3000, 6), np.zeros((3000, 94))])
    rows = rows @ stats.ortho_group.rvs(100, random_state=0) + 1
    found, _ = studied({"support": rows[:10]}, 1.0, new=rows[10:])
    assert found.parameters.new.alpha.value == pytest.approx(6, rel=0.2)


def test_a_kernel_gives_the_estimates_of_its_written_out_feature_map():
    rng = np.random.default_rng(1)
    parts = [ball(rng, rows, 4, at=at) for rows, at in ((8, 2), (50, 0), (300, 0), (300, 2))]

    def figures(kernel, support, origin, legacy, new):
        found, bounds = studied({"support": support, "origin": origin, **kernel}, 1.5, legacy, new)
        sides = msgspec.structs.astuple(found.parameters)
        values = [value.value for side in sides for value in msgspec.structs.astuple(side)]
        return values + [bound.lower for bound in bounds.values()]

    squared = [np.einsum("ij,ik->ijk", rows, rows).reshape(len(rows), -1) for rows in parts]
    by_kernel = figures({"kernel": "polynomial", "degree": 2, "coef0": 0}, *parts)
    assert by_kernel == pytest.approx(figures({}, *squared), rel=1e-6)


@pytest.mark.parametrize("kernel", [{"kernel": "gaussian", "gamma": 0.3}, {"kernel": "cosine"}])
def test_products_about_the_origin_match_the_definition(kernel):
    support, origin, rows, others = np.random.default_rng(2).normal(1, 1, (4, 20, 3))
    corrector = load({"support": support, "origin": origin, **kernel}).corrector
    gram = corrector.space.gram
    expected = gram(rows, others) + gram(origin, origin).mean()
    expected -= gram(rows, origin).mean(axis=1)[:, None] + gram(others, origin).mean(axis=1)
    assert Frame(corrector).products(rows, others) == pytest.approx(expected, abs=1e-12)


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 5))
def test_the_enclosing_radius_is_just_below_the_least_ball(seed, rows, n):
    points = np.random.default_rng(seed).standard_normal((rows, n))
    least = minimize(
        lambda v: v[-1],
        np.append(points.mean(axis=0), 100),
        constraints={"type": "ineq", "fun": lambda v: v[-1] - ((points - v[:-1]) ** 2).sum(axis=1)},
    )
    radius = np.linalg.norm(points - least.x[:-1], axis=1).max()
    lower = enclosing_radius_lower(Coordinates(points.copy(), rows), slice(0, rows))
    assert 0.98 * radius <= lower <= radius * (1 + 1e-12)


def test_the_widest_directions_do_not_depend_on_the_rows_that_they_measure():
    points = np.random.default_rng(3).standard_normal((40, 30)) * np.linspace(1, 3, 30)
    moved = points.copy()
    moved[-1] += 50

    def gaps(rows):
        along = along_widest(Coordinates(rows, 40), *halves(40), np.random.default_rng(0))
        return np.abs(along[1:-1] - along[0])

    assert gaps(moved) == pytest.approx(gaps(points))


@given(st.integers(0, 10**6), st.integers(8, 60), st.sampled_from([1.5, 3, 30]))
def test_the_fitted_tail_clears_the_band_at_every_row(seed, rows, freedom):
    s = np.random.default_rng(seed).standard_t(freedom, rows)
    s -= s.mean()
    s /= 1.1 * np.abs(s).max()
    fit = mass.closest_fit(s, 0.01)
    for count, value in enumerate(np.sort(s)[:0:-1], start=1):
        moved = max((value + fit.shift) / (1 + fit.shift), 0)
        G = math.exp(fit.log_constant) * (1 - moved**2) ** (fit.alpha / 2)
        assert stats.beta.ppf(0.99, count + 1, rows - count) <= G * (1 + 1e-9)


def test_the_tail_does_not_fall_at_once_beyond_the_last_row():
    s = np.append(np.linspace(-0.1, 0.1, 39), 0.5)
    s -= s.mean()
    fit = mass.closest_fit(s, 0.01)
    beyond = np.array([(0.53 + fit.shift) / (1 + fit.shift)])
    assert mass.fitted_tail(beyond, fit.log_constant, fit.alpha)[0] >= 1 - 0.01 ** (1 / 40)
    assert fit.band.share[0] == 0
    assert fit.band.s[0] > beyond[0]


@pytest.mark.parametrize("law", [stats.norm(), stats.t(3), stats.gumbel_l()])
def test_the_deployed_tail_seldom_claims_more_than_the_truth(law):
    rng = np.random.default_rng(4)
    theta, claims = law.ppf(0.04), []
    for _ in range(150):
        scores = law.rvs(40, random_state=rng)
        towards = (scores.mean() - scores) / 200
        fit = mass.closest_fit(towards, 0.01)
        s = np.array([((scores.mean() - theta) / 200 + fit.shift) / (1 + fit.shift)])
        claims.append(1 - mass.fitted_tail(s, fit.log_constant, fit.alpha)[0])
    assert np.mean(np.array(claims) > 0.96) <= 0.05
    assert np.median(claims) > 0.7


def test_the_plotted_tails_lie_in_order():
    rng = np.random.default_rng(5)
    keys = {"support": ball(rng, 10, 20, at=2)}
    found, _ = studied(keys, 1.0, ball(rng, 900, 20), ball(rng, 300, 20, at=2))
    assert len({(tail.side, tail.direction) for tail in found.tails}) == 4
    for tail in found.tails:
        assert 20 <= len(tail.s) <= 25
        assert list(tail.s) == sorted(tail.s)
        assert (np.array(tail.empirical) < tail.band).all()
        assert (np.array(tail.band) <= np.array(tail.fitted) * (1 + 1e-9)).all()
