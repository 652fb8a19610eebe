"""Recall, retention and the verdict. test_judge_gain.py and test_judge_classes.py have the rest."""

from fractions import Fraction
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
    is_sequential_lower,
    is_sequential_upper,
    near,
    patch,
    tally,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.gate.alarms import window_share
from certify.gate.judge import judge
from certify.record.check import Disagreements, Window
from certify.record.fit import Calibration

NEW = {"certified": tally(48, 50), "undecided": tally(40, 50), "refuted": tally(30, 50)}
LEGACY = {"certified": tally(999, 1000), "undecided": tally(99, 100), "refuted": tally(90, 100)}
GOOD = NEW["certified"], LEGACY["certified"]
ALL = ("iid", "declared", "transfer", "estimated")


def ends(claim):
    return claim.lower, claim.bounds["measured"].upper


@pytest.mark.parametrize(("recall", "retention"), list(product(NEW, LEGACY)))
def test_a_pass_needs_every_claim_and_a_refutation_only_one(recall, retention):
    found = judge(evidence(NEW[recall], LEGACY[retention]))
    assert (found.recall.verdict, found.retention.verdict) == (recall, retention)
    assert found.verdict == max(recall, retention, key=list(NEW).index)
    assert (found.recall.required, found.retention.required) == (0.8, 0.99)
    assert (found.net_gain, found.worst_class, found.recall.by_class) == (None, None, {})


@given(st.integers(1, 60), st.integers(0, 9), st.sampled_from(["0.9", "0.95", "0.999"]))
def test_each_claim_has_the_whole_of_eta(successes, failures, confidence):
    new, legacy = (successes, successes + failures), (20 * successes, 20 * successes + failures)
    found = judge(evidence(tally(*new), tally(*legacy), confidence=float(confidence)))
    eta = 1 - Fraction(confidence)
    for claim, counts in (found.recall, new), (found.retention, legacy):
        assert ends(claim) == near((exact_lower(*counts, eta), exact_upper(*counts, eta)))
    assert (found.confidence, found.conditions) == (float(confidence), ())


def test_a_lower_bound_at_the_requirement_passes_and_an_upper_one_does_not_refute():
    lower, upper = ends(judge(evidence(*GOOD)).recall)
    required = lower, np.nextafter(lower, 1), upper, np.nextafter(upper, 1)
    verdicts = [judge(evidence(*GOOD, min_recall=each)).verdict for each in required]
    assert verdicts == ["certified", "undecided", "undecided", "refuted"]


def test_without_rows_only_a_requirement_of_zero_is_met():
    found = judge(evidence())
    assert (found.verdict, found.recall.lower, found.recall.evidence) == ("undecided", 0, None)
    assert [claim.bounds["measured"].reason for claim in (found.recall, found.retention)] == [
        "no held-out rows of the new class; it takes at least 14",
        "no legacy rows; it takes at least 299",
    ]
    assert judge(evidence(min_recall=0, min_retention=0)).verdict == "certified"


@pytest.mark.parametrize("new", NEW.values())
def test_a_threshold_on_trial_decides_nothing(new):
    assert judge(evidence(new, GOOD[1], patches=(patch(deployed=False),))).verdict == "undecided"


def test_without_a_threshold_more_rows_would_not_help():
    found = judge(evidence(patches=(patch(theta=None, deployed=False),)))
    assert found.retention.bounds["measured"].reason == "there is no θ"


def test_each_side_pays_only_for_the_thresholds_that_its_rows_chose():
    found = judge(evidence(*GOOD, thresholds_chosen=1))
    assert found.recall.lower == near(exact_lower(48, 50, ETA * 9 / 10))
    assert found.retention.lower == near(any_threshold_lower(999, 1000, ETA / 10))
    found = judge(evidence(*GOOD, new_thresholds_chosen=1))
    assert found.recall.lower == near(any_threshold_lower(48, 50, ETA * 9 / 10))
    assert found.retention.lower == near(exact_lower(999, 1000, ETA / 10))


@pytest.mark.parametrize("raised", [False, True])
def test_only_retention_is_bounded_at_the_rank(raised):
    plan = Calibration(rank=996, trials=1000)
    chosen = {"thresholds_chosen": 1, "new_thresholds_chosen": 1, "theta_raised": raised}
    found = judge(evidence(*GOOD, calibration=plan, **chosen))
    assert found.retention.lower == near(exact_lower(996, 1000, ETA))
    assert found.recall.lower == near(any_threshold_lower(48, 50, ETA))


