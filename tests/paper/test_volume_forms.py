"""The Monte-Carlo estimator against closed forms, and the envelopes against counted volumes."""

import math

import mpmath
import numpy as np
import pytest

from certify.paper import volume_balls
from certify.paper.domain import Ball, Box, lengths, log_ball_volume
from certify.paper.volume_balls import Centre
from certify.paper.volume_growth import measure
from certify.scoring.kernels import Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.space import Space


def sample(kernel, width, radius, domain, pole=0.0):
    point = np.full(width, pole)
    distances = Centre(Space(kernel), point).distances
    return measure(distances, radius, domain, point, 32_768, np.random.default_rng(width))


def covers(interval, truth, width):
    return interval.low <= truth <= interval.high < interval.low + width


@pytest.mark.parametrize("width", [1, 2, 5, 10, 20])
@pytest.mark.parametrize("radius", [0.9, 1e-5, 1e-100])
def test_the_linear_kernels_constants_are_recovered(width, radius):
    hits = sample(Linear(), width, radius, Box(-1, 1))
    constant, alpha = hits.growth(radius)
    assert covers(hits.log_volume(), log_ball_volume(width, radius), 0.1)
    assert covers(alpha, width, 0.1 * width)
    assert covers(constant, 1, 0.35)


@pytest.mark.parametrize("width", [1, 2, 5, 10, 20])
@pytest.mark.parametrize("radius", [1.2, 0.3, 1e-5])
def test_the_gaussian_closed_form_is_recovered(width, radius):
    reach = math.sqrt(-math.log1p(-(radius**2) / 2) / 2)
    hits = sample(Gaussian(2.0), width, radius, Box(-1, 1), pole=0.1)
    assert covers(hits.log_volume(), log_ball_volume(width, reach), 0.1)


def test_the_domain_clips_the_set():
    hits = sample(Linear(), 6, 0.5, Box(0, 1))
    assert covers(hits.log_volume(), log_ball_volume(6, 0.5) - 6 * math.log(2), 0.2)


def test_both_lobes_of_an_even_kernel_are_found():
    positive, both = (sample(Polynomial(2, 1.0, 0.0), 8, 0.1, Box(a, 2), 1.0) for a in (0, -2))
    assert both.log_volume().value - positive.log_volume().value == pytest.approx(0.693, abs=0.1)


def test_a_set_that_cannot_be_hit_gives_no_estimate():
    rng = np.random.default_rng(0)
    assert measure(lambda x: 1 + lengths(x), 0.5, Box(-1, 1), np.zeros(3), 4096, rng) is None


@pytest.mark.parametrize(("width", "sine"), [(2, 0.5), (30, 0.99), (384, 0.01), (5000, 0.7)])
def test_cap_shares_match_mpmath(width, sine):
    share = mpmath.betainc((width - 1) / 2, 0.5, 0, sine**2, regularized=True) / 2
    assert volume_balls.log_cap_share(width, sine)[0] == pytest.approx(float(mpmath.log(share)))


@pytest.mark.parametrize("width", [1, 3, 40, 1000])
def test_the_quadrature_gives_the_known_mean_square(width):
    distances, weights = volume_balls._unit_distances(Gaussian(1.0), width)
    assert distances**2 @ weights == pytest.approx(2 * width / (width + 2), rel=5e-5 / width)


@pytest.mark.parametrize(
    ("kernel", "tightness"),
    [
        (Gaussian(0.7), 0.3),
        (Laplacian(0.7), 0.25),
        (Laplacian(0.7, "l1"), 0.1),
        (Polynomial(3, 0.1, 2.0), 0.7),
    ],
)
def test_no_ball_exceeds_the_envelope_and_some_come_near(kernel, tightness):
    rng, domain, radius = np.random.default_rng(0), Ball(1.5), 0.8
    envelope = (
        volume_balls.polynomial_envelope(kernel, 2, radius)
        if isinstance(kernel, Polynomial)
        else volume_balls.radial_envelope(kernel, 2, radius, domain.log_volume(2))
    )
    points, ratios = domain.draw(40_000, 2, rng), []
    for _ in range(24):
        anchors = rng.uniform(0, 0.6) * Ball(1.0).draw(12, 2, rng)
        weights = np.full(12, rng.uniform(0.8, 1) ** (not isinstance(kernel, Polynomial)) / 12)
        squares = kernel.diagonal(points) - 2 * kernel.gram(points, anchors) @ weights
        squares += weights @ kernel.gram(anchors, anchors) @ weights
        for rho in (0.5, 0.65, 0.8):
            volume = np.mean(squares <= rho**2) * math.exp(domain.log_volume(2))
            ratios.append(volume / math.exp(envelope.log_volume) / (rho / radius) ** envelope.beta)
    assert tightness < max(ratios) < 1.03
