import pytest
from flint import arb
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.bounds.cap import chi_mean, chi_quantile, chi_tail
from certify.rates.rounding import precision


@given(st.integers(1, 5000), st.floats(1e-100, 0.99), st.integers(12, 128))
def test_the_chi_quantile_is_never_low(dimension, p, bits):
    with precision(bits):
        x = chi_quantile(arb(dimension), arb(p))
    with precision(400):
        assert not chi_tail(arb(dimension), x) > arb(p)
    assert bits < 80 or float(x) == pytest.approx(stats.chi.isf(p, dimension), rel=1e-8)


@given(st.integers(1, 5000))
def test_the_chi_mean(dimension):
    assert float(chi_mean(arb(dimension))) == pytest.approx(stats.chi.mean(dimension))


def test_the_quantile_has_every_digit_asked_for():
    with precision(3000):
        p = arb(0.25)
        assert abs(chi_quantile(arb(2), p) - (-2 * p.log()).sqrt()) < arb(2) ** -2950
