"""The log's own rows, a judge, groups, repeats and classes. tests/rates has the bets."""

from collections import Counter
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from scipy.stats import beta

from certify.gate.audit import Part, Traffic, audit_verdict, gain_bounds, judge_audit, judged_draws
from certify.rates import betting
from certify.record.audit import AuditGroups, AuditGuesses, AuditSettings

ETA, LOG = Fraction(1, 20), Traffic(20_000, 190)
near = partial(pytest.approx, abs=1e-10)
# What each letter leaves possible. A fix on a row that made the change may be worth nothing.
POSSIBLE = {"f": [1], "b": [-1], "n": [0], "w": [-1, 0], "d": [0, 1], "s": [-1, 1], "u": [-1, 1]}
POSSIBLE |= {"F": [0, 1], "B": [-1], "N": [0], "D": [0, 1], "S": [-1, 1]}
GUESS = {"f": 1, "b": -1, "n": 0, "s": 0}


def settings(**given):
    defaults = {"min_gain": 0.0, "min_precision": 0.0, "min_retention": 0.0, "confidence": 0.95}
    return AuditSettings(**defaults | given)


def judged(outcomes, traffic=LOG, parts=(), **given):
    return judge_audit(traffic, outcomes, settings(**given), parts)


def ends(claim):
    return claim.lower, claim.upper


def in_groups(by_row, by_group=None, touched=95):
    by_group = by_row if by_group is None else by_group
    orders = {"by_row": tuple(by_row), "by_group": tuple(by_group)}
    return AuditGroups(count=5_000, touched=touched, weight=20, **orders)


def guessing(drawn="", by_row=(), by_group=(), repeated=0):
    counts = {"by_row": dict(Counter(by_row)), "by_group": dict(Counter(by_group))}
    return AuditGuesses(drawn=drawn, repeated=repeated, **counts)


def both_sides(outcomes, drawn, every):
    """The worst outcomes with the guesses at them, and the same for the opposite change."""
    for sign in 1, -1:
        worst = [min(sign * x for x in POSSIBLE[letter]) for letter in outcomes]
        total = sign * sum(GUESS[letter] for letter in every)
        yield worst, betting.Guesses([sign * GUESS[letter] for letter in drawn], total)


@pytest.mark.parametrize("letter", POSSIBLE)
def test_a_log_with_every_row_labelled_gives_the_worst_and_best_that_the_labels_allow(letter):
    outcomes = "fffb" + letter
    found = judged(outcomes, Traffic(40, 5, groups=in_groups(range(5), touched=5)))
    worlds = np.array([[1, 1, 1, -1, x] for x in POSSIBLE[letter]])
    right = (worlds == 1).sum(axis=1)
    for claim, truths in (
        (found.log_gain, worlds.sum(axis=1) / 40),
        (found.net_gain, worlds.sum(axis=1) / 40),
        (found.precision, right / 5),
        (found.retention, (35 + right) / 40),
    ):
        assert ends(claim) == near((truths.min(), truths.max()))


def test_a_log_in_which_nothing_changes_gains_nothing_and_shows_no_precision():
    found = judged("", Traffic(40, 0, groups=in_groups((), touched=0)))
    assert [ends(a) for a in (found.log_gain, found.precision)] == [(0, 0), (0, 1)]
    assert judged_draws(Traffic(40, 0, guesses=guessing()), 0) == 0


def test_the_logs_gain_spends_the_whole_error_rate_on_the_total():
    outcomes = "ffbfnffwfsffffff"
    (low, _), (high, _) = both_sides(outcomes, "", "")
    totals = betting.total_lower(low, 190, ETA), -betting.total_lower(high, 190, ETA)
    found = judged(outcomes).log_gain
    assert ends(found) == near(np.divide(totals, 20_000))
    assert found.estimate == near(190 / 20_000 * (12 - 2) / 16)


def test_a_judge_of_too_few_rows_bounds_the_log_and_has_no_say_on_traffic():
    outcomes, drawn = "ffbfnffwfsffffff", "ffbfsffbffffnfff"
    every = drawn + "f" * 150 + "b" * 14 + "s" * 10
    low, high = (
        betting.total_lower(worst, 190, ETA, guesses)
        for worst, guesses in both_sides(outcomes, drawn, every)
    )
    found = judged(outcomes, LOG._replace(guesses=guessing(drawn, every)))
    assert ends(found.log_gain) == near((low / 20_000, -high / 20_000))
    assert found.net_gain == judged(outcomes).net_gain


