"""The step in Arb, which a good proposal would otherwise hide."""

from fractions import Fraction

import pytest

from certify.rates import betting
from certify.rates.rounding import exact, precision

ETA = Fraction(1, 20)


def wealth(wins, draws, losses, share):
    stakes, outcomes = [Fraction(k, 40) for k in range(1, 40, 2)], (1, Fraction(1, 2), 0)
    factors = [[1 + c * (x - share) / share for x in outcomes] for c in stakes]
    return sum(win**wins * draw**draws * loss**losses for win, draw, loss in factors) / 20


@pytest.mark.parametrize("counts", [(9, 0, 0), (0, 7, 0), (20, 6, 3)])
def test_the_ball_encloses_the_exact_wealth(counts):
    with precision(64):
        ball = betting._wealth(*counts, Fraction(3, 7))
    with precision(2000):
        assert ball.contains(exact(wealth(*counts, Fraction(3, 7))))


def test_an_optimistic_proposal_is_not_believed(monkeypatch):
    too_high = betting.share_lower(70, 100, ETA) + 0.001
    monkeypatch.setattr(betting, "last_rate", lambda _: too_high)
    found = betting._share_lower.__wrapped__(70, 0, 30, ETA)
    assert wealth(70, 0, 30, Fraction(found)) >= 20 > wealth(70, 0, 30, Fraction(too_high))


def test_one_win_is_evidence():
    # The stakes average a half, so the wealth is ½ + ½/p, which is 20 at p = 1/39.
    assert betting.share_lower(1, 1, ETA) == pytest.approx(1 / 39)


def test_a_mean_is_rounded_down_but_not_below_minus_one():
    for wins in range(1, 12):
        share = Fraction(betting.share_lower(wins, wins + 30, ETA))
        assert betting.mean_lower(wins, 0, 30, ETA) <= 2 * share - 1
    assert betting.mean_lower(1, 0, 0, Fraction(1, 10**100)) == -1
