from bisect import bisect_left
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.rates import binomial, sequential

ETA = Fraction(1, 20)
counts = st.integers(0, 10**9).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


def likelihood_ratio(successes, trials, rate):
    """The mixture from its definition: each bet is an alternative rate against `rate`."""
    with mpmath.workdps(60):
        p, weights = mpmath.mpf(rate), sequential._weights(0.99).tolist()
        rivals = [1 / (1 + (1 - p) / p / mpmath.exp(bet)) for bet in sequential._BETS.tolist()]
        ratios = [
            (q / p) ** successes * ((1 - q) / (1 - p)) ** (trials - successes) for q in rivals
        ]
        return mpmath.fdot(weights, ratios) / mpmath.fsum(weights)


@given(counts)
def test_the_bound_is_where_the_mixture_reaches_one_over_eta(count):
    lower = sequential.rate_lower(*count, ETA, 0.99)
    if lower > 0:
        assert likelihood_ratio(*count, lower) >= 20
    assert likelihood_ratio(*count, min(lower + 1e-7, 1 - 1e-16)) < 20


@pytest.mark.parametrize("count", [(0, 0), (0, 50), (137, 140), (4950, 5000), (10**9, 10**9)])
def test_looking_again_is_never_free(count):
    assert 0 <= sequential.rate_lower(*count, ETA, 0.99) <= binomial.rate_lower(*count, ETA)
    assert 1 >= sequential.rate_upper(*count, ETA, 0.99) >= binomial.rate_upper(*count, ETA)


def share_of_runs_that_fire(fires, event_rate, looks, rows):
    """`fires(events, trials)` must stay true as the events grow."""
    sizes = rows * np.arange(1, looks + 1)
    least = [
        bisect_left(range(n + 1), True, key=lambda e, n=n: fires(e, n)) for n in sizes.tolist()
    ]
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
