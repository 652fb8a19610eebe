from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.rates.binomial import calibration_rank, rate_lower, rate_upper
from certify.rates.sample_size import (
    advise_holdout,
    chance_to_pass,
    headroom_rank,
    misses_allowed,
    rows_to_pass,
    rows_to_refute,
)

ETA = Fraction(1, 20)


def power(true_rate, required, sizes):
    return stats.binom.sf(stats.binom.isf(0.05, sizes, required), sizes, true_rate)


@given(st.floats(0.01, 1), st.sampled_from([0.3, 0.8, 0.97]), st.integers(0, 60))
def test_chance_to_pass_is_that_of_the_real_gate(true_rate, required, trials):
    passing = [s for s in range(trials + 1) if rate_lower(s, trials, ETA) >= required]
    expected = stats.binom.pmf(passing, trials, true_rate).sum()
    assert chance_to_pass(true_rate, required, trials, ETA) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("true_rate", "required"), [(0.95, 0.8), (0.86, 0.8), (0.6, 0.5), (0.9997, 0.99), (0.995, 0.99)]
)
def test_rows_to_pass_lies_just_past_the_last_dip(true_rate, required):
    sizes = np.arange(1, 12_000)
    last_dip = sizes[power(true_rate, required, sizes) < 0.9].max()
    assert rows_to_pass(true_rate, required, ETA, 0.9) == last_dip + 1


def test_a_perfect_corrector_needs_only_the_fewest_rows():
    assert rows_to_pass(1.0, 0.9999, ETA, 0.9) == 29_956
    assert rows_to_refute(0.0, 0.99, ETA, 0.9) == 1


@pytest.mark.parametrize("true_rate", [0.7, 0.8, 0.8000001])
def test_no_number_of_rows_passes_a_rate_at_or_below_the_requirement(true_rate):
    assert rows_to_pass(true_rate, 0.8, ETA, 0.9) is None


def test_rows_to_refute_refute_as_often_as_planned():
    rows = rows_to_refute(0.98, 0.99, ETA, 0.9)
    draws = np.random.default_rng(0).binomial(rows, 0.98, 3000).tolist()
    assert 0.885 < np.mean([rate_upper(s, rows, ETA) < 0.99 for s in draws]) < 0.93
    assert rows_to_refute(0.995, 0.99, ETA, 0.9) is None


@pytest.mark.parametrize(("trials", "fresh"), [(5000, 5000), (10**5, 1000), (2000, 10**6)])
def test_headroom_rank_is_the_least_that_the_beta_binomial_allows(trials, fresh):
    rank = headroom_rank(trials, 0.99, ETA, fresh)
    allowed = misses_allowed(fresh, 0.99, ETA)
    short, enough = (
        stats.betabinom.cdf(allowed, fresh, trials - j + 1, j) for j in (rank - 1, rank)
    )
    assert short < 0.98 <= enough


def test_rechecks_pass_with_headroom_and_not_without():
    rng = np.random.default_rng(1)
    plain = calibration_rank(5000, 0.99, ETA)

    def passing(rank):
        return np.mean(rng.binomial(5000, rng.beta(rank, 5001 - rank, 20_000)) >= plain)

    assert passing(plain) < 0.55
    assert passing(headroom_rank(5000, 0.99, ETA, 5000)) > 0.975


def test_headroom_never_weakens_the_calibration():
    assert headroom_rank(5000, 0.99, ETA, 5000, 0.01) == calibration_rank(5000, 0.99, ETA)


@pytest.mark.parametrize(("trials", "fresh"), [(298, 5000), (5000, 298), (300, 300)])
def test_too_few_rows_leave_no_headroom(trials, fresh):
    assert headroom_rank(trials, 0.99, ETA, fresh) is None


@given(st.integers(0, 200), st.sampled_from([0.5, 0.8, 0.9]))
def test_advised_holdout_can_pass_and_wastes_no_row(examples, required):
    held = advise_holdout(examples, required, ETA)
    if held is None:
        assert misses_allowed(max(0, examples - 5), required, ETA) < 0
    else:
        assert examples - held >= 5
        assert misses_allowed(held, required, ETA) > misses_allowed(held - 1, required, ETA)


def test_an_uncertain_rate_is_planned_for_on_average():
    rates, sizes = np.array([0.7, *[0.9] * 9, *[0.97] * 10]), np.arange(1, 2000)
    mean_power = power(rates[:, None], 0.8, sizes).mean(axis=0)
    assert rows_to_pass(rates, 0.8, ETA, 0.9) == sizes[mean_power < 0.9].max() + 1
    assert rows_to_pass(rates, 0.8, ETA, 0.96) is None
