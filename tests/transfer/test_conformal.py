from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import ndtr

from certify.rates.binomial import tail
from certify.rates.rounding import exact, precision
from certify.transfer import bound

ETA = Fraction(1, 20)


@given(st.integers(0, 500), st.integers(0, 500), st.floats(1e-6, 1), st.integers(2, 400))
def test_a_limit_is_just_below_the_exact_one(hits, misses, tie, classes):
    gamma = bound.detection(classes)
    (limit,) = bound.rate_limits(np.array([hits]), np.array([misses]), np.array([tie]), gamma)

    def p_value(rate):
        reached = tail(hits, hits + misses, Fraction(rate)) if hits else 1
        return tie * reached + (1 - exact(tie)) * tail(hits + 1, hits + misses, Fraction(rate))

    with precision(192):
        assert limit == 0 or p_value(limit) < exact(1 - gamma)
        assert limit + 2**-15 >= 1 or p_value(limit + 2**-15) > exact(1 - gamma)


@given(st.floats(-8, 4), st.floats(0, 1 - 2**-16))
def test_an_error_is_rounded_up(prediction, limit):
    (error,) = bound.errors_upper(np.array([prediction]), np.array([limit]))
    with mpmath.workdps(50):
        truth = prediction - mpmath.sqrt(2) * mpmath.erfinv(2 * mpmath.mpf(max(limit, 0.25)) - 1)
        assert truth <= error <= truth + 1e-8


@given(st.floats(-8, 8), st.floats(-8, 8))
def test_the_bound_is_rounded_down(prediction, error):
    lower = bound.recall_lower(prediction, error)
    with mpmath.workdps(80):
        truth = mpmath.ncdf(mpmath.mpf(prediction) - error)
        assert truth - 1e-15 <= lower <= truth or (lower == 0 and truth < 0.25 + 1e-15)


@given(st.integers(2, 10_000))
def test_the_classes_needed_are_the_fewest(inverse):
    eta = Fraction(1, inverse)
    needed = bound.classes_needed(eta)
    assert bound.detection(needed) * eta * (needed + 1) >= 1
    assert bound.errors_allowed(needed - 1, 20, eta) < 0


def error_rate(recalls, rows, rng, eta):
    """Worlds × classes true recalls, the first class being new. All predictions are equal."""
    classes = recalls.shape[1] - 1
    hits = rng.binomial(rows, recalls[:, 1:])
    limits = bound.rate_limits(
        hits, rows - hits, 1 - rng.random(hits.shape), bound.detection(classes)
    )
    errors = -np.sort(-bound.errors_upper(np.zeros(hits.shape), limits))
    # Ten episodes that all agree are the worst case for pooling.
    bounds = ndtr(-errors[:, bound.errors_allowed(classes, 10, eta) // 10])
    return (bounds > recalls[:, 0]).mean()


@pytest.mark.parametrize("classes", [20, 45, 100])
def test_it_is_nearly_tight_when_recalls_are_known_well(classes):
    rng = np.random.default_rng(classes)
    recalls = rng.uniform(0.3, 1, (60_000 // classes, classes + 1))
    rate = error_rate(recalls, rng.integers(300, 500, classes), rng, Fraction(1, 5))
    assert 0.08 < rate <= 0.2


def test_few_rows_cannot_hide_a_rare_bad_class():
    """Most classes are perfect. With five rows, a bad one often looks perfect too."""
    rng = np.random.default_rng(0)
    recalls = np.where(rng.random((1_500, 61)) < 0.065, 0.8, 1.0)
    assert error_rate(recalls, np.full(60, 5), rng, ETA) <= 0.05


@pytest.mark.parametrize(("share", "gamma"), [(0.041, None), (0.075, Fraction(1, 2))])
def test_a_world_that_spends_the_budget_and_would_break_a_bolder_rule(share, gamma):
    """A share of all episodes has a recall of 0.6, and the rest of 1. Rows hide half of them."""
    rng, classes, wrong = np.random.default_rng(0), 399, []
    allowed = bound.errors_allowed(classes, 20, ETA)
    if gamma:  # the median limit, and nothing kept back for the episodes that it misses
        allowed = int(20 * (ETA * (classes + 1) - 1))
    for _ in range(60):
        hits = rng.binomial(100, 0.6, rng.binomial(20 * classes, share))
        ties = 1 - rng.random(len(hits))
        limits = bound.rate_limits(hits, 100 - hits, ties, gamma or bound.detection(classes))
        wrong.append(share * ((limits <= 0.6).sum() <= allowed))
    assert (np.mean(wrong) > 0.07) if gamma else (0.035 < np.mean(wrong) <= 0.05)


@pytest.mark.parametrize(("rows", "rate"), [(20, 0.97), (35, 0.6), (300, 0.9)])
def test_a_limit_holds_exactly_as_often_as_promised(rows, rate):
    rng, gamma = np.random.default_rng(rows), bound.detection(149)
    hits = rng.binomial(rows, rate, 10_000)
    limits = bound.rate_limits(hits, rows - hits, 1 - rng.random(10_000), gamma)
    assert (limits <= rate).mean() == pytest.approx(float(gamma), abs=0.015)


@given(st.integers(2, 400), st.integers(1, 40), st.integers(2, 200))
def test_a_whole_class_is_charged_for_the_unseen_one(classes, episodes, inverse):
    eta = Fraction(1, inverse)
    above = bound.errors_allowed(classes, episodes, eta) + episodes
    share = Fraction(above, episodes * (classes + 1)) / bound.detection(classes)
    assert share <= eta < share + Fraction(1, episodes * (classes + 1)) / bound.detection(classes)
