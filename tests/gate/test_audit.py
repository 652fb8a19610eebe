from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import beta

from certify.gate.audit import Traffic, gain_bounds, judge_audit
from certify.record.audit import AuditGroups, AuditSettings

LOG, BETS = Traffic(20_000, 190), np.arange(1, 40, 2) / 40


def judged(outcomes, traffic=LOG, **given):
    settings = {"min_gain": 0.0, "min_precision": 0.0, "min_retention": 0.0, "confidence": 0.95}
    return judge_audit(traffic, outcomes, AuditSettings(**settings | given))


def ends(claim):
    return claim.lower, claim.upper


def mean_lower(values, eta):
    def excess(m):
        factors = 1 + np.outer(BETS, np.array(values) - m) / (1 + m)
        return np.logaddexp.reduce(np.log(factors).sum(axis=1)) - np.log(20 / eta)

    return brentq(excess, -1 + 1e-13, 1, xtol=1e-14) if excess(-1 + 1e-13) > 0 else -1


def rates(changed_low, rows_low, changed_high, rows_high):
    return (
        beta.ppf(0.005, changed_low, rows_low - changed_low + 1),
        beta.ppf(0.995, changed_high + 1, rows_high - changed_high),
    )


@given(st.text("fffbnwsuFBNWSU", max_size=40))
def test_every_bound_against_the_formulas(outcomes):
    low = [{"f": 1, "n": 0}.get(each, -1) for each in outcomes if each != "F"]
    high = [{"b": -1, "n": 0, "w": 0}.get(each, 1) for each in outcomes if each not in "BNW"]
    f = np.array(rates(190 - 45, 20_000, 190, 20_000 - 955))
    d = mean_lower(low, 0.045), -mean_lower([-x for x in high], 0.045)

    def right(eta):
        wrong = mean_lower([-1 if x == 1 else 1 for x in high], eta)
        return (1 + mean_lower([1 if x == 1 else -1 for x in low], eta)) / 2, (1 - wrong) / 2

    result = judged(outcomes, Traffic(20_000, 190, 1_000, 45))
    assert ends(result.net_gain) == pytest.approx((min(f * d[0]), max(f * d[1])), abs=1e-9)
    assert ends(result.precision) == pytest.approx(right(0.05), abs=1e-8)
    kept = 1 - f[::-1] * (1 - np.array(right(0.045)))
    assert ends(result.retention) == pytest.approx(tuple(kept), abs=1e-9)


def test_the_counts():
    seen = judged("ffFbBwnNsuS").observed
    assert (seen.fixed, seen.broken, seen.neither, seen.skipped, seen.counted) == (3, 3, 2, 3, 11)


@pytest.mark.parametrize(
    ("outcomes", "settings", "verdict"),
    [
        ("f" * 7, {}, "certified"),
        ("f" * 7 + "n" * 5, {}, "certified"),
        ("f" * 6 + "F" * 9, {}, "undecided"),
        ("f" * 9 + "s", {}, "undecided"),
        ("f" * 7, {"confidence": 0.99}, "undecided"),
        ("b" * 7, {}, "refuted"),
        ("w" * 40, {}, "undecided"),
        ("w" * 40, {"min_precision": 0.5}, "refuted"),
        ("f" * 7, {"min_precision": 0.9}, "undecided"),
        ("f" * 60, {"min_precision": 0.9}, "certified"),
        ("f" * 60, {"min_gain": 0.02}, "refuted"),
        ("f" * 7, {"min_retention": 0.999}, "undecided"),
        ("f" * 90 + "w" * 40, {"min_retention": 0.999}, "refuted"),
        ("", {"min_gain": -0.02}, "certified"),
    ],
)
def test_verdicts(outcomes, settings, verdict):
    assert judged(outcomes, **settings).verdict == verdict


