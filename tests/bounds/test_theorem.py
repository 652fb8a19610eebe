import math
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import paper_cases as cases
import pytest
from flint import ctx
from hypothesis import given
from hypothesis import strategies as st

from certify.bounds import Cap, lemma, reference, sharp, theorem
from certify.bounds.cap import mass_between
from certify.rates.rounding import exact, precision

both = pytest.mark.parametrize("form", [theorem, sharp])
gaps = st.floats(-0.1, 0.3) | st.floats(0, 1.1)


@given(cases.caps, st.integers(2, 40), st.floats(0.1, 3), gaps, cases.etas)
def test_recall_is_the_formula(cap, k, norm, gap, eta):
    delta = cases.quantile(replace(cap, linear=False), eta / (k * (k - 1)))
    theta = norm - cap.radius * (math.sqrt((1 + (k - 1) * delta) / k) + gap)
    bound = theorem.recall_lower(cap, k, norm, theta, eta)
    assert bound.lower == pytest.approx(
        1 - cases.paper_tail(cap, gap), abs=1e-3 if gap > 0.99 else 1e-8
    )
    assert (bound.reason is None) == (bound.lower > 0)


@given(cases.radii, st.integers(1, 30), cases.constants, st.floats(0, 1), cases.shares)
def test_retention_is_the_exact_fraction_rounded_down(r, half, constant, offset, gap):
    theta = offset + gap * r
    s = (Fraction(theta) - Fraction(offset)) / Fraction(r)
    wanted = max(0, 1 - Fraction(constant) * (1 - s * s) ** half)
    lower = theorem.retention_lower(Cap(r, 2 * half, constant), theta, offset).lower
    assert 0 <= wanted - Fraction(lower) < 1e-15
    assert Fraction(repr(lower)) <= wanted


@given(cases.caps, cases.shots, st.floats(0, 1), cases.etas, st.integers(8, 60))
def test_arb_encloses_mpmath_at_low_precision(cap, k, theta, eta, bits):
    norm = cap.radius + 1
    with precision(bits):
        margin = theorem.margin_ball(cap, k, norm, lemma.delta_ball(cap, k, exact(eta)))
        ball = mass_between(replace(cap, linear=False), margin, theta)
    with mpmath.workprec(300):
        value = reference.miss(cap, k, norm, theta, reference.delta(cap, k, eta))
    assert ball.overlaps(reference.as_ball(value))


@both
@given(cases.caps, st.integers(2, 40), st.floats(0.5, 1.5), st.floats(0, 0.4), cases.etas)
def test_the_bounds_are_monotone_in_each_parameter(form, cap, k, norm, theta, eta):
    cap = replace(cap, radius=1.0)

    def recall(cap=cap, norm=norm, theta=theta, eta=eta):
        return form.recall_lower(cap, k, norm, theta, eta).lower

    def retention(cap=cap, theta=theta, offset=0.05):
        return form.retention_lower(cap, theta, offset).lower

    worse = [replace(cap, A=1.5 * cap.A), replace(cap, C=1.5 * cap.C)]
    if not cap.linear:  # an exact cap is one ball's truth, and says nothing of another ball
        worse += [replace(cap, radius=1.1), replace(cap, alpha=cap.alpha / 2)]
    lowered = [recall(norm=norm - 0.1), recall(theta=theta + 0.1), recall(eta=eta / 2)]
    assert max(*lowered, *map(recall, worse)) <= recall()
    lowered = [retention(theta=theta - 0.1), retention(offset=0.1)]
    assert max(*lowered, *map(retention, worse)) <= retention()


@both
def test_more_examples_help_in_high_dimension(form):
    bounds = [form.recall_lower(Cap(1, 500), k, 1.0, 0.5, 0.05).lower for k in (2, 5, 10, 20)]
    assert bounds == sorted(bounds)
    assert bounds[0] < bounds[-1]


@both
@given(cases.caps, cases.shots, cases.shares, st.sampled_from([1e-100, 1e-3, 1e3, 1e100]))
def test_scale_changes_nothing(form, cap, k, theta, scale):
    def bounds(unit):
        scaled = replace(cap, radius=unit)
        return (
            form.recall_lower(scaled, k, 1.2 * unit, theta * unit, 0.05).lower,
            form.retention_lower(scaled, theta * unit, 0.1 * unit).lower,
        )

    assert bounds(scale) == pytest.approx(bounds(1.0), abs=1e-9)


