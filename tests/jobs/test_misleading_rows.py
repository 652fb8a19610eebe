"""Ordinary rows on which a certificate could mislead."""

import numpy as np
import pytest
from plain import plain_fit
from worlds import WIDTH, axis_model, rows_scoring, traffic

import certify
from certify.record.parts import checksum


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(model, **options):
    return certify.check(model, episodes=20, **options)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def encoded_again(rng, rows):
    return rows + 1e-7 * rng.normal(size=rows.shape)


def world(rng, width=48, legacy=2_000):
    examples, new = np.split(traffic(rng, 75, axis=0, shift=8, width=width), [15])
    return examples, traffic(rng, legacy, width=width), new


def through_bytes(rng, rows):
    steps = np.abs(rows).max(axis=1, keepdims=True) / 127
    return np.round(rows / steps) * steps


@pytest.mark.parametrize(
    "copy",
    [
        encoded_again,
        through_bytes,
        lambda rng, rows: rows.round(6),
        lambda rng, rows: rows.round(2),
        lambda rng, rows: rows.astype(np.float16),
    ],
)
def test_held_out_rows_that_copy_the_examples_are_repeats(rng, copy):
    support, legacy, _ = map(unit, world(rng))
    found = check(plain_fit(support, legacy), new=copy(rng, support))
    assert (found.recall.verdict, found.observed.new["new"].successes) == ("undecided", 0)
    assert "15 of 15 new rows repeat" in " ".join(found.warnings)


def test_under_the_cosine_kernel_a_rescaled_example_is_a_repeat(rng):
    support, legacy, _ = world(rng)
    found = check(plain_fit(support, legacy, kernel="cosine"), new=unit(support))
    assert found.observed.new["new"].successes == 0


def test_rounding_makes_no_repeats_of_different_rows(rng):
    support, legacy, new = (unit(rows).round(2) for rows in world(rng))
    assert "repeat" not in " ".join(check(plain_fit(support, legacy), new=new).warnings)


def test_fits_own_rows_are_known_when_they_come_back_rounded(rng):
    support, legacy, new = world(rng)
    model = plain_fit(support, legacy, new=new)
    found, exact = (check(model, legacy=rows).observed for rows in (legacy.round(6), legacy))
    assert (found.calibration, found.legacy) == (exact.calibration, exact.legacy)
    assert found.legacy.trials < len(legacy)


def test_a_cached_row_just_below_theta_counts_against_retention(rng):
    legacy = rows_scoring(rng, 0, 2_000)
    legacy[:100] = [3 - 2e-12, *[0] * (WIDTH - 1)]
    found = check(axis_model(), legacy=legacy)
    assert (found.observed.legacy.successes, found.observed.legacy.upper_successes) == (1900, 2000)
    assert found.retention.verdict == "undecided"
    assert "encoder noise" in " ".join(found.warnings)


@pytest.mark.parametrize("kernel", ["linear", "gaussian"])
def test_fit_keeps_theta_clear_of_a_cached_row(rng, kernel):
    support, legacy, _ = map(unit, world(rng, legacy=4_000))
    legacy[:200] = unit(support[:1] + legacy[:1])
    model = plain_fit(support, rng.permutation(legacy), kernel=kernel)
    assert model.score(legacy[:1])[0] == pytest.approx(model.theta, abs=1e-3)
    assert not model.fires(encoded_again(rng, legacy[:200])).any()
    assert check(model, min_recall=0).verdict == "certified"


@pytest.mark.parametrize("copy", [lambda rng, rows: rows, encoded_again])
@pytest.mark.parametrize("count", [1_000, 400_000])
def test_a_log_that_is_there_twice_is_noticed_at_any_size(rng, copy, count):
    legacy = traffic(rng, count)

    def warned(rows):
        return any(
            "repeat one another" in each for each in check(axis_model(), legacy=rows).warnings
        )

    assert warned(np.concatenate([legacy, copy(rng, legacy)]))
    assert not warned(legacy)


@pytest.mark.parametrize("monitor", [False, True])
def test_a_log_that_holds_the_new_class_is_sent_to_audit(rng, monitor):
    log = rng.permutation(rows_scoring(rng, 200, 9_800))
    found = check(axis_model(), legacy=log, monitor=monitor)
    assert found.verdict == "refuted"
    assert "may be right" in found.next_steps[0]
    assert "certify audit" in found.next_steps[0]


def test_a_monitor_alarms_on_recent_rows_that_the_average_hides(rng):
    healthy, falling = (rng.permutation(rows_scoring(rng, *n)) for n in ((250, 49_750), (49, 951)))
    before = check(axis_model(), legacy=healthy, monitor=True, min_recall=0)
    assert (before.verdict, before.retention.alarm.raised) == ("certified", False)
    assert "on average" in str(before)
    after = check(
        axis_model(), legacy=np.concatenate([healthy, falling]), monitor=True, min_recall=0
    )
    assert (after.verdict, after.retention.alarm.raised) == ("refuted", True)
    assert after.retention.lower > 0.99
    assert abs(after.observed.legacy_window.start - 50_000) < 200
    assert "Alarm" in str(after)
    assert certify.verify(after)


def test_a_monitor_alarms_on_recall_too(rng):
    new = np.concatenate([rows_scoring(rng, 2_000, 0), rows_scoring(rng, 0, 40)])
    found = check(axis_model(), new=new, monitor=True, min_retention=0)
    assert (found.verdict, found.recall.alarm.raised) == ("refuted", True)