@pytest.mark.parametrize(
    ("changed", "seen", "repeated", "size", "draws"),
    [
        (500, 0, 0, 500, 500),
        (500, 1, 0, 500, 0),
        (500, 0, 1, 500, 0),
        (1_000, 200, 250, 1_000, 600),
        (3_000, 0, 1_000, 1_000, 666),  # one row of each group, of which a third may be copies
    ],
)
def test_a_judge_needs_500_independent_rows(changed, seen, repeated, size, draws):
    traffic = Traffic(10**5, changed, seen, seen)
    assert judged_draws(traffic._replace(guesses=guessing(repeated=repeated)), size) == draws
    assert judged_draws(traffic, size) == 0


def mean_with_judge(outcomes, drawn, every, eta, seen=0):
    """docs/proofs/judge.md: the better of the judge's bound at 9η/10 and the plain one at η/10."""
    size, bounds = len(every), []
    for (worst, guesses), lost in zip(both_sides(outcomes, drawn, every), (0, seen), strict=True):
        plain = betting.mean_lower(*(worst.count(x) for x in (1, 0, -1)), eta / 10)
        bound = betting.source_mean_lower(worst, size, guesses, 9 * eta / 10, size - seen)
        total = float(bound) * size - lost  # of the fresh rows, which are `size − seen` or more
        bounds.append(max(plain, min(total / size, total / (size - seen))))
    return np.array([bounds[0], -bounds[1]])


