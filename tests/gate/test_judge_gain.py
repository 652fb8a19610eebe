"""Net gain and break-even, for a new class and for an error patch."""

from itertools import product

import numpy as np
import pytest
from counts import (
    ETA,
    Premise,
    any_threshold_lower,
    evidence,
    exact_lower,
    exact_upper,
    near,
    patch,
    tally,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.gate.judge import judge
from certify.record.check import Repairs
from certify.record.fit import Calibration

NEW, LEGACY = tally(48, 50), tally(997, 1000)
FREE = {"min_recall": 0, "min_retention": 0}
ERROR_PATCH = patch(when_predicted="a")


def gain(prevalence, recall, retention):
    return prevalence * recall - (1 - prevalence) * (1 - retention)


@given(st.integers(1, 50), st.integers(900, 1000), st.sampled_from([0.001, 0.05, 0.5]))
def test_a_gain_rests_on_both_rates_at_half_of_eta(caught, kept, prevalence):
    found = judge(evidence(tally(caught, 50), tally(kept, 1000), prevalence=prevalence, **FREE))
    low, high = (
        (f(caught, 50, ETA / 2), f(kept, 1000, ETA / 2)) for f in (exact_lower, exact_upper)
    )
    lower, upper = gain(prevalence, *low), gain(prevalence, *high)
    assert (found.net_gain.lower, found.net_gain.upper) == near((lower, upper))
    assert found.net_gain.prevalence == prevalence
    assert gain(found.break_even_prevalence, *low) == near(0)
    assert found.verdict == ("certified" if lower > 0 else "undecided" if upper > 0 else "refuted")


def test_without_rows_the_gain_may_be_anything():
    found = judge(evidence(prevalence=0.25))
    assert (found.net_gain.lower, found.net_gain.upper) == (-0.75, 0.25)
    assert (found.net_gain.verdict, found.break_even_prevalence) == ("undecided", 1)


def test_a_gain_of_zero_is_no_gain():
    certain = {name: {"theorem": Premise(0.5)} for name in ("recall", "retention")}
    found = judge(evidence(bases=certain, accept=("declared",), prevalence=0.5)).net_gain
    assert (found.lower, found.verdict) == (0, "undecided")
    found = judge(evidence(prevalence=0.0)).net_gain
    assert (found.upper, found.verdict) == (0, "refuted")


def test_several_classes_gain_at_least_as_the_worst_and_at_most_as_the_best():
    found = judge(evidence({"a": NEW, "b": tally(30, 50)}, LEGACY, prevalence=0.1)).net_gain
    lower = gain(0.1, exact_lower(30, 50, ETA / 2), exact_lower(997, 1000, ETA / 2))
    upper = gain(0.1, exact_upper(48, 50, ETA / 4), exact_upper(997, 1000, ETA / 2))
    assert (found.lower, found.upper) == near((lower, upper))


@pytest.mark.parametrize(
    ("raised", "retention"),
    [(False, exact_lower(990, 1000, ETA / 2)), (True, any_threshold_lower(997, 1000, ETA / 2))],
)
def test_a_raised_threshold_gains_by_its_count_and_not_by_the_rank(raised, retention):
    chosen = {"thresholds_chosen": 1, "calibration": Calibration(rank=990, trials=1000)}
    found = judge(evidence(NEW, LEGACY, prevalence=0.1, theta_raised=raised, **chosen))
    assert found.net_gain.lower == near(gain(0.1, exact_lower(48, 50, ETA / 2), retention))


def test_withdrawing_retentions_bound_leaves_recalls_bound_of_that_name():
    bases = {"recall": {"theorem": Premise(0.95)}, "retention": {"theorem": Premise(0.999)}}
    more = {"bases": bases, "accept": ("iid", "declared"), "prevalence": 0.5}
    found = judge(evidence(tally(48, 50), tally(900, 1000), **more))
    assert found.retention.bounds["theorem"].status == "withdrawn"
    assert found.net_gain.lower == near(gain(0.5, 0.95, exact_lower(900, 1000, ETA * 9 / 40)))


def test_a_withdrawn_bound_does_not_come_back_at_the_smaller_eta():
    between = np.mean([exact_upper(900, 1000, eta) for eta in (ETA / 2, ETA / 4)])
    bases = {"retention": {"transfer": Premise(float(between), "transfer")}}
    more = {"bases": bases, "accept": ("iid", "transfer"), "prevalence": 0.5}
    found = judge(evidence(tally(30, 50), tally(900, 1000), **more))
    rates = exact_lower(30, 50, ETA / 2), exact_lower(900, 1000, ETA / 4)
    assert (found.net_gain.lower, found.conditions) == (near(gain(0.5, *rates)), ())


@pytest.mark.parametrize(("prevalence", "conditions"), [(None, ()), (0.1, ("declared",))])
def test_a_premise_that_only_the_gain_rests_on_is_a_condition_too(prevalence, conditions):
    between = np.mean([exact_lower(999, 1000, eta) for eta in (ETA / 2, ETA / 4)])
    bases = {"retention": {"sharp": Premise(float(between))}}
    more = {"bases": bases, "accept": ("iid", "declared"), "prevalence": prevalence}
    found = judge(evidence(NEW, tally(999, 1000), **more))
    assert (found.retention.evidence, found.conditions) == ("measured", conditions)


def test_the_exact_chance_that_the_gain_is_outside_its_bounds():
    settings = {"prevalence": 0.4, "confidence": 0.6}
    counts = list(product(range(11), repeat=2))
    found = [judge(evidence(tally(a, 10), tally(b, 10), **settings)).net_gain for a, b in counts]
    lower, upper = np.array([(each.lower, each.upper) for each in found]).T
    rates = np.array(list(product(np.linspace(0, 1, 21), repeat=2)))
    mass = stats.binom.pmf(counts, 10, rates[:, None]).prod(axis=2)
    truth = gain(0.4, *rates.T)[:, None]
    for wrong in lower > truth + 1e-12, upper < truth - 1e-12:
        assert 0.1 < (mass * wrong).sum(axis=1).max() <= 0.4


def repaired(fixed, broken, patches=(ERROR_PATCH,), **changes):
    counts = {"rows": 1000, "trials": 1000, "upper_trials": 1000, "fixed": fixed, "broken": broken}
    counts |= {"upper_fixed": fixed, "upper_broken": broken} | changes
    return judge(evidence(patches=patches, repairs=Repairs(**counts), prevalence=0.5, **FREE))


def repair_lower(fixed, broken, trials):
    margin = 2 * exact_lower(fixed, fixed + broken, 0.0475) - 1
    return min(margin * f(fixed + broken, trials, 0.0025) for f in (exact_lower, exact_upper))


@given(st.integers(0, 40), st.integers(2, 40))
def test_a_repair_is_bounded_with_and_without_the_repeats(fixed, broken):
    hopeful = {"upper_fixed": fixed + 3, "upper_broken": broken - 2, "upper_trials": 800}
    found = repaired(fixed, broken, trials=700, **hopeful).net_gain
    assert found.lower == near(min(repair_lower(fixed, broken, n) for n in (700, 1000)))
    assert found.upper == near(-min(repair_lower(broken - 2, fixed + 3, n) for n in (800, 1000)))


@pytest.mark.parametrize(
    ("fixed", "broken", "verdict"),
    [(5, 0, "certified"), (4, 0, "undecided"), (0, 4, "undecided"), (0, 5, "refuted")],
)
def test_five_rows_one_way_decide_a_repair(fixed, broken, verdict):
    for patches in (ERROR_PATCH,), (ERROR_PATCH, patch()), (patch(), ERROR_PATCH):
        found = repaired(fixed, broken, patches)
        assert found.verdict == verdict
        assert found.break_even_prevalence is found.net_gain.prevalence is None


def test_a_repair_that_gains_exactly_nothing_is_refuted(monkeypatch):
    for end in "lower", "upper":
        monkeypatch.setattr(f"certify.rates.gain.repair_gain_{end}", lambda *_: 0.0)
    assert repaired(1, 1).verdict == "refuted"
    monkeypatch.setattr("certify.rates.gain.repair_gain_upper", lambda *_: 0.1)
    assert repaired(1, 1).verdict == "undecided"


def test_an_error_patch_without_labelled_traffic_cannot_pass():
    found = judge(evidence(NEW, LEGACY, patches=(ERROR_PATCH,)))
    assert (found.verdict, found.net_gain.lower, found.net_gain.upper) == ("undecided", -1, 1)
