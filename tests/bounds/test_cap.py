import math
from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import paper_cases as cases
import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

from certify.base.errors import InputError
from certify.bounds.cap import (
    Cap,
    at_most_one,
    best_quantile,
    best_tail,
    power_quantile,
    power_tail,
    tail_upper,
)
from certify.bounds.reference import as_ball
from certify.rates.rounding import exact, precision


@given(cases.seeds, st.integers(1, 4), st.floats(0.01, 0.6))
def test_a_cap_lies_in_its_ball(seed, n, s):
    points = cases.ball(np.random.default_rng(seed), 500, n)
    cap = points[points[:, 0] >= s]
    assert np.linalg.norm(cap - s * np.eye(n)[0], axis=1).max() <= math.sqrt(1 - s * s)
    assert cases.plausible(points[:, 0] >= s, tail_upper(Cap(1, n, linear=True), s))


@given(cases.caps, st.floats(-1.2, 1.2) | st.floats(-0.1, 0.1))
def test_the_tail_is_the_formula(cap, s):
    assert tail_upper(cap, s) == pytest.approx(cases.tail(cap, s), rel=1e-8, abs=1e-250)


@given(cases.linear_caps, cases.shares)
def test_the_exact_cap_is_below_the_papers(cap, s):
    assert tail_upper(cap, s) <= tail_upper(replace(cap, linear=False), s)


@pytest.mark.parametrize("s", [0.1, 0.6, 0.9])
def test_a_distribution_attains_the_exact_cap(s):
    # Uniform on the half of [−1, 1] that is positive: A = 2.
    assert tail_upper(Cap(1, 1, A=2, linear=True), s) == pytest.approx(1 - s)


@given(cases.caps, cases.shares, st.integers(8, 60))
def test_the_tail_is_enclosed_at_low_precision(cap, s, bits):
    with mpmath.workprec(400), precision(400):
        n, rim = mpmath.mpf(cap.alpha), 1 - mpmath.mpf(s) ** 2
        power = as_ball(min(mpmath.mpf(1), mpmath.mpf(cap.C) * cap.A * rim ** (n / 2)))
        best = best_tail(cap, exact(s))
    with precision(bits):
        rounded = exact(Fraction(s))
        coarse_power, coarse_best = power_tail(cap, rounded), best_tail(cap, rounded).upper()
    assert coarse_power.overlaps(power)
    assert not coarse_best < best


@pytest.mark.parametrize("linear", [False, True])
def test_a_wide_ball_gets_the_tail_of_its_lower_end(linear):
    cap = Cap(1, 9, linear=linear)
    assert float(best_tail(cap, arb(0.5, 0.25)).upper()) == pytest.approx(cases.tail(cap, 0.25))
    assert power_tail(cap, arb(1, 0.25)).contains(0)
    assert best_tail(cap, arb("nan")).upper() >= 1


@given(cases.caps, cases.etas, st.integers(16, 128))
def test_the_quantile_leaves_at_most_its_mass_at_any_precision(cap, p, bits):
    with precision(bits):
        s = best_quantile(cap, exact(p))
    with precision(400):
        assert not best_tail(cap, s) > exact(p)
    assert bits < 64 or float(s) == pytest.approx(cases.quantile(cap, p), abs=1e-7)


def test_constants_beyond_a_float():
    assert math.log10(tail_upper(Cap(1, 2000, 1e300, 1e300), 0.9)) == pytest.approx(
        600 + 1000 * math.log10(0.19)
    )
    assert tail_upper(Cap(1, 2000, A=math.inf), 0.999) == 1
    assert power_quantile(Cap(1, 2000, A=math.inf), arb(0.1)) == 1
    assert tail_upper(Cap(1, 2000, A=math.inf), 1) == 0
    assert tail_upper(Cap(1, 2, C=0.5), 0) == 1


def test_a_tail_below_every_float_is_not_zero():
    assert 0 < tail_upper(Cap(1, 10**6), 0.5) < 1e-300


@pytest.mark.parametrize(
    "change",
    [
        {"radius": -1},
        {"radius": math.inf},
        {"alpha": 0},
        {"alpha": math.inf},
        {"alpha": math.nan},
        {"C": 0},
        {"A": 0},
        {"alpha": 0.5, "linear": True},
        {"C": 0.5, "linear": True},
        {"A": 0.5, "linear": True},
    ],
)
def test_an_impossible_cap_is_refused(change):
    with pytest.raises(InputError):
        replace(Cap(1, 2), **change)


def test_the_tail_is_rounded_up():
    s = Fraction(1, 3)
    assert 0 < Fraction(tail_upper(Cap(1, 2), s)) - (1 - s * s) < 1e-15
    assert 0 < Fraction(tail_upper(Cap(1, 3, linear=True), s)) - (1 - s) ** 2 * (2 + s) / 4 < 1e-15


def test_a_ball_is_cut_at_its_upper_end():
    assert 0.75 <= at_most_one(arb(0.5, 0.25)) < 0.76
    assert at_most_one(arb(0.9, 0.25)) == at_most_one(arb("nan")) == 1