def test_a_bound_that_equals_its_requirement():
    first = judged("f" * 30 + "b")
    assert judged("f" * 30 + "b", min_gain=first.net_gain.lower).verdict == "undecided"
    assert judged("f" * 30 + "b", min_gain=first.net_gain.upper).verdict == "refuted"
    assert judged("f" * 30 + "b", min_precision=first.precision.lower).verdict == "certified"
    assert judged("f" * 30 + "b", min_precision=first.precision.upper).verdict == "undecided"


def test_only_requirements_have_a_verdict_and_a_share_of_the_error():
    assert judged("f").precision.verdict is None
    assert judged("f").error_rates == {"certified": 0.05, "refuted": 0.05}
    assert judged("f", min_precision=0.5, min_retention=0.9).error_rates["refuted"] == 0.15


def test_the_gain_is_rounded_outwards():
    from certify.rates import betting, binomial

    for wins in range(8, 30):
        lower, upper = gain_bounds(LOG, "f" * wins + "b", Fraction(1, 20))
        low = Fraction(betting.mean_lower(wins, 0, 1, Fraction(9, 200)))
        high = Fraction(betting.mean_upper(wins, 0, 1, Fraction(9, 200)))
        f = [
            Fraction(r(190, 20_000, Fraction(1, 200)))
            for r in (binomial.rate_lower, binomial.rate_upper)
        ]
        assert Fraction(lower) <= min(f[0] * low, f[1] * low)
        assert Fraction(upper) >= f[1] * high


def test_no_gain_seldom_passes_though_the_labeller_skips_broken_rows():
    @cache
    def shows_gain(sorted_outcomes):
        return gain_bounds(LOG, sorted_outcomes, Fraction(1, 20))[0] > 0

    def ever(seen):
        return any(shows_gain("".join(sorted(seen[:n]))) for n in range(10, 41, 10))

    rng = np.random.default_rng(0)
    runs = ["".join(rng.choice(list("ffbs"), 40)).replace("b", "w") for _ in range(200)]
    assert sum(map(ever, runs)) <= 10 < 25 < sum(ever(run.replace("s", "")) for run in runs)


def grouped(outcomes, count=500, weight=20, **given):
    """The outcomes are in the order of the rows, and every second one stands for its group."""
    positions = tuple(range(len(outcomes)))
    groups = AuditGroups(
        count=count, touched=95, weight=weight, by_row=positions, by_group=positions[::2]
    )
    return judged(outcomes, LOG._replace(groups=groups), **given)


@given(st.text("fffbnws", max_size=40))
def test_with_groups_the_gain_is_the_logs_and_a_typical_group_must_gain(outcomes):
    result, picked = grouped(outcomes), [{"f": 1, "n": 0}.get(a, -1) for a in outcomes[::2]]
    assert ends(result.net_gain) == ends(result.log_gain) == ends(judged(outcomes).log_gain)
    assert result.typical_group.lower == pytest.approx(mean_lower(picked, 0.05), abs=1e-8)
    both = result.net_gain.lower > 0 and result.typical_group.lower > 0
    assert (result.verdict == "certified") == both


def test_with_groups_a_tolerated_loss_is_scaled_by_the_groups_share_of_changed_rows():
    scale = (1 - mean_lower([-1] * 20 + [1] * 480, 0.005)) / 2
    assert grouped("", min_gain=-0.02).typical_group.required == pytest.approx(-0.02 / scale)
    assert grouped("", min_gain=-0.02).verdict == "undecided"
    assert grouped("", weight=1, count=5_000, min_gain=-0.02).verdict == "certified"


def test_a_doubt_holds_back_a_pass_and_not_a_refutation():
    doubted = LOG._replace(doubts=("taught",))
    assert [judged(a * 9, doubted).verdict for a in "fb"] == ["undecided", "refuted"]


def test_no_row_made_the_change_unless_it_is_counted_and_no_error_rate_exceeds_one():
    assert Traffic(100, 9) == Traffic(100, 9, seen_rows=0, seen_changed=0)
    wide = judged("f", min_precision=0.5, min_retention=0.9, confidence=0.5)
    assert wide.error_rates["refuted"] == 1
