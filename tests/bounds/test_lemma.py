import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
import paper_cases as cases
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.bounds import Cap, lemma


@given(cases.caps, cases.shots, cases.shares, cases.shares)
def test_the_failure_bounds_are_the_unions(cap, k, delta, epsilon):
    pairs = math.comb(k, 2) * 2 * cases.paper_tail(cap, delta)
    inner = k * cap.C * cap.A * (1 - epsilon) ** cap.alpha
    assert lemma.one_sided_failure_upper(cap, k, delta) == pytest.approx(min(1, pairs))
    assert lemma.two_sided_failure_upper(cap, k, delta, epsilon) == pytest.approx(
        min(1, pairs + inner)
    )


@given(cases.caps, st.integers(2, 40), cases.etas)
def test_delta_spends_the_budget_and_no_more(cap, k, eta):
    delta = lemma.delta_upper(cap, k, eta)
    assert delta == pytest.approx(cases.quantile(replace(cap, linear=False), eta / (k * (k - 1))))
    assert lemma.one_sided_failure_upper(cap, k, delta) <= eta


def test_one_example_is_within_the_radius_for_certain():
    cap = Cap(3, 10)
    assert lemma.delta_upper(cap, 1, 0.05) == lemma.one_sided_failure_upper(cap, 1, 0) == 0
    assert lemma.rho_upper(cap, 1, 0) == 3


@given(cases.seeds, st.integers(2, 6), st.integers(1, 30), cases.radii)
def test_the_events_put_the_mean_between_l_and_u(seed, k, n, r):
    points = r * cases.ball(np.random.default_rng(seed), k, n)
    gram = points @ points.T / r**2
    delta, epsilon = np.abs(np.triu(gram, 1)).max(), 1 - math.sqrt(gram.diagonal().min())
    cap, error = Cap(r, n), np.sum(points.mean(axis=0) ** 2)
    assert lemma.squared_error_lower(cap, k, delta, epsilon) <= error
    assert error <= lemma.squared_error_upper(cap, k, delta)


@given(cases.radii, cases.shots, cases.shares, cases.shares)
def test_l_and_u_are_the_extremes_rounded_outwards(r, k, delta, epsilon):
    cap, cross = Cap(r, 5), k * (k - 1) * Fraction(delta)
    most = Fraction(r) ** 2 * (k + cross) / k**2
    least = Fraction(r) ** 2 * (k * (1 - Fraction(epsilon)) ** 2 - cross) / k**2
    assert 0 <= Fraction(lemma.squared_error_upper(cap, k, delta)) - most < 1e-12
    assert 0 <= Fraction(lemma.rho_upper(cap, k, delta)) ** 2 - most < 1e-12
    assert 0 <= least - Fraction(lemma.squared_error_lower(cap, k, delta, epsilon)) < 1e-12


@given(cases.seeds, st.integers(2, 4), st.floats(0.35, 0.6), st.floats(0.05, 0.2))
def test_the_union_bounds_hold_on_a_ball(seed, k, delta, epsilon):
    cap, points = Cap(7, 40), 7 * cases.ball(np.random.default_rng(seed), 300, k, 40)
    oblique = np.abs(np.triu(points @ points.mT, 1)).max(axis=(1, 2)) > delta * 7**2
    inside = np.linalg.norm(points, axis=2).min(axis=1) < (1 - epsilon) * 7
    assert cases.plausible(oblique, lemma.one_sided_failure_upper(cap, k, delta))
    assert cases.plausible(oblique | inside, lemma.two_sided_failure_upper(cap, k, delta, epsilon))


def test_the_failure_bounds_are_rounded_up():
    cap, third = Cap(1, 8), Fraction(1, 3)
    pairs, inner = 2 * (1 - 4 * third**2) ** 4, 2 * (1 - third) ** 8
    assert 0 < Fraction(lemma.one_sided_failure_upper(cap, 2, 2 * third)) - pairs < 1e-15
    both = lemma.two_sided_failure_upper(cap, 2, 2 * third, third)
    assert 0 < Fraction(both) - pairs - inner < 1e-15
    assert lemma.delta_upper(Cap(1, 1e-300), 2, 0.05) == 1
