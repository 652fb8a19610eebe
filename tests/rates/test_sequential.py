from bisect import bisect_left
from fractions import Fraction

import numpy as np
import pytest
from counts import bets, is_sequential_lower, is_sequential_upper, wealth
from hypothesis import given
from hypothesis import strategies as st

from certify.rates import binomial, sequential
from certify.rates.rounding import precision

ETA = Fraction(1, 20)
counts = st.integers(0, 10**9).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(counts)
def test_the_bound_is_where_the_mixture_reaches_one_over_eta(count):
    lower = sequential.rate_lower(*count, ETA, 0.99)
    if lower > 0:
        assert wealth(*count, lower, 0.99) >= 20
    assert wealth(*count, min(lower + 1e-7, 1 - 1e-16), 0.99) < 20


@pytest.mark.parametrize("design_rate", [0, 0.3, 0.99, 1 - 1e-7])
@pytest.mark.parametrize("count", [(30, 40), (4950, 5000), (5 * 10**8, 10**9)])
def test_the_bets_and_their_weights_are_those_of_the_proof(count, design_rate):
    """A stored certificate is verified by working these bounds out again, so they may not move."""
    lower, upper = (
        bound(*count, ETA, design_rate) for bound in (sequential.rate_lower, sequential.rate_upper)
    )
    assert is_sequential_lower(lower, *count, ETA, design_rate)
    assert is_sequential_upper(upper, *count, ETA, design_rate)


def test_an_optimistic_proposal_is_not_believed(monkeypatch):
    monkeypatch.setattr(sequential, "last_rate", lambda _: 0.65)
    assert wealth(70, 100, sequential.rate_lower(70, 100, ETA, 0.8), 0.8) >= 20


def test_impossible_counts_give_no_bound():
    with pytest.raises(ValueError, match="No bound"):
        sequential.rate_lower(5, 4, ETA, 0.8)


@pytest.mark.parametrize("count", [(0, 0), (0, 50), (137, 140), (4950, 5000), (10**9, 10**9)])
def test_looking_again_is_never_free(count):
    assert 0 <= sequential.rate_lower(*count, ETA, 0.99) <= binomial.rate_lower(*count, ETA)
    assert 1 >= sequential.rate_upper(*count, ETA, 0.99) >= binomial.rate_upper(*count, ETA)


def share_of_runs_that_fire(fires, event_rate, looks, rows):
    """`fires(events, trials)` must stay true as the events grow."""
    sizes = rows * np.arange(1, looks + 1)
    least = []
    for n in sizes.tolist():
        low = least[-1] if least else 0  # more rows never need fewer events
        high = min(n + 1, low + 63) if least else n + 1  # to stop short only makes it fire more
        least.append(bisect_left(range(n), True, low, high, key=lambda e, n=n: fires(e, n)))
    events = np.random.default_rng(0).binomial(rows, event_rate, (10_000, looks)).cumsum(axis=1)
    return (events >= least).any(axis=1).mean()


def alarm(failures, trials):
    return sequential.rate_upper(trials - failures, trials, ETA, 0.99) < 0.99


def test_a_hundred_looks_raise_few_false_alarms():
    assert 0.005 < share_of_runs_that_fire(alarm, 0.01, looks=100, rows=500) <= 0.05


def test_topping_up_rarely_passes_a_rate_that_falls_short():
    def passes(successes, trials):
        return sequential.rate_lower(successes, trials, ETA, 0.8) >= 0.8

    def passes_naively(successes, trials):
        return binomial.rate_lower(successes, trials, ETA) >= 0.8

    assert share_of_runs_that_fire(passes, 0.799, looks=20, rows=50) <= 0.05
    assert share_of_runs_that_fire(passes_naively, 0.799, looks=20, rows=50) > 0.12


def test_a_doubled_failure_rate_is_caught_within_5000_rows():
    assert share_of_runs_that_fire(alarm, 0.02, looks=1, rows=5000) > 0.95


@pytest.mark.parametrize("count", [(0, 0), (70, 100), (4950, 5000)])
def test_the_wealth_in_arb_is_the_mixture(count):
    with precision(192):
        ball = sequential._wealth(count[1] - count[0], count[1], Fraction(63, 64), bets(0.8)[1])
    assert float(ball) == pytest.approx(float(wealth(*count, 63 / 64, 0.8)), rel=1e-9, abs=0)
