import pytest

from certify.gate.verdict import together, verdict_of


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
