import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import paper_cases as cases
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

from certify.base.errors import InputError
from certify.bounds import Cap
from certify.bounds.mean_error import forms, rho_ball, rho_upper, tau_ball, tau_upper
from certify.rates.rounding import exact, precision


def chain(cap, k, eta):
    length, delta = 1, max(0, cases.quantile(cap, eta / max(1, k - 1)))
    for _ in range(k - 1):
        length = math.hypot(length + delta, math.sqrt(1 - delta**2))
    return length / k, max(0, cases.quantile(cap, eta / k))


def gamma(cap, k, eta):
    def tau(m):
        return cases.quantile(replace(cap, linear=False), math.exp(-stats.gamma.isf(eta, m) / m))

    if k == 1:
        return 1, tau(1)
    norm = tau(k - 1) * math.sqrt(k - 1)  # of the vector of steps
    return math.sqrt(k + 2 * norm * math.sqrt(sum(range(k))) + (k - 2) * norm**2) / k, tau(k)


def linear(cap, k, eta):
    n, cost = cap.alpha, k * math.log(cap.A) - math.log(eta)
    x = optimize.brentq(lambda x: x - 1 - math.log(x) - 2 * cost / n, 1, 1e4)
    return math.sqrt(n * x / (k * (n + 2))), math.sqrt(2 * cost / (k * (n + 2)))


def shortfall(cap, k, eta):
    p, scale = eta / cap.A**k, stats.chi.mean(cap.alpha + 2) * math.sqrt(k)
    beyond = stats.chi.isf(p, cap.alpha) + np.linspace(0, 10, 10_001)
    length = np.trapezoid(beyond * stats.chi.pdf(beyond, cap.alpha), beyond) / p
    return length / scale, stats.norm.pdf(stats.norm.isf(p)) / p / scale


@given(cases.caps, cases.shots, cases.etas)
def test_each_form_is_its_formula_and_the_best_is_the_least(cap, k, eta):
    formulas = (chain, gamma, linear, shortfall) if cap.linear else (chain, gamma)
    found = [(rho_upper(cap, k, eta, form), tau_upper(cap, k, eta, form)) for form in forms(cap)]
    wanted = cap.radius * np.minimum(1, [formula(cap, k, eta) for formula in formulas])
    assert np.array(found) == pytest.approx(wanted, rel=1e-4, abs=1e-7)
    assert [rho_upper(cap, k, eta), tau_upper(cap, k, eta)] == list(np.min(found, axis=0))


@given(cases.caps, cases.shots, cases.etas, st.integers(12, 60))
def test_low_precision_only_loosens(cap, k, eta, bits):
    for bound in rho_ball, tau_ball:
        with precision(bits):
            coarse = bound(cap, k, exact(eta)).upper()
        with precision(256):
            assert not coarse < bound(cap, k, exact(eta))


@given(cases.seeds, st.integers(2, 12), st.integers(1, 3), st.floats(0, 3))
def test_the_chain_and_gamma_inequalities_hold_on_every_path(seed, k, n, drift):
    points = cases.ball(np.random.default_rng(seed), k, n) + drift
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    sums = points.cumsum(axis=0)
    lengths = np.linalg.norm(sums, axis=1)
    steps = np.maximum(0, np.sum(sums[:-1] * points[1:], axis=1) / np.maximum(lengths[:-1], 1e-9))
    assert np.all(lengths[1:] ** 2 <= lengths[:-1] ** 2 + 2 * steps * lengths[:-1] + 1 + 1e-9)
    tau = math.sqrt(np.mean(steps**2))
    assert lengths[-1] ** 2 <= k + (k - 1) * tau * (math.sqrt(2 * k) + (k - 2) * tau) + 1e-9


@pytest.mark.parametrize(("n", "k", "half"), [(3, 1, 0), (10, 2, 0), (30, 12, 0), (20, 3, 1)])
def test_every_form_holds_on_a_ball_and_a_half_ball(n, k, half):
    cap, points = (
        Cap(1, n, A=1 + half, linear=True),
        cases.ball(np.random.default_rng(0), 4000, k, n),
    )
    if half:
        points[..., 0] = np.abs(points[..., 0])
    error = points.mean(axis=1)
    for form in forms(cap):
        assert cases.plausible(np.linalg.norm(error, axis=1) > rho_upper(cap, k, 0.1, form), 0.1)
        assert cases.plausible(error[:, 0] > tau_upper(cap, k, 0.1, form), 0.1)


@pytest.mark.parametrize("k", [1, 2, 3, 20])
def test_the_general_forms_hold_when_every_step_has_the_worst_tail(k):
    cap, rng = Cap(1, 60, C=2), np.random.default_rng(0)
    steps = cases.quantile(cap, rng.random((k, 20_000)))
    length = np.ones(20_000)
    for step in steps[1:]:
        length = np.sqrt(length**2 + 2 * step * length + 1)
    assert cases.plausible(length / k > rho_upper(cap, k, 0.1), 0.1)
    assert cases.plausible(steps.mean(axis=0) > tau_upper(cap, k, 0.1), 0.1)
    assert np.mean(steps.mean(axis=0) > tau_upper(cap, k, 0.1)) > 0.02  # so it could fail


def test_a_constant_below_one_does_not_help_the_gamma_form():
    assert tau_upper(Cap(1, 50, C=0.1), 5, 0.1, "gamma") == tau_upper(Cap(1, 50), 5, 0.1, "gamma")


def test_a_generous_budget_never_gives_a_negative_step():
    cap = Cap(1, 5, linear=True)
    assert rho_upper(cap, 2, 0.9, "chain") == pytest.approx(math.sqrt(0.5))
    assert tau_upper(cap, 1, 0.9, "chain") == 0
    assert tau_upper(cap, 1, 0.9, "shortfall") == pytest.approx(
        stats.norm.pdf(0) / 0.9 / stats.chi.mean(7)
    )


def test_a_linear_form_is_refused_for_another_kernel():
    with pytest.raises(InputError, match="does not hold"):
        rho_upper(Cap(1, 50), 5, 0.1, "linear")


def test_the_floats_are_rounded_up():
    cap, eta = Cap(1, 2), Fraction(1, 3)
    assert Fraction(tau_upper(cap, 1, eta, "chain")) ** 2 > 1 - eta
    assert (2 * Fraction(rho_upper(cap, 2, eta, "chain")) ** 2 - 1) ** 2 > 1 - eta