@both
@pytest.mark.parametrize("linear", [False, True])
def test_true_recall_falls_below_the_bound_no_more_often_than_allowed(form, linear):
    n, k, centre = 100, 6, np.eye(100)[0]
    means = centre + cases.ball(np.random.default_rng(0), 120, k, n).mean(axis=1)
    norms = np.linalg.norm(means, axis=1)
    truth = cases.first_coordinate(n).cdf(means @ centre / norms - 0.3)
    bounds = [form.recall_lower(Cap(1, n, linear=linear), k, d, 0.3, 0.2).lower for d in norms]
    assert np.median(bounds) > 0.3
    assert cases.plausible(truth < np.array(bounds) - 1e-12, 0.2)


def test_a_ball_that_spans_the_rim_gives_the_limit():
    # θ = Δ − r exactly, in thirds that Arb cannot hold.
    third = Fraction(1, 3)
    assert theorem.recall_lower(Cap(third, 7), 1, 1, third, 0.05).lower == pytest.approx(1)
    assert theorem.retention_lower(Cap(third, 7), 2 * third, third).lower == pytest.approx(1)


@both
def test_a_failure_of_1e_minus_400_is_not_certainty(form):
    assert form.retention_lower(Cap(1, 400), math.sqrt(0.99), 0).lower == math.nextafter(1, 0)
    assert form.retention_lower(Cap(1, 400), 1.5, 0).lower == 1


@both
@pytest.mark.parametrize("cap", [Cap(0, 5), Cap(1, 1e-300), Cap(1, 1e6, A=math.inf)])
def test_a_degenerate_cap_is_vacuous_with_a_reason(form, cap):
    for bound in form.recall_lower(cap, 5, 1.0, 0.5, 0.05), form.retention_lower(cap, 0.5, 0.0):
        assert bound.lower < 1e-200
        assert bound.lower or bound.reason


@both
def test_the_callers_precision_is_left_as_found(form):
    with precision(77), mpmath.workprec(33):
        form.recall_lower(Cap(1, 50, linear=True), 5, 1.0, 0.1, 0.05)
        form.retention_lower(Cap(1, 50), 0.3, 0.0)
        assert (ctx.prec, mpmath.mp.prec) == (77, 33)


def test_no_bound_is_issued_if_mpmath_disagrees(monkeypatch):
    honest = reference._mass_beyond
    monkeypatch.setattr(reference, "_mass_beyond", lambda *a: honest(*a) * (1 + mpmath.mpf(1e-25)))
    with pytest.raises(ArithmeticError, match="enclosure"):
        theorem.recall_lower(Cap(1, 200), 10, 1.0, 0.25, 0.05)
    with pytest.raises(ArithmeticError, match="enclosure"):
        theorem.retention_lower(Cap(1, 200), 0.25, 0.0)
    with pytest.raises(ArithmeticError, match="enclosure"):
        theorem.retention_lower(Cap(1, 200), 0.9, 0.0)  # even about a failure of 1e-72


def test_each_way_of_being_vacuous_has_its_reason():
    cap = Cap(1, 20, 4, 25)
    assert (
        "is 0.5 from the origin, but may be 1 from"
        in theorem.recall_lower(cap, 1, 0.5, 0, 0.1).reason
    )
    assert "as little as 0.5, and" in theorem.recall_lower(cap, 1, 1.5, 0.75, 0.1).reason
    narrow = theorem.recall_lower(cap, 1, 1.5, 0.375, 0.1).reason
    assert "only 0.125, too little for a radius of 1 with α = 20 and C·A = 100" in narrow
    assert "up to 0.5, and the threshold is 0.25" in theorem.retention_lower(cap, 0.25, 0.5).reason
    assert "only 0.25" in theorem.retention_lower(cap, 0.75, 0.5).reason
    assert "above 1e308" in theorem.retention_lower(Cap(1, 2, 1e200, 1e200), 0.5, 0).reason


def test_the_bounds_need_no_scipy():
    code = "import sys, certify.bounds; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