@pytest.mark.parametrize(
    ("start", "said", "seen"),
    [("fffb", "fffb", 0), ("ffffb", "ffffb", 20), ("bbbbf", "bbbbf", 20), ("fffb", "bsbf", 300)],
)
def test_with_a_judge_the_gain_on_traffic_has_the_better_of_two_bounds(start, said, seen):
    outcomes, drawn, every = start * 10, said * 10, said * (1_000 // len(said))
    means = mean_with_judge(outcomes, drawn, every, 9 * ETA / 10, seen)
    rates = beta.ppf(0.005, 1_000 - seen, 9_001 + seen), beta.ppf(0.995, 1_001, 9_000)
    traffic = Traffic(10_000, 1_000, seen, seen, guesses=guessing(drawn, every))
    gains = np.outer(means, rates)
    assert gain_bounds(traffic, outcomes, ETA) == near((gains[0].min(), gains[1].max()))


def test_a_judge_that_is_right_shows_a_gain_that_the_labels_alone_do_not():
    outcomes, traffic = "ffb" * 12, Traffic(10_000, 1_200)
    helped = traffic._replace(guesses=guessing(outcomes, "ffb" * 400))
    verdicts = [audit_verdict(each, outcomes, settings()) for each in (traffic, helped)]
    assert verdicts == ["undecided", "certified"]


def test_with_groups_each_claim_reads_the_labels_and_guesses_in_its_own_order():
    outcomes, drawn = "bfff" * 12, "bffs" * 12
    by_row, by_group = range(47, 17, -1), [at for at in range(48) if at % 4 != 2]
    rows, picks = ([(outcomes[at], drawn[at]) for at in each] for each in (by_row, by_group))
    of_rows, of_groups = "bffs" * 500, "bfs" * 200
    traffic = Traffic(
        10_000,
        2_000,
        groups=in_groups(by_row, by_group, touched=600),
        guesses=guessing(drawn, of_rows, of_groups),
    )
    low, high = (
        betting.total_lower(worst, 2_000, ETA, guesses)
        for worst, guesses in both_sides(*zip(*rows, strict=True), of_rows)
    )
    found, typical = judged(outcomes, traffic), (*zip(*picks, strict=True), of_groups, ETA)
    assert ends(found.net_gain) == near((low / 10_000, -high / 10_000))
    assert ends(found.typical_group) == near(mean_with_judge(*typical))


def test_an_order_ends_at_its_first_row_without_a_label():
    gap, short = (LOG._replace(groups=in_groups(order)) for order in ([0, 1, 9, 2], [0, 1]))
    assert judged("f" * 9, gap) == judged("f" * 9, short)


def test_a_tolerated_loss_leaves_the_typical_group_nine_tenths_and_never_refutes_it():
    traffic = LOG._replace(groups=in_groups(range(40)))
    found = judged("b" * 38 + "ff", traffic, min_gain=-1e-4).typical_group
    bounds = (bound(2, 0, 38, 9 * ETA / 10) for bound in (betting.mean_lower, betting.mean_upper))
    assert ends(found) == near(tuple(bounds))
    assert found.upper < found.required
    assert found.verdict == "undecided"


@pytest.mark.parametrize("groups", [None, in_groups(range(40))])
@pytest.mark.parametrize(
    ("outcomes", "repeats", "verdict", "doubts"),
    [
        ("f" * 12, range(7, 12), "certified", ()),  # seven fixed rows are enough
        ("f" * 12, range(6, 12), "undecided", ("repeats",)),
        ("f" * 10 + "bn", (0, 1), "certified", ()),  # a sixth may repeat
        ("f" * 10 + "b", (0, 1), "undecided", ("repeats",)),
        ("f" * 6, range(1, 6), "undecided", ()),
        ("b" * 12, range(1, 12), "refuted", ()),
    ],
)
def test_a_pass_must_stand_with_each_answer_counted_once(
    groups, outcomes, repeats, verdict, doubts
):
    traffic = LOG._replace(repeats=tuple(repeats), groups=groups)
    found = judged(outcomes, traffic)
    assert (found.verdict, found.doubts) == (verdict, doubts)
    assert audit_verdict(traffic, outcomes, settings()) == verdict


def test_with_groups_the_different_answers_count_wherever_they_stand_in_the_orders():
    traffic = LOG._replace(repeats=tuple(range(8)), groups=in_groups(range(16), range(8, 16)))
    assert judged("f" * 16, traffic).verdict == "certified"


@pytest.mark.parametrize(
    ("given", "verdict"),
    [({}, "certified"), ({"min_precision": 0.9}, "undecided"), ({"min_gain": 0.02}, "refuted")],
)
def test_the_verdict_alone_heeds_each_requirement(given, verdict):
    assert audit_verdict(LOG, "f" * 9, settings(**given)) == verdict


def part(name, outcomes, required=True, **traffic):
    return Part(name, required, Traffic(20_000, 60, **traffic), outcomes)


def test_a_class_is_an_audit_of_its_own_rows_that_asks_only_for_a_gain():
    own = part("refund", "f" * 12 + "bF", seen_rows=9, seen_changed=2)
    (found,) = judged("f" * 30, parts=[own], min_gain=0.004, min_precision=0.99).classes
    assert ends(found) == gain_bounds(own.traffic, own.outcomes, ETA)
    assert (found.changed, found.fixed, found.broken, found.seen_changed) == (60, 13, 1, 2)
    assert (found.verdict, found.estimate) == ("certified", near(60 / 20_000 * 12 / 14))


@pytest.mark.parametrize(
    ("second", "verdict"), [("f" * 9, "certified"), ("fb", "undecided"), ("b" * 9, "refuted")]
)
def test_the_whole_passes_only_with_every_class_that_is_required(second, verdict):
    parts = [part("a", "f" * 20), part("b", second), part("c", "b" * 20, required=False)]
    found = judged("f" * 30, parts=parts)
    assert [each.verdict for each in found.classes] == ["certified", verdict, "refuted"]
    assert (found.verdict, found.each_class.verdict) == (verdict, verdict)
    assert found.each_class.required == 0
    assert ends(found.each_class) == tuple(np.min([ends(a) for a in found.classes[:2]], axis=0))
    assert found.error_rates == {"certified": 0.05, "refuted": 0.15}


def test_classes_that_are_not_required_have_no_say():
    found = judged("f" * 30, parts=[part("c", "b" * 20, required=False)])
    assert (found.verdict, found.each_class) == ("certified", None)
    assert found.error_rates["refuted"] == 0.05


def test_a_doubt_about_the_log_or_its_own_repeats_holds_back_a_class():
    parts = [part("a", "f" * 9), part("b", "f" * 9, repeats=(1, 2, 3, 4))]
    for doubts, first in ((), "certified"), (("taught",), "undecided"):
        found = judged("f" * 30, LOG._replace(doubts=doubts), parts)
        assert [each.verdict for each in found.classes] == [first, "undecided"]
