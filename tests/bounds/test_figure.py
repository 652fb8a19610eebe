from fractions import Fraction

from flint import arb
from hypothesis import given
from hypothesis import strategies as st

from certify.bounds.comparison import probability_below, share_above

UNIT = Fraction(1, 1000)


@given(st.floats(0.01, 0.8), st.floats(0, 0.1))
def test_a_wide_ball_is_shown_by_its_safe_end(middle, radius):
    ball, top = arb(middle, radius), Fraction(middle) + Fraction(radius)
    success, share = probability_below(ball, 3), share_above(ball, 3)
    for shown in Fraction(success.value), Fraction(success.decimal):
        assert 0 <= 1 - top - shown < 2 * UNIT
    for shown in Fraction(share.value), Fraction(share.decimal), Fraction(success.complement):
        assert 0 <= shown - top < 2 * UNIT


def test_nothing_leaves_the_unit_interval():
    assert probability_below(arb("nan"), 3).value == probability_below(arb(2), 3).value == 0
    assert share_above(arb(1, 0.5), 3).decimal == "1"
    assert share_above(arb(1, 0.5), 3).value == 1
