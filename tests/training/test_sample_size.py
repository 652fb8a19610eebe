from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.base.limits import SAMPLE_ROWS
from certify.rates.binomial import calibration_rank, rate_lower, rate_upper
from certify.training.sample_size import (
    _chance_below,
    _past_last_dip,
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


def test_a_chance_that_is_just_reached_is_enough():
    assert rows_to_pass(np.array([0.0, *[1.0] * 9]), 0.8, ETA, 0.9) == 14


@pytest.mark.parametrize("fewest", [1, 511, 512, 123_457, SAMPLE_ROWS, SAMPLE_ROWS + 1, 2**62])
def test_the_search_finds_any_size_up_to_the_limit(fewest):
    found = _past_last_dip(lambda rows: rows >= fewest)
    assert found == (fewest if fewest <= SAMPLE_ROWS else None)


def test_the_search_goes_on_while_it_sees_dips():
    assert _past_last_dip(lambda rows: (rows > 900) | (rows % 100 > 50)) == 901
    assert _past_last_dip(lambda rows: rows < 0) is None


@pytest.mark.parametrize("required", [0.01, 0.5, 0.8])
def test_advised_holdout_against_trying_every_size(required):
    sizes = np.arange(130)
    forgiven = sizes - 1 - stats.binom.isf(0.05, sizes, required)
    fewest = int(np.argmax(forgiven >= 0))
    for examples in [*range(fewest + 3, fewest + 25), *range(50, 130, 3)]:
        spare = max(fewest, min(examples - 10, examples - examples // 5))
        best = int(np.argmax(forgiven[: spare + 1])) if examples - fewest >= 5 else None
        assert advise_holdout(examples, required, ETA) == best
    assert misses_allowed(fewest - 1, required, ETA) == -1


@pytest.mark.parametrize(("trials", "fresh"), [(1, 1), (3, 40), (40, 3), (900, 2), (5000, 4000)])
def test_the_chance_of_a_recheck_is_beta_binomial(trials, fresh):
    for rank, needed in product((1, trials // 2 + 1, trials), (1, fresh // 2 + 1, fresh)):
        expected = stats.betabinom.sf(needed - 1, fresh, rank, trials - rank + 1)
        assert _chance_below(rank, trials, needed, fresh) == pytest.approx(expected, abs=1e-9)


def test_headroom_may_take_the_very_last_rank():
    # One score in two is the larger, so the chance is exactly a half.
    assert headroom_rank(1, 0.01, ETA, 1, 0.5) == 1
    assert headroom_rank(1, 0.01, ETA, 1, 0.51) is None


def test_the_chance_of_a_recheck_where_its_terms_span_more_than_floats_can():
    expected = stats.betabinom.sf(0, 10**4, 10**4, 10**9 - 10**4 + 1)
    assert _chance_below(10**4, 10**9, 1, 10**4) == pytest.approx(expected, rel=1e-3)