@pytest.mark.parametrize(
    ("accept", "best", "lower", "conditions"),
    [
        (("iid",), "measured", exact_lower(40, 50, ETA), ()),
        (("iid", "transfer"), "transfer", 0.82, ("transfer",)),
        (("iid", "declared", "transfer"), "sharp", 0.85, ("declared",)),
        (("estimated",), None, 0, ()),
    ],
)
def test_the_best_accepted_bound_decides_and_names_its_condition(accept, best, lower, conditions):
    bases = {"recall": {"sharp": Premise(0.85), "transfer": Premise(0.82, "transfer")}}
    found = judge(evidence(tally(40, 50), GOOD[1], bases=bases, accept=accept))
    assert (found.recall.evidence, found.recall.lower) == (best, near(lower))
    assert found.verdict == ("certified" if conditions else "undecided")
    assert found.conditions == conditions


def test_a_tie_goes_to_the_rows_and_a_vacuous_bound_is_no_evidence():
    tied = {"recall": {"sharp": Premise(judge(evidence(*GOOD, confidence=0.975)).recall.lower)}}
    assert judge(evidence(GOOD[0], bases=tied, accept=ALL)).recall.evidence == "measured"
    vacuous = {"recall": {"sharp": Premise(0)}}
    assert judge(evidence(tally(0, 9), bases=vacuous, accept=ALL)).recall.evidence is None


def test_a_bound_on_the_draw_of_the_examples_shares_eta_with_retention():
    bases = {"recall": {"theorem": Premise(0.1), "sharp": Premise(0.2)}}
    found = judge(evidence(*GOOD, bases=bases, accept=ALL))
    assert found.recall.lower == near(exact_lower(48, 50, ETA * 9 / 20))
    assert found.retention.lower == near(exact_lower(999, 1000, ETA / 10))


def test_rows_refute_a_claim_whatever_is_accepted():
    bases = {"recall": {"transfer": Premise(0.9, "transfer")}}
    found = judge(evidence(tally(30, 50), bases=bases, accept=("transfer",)))
    assert (found.verdict, found.recall.lower, found.conditions) == ("refuted", 0, ())


EVERY_CLAIM = {"prevalence": 0.1, "min_class_retention": 0.9}


def test_a_certificate_states_the_rate_of_its_own_kind_of_mistake():
    assert judge(evidence(*GOOD)).verdict_error_rate == 0.05
    assert judge(evidence(NEW["refuted"], GOOD[1])).verdict_error_rate == 0.1
    loose = evidence(NEW["refuted"], GOOD[1], confidence=0.5, prevalence=0.1)
    assert judge(loose).verdict_error_rate == 1


@pytest.mark.parametrize(
    ("rows", "retention", "recall", "total"),
    [(528, 0.005, 0.045, 0.05), (527, 0.01, 0.04, 0.05), (368, 0.025, 0.025, 0.05)]
    + [(rows, 0.05, 0.05, 0.1) for rows in (367, 299)],
)
def test_recall_gets_what_the_calibration_leaves(rows, retention, recall, total):
    chosen = {"thresholds_chosen": 1, "calibration": Calibration(rank=rows, trials=rows)}
    found = judge(evidence(tally(20, 20), tally(rows, rows), **chosen))
    assert (found.verdict, found.verdict_error_rate) == ("certified", total)
    assert found.retention.lower == near(exact_lower(rows, rows, retention))
    assert found.recall.lower == near(exact_lower(20, 20, recall))


@pytest.mark.parametrize(
    ("doubt", "undecided"),
    [
        ("clustered", "recall retention net_gain worst_class"),
        ("copies", "retention net_gain worst_class"),
        ("picked", "recall net_gain"),
        ("stale", "recall net_gain"),
        ("uncovered", "worst_class"),
    ],
)
def test_a_doubt_holds_back_the_claims_that_it_bears_on(doubt, undecided):
    counts = {"legacy_classes": {"a": GOOD[1]}, **EVERY_CLAIM}
    assert judge(evidence(*GOOD, **counts)).verdict == "certified"
    found = judge(evidence(*GOOD, doubts=(doubt,), **counts))
    names = ("recall", "retention", "net_gain", "worst_class")
    held = [name for name in names if getattr(found, name).verdict == "undecided"]
    assert (found.verdict, held) == ("undecided", undecided.split())


