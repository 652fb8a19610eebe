"""The sentences that open a page."""

import re
from fractions import Fraction

import numpy as np
import pytest
from certificate_kinds import KINDS, build, error_patch, plain, rows
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import certify
from certify.report import summary
from certify.report.certificate import page_of, render


def number(text):
    return int(text.replace(",", ""))


def said(model, **options):
    return " ".join(summary.sentences(certify.check(model, episodes=50, **options)))


def opening(kind):
    return " ".join(summary.sentences(build(kind).certificate))


@given(st.floats(0, 1) | st.integers(0, 10_000).map(lambda count: count / 10_000))
def test_counts_are_rounded_against_the_claim(share):
    for exact in (10_000 * Fraction(share), 10_000 * Fraction(repr(share))):
        assert exact - 1.001 < number(summary.at_least(share)) <= exact
        assert exact <= number(summary.at_most(share)) < exact + 1.001
        assert 10_000 - exact <= number(summary.broken_at_most(share)) < 10_001.001 - exact


@pytest.mark.parametrize(
    ("lower", "upper", "expected"),
    [
        (0.00409, 0.1, "fixes at least 40 more than it breaks"),
        (0.00009, 0.1, "fixes more than it breaks"),
        (0.0, 0.1, "fixes at least as many as it breaks"),
        (-0.00021, 0.1, "may break up to 3 more than it fixes"),
        (-0.1, -0.00059, "breaks at least 5 more than it fixes"),
    ],
)
def test_the_net_effect(lower, upper, expected):
    assert summary.net_effect(lower, upper) == expected


def test_a_prevalence_gives_counts_of_all_messages():
    model = plain(support_labels=["refund"] * 10)
    certificate = certify.check(model, prevalence=0.02, episodes=50)
    # 90 of 90 give a recall of 96.72%, and 599 of 600 a retention of 99.21%.
    counts = "fixes at least 193 and breaks at most 78"
    page, text = render(certificate, "html"), render(certificate, "markdown")
    net = "more than it breaks, so it does more good than harm"
    assert re.search(rf'<h1>refund</h1>\n<p class="summary">If 2% [^<]*{net}', page)
    assert re.match(rf"## refund: Certified .*\n\nIf 2% .*{net}", text)
    assert counts in page
    assert counts in text
    assert "the 90 new-class and 600 ordinary messages" in text


@pytest.mark.parametrize(
    ("kind", "title", "expected"),
    [
        ("certified", "An unnamed class", "not stated, so the net effect is unknown"),
        ("no rows", "An unnamed class", "no accepted evidence"),
        ("only new", "An unnamed class", "may break any number"),
        ("no theta", "An unnamed class", "no threshold"),
        ("declared", "An unnamed class", "if the parameters that you declared are true"),
        ("transfer", "An unnamed class", "if the new class is like the legacy classes"),
        ("classes", "a and b", "any one new class"),
        ("stack", "2 unnamed classes", "this stack"),
        ("error patch", "cat → dog", "more than it breaks"),
    ],
)
def test_the_opening_says_what_is_known_and_what_is_not(kind, title, expected):
    assert page_of(build(kind).certificate).title == title
    assert expected in opening(kind)


def test_an_estimate_is_given_no_confidence():
    text = said(plain(new=rows(30, 2, 0, 7), support=rows(60, 0, 0, 7)), accept=["estimated"])
    assert "estimates, not guarantees" in text
    assert "confidence" not in text


def test_an_alarm_comes_first():
    stream = np.concatenate([rows(3000, 30), rows(40, 31, 0, 6)])
    text = said(plain(legacy=stream), monitor=True)
    assert text.startswith("An alarm was raised")
    assert "an average so far" in text


def test_a_doubt_about_the_rows_is_said():
    assert "different scales, so do not rely" in said(plain(legacy=rows(600, 1) / 20))


def test_groups_are_said_to_count_once():
    text = said(plain(legacy_groups=np.arange(600) // 2))
    assert "300 ordinary messages" in text
    assert "each group, such as a user, counts once" in text


@pytest.mark.parametrize("options", [{}, {"prevalence": 0.02}, {"monitor": True}])
def test_with_groups_no_share_of_all_messages_is_claimed(options):
    text = said(plain(legacy_groups=np.arange(600) // 2), **options)
    which = "the first message of" if "monitor" in options else "one message at random from"
    assert text.startswith(f"Taking {which} each group (such as a user): ")
    assert "busy groups could make the share of all messages much worse" in text
    assert "group" not in said(plain(), **options)


@pytest.mark.parametrize("prevalence", [0.001, 0.008, 0.02])
def test_the_verdict_follows_from_the_net_gain_alone(prevalence):
    certificate = certify.check(plain(), prevalence=prevalence, episodes=50)
    gain, (net, separate, _) = certificate.net_gain, summary.sentences(certificate)
    assert summary.net_effect(gain.lower, gain.upper) in net
    assert ("so it does more good" in net) == (gain.lower > 0)
    assert ("breaks at most" in net, "breaks at most" in separate) == (False, True)
    assert "harm" not in separate


def test_transfer_names_its_conditions_and_holds_for_one_look():
    certificate = build("transfer").certificate
    assert "absent from the legacy rows, and had its examples picked at" in opening("transfer")
    watched = replace(certificate, settings=replace(certificate.settings, monitor=True))
    assert "confidence for this one look if" in summary.sentences(watched)[-1]
    assert "one look" not in opening("transfer") + said(plain(), monitor=True)


def test_a_mixed_stack_claims_no_net_effect():
    text = said([plain(support=rows(10, 0, 1, 6), new=rows(90, 2, 1, 6)), error_patch()])
    assert "net effect of the whole stack is unknown" in text


@pytest.mark.parametrize("kind", KINDS)
def test_the_opening_is_short_and_plain(kind):
    assert len(summary.sentences(build(kind).certificate)) in (2, 3)
    assert not re.search(r"recall|retention|[θηα≥]", opening(kind))


def test_the_papers_parameters_are_folded_below():
    page = render(build("certified").certificate, "html").partition("<body>")[2]
    shown = re.sub(r"<details>.*?</details>", "", page, flags=re.DOTALL)
    for words in ("α, dimension", "Monte Carlo", "theorem"):
        assert words in page
        assert words not in shown
