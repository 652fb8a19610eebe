import math
from fractions import Fraction

import numpy as np
import pytest
from flint import ctx
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.rates import binomial
from certify.rates.binomial import (
    calibration_rank,
    rate_lower,
    rate_lower_any_threshold,
    rate_upper,
    rate_upper_any_threshold,
    rows_needed,
)
from certify.rates.rounding import exact, precision

ETA = Fraction(1, 20)
TINY = Fraction(1, 10**15)
etas = st.sampled_from([TINY, Fraction(1, 1000), ETA, Fraction(1, 2), 1 - TINY])
counts = st.integers(1, 120).flatmap(lambda n: st.tuples(st.integers(1, n), st.just(n)))


def rational_tail(successes, trials, rate):
    p, q = Fraction(rate).numerator, Fraction(rate).denominator
    ways = (
        math.comb(trials, i) * p**i * (q - p) ** (trials - i) for i in range(successes, trials + 1)
    )
    return Fraction(sum(ways), q**trials)


@given(counts, etas)
def test_lower_bound_is_safe_and_tight_in_rational_arithmetic(count, eta):
    lower = rate_lower(*count, eta)
    assert rational_tail(*count, lower) <= eta
    assert rational_tail(*count, repr(lower)) <= eta
    assert rational_tail(*count, min(1.0, lower * (1 + 1e-9))) > eta


@given(counts, etas)
def test_upper_bound_is_safe_and_tight_in_rational_arithmetic(count, eta):
    successes, trials = count
    upper = rate_upper(successes - 1, trials, eta)
    assert 1 - rational_tail(*count, upper) <= eta
    assert 1 - rational_tail(*count, repr(upper)) <= eta
    assert 1 - rational_tail(*count, max(0.0, upper - 1e-9)) > eta


@given(counts, st.fractions("1/1000", "999/1000", max_denominator=1000), st.integers(20, 200))
def test_tail_encloses_the_truth_at_any_precision(count, rate, bits):
    with precision(bits):
        ball = binomial.tail(*count, rate)
    with precision(2000):
        assert ball.overlaps(exact(rational_tail(*count, rate)))


@pytest.mark.parametrize("eta", [TINY, ETA, Fraction(999, 1000)])
@pytest.mark.parametrize("successes", [1, 300, 10**6, 5 * 10**8, 10**9 - 1000, 10**9])
def test_a_billion_trials(successes, eta):
    lower = rate_lower(successes, 10**9, eta)
    assert stats.binom.sf(successes - 1, 10**9, lower) == pytest.approx(float(eta), 1e-5, abs=0)


def test_where_scipys_inverse_is_far_off():
    assert rate_lower(143_683, 144_682, Fraction(1, 1000)) == pytest.approx(0.992395, abs=1e-6)


def test_an_optimistic_proposal_is_not_believed(monkeypatch):
    monkeypatch.setattr(binomial, "_proposal", lambda *_: 0.7)
    lower = rate_lower.__wrapped__(70, 100, ETA)
    assert lower > 0
    assert rational_tail(70, 100, lower) <= ETA


def test_no_evidence_gives_the_trivial_bounds():
    assert (
        rate_lower(0, 0, ETA) == rate_lower(0, 9, ETA) == rate_lower_any_threshold(0, 0, ETA) == 0
    )
    assert (
        rate_upper(0, 0, ETA) == rate_upper(9, 9, ETA) == rate_upper_any_threshold(0, 0, ETA) == 1
    )


@pytest.mark.parametrize("arguments", [(5, 4, ETA), (-1, 4, ETA), (1, 4, 0), (1, 4, 1)])
def test_impossible_counts_give_no_bound(arguments):
    with pytest.raises(ValueError, match="No bound"):
        rate_lower(*arguments)


def test_numpy_counts_and_the_callers_precision():
    with precision(17):
        assert type(rate_lower(np.int32(2**30 - 7), np.int32(2**30), ETA)) is float
        assert ctx.prec == 17


def test_bounds_miss_at_most_eta_of_the_time():
    rates = np.linspace(0, 1, 1001)[:, None]
    mass = stats.binom.pmf(np.arange(141), 140, rates)
    lower, upper = ([bound(s, 140, ETA) for s in range(141)] for bound in (rate_lower, rate_upper))
    for wrong in rates < lower, rates > upper:
        assert 0.049 < (mass * wrong).sum(axis=1).max() <= 0.05


@given(st.integers(0, 150), st.sampled_from(["0.07", "0.51", "0.8", "0.93", "0.99"]))
def test_calibration_rank_is_the_least_safe_one(trials, rate):
    safe = (j for j in range(1, trials + 1) if rational_tail(j, trials, rate) <= ETA)
    assert calibration_rank(trials, float(rate), ETA) == next(safe, None)


