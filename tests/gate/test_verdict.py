from fractions import Fraction

import pytest

from certify.gate.verdict import TRY_SHARES, confidence_of_try, together, verdict_of


@pytest.mark.parametrize(
    ("lower", "upper", "reached", "exceeded"),
    [
        (0.6, 0.9, "certified", "certified"),
        (0.5, 0.9, "certified", "undecided"),
        (0.4, 0.6, "undecided", "undecided"),
        (0.4, 0.5, "undecided", "refuted"),
        (0.1, 0.4, "refuted", "refuted"),
        (0.6, 0.4, "refuted", "refuted"),  # a bound from premises, which the rows contradict
        (0.1, None, "undecided", "undecided"),
    ],
)
def test_a_rate_must_reach_its_requirement_and_a_gain_exceed_it(lower, upper, reached, exceeded):
    for name in ("recall", "retention", "precision", "worst_class"):
        assert verdict_of(name, lower, upper, 0.5) == reached
    for name in ("net_gain", "typical_group"):
        assert verdict_of(name, lower, upper, 0.5) == exceeded


@pytest.mark.parametrize(
    ("verdicts", "plain", "doubted"),
    [
        (["certified", None], "certified", "undecided"),
        (["certified", "undecided"], "undecided", "undecided"),
        (["certified", "undecided", "refuted"], "refuted", "refuted"),
    ],
)
def test_a_doubt_holds_back_a_pass_and_never_a_refutation(verdicts, plain, doubted):
    assert (together(verdicts), together(verdicts, ["scale"])) == (plain, doubted)


@pytest.mark.parametrize("confidence", [0.95, 0.5, 0.123456789012345, 0.999999999999])
def test_the_tries_together_spend_the_error_rate_and_never_more(confidence):
    tries = [confidence_of_try(confidence, at + 1) for at in range(len(TRY_SHARES))]
    spent, allowed = sum(1 - Fraction(repr(each)) for each in tries), 1 - Fraction(repr(confidence))
    assert 0 <= allowed - spent < Fraction(len(tries), 10**15)
    assert tries == sorted(tries) == [float(f"{each:.15f}") for each in tries]
