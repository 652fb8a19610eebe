"""Claims on several new classes, and on the worst legacy class."""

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
    near,
    tally,
)
from scipy import stats

from certify.gate.judge import judge

FREE = {"min_recall": 0, "min_retention": 0}
CLASSES = {"c": tally(95, 100, (98, 101)), "a": tally(200, 200), "b": tally(70, 80)}


def by_class(classes, required=0.95, **changes):
    return judge(evidence(legacy_classes=classes, min_class_retention=required, **FREE | changes))


def test_new_classes_each_pass_at_eta_and_refute_at_their_share():
    recall = judge(evidence(CLASSES)).recall
    assert list(recall.by_class) == ["a", "b", "c"]
    for name, seen in CLASSES.items():
        bound = recall.by_class[name].bounds["measured"]
        assert bound.lower == near(exact_lower(seen.successes, seen.trials, ETA))
        assert bound.upper == near(exact_upper(seen.upper_successes, seen.upper_trials, ETA / 3))
    assert (recall.lower, recall.bounds) == (
        recall.by_class["b"].lower,
        recall.by_class["b"].bounds,
    )


def test_classes_whose_groups_set_theta_share_eta():
    recall = judge(evidence(CLASSES, new_thresholds_chosen=1)).recall
    for name, seen in CLASSES.items():
        expected = any_threshold_lower(seen.successes, seen.trials, ETA / 3)
        assert recall.by_class[name].lower == near(expected)


@pytest.mark.parametrize(
    ("other", "verdict"),
    [(tally(14, 14), "certified"), (tally(13, 13), "undecided"), (None, "undecided")],
)
def test_every_new_class_must_pass(other, verdict):
    assert judge(evidence({"a": tally(50, 50), "b": other})).recall.verdict == verdict


def test_a_new_class_refutes_even_if_another_has_the_least_bound():
    recall = judge(evidence({"a": tally(600, 1000), "b": tally(1, 1)})).recall
    assert (recall.verdict, recall.lower) == ("refuted", near(0.05))


def test_a_premise_of_any_new_class_is_a_condition():
    bases = {"recall": {"transfer": Premise(0.85, "transfer")}}
    new = {"a": tally(600, 1000), "b": None}
    found = judge(evidence(new, bases=bases, accept=("iid", "transfer")))
    assert (found.recall.evidence, found.conditions) == ("measured", ("transfer",))


@pytest.mark.parametrize(("rows", "verdict"), [(59, "certified"), (58, "undecided")])
def test_the_rows_that_each_of_twenty_classes_needs(rows, verdict):
    # 0.95 to the 59th is the first power below η.
    classes = {f"class {at}": tally(rows, rows) for at in range(20)}
    assert by_class(classes).verdict == verdict


@pytest.mark.parametrize(
    ("changes", "lower"),
    [
        ({}, exact_lower(70, 80, ETA)),
        ({"thresholds_chosen": 1}, any_threshold_lower(70, 80, ETA / 3)),
    ],
)
def test_the_worst_class_shares_eta_only_if_the_rows_chose_theta(changes, lower):
    worst = by_class(CLASSES, 0.9, **changes).worst_class
    assert (worst.label, worst.lower, worst.required) == ("b", near(lower), 0.9)


def test_any_class_refutes_at_its_share_and_equality_is_not_a_miss():
    classes = {"few": tally(1, 1), "many": tally(900, 1000)}
    upper = by_class(classes).worst_hit[0].upper
    assert upper == near(exact_upper(900, 1000, ETA / 2))
    lower = by_class(classes).worst_class.lower
    required = lower, np.nextafter(lower, 1), upper, np.nextafter(upper, 1)
    verdicts = [by_class(classes, each).verdict for each in required]
    assert verdicts == ["certified", "undecided", "undecided", "refuted"]


def test_a_requirement_on_classes_cannot_pass_without_labels():
    found = by_class({})
    assert (found.verdict, found.worst_class.lower, found.worst_class.label) == (
        "undecided",
        0,
        None,
    )


def test_the_worst_hit_hold_for_all_classes_at_once_though_few_are_stored():
    hit = by_class(CLASSES, None, legacy_class_count=40).worst_hit
    assert [(each.label, each.fired, each.rows) for each in hit] == [("b", 10, 80), ("c", 5, 100)]
    assert hit[1].lower == near(exact_lower(95, 100, ETA / 40))
    assert hit[1].upper == near(exact_upper(98, 101, ETA / 40))


def test_the_five_worst_hit_are_ranked_by_share_and_then_by_name():
    fired = {"g": (2, 4), "f": (1, 2), "e": (9, 90), "d": (3, 4), "c": (20, 900), "b": (1, 5)}
    classes = {name: tally(rows - lost, rows) for name, (lost, rows) in fired.items()}
    hit = by_class(classes | {"only repeats": tally(0, 0)}, None).worst_hit
    assert [each.label for each in hit] == list("dfgbe")


@pytest.mark.parametrize(("required", "design_rate"), [(0.5, 0.5), (None, 0.99)])
def test_a_monitor_bounds_the_classes_at_every_look(required, design_rate):
    found = by_class(CLASSES, required, monitor=True, min_retention=0.99)
    assert is_sequential_lower(found.worst_hit[0].lower, 70, 80, ETA / 3, design_rate)
    assert not required or is_sequential_lower(found.worst_class.lower, 70, 80, ETA, required)


@pytest.mark.parametrize("side", ["new", "legacy"])
def test_the_exact_error_rates_over_three_classes(side):
    """With 5 rows a class, 0.72 to the 5th is just below η = 0.2, so a pass spends all of it."""

    def verdict(successes):
        classes = {name: tally(each, 5) for name, each in zip("abc", successes, strict=True)}
        if side == "legacy":
            return by_class(classes, 0.72, confidence=0.8).verdict
        return judge(evidence(classes, min_recall=0.72, min_retention=0, confidence=0.8)).verdict

    counts = list(product(range(6), repeat=3))
    verdicts = np.array([verdict(each) for each in counts])

    def chance(wanted, rates):
        return stats.binom.pmf(counts, 5, rates).prod(axis=1)[verdicts == wanted].sum()

    for rates in product([0.5, 0.7199, 0.9, 1], repeat=3):
        assert chance("certified", rates) <= 0.2 or min(rates) > 0.72
    assert chance("certified", (1, 0.7199, 1)) > 0.19
    assert 0.05 < chance("refuted", (0.72, 0.72, 0.72)) <= 0.2
