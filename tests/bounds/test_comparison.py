"""`certify bounds`, through the command."""

import json
import math
from decimal import Decimal, localcontext
from fractions import Fraction

import paper_cases as cases
import pytest

from certify.bounds import Cap, reference, sharp, theorem

BASE = "--shots 10 --mean-norm 1 --theta 0.25 --r-x 1 --r-y 1 --alpha 200"


@pytest.fixture
def bounds(run):
    def call(flags=""):
        result = run("bounds", *BASE.split(), *flags.split(), "--format", "json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout, parse_constant=pytest.fail)

    return call


@pytest.mark.parametrize(("name", "form"), [("theorem", theorem), ("sharp", sharp)])
def test_each_flag_reaches_its_side(bounds, name, form):
    found = bounds(
        "--r-x 0.9 --r-y 1.1 --alpha-x 150 --alpha-y 300 --C-x 2 --C-y 3 --A-x 1.5 --A-y 1.25 "
        "--b-x 0.02 --confidence 0.9 --mean-norm 1.05"
    )[name]
    recall = form.recall_lower(Cap(1.1, 300, 3, 1.25), 10, 1.05, 0.25, 0.1).lower
    retention = form.retention_lower(Cap(0.9, 150, 2, 1.5), 0.25, 0.02).lower
    assert min(recall, retention) > 0.5
    assert (found["recall"], found["retention"]) == pytest.approx((recall, retention), abs=1e-13)
    assert found["joint_recall"] == pytest.approx(0.9 * recall)


def test_every_digit_is_right_and_rounded_against_the_claim(bounds):
    found = bounds("--digits 300 --theta 0.2")
    with localcontext(prec=400):
        delta = (1 - (Decimal("0.05") / 90) ** Decimal("0.01")).sqrt()
        recall = 1 - (1 - (Decimal("0.8") - ((1 + 9 * delta) / 10).sqrt()) ** 2) ** 100
        unit = Decimal("1e-300")
        assert 0 <= recall - Decimal(found["theorem"]["recall_decimal"]) < unit
        assert 0 <= Decimal(found["theorem"]["delta_decimal"]) - delta < unit
        assert abs(Decimal(found["printed"]["p_n_decimal"]) - recall * Decimal("0.95")) < unit
        assert 0 <= recall - Decimal(found["theorem"]["recall"]) < 1e-15
        assert 0 <= Decimal(found["theorem"]["delta"]) - delta < 1e-15
    assert (found["theorem"]["confidence"], found["theorem"]["confidence_decimal"]) == (
        0.95,
        "0.95",
    )


def test_more_digits_extend_the_sharp_bound(bounds):
    flags = "--linear --alpha 21 --theta 0.5 --digits "
    short, long = (bounds(flags + digits)["sharp"]["recall_decimal"] for digits in ("200", "500"))
    assert long.startswith(short)
    assert len(long) > 490


def test_more_digits_than_python_will_print_of_an_integer(bounds):
    found = bounds("--digits 5000 --alpha 100001 --r-y 2 --r-x 30")
    assert len(found["theorem"]["retention_decimal"]) > 4990
    assert found["printed"]["p_n"] is None
    assert "e+" in found["printed"]["p_n_decimal"]


def test_a_long_confidence_is_not_rounded_up(bounds):
    found = bounds("--confidence 0.99999999999999999999999 --digits 5")["theorem"]
    assert found["confidence"] < 1
    assert found["confidence_decimal"] == "0.99999"


def test_delta_sets_the_confidence_of_both_forms(bounds):
    found = bounds("--delta 0.3 --theta 0.6")
    eta = 90 * 0.91**100
    assert found["theorem"]["confidence"] == pytest.approx(1 - eta)
    assert found["theorem"]["delta"] == 0.3
    wanted = sharp.recall_lower(Cap(1, 200), 10, 1, 0.6, eta).lower
    assert found["sharp"]["recall"] == pytest.approx(wanted)


def test_a_delta_without_confidence_proves_nothing(bounds):
    found = bounds("--shots 5 --alpha 10 --r-y 2 --mean-norm 6 --delta 0.5")
    for form in found["theorem"], found["sharp"]:
        assert form["recall"] == form["joint_recall"] == form["best_recall"] == 0
        assert form["goal_theta"] is None
        assert "no confidence" in form["recall_reason"]
    assert found["theorem"]["confidence"] == 0


def test_one_example_needs_no_delta(bounds):
    found = bounds("--shots 1 --delta 0.1 --mean-norm 1.5 --alpha 2")
    assert found["theorem"]["confidence"] == 1
    assert found["theorem"]["recall"] == found["sharp"]["recall"] == 0.0625


@pytest.mark.parametrize("name", ["theorem", "sharp"])
@pytest.mark.parametrize("linear", [False, True])
def test_the_goals_range_ends_where_each_claim_is_just_met(bounds, name, linear):
    flags = (
        "--r-y 0.9 --r-x 0.8 --b-x 0.01 --min-recall 0.9 --min-retention 0.95"
        + linear * " --linear"
    )
    found = bounds(flags)[name]
    low, high = found["goal_theta"]
    at_low, at_high = (bounds(f"{flags} --theta {theta!r}")[name] for theta in (low, high))
    assert 0 <= Fraction(at_low["retention_decimal"]) - Fraction("0.95") < 1e-12
    assert 0 <= Fraction(at_high["recall_decimal"]) - Fraction("0.9") < 1e-12
    assert found["best_theta"] == low
    assert 0 <= at_low["recall"] - found["best_recall"] < 1e-12


def test_the_admissible_range(bounds):
    delta = cases.quantile(Cap(1, 200), 0.05 / 90)
    margin = 4 - 2 * math.sqrt((1 + 9 * delta) / 10)
    found = bounds("--mean-norm 4 --r-y 2")
    assert found["theorem"]["admissible_theta"] == pytest.approx([margin - 2, margin])
    paper = 4 - math.sqrt((4 + 18 * delta) / 10)
    assert found["printed"]["admissible_theta"] == pytest.approx([paper - 2, paper])
    assert bounds()["printed"]["admissible_theta"] == pytest.approx([0, margin / 2 - 1])
    assert bounds("--b-x 0.125")["theorem"]["admissible_theta"][0] == 0.125
    assert all(form["admissible_theta"] is None for form in bounds("--mean-norm 0.1").values())


def test_a_tiny_failure_is_carried_as_its_complement(bounds, run):
    flags = "--alpha 800 --theta 0.9 --r-x 1 --r-y 0.01 --mean-norm 2"
    found = bounds(flags)["theorem"]
    assert found["retention"] < 1
    failure = Decimal("0.19") ** 400
    assert 1 <= Decimal(found["retention_complement"]) / failure < 1.01
    assert (found["recall"], found["recall_decimal"], found["recall_complement"]) == (1, "1", "0")
    assert "1 − 3.18e-289" in run("bounds", *BASE.split(), *flags.split()).stdout
    assert bounds("--alpha 1110 --theta 0.9")["theorem"]["retention_complement"].endswith("e-401")


def test_printed_values_are_not_clamped(bounds):
    assert bounds("--alpha 50 --theta 1.5")["printed"]["p_e"] == pytest.approx(265.6978)
    assert bounds("--alpha 51 --theta 1.5")["printed"]["p_e"] is None


@pytest.mark.parametrize("function", ["miss", "failure"])
def test_a_disagreement_with_mpmath_is_a_fault(run, monkeypatch, function):
    honest = getattr(reference, function)
    monkeypatch.setattr(reference, function, lambda *arguments: honest(*arguments) / 2)
    assert run("bounds", *BASE.split(), "--delta", 0.3).exit_code == 4


def test_the_text_rounds_down_and_explains(run):
    text = run("bounds", *BASE.split(), "--alpha", 2, "--theta", 0.9999998, "--digits", 4).stdout
    assert "retention, theorem    0.9999\n" in text
    assert "The theorem recall is vacuous" in text
    assert "1.0000" not in text.replace("printed    1.000", "")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--confidence 95", "Write 95% as 0.95"),
        ("--delta 1", "below 1"),
        ("--delta 0.2 --confidence 0.9", "only one"),
        ("--shots 0", "--shots"),
        ("--digits 10001", "10000"),
        ("--theta nan", "finite"),
        ("--theta x", "finite"),
        ("--theta 1e999999999", "1e300"),
        ("--r-y 0", "above 0"),
        ("--b-x -1", "0 or more"),
        ("--alpha 1e13", "at most 1e12"),
        ("--A-y 0.5", "at least 1"),
        ("--linear --alpha 2.5", "whole number"),
        ("--linear --alpha 70000", "65,536"),
        ("--linear --C-x 2", "C = 1"),
    ],
)
def test_refusals(run, flags, cause):
    result = run("bounds", *BASE.split(), *flags.split())
    assert (result.exit_code, result.stdout) == (2, "")
    assert cause in result.stderr


def test_an_exponent_is_needed_for_each_side(run):
    result = run("bounds", *BASE.replace("--alpha", "--alpha-y").split())
    assert result.exit_code == 2
    assert "--alpha-x" in result.stderr
