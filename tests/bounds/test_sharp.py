import math
from fractions import Fraction

import numpy as np
import paper_cases as cases
import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from certify.bounds import Cap, mean_error, sharp, theorem


def least_score(norm, rho, tau):
    """By search over e, in the plane of the centre and the mean."""
    along = np.linspace(-rho, tau, 401)[:, None]
    across = np.sqrt(np.maximum(0, rho**2 - along**2)) * np.linspace(0, 1, 21)
    height = np.sqrt(norm**2 - across**2)
    return np.min((height - along) * height / norm)


@given(cases.shares, cases.shares, st.floats(1.01, 5))
def test_the_projection_is_the_least_score_that_the_events_allow(rho, reach, ratio):
    found = sharp.projection_ball(arb(ratio * rho), arb(rho), arb(reach * rho))
    assert float(found) == pytest.approx(least_score(ratio * rho, rho, reach * rho))


@given(cases.seeds, st.integers(1, 4), st.floats(0, 3), st.floats(0, 0.3), st.floats(0, 1))
def test_the_centre_scores_at_least_the_projection(seed, n, distance, spare_rho, spare_tau):
    centre, error = distance * np.eye(n)[0], cases.ball(np.random.default_rng(seed), n)
    norm = np.linalg.norm(centre + error)
    rho, tau = np.linalg.norm(error) + spare_rho, max(0, error[0]) + spare_tau
    margin = float(sharp.projection_ball(arb(norm), arb(rho), arb(tau)))
    assert norm - rho - 1e-12 <= margin <= (centre + error) @ centre / norm + 1e-12


@given(cases.caps, cases.shots, st.floats(0.1, 3), st.floats(-0.1, 0.3), cases.etas)
def test_recall_splits_the_budget_in_halves(cap, k, ratio, gap, eta):
    norm = ratio * cap.radius
    rho, tau = mean_error.rho_upper(cap, k, eta / 2), mean_error.tau_upper(cap, k, eta / 2)
    margin = least_score(norm, rho, min(rho, tau)) if rho < norm else norm - rho
    assert sharp.margin_lower(cap, k, norm, eta) == pytest.approx(margin, abs=1e-9)
    bound = sharp.recall_lower(cap, k, norm, margin - gap * cap.radius, eta)
    assert bound.lower == pytest.approx(1 - cases.tail(cap, gap), abs=1e-7)


@given(cases.caps, st.floats(0, 1), st.floats(-0.1, 0.3))
def test_retention_is_the_formula(cap, offset, gap):
    bound = sharp.retention_lower(cap, offset + gap * cap.radius, offset)
    assert bound.lower == pytest.approx(1 - cases.tail(cap, gap), abs=1e-9)


@given(cases.caps, cases.shots, st.floats(0.1, 2), st.floats(-0.5, 0.5), cases.etas)
def test_sharp_is_never_below_the_theorem(cap, k, norm, theta, eta):
    recall = cap, k, norm * cap.radius, theta * cap.radius, eta
    assert sharp.recall_lower(*recall).lower >= theorem.recall_lower(*recall).lower
    retention = cap, abs(theta) * cap.radius, 0.0
    assert sharp.retention_lower(*retention).lower >= theorem.retention_lower(*retention).lower


@pytest.mark.parametrize(("n", "k", "distance"), [(5, 40, 3), (50, 5, 1), (50, 50, 0.5)])
def test_the_margin_holds_on_a_ball_and_is_close(n, k, distance):
    cap, centre = Cap(1, n, linear=True), distance * np.eye(n)[0]
    means = centre + cases.ball(np.random.default_rng(0), 150, k, n).mean(axis=1)
    norms = np.linalg.norm(means, axis=1)
    slack = means @ centre / norms - [sharp.margin_lower(cap, k, d, 0.2) for d in norms]
    assert cases.plausible(slack < 0, 0.2)
    assert slack.mean() < 3.6 / math.sqrt(k * n)


@pytest.mark.parametrize(
    ("n", "k", "distance", "any_kernel", "linear"),
    [
        (50, 5, 1, 0.85, 0.988),
        (50, 50, 0.5, 0.22, 0.923),
        (200, 10, 0.5, 0.74, 0.985),
        (1000, 10, 0.5, 0.9999, 0.9999),
    ],
)
def test_joint_recall_and_retention_both_reach(n, k, distance, any_kernel, linear):
    norm = math.sqrt(distance**2 + n / (k * (n + 2)))
    for cap, goal in (Cap(1, n), any_kernel), (Cap(1, n, linear=True), linear):
        theta = cases.quantile(cap, 1 - goal) + 1e-9

        def loss(log_eta, cap=cap, theta=theta):
            eta = math.exp(log_eta)
            return -(1 - eta) * sharp.recall_lower(cap, k, norm, theta, eta).lower

        assert sharp.retention_lower(cap, theta, 0).lower >= goal
        bracket = math.log(1 - goal) - 5, math.log(1 - goal)
        assert -optimize.minimize_scalar(loss, bounds=bracket).fun >= goal


def test_the_margin_is_rounded_down():
    norm = Fraction(2, 3)
    assert 0 < norm - 1 - Fraction(sharp.margin_lower(Cap(1, 5), 1, norm, 0.05)) < 1e-15
