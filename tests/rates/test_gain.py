from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.rates.binomial import rate_lower, rate_upper
from certify.rates.gain import (
    break_even_upper,
    net_gain_lower,
    net_gain_upper,
    repair_gain_lower,
    repair_gain_upper,
)

ETA = Fraction(1, 20)
shares = st.decimals(0, 1, places=6).map(Fraction)


@given(shares, shares, shares)
def test_net_gain_is_rounded_against_the_claim(prevalence, recall, retention):
    gain = prevalence * recall - (1 - prevalence) * (1 - retention)
    floats = float(prevalence), float(recall), float(retention)
    lower, upper = net_gain_lower(*floats), net_gain_upper(*floats)
    assert Fraction(repr(lower)) <= gain <= Fraction(repr(upper))
    assert upper - lower < 1e-15


def test_a_bound_is_read_as_the_worse_of_its_float_and_its_decimal():
    prevalence, draws = Fraction(1, 50), np.random.default_rng(0).uniform(0.5, 1, (400, 2)).round(4)
    for rates, read in product(draws.tolist(), (Fraction, lambda rate: Fraction(repr(rate)))):
        caught, lost = read(rates[0]), 1 - read(rates[1])
        gain = prevalence * caught - (1 - prevalence) * lost
        assert net_gain_lower(float(prevalence), *rates) <= gain
        assert net_gain_upper(float(prevalence), *rates) >= gain
        assert break_even_upper(*rates) >= lost / (caught + lost)


@given(shares.filter(bool), shares)
def test_nothing_is_lost_at_the_break_even_prevalence(recall, retention):
    prevalence = Fraction(repr(break_even_upper(float(recall), float(retention))))
    assert 0 <= prevalence * recall - (1 - prevalence) * (1 - retention) < 1e-15


def test_without_recall_nothing_breaks_even():
    assert break_even_upper(0.0, 0.99) == break_even_upper(0.0, 1.0) == 1.0


@given(st.integers(0, 60), st.integers(0, 60))
def test_the_sign_is_the_sign_tests(fixed, broken):
    significant = stats.binom.sf(fixed - 1, fixed + broken, 0.5) < 0.0475
    assert (repair_gain_lower(fixed, broken, 10_000, ETA) > 0) == significant
    assert (repair_gain_upper(broken, fixed, 10_000, ETA) < 0) == significant


def test_no_rows_say_nothing():
    assert (repair_gain_lower(0, 0, 0, ETA), repair_gain_upper(0, 0, 0, ETA)) == (-1, 1)


@pytest.mark.parametrize(("fix", "harm"), [(8, 1), (20, 20), (40, 0), (0, 40), (3, 30), (0.1, 0.3)])
def test_repair_bounds_miss_at_most_eta_of_the_time(fix, harm):
    trials, gain = 10_000, (fix - harm) / 10_000
    rates = np.array([fix, harm, trials - fix - harm]) / trials
    draws = np.random.default_rng(0).multinomial(trials, rates, 400)[:, :2].tolist()
    assert np.mean([repair_gain_lower(*draw, trials, ETA) > gain for draw in draws]) <= 0.05
    assert np.mean([repair_gain_upper(*draw, trials, ETA) < gain for draw in draws]) <= 0.05


@given(st.integers(1, 60), st.integers(0, 60))
def test_a_repair_bound_is_the_product_of_two_rates_rounded_down(fixed, broken):
    changed, sign, size = fixed + broken, Fraction(19, 400), Fraction(1, 400)
    margin = 2 * stats.beta.ppf(float(sign), fixed, broken + 1) - 1
    rarest = stats.beta.ppf(float(size), changed, 1001 - changed)
    commonest = stats.beta.isf(float(size), changed + 1, 1000 - changed)
    lower = repair_gain_lower(fixed, broken, 1000, ETA)
    assert lower == pytest.approx(min(margin * rarest, margin * commonest), abs=1e-10)
    proved = 2 * Fraction(rate_lower(fixed, changed, sign)) - 1
    assert all(lower <= proved * Fraction(f(changed, 1000, size)) for f in (rate_lower, rate_upper))
