import math
from fractions import Fraction

import pytest
from flint import arb, ctx
from hypothesis import given
from hypothesis import strategies as st

from certify.rates.rounding import exact, float_above, float_below, precision


@given(st.fractions(-10, 10), st.integers(-330, 300), st.sampled_from([8, 53, 200]))
def test_floats_and_their_decimals_enclose_the_number(mantissa, exponent, bits):
    number = mantissa * Fraction(10) ** exponent
    with precision(bits):
        below, above = float_below(exact(number)), float_above(exact(number))
    assert max(Fraction(below), Fraction(repr(below))) <= number
    assert min(Fraction(above), Fraction(repr(above))) >= number
    if bits == 200:
        assert above - below <= 3 * math.ulp(above)


def test_a_float_whose_decimal_is_on_the_wrong_side_moves():
    assert Fraction(0.1) > Fraction("0.1")
    assert float_below(exact(0.1)) == 0.1
    assert float_above(exact(0.1)) == math.nextafter(0.1, 1)


@pytest.mark.parametrize("value", [0.0, 1.0, 0.5, -2.0])
def test_exact_values_stay(value):
    assert repr(float_below(exact(value))) == repr(float_above(exact(value))) == repr(value)


def test_nan_never_passes():
    nan = arb(0, 1).sqrt()
    assert (float_below(nan), float_above(nan)) == (-math.inf, math.inf)


def test_numbers_beyond_the_range_of_floats():
    with precision(2000):
        tiny = arb(10) ** -400
        assert (float_below(tiny), float_above(tiny)) == (0.0, 5e-324)
        assert float_below(1 - tiny) < 1 == float_above(1 - tiny)
        assert float_below(1 / tiny) < math.inf == float_above(1 / tiny)


def test_precision_is_restored_after_an_error():
    before = ctx.prec
    with pytest.raises(ZeroDivisionError), precision(before + 100):
        raise ZeroDivisionError
    assert ctx.prec == before