@pytest.mark.parametrize("share", [0.2, 0.6])
def test_a_monitor_alarms_when_an_input_that_fit_saw_grows(rng, share):
    legacy = traffic(rng, 3_000)
    model = plain_fit(traffic(rng, 10, axis=0), legacy)
    stored = model.legacy.load()
    stream = traffic(rng, 5_000)
    stream[rng.random(5_000) < share] = stored[model.fires(stored)][0]
    assert check(model, legacy=stream, monitor=True).retention.alarm.raised


def labelled_world(rng, classes, width=32):
    centres = 2 * rng.normal(size=(classes + 1, width))
    labels = rng.integers(classes, size=80 * classes)
    new = centres[-1] + rng.normal(size=(24, width))
    legacy = centres[labels] + rng.normal(size=(len(labels), width))
    return {
        "support": new[:10],
        "kernel": "linear",
        "theta": 6,
        "legacy": legacy,
        "legacy_labels": labels,
    }, new[10:]


def test_transfer_takes_no_share_where_it_could_not_apply(rng):
    model, new = labelled_world(rng, 30)
    assert check(model, accept=["transfer"]).recall.bounds["transfer"].status == "ok"
    found = check(model, new=new, accept=["transfer"]).recall
    assert (found.bounds["measured"].eta, found.bounds["transfer"].status) == (0.045, "unavailable")
    assert found.lower == pytest.approx(0.045 ** (1 / 14))


def test_a_transfer_bound_is_not_said_to_hold_over_all_looks(rng):
    model, _ = labelled_world(rng, 30)
    found = check(model, accept=["transfer"], monitor=True, min_recall=0.3, min_retention=0.5)
    assert (found.verdict, found.conditions) == ("certified", ("transfer",))
    assert "for this one look" in str(found)
    assert "over all looks" not in str(found)


@pytest.mark.parametrize(("each", "verdict"), [(58, "undecided"), (59, "certified")])
def test_the_worst_of_77_classes_takes_59_fresh_rows_each(rng, each, verdict):
    legacy, labels = rows_scoring(rng, 0, 77 * each), np.arange(77 * each) % 77
    found = check(axis_model(), legacy=legacy, legacy_labels=labels, min_class_retention=0.95)
    assert found.worst_class.verdict == verdict


def test_a_certificate_says_when_nothing_was_required():
    found = check(axis_model(), min_recall=0, min_retention=0)
    assert "Nothing was required" in str(found)
    assert "Nothing was required" in found.warnings[0]


@pytest.mark.parametrize(
    ("options", "rate"),
    [
        ({}, 0.05),
        ({"min_recall": 0}, 0.05),
        ({"prevalence": 0.1}, 0.05),
        ({"confidence": 0.99}, 0.01),
    ],
)
def test_a_theta_that_was_fixed_before_the_rows_passes_wrongly_at_eta(rng, options, rate):
    model = axis_model(new=rows_scoring(rng, 60, 0), legacy=rows_scoring(rng, 0, 600))
    found = check(model, **options)
    assert found.verdict_error_rate == rate
    assert f"wrong pass is at most {rate:.0%}" in str(found)


@pytest.mark.parametrize("edited", [[], [""], ["All is well."]])
def test_a_recount_notices_a_lost_warning(rng, edited):
    model = axis_model(new=rows_scoring(rng, 30, 0).repeat(2, axis=0))
    document = check(model).to_dict()
    assert certify.verify(document, model)
    document["warnings"] = edited
    document["checksum"] = checksum(document)
    assert {each.field for each in certify.verify(document, model).differences} == {"warnings"}


def test_advice_asks_only_for_fresh_rows(rng):
    model = axis_model(new=rows_scoring(rng, 10, 0), legacy=rows_scoring(rng, 2, 198))
    labels = np.arange(200) % 5
    found = check(model, prevalence=0.02, legacy_labels=labels, min_class_retention=0.9)
    asking = [step for step in found.next_steps if "audit` show" not in step]
    assert len(asking) >= 4
    assert all("fresh" in step for step in asking if "too close" not in step)


def test_a_stack_counts_what_its_error_patches_fix_and_break(rng):
    first = axis_model(axis=0, when_predicted="cat", target="dog")
    second = axis_model(axis=1, when_predicted="dog", target="fox")
    kinds = [  # the first two features, the label, the prediction, and how many such rows
        (4, 0, "dog", "cat", 20),  # fixed by the first
        (4, 4, "fox", "cat", 10),  # fixed by both in turn
        (4, 4, "dog", "cat", 3),  # fixed, and then made wrong again
        (0, 4, "dog", "dog", 2),  # broken
        (0, 4, "cat", "cat", 965),
    ]
    times = [kind[-1] for kind in kinds]
    one, two, labels, predictions = (
        np.repeat(part, times) for part in [*zip(*kinds, strict=True)][:4]
    )
    legacy = np.column_stack([one, two, rng.normal(size=(1_000, WIDTH - 2))])
    found = check(
        [first, second], legacy=legacy, legacy_labels=labels, legacy_predictions=predictions
    )
    seen = found.observed
    assert (seen.repairs.fixed, seen.repairs.broken, seen.legacy.successes) == (30, 2, 995)
    assert found.net_gain.verdict == "certified"


def test_an_error_that_an_earlier_patch_answers_first_is_not_caught(rng):
    stack = [axis_model(when_predicted="a", target=target) for target in "cb"]
    assert check(stack, new=[None, rows_scoring(rng, 50, 0)]).recall.lower == 0
    assert check(stack[1], new=rows_scoring(rng, 50, 0)).recall.lower > 0.9
