import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import special

from certify.rates.search import last_rate, proved_rate, rates_reaching

rates = st.floats(0, 1, exclude_min=True, exclude_max=True)


@given(rates)
@example(5e-324)
@example(1 - 2**-53)
def test_the_last_rate_is_found_to_the_last_bit(edge):
    assert last_rate(lambda rate: rate <= edge) == edge
    assert last_rate(lambda rate: rate < edge) == math.nextafter(edge, 0)


@pytest.mark.parametrize(("answer", "expected"), [(False, 0.0), (True, 1 - 2**-53)])
def test_neither_end_is_tried_and_each_try_settles_one_bit(answer, expected):
    tried = []
    assert last_rate(lambda rate: tried.append(rate) or answer) == expected
    assert 0 < min(tried) <= max(tried) < 1
    assert len(tried) <= 62


@given(rates, rates)
def test_a_rate_is_kept_only_if_its_float_and_its_decimal_are_proved(proposal, edge):
    found = proved_rate(proposal, lambda rate: rate <= Fraction(edge))
    assert 0 <= found <= proposal
    assert max(Fraction(found), Fraction(repr(found))) <= Fraction(edge)
    assert found == proposal or proposal >= edge


@pytest.mark.parametrize("rate", ["0.1", "0.3"])  # one lies below its float, the other above
def test_the_proof_sees_the_larger_reading(rate):
    seen = []
    assert proved_rate(float(rate), lambda each: not seen.append(each)) == float(rate)
    assert seen == [max(Fraction(rate), Fraction(float(rate)))]


@pytest.mark.parametrize("excess", [1e-15, 1e-12, 1e-6, 1e-2])
def test_a_proposal_that_is_too_high_loses_at_most_eight_times_its_excess(excess):
    found = proved_rate(0.75 + excess, lambda rate: rate <= Fraction(3, 4))
    assert 0.75 - 8 * excess <= found <= 0.75


def test_a_hopeless_proposal_soon_gives_zero_which_needs_no_proof():
    tried = []
    assert repr(proved_rate(0.9, tried.append)) == repr(proved_rate(0.0, tried.append)) == "0.0"
    assert min(tried) > 0
    assert len(tried) <= 20  # 8 to the 18th steps of one ulp reach 0


@pytest.mark.parametrize("trials", [1, 2, 5, 100, 4000, 10**6, 10**9])
@pytest.mark.parametrize("chance", [1e-30, 1e-3, 0.05, 0.5, 0.99, 1 - 1e-12])
def test_the_limits_are_scipys(trials, chance):
    few = np.geomspace(1, trials, 6).round().astype(int)
    counts = np.r_[few, trials + 1 - few]
    expected = special.betaincinv(counts, trials + 1 - counts, chance)
    assert rates_reaching(counts, trials, chance) == pytest.approx(expected, rel=1e-9)
