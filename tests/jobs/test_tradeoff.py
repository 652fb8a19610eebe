from fractions import Fraction

import numpy as np
import pytest
from scipy.special import ndtr

from certify.jobs.check.plot_data import trade_off
from certify.rates.binomial import rate_lower_any_threshold

ETA = Fraction(1, 20)
NONE = np.empty(0)


def scores(seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(0, 1, 600), rng.normal(3, 1, 60)


def test_all_points_hold_together():
    def misses(seed):
        points = trade_off(*scores(seed), ETA)
        return any(p.recall > ndtr(3 - p.theta) or p.retention > ndtr(p.theta) for p in points)

    assert 0 < np.mean([misses(seed) for seed in range(500)]) <= 0.05


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e6)])
def test_recall_falls_as_retention_rises_at_any_scale(scale, shift):
    points = trade_off(*(side * scale + shift for side in scores()), ETA)
    assert 12 <= len(points) <= 20
    assert (np.diff([(p.theta, -p.recall, p.retention) for p in points], axis=0) >= 0).all()
    assert points[0].recall == rate_lower_any_threshold(60, 60, ETA / 2)
    assert points[-1].retention == rate_lower_any_threshold(600, 600, ETA / 2)


def test_thresholds_are_short_enough_to_type():
    assert all(point.theta == round(point.theta, 3) for point in trade_off(*scores(), ETA))


def test_float32_scores_are_compared_with_the_threshold_itself():
    just_below = np.full(50, 0.7, np.float32)  # 0.699999988, while 0.7 rounds to it
    points = {point.theta: point for point in trade_off(just_below, just_below, ETA)}
    assert points[0.7].recall == 0 < points[0.7].retention


def test_one_side_alone_keeps_the_whole_budget():
    legacy, new = scores()
    assert trade_off(NONE, new, ETA)[0].recall == rate_lower_any_threshold(60, 60, ETA)
    assert {point.recall for point in trade_off(legacy, NONE, ETA)} == {0}
    assert trade_off(NONE, NONE, ETA) == []


def test_rows_that_can_never_fire_count_but_place_no_threshold():
    (point,) = trade_off(np.r_[np.full(99, -np.inf), 0.0], NONE, ETA)
    assert point.retention == rate_lower_any_threshold(100, 100, ETA)


def test_repeats_never_help():
    legacy, new = scores()
    for point in trade_off(legacy, new, ETA, new_repeats=new, legacy_repeats=legacy):
        caught = int((new >= point.theta).sum())
        assert point.recall == rate_lower_any_threshold(caught, 120 - caught, ETA / 2)
        spared = int((legacy < point.theta).sum())
        assert point.retention == rate_lower_any_threshold(spared, 1200 - spared, ETA / 2)