def test_a_doubt_lifts_no_refutation_and_spares_a_claim_that_requires_nothing():
    found = judge(evidence(NEW["refuted"], GOOD[1], doubts=("clustered",), min_retention=0))
    assert found.verdict == found.recall.verdict == "refuted"
    assert found.retention.verdict == "certified"


def test_a_pass_on_estimates_has_no_error_rate():
    bases = {"retention": {"theorem": Premise(0.995, "estimated")}}
    found = judge(evidence(GOOD[0], bases=bases, accept=ALL))
    assert (found.verdict, found.conditions) == ("certified", ("estimated",))
    assert found.verdict_error_rate is None


def test_the_exact_chances_of_a_wrong_verdict():
    settings = {"min_recall": 0.6, "min_retention": 0.7, "confidence": 0.8}
    new, legacy = np.arange(13), np.arange(16)
    verdicts = np.array(
        [
            [judge(evidence(tally(a, 12), tally(b, 15), **settings)).verdict for b in range(16)]
            for a in range(13)
        ]
    )

    def chance(verdict, recall, retention):
        mass = np.outer(stats.binom.pmf(new, 12, recall), stats.binom.pmf(legacy, 15, retention))
        return mass[verdicts == verdict].sum()

    assert 0.08 < chance("certified", 0.6 - 1e-9, 1) <= 0.2
    assert 0.08 < chance("certified", 1, 0.7 - 1e-9) <= 0.2
    assert 0.2 < chance("refuted", 0.6, 0.7) <= 0.4  # refutations add up
    assert chance("certified", 0.95, 0.97) > 0.9


HEALTHY, FALLEN = (Window(start=640, successes=each, trials=200) for each in (196, 100))


def test_a_monitor_bounds_each_rate_for_its_own_requirement():
    found = judge(evidence(*GOOD, monitor=True))
    assert is_sequential_lower(found.recall.lower, 48, 50, ETA, 0.8)
    assert is_sequential_lower(found.retention.lower, 999, 1000, ETA, 0.99)
    assert found.recall.alarm is found.retention.alarm is None


@pytest.mark.parametrize(("new", "legacy"), list(product([HEALTHY, FALLEN], repeat=2)))
def test_an_alarm_refutes_what_the_totals_would_pass(new, legacy):
    windows = {"new_windows": {"new": new}, "legacy_window": legacy}
    found = judge(evidence(tally(9500, 10**4), tally(99_800, 10**5), monitor=True, **windows))
    for claim, seen in (found.recall, new), (found.retention, legacy):
        assert claim.lower > claim.required
        assert claim.verdict == ("refuted" if seen is FALLEN else "certified")
        eta = ETA / 2 * window_share(640)
        assert is_sequential_upper(claim.alarm.upper, seen.successes, 200, eta, claim.required)
    assert found.verdict == ("refuted" if FALLEN in (new, legacy) else "certified")


def test_the_new_classes_alarms_share_half_of_eta_even_if_some_have_no_rows_yet():
    new = {"a": tally(10, 12), "b": tally(9500, 10**4), "c": None}
    found = judge(evidence(new, monitor=True, new_windows={"a": HEALTHY, "b": FALLEN}))
    alarms = [found.recall.by_class[name].alarm for name in "ab"]
    assert [alarm.false_alarm_rate for alarm in alarms] == [float(ETA / 6)] * 2
    assert found.verdict == "refuted"


@pytest.mark.parametrize(
    ("side", "rows", "changes", "expected"),
    [
        ("legacy", 3, {}, (3, 200, ETA)),
        ("new", 3, {"thresholds_chosen": 1}, (3, 200, ETA)),
        ("legacy", 3, {"thresholds_chosen": 1}, (3, 199, ETA / 1000)),
        ("legacy", 200, {"thresholds_chosen": 1}, (200, 200, ETA)),
        ("legacy", 3, {"thresholds_chosen": 1, "legacy": tally(0, 0)}, (3, 199, ETA)),
        ("legacy", 3, {"thresholds_chosen": 1, "legacy": None}, (3, 200, ETA)),
    ],
)
def test_a_maps_disagreement_allows_for_the_row_that_set_theta(side, rows, changes, expected):
    seen = {side: Disagreements(rows=rows, trials=200)}
    counts = {"new": GOOD[0], "legacy": tally(999, 1000, (1005, 1005))} | changes
    found = judge(evidence(disagreements=seen, **counts)).approximation[side]
    assert (found.rows, found.trials, found.upper) == (rows, 200, near(exact_upper(*expected)))