@pytest.mark.parametrize(("rate", "rows"), [(0.01, 1), (0.9, 29), (0.99, 299), (0.999, 2995)])
def test_rows_needed_is_where_a_rank_first_exists(rate, rows):
    assert rows_needed(rate, ETA) == calibration_rank(rows, rate, ETA) == rows
    assert calibration_rank(rows - 1, rate, ETA) is None


def test_bands_cover_every_threshold_where_plain_bounds_do_not():
    trials = 100
    scores = np.sort(np.random.default_rng(1).random((20_000, trials)))

    def miss(lower, upper):
        # The rate lies between the s-th and the next order statistic when s rows succeed.
        too_high = scores < [lower(s + 1, trials, ETA) for s in range(trials)]
        too_low = scores > [upper(s, trials, ETA) for s in range(trials)]
        return too_high.any(axis=1).mean(), too_low.any(axis=1).mean()

    assert all(0.02 < m <= 0.05 for m in miss(rate_lower_any_threshold, rate_upper_any_threshold))
    assert min(miss(rate_lower, rate_upper)) > 0.3


@given(counts)
def test_bounds_for_any_threshold_take_the_share_of_their_count(count):
    successes, trials = count
    failures = trials - successes
    lower = stats.beta.ppf(0.05 / (failures + 1) / (failures + 2), successes, failures + 1)
    assert rate_lower_any_threshold(*count, ETA) == pytest.approx(lower, abs=1e-10)
    upper = stats.beta.isf(0.05 / (failures + 1) / (failures + 2), successes, failures + 1)
    assert rate_upper_any_threshold(successes - 1, trials, ETA) == pytest.approx(upper, abs=1e-10)


@pytest.mark.parametrize("eta", [TINY, ETA, Fraction(1, 2), Fraction(9, 10), 1 - TINY])
def test_the_first_proposal_is_proved(eta):
    proposals = [binomial._proposal(successes, 90, eta) for successes in range(1, 80, 7)]
    found = [rate_lower.__wrapped__(successes, 90, eta) for successes in range(1, 80, 7)]
    assert found == proposals


@pytest.mark.parametrize("guess", [0.0, 1.0])
@pytest.mark.parametrize(("trials", "rate"), [(20, 0.001), (20, 0.5), (14, 0.8), (13, 0.8)])
def test_a_rank_does_not_rest_on_its_first_guess(trials, rate, guess, monkeypatch):
    expected = next((j for j in range(trials + 1) if rational_tail(j, trials, rate) <= ETA), None)
    monkeypatch.setattr(binomial, "bisect_left", lambda ranks, *_, key: int(guess * len(ranks)))
    assert calibration_rank.__wrapped__(trials, rate, ETA) == expected


def test_a_good_first_guess_needs_two_proofs(monkeypatch):
    proved = []
    monkeypatch.setattr(binomial, "rate_lower", lambda *a: proved.append(a[0]) or rate_lower(*a))
    assert calibration_rank.__wrapped__(5000, 0.99, ETA) == 4962
    assert proved == [4961, 4962]


@pytest.mark.parametrize("guess", [0, 20])
def test_a_bound_that_equals_the_rate_certifies_it(guess, monkeypatch):
    assert rows_needed(rate_lower(20, 20, ETA), ETA) == 20
    monkeypatch.setattr(binomial, "bisect_left", lambda *_, key: guess)
    assert calibration_rank.__wrapped__(20, rate_lower(15, 20, ETA), ETA) == 15


@pytest.mark.parametrize("eta", [TINY, ETA, 1 - TINY])
@pytest.mark.parametrize("rate", [1e-9, 0.3, 0.999])
def test_rows_needed_is_the_first_power_below_eta(rate, eta):
    rows = rows_needed(rate, eta)
    assert Fraction(rate) ** rows <= eta < Fraction(rate) ** (rows - 1)
    assert rows_needed(0, eta) == 0


@pytest.mark.parametrize("rate", [1 - 2**-53, 1 - 2**-52, 1 - 2**-51])
def test_rows_needed_still_suffice_where_floats_are_coarse(rate):
    rows = rows_needed(rate, ETA)
    assert rate_lower(rows - 1, rows - 1, ETA) < rate <= rate_lower(rows, rows, ETA)


@pytest.mark.parametrize("successes", [0, 1, 299, 300, 301, 340, 999, 1000, 1001])
def test_a_summed_tail_is_tight_and_holds_the_terms_that_it_leaves_out(successes):
    with precision(400):
        ball = binomial.tail(successes, 1000, Fraction(3, 10))
    with precision(4000):
        assert ball.contains(exact(rational_tail(successes, 1000, "0.3")))
        assert ball.rad() <= ball.mid() / 2**60


def test_a_rank_names_a_row_even_if_nothing_is_required():
    assert calibration_rank(20, 0.0, ETA) == 1


def test_an_upper_bound_is_never_rounded_past_one():
    assert binomial.complement_above(1e-300) == 1


def test_a_bound_that_rounds_to_one_is_the_last_float_below_it():
    assert rate_lower(5, 5, 1 - Fraction(1, 10**30)) == 1 - 2**-53
