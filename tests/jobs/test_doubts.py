"""A doubt never passes, its flag settles it, and honest rows raise none."""

import numpy as np
import pandas as pd
import pytest
from plain import plain_fit
from sklearn.datasets import load_digits
from sklearn.kernel_approximation import Nystroem
from worlds import axis_model, rows_scoring, traffic, users

import certify
from certify.scoring.decider import Batch

WIDE = {"support": 5 * np.eye(32)[:1], "kernel": "linear", "theta": 3}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(model, **options):
    return certify.check(model, episodes=1, **options)


def assert_doubted(kind, flag, model, settled=None, **options):
    """It is undecided for this one reason, verifies, and passes once the flag is given."""
    found = check(model, **options)
    assert (found.verdict, found.doubts) == ("undecided", (kind,))
    assert f"--{flag.replace('_', '-')}" in found.warnings[0]
    assert "A doubt never passes" in str(found)
    assert certify.verify(found)
    assert check(model, **options | (settled or {flag: True})).verdict == "certified"
    return found


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def same(rows):
    return rows


def world(rng, width=48, legacy=1_200):
    examples, new = np.split(traffic(rng, 75, axis=0, shift=8, width=width), [15])
    return examples, traffic(rng, legacy, width=width), new


def frame(rows, **columns):
    return pd.DataFrame({"e": list(rows), **columns})


@pytest.mark.parametrize("order", [np.arange, np.random.default_rng(1).permutation])
def test_clustered_new_rows(rng, order):
    new, groups = (part[order(300)] for part in users(rng, [10] * 30, 7, width=32))
    assert_doubted("clustered", "independent_rows", WIDE, new=new, min_retention=0)
    assert check(WIDE, new=new, new_groups=groups, min_retention=0).doubts == ()
    legacy = traffic(rng, 600, axis=0, shift=-3, width=32)
    assert check(WIDE, new=new, legacy=legacy, min_recall=0).verdict == "certified"


def test_fit_records_what_its_stored_rows_no_longer_show(rng):
    support, legacy, new = world(rng)
    rows = frame(legacy, document_id=np.arange(1_200) // 3)
    options = {"new": new, "columns": certify.Columns(ids=("document_id",))}
    model = plain_fit(support, rows, **options)
    assert "'document_id'" in " ".join(model.notes)
    assert_doubted("clustered", "independent_rows", model.arrays | stored(model))
    assert check(plain_fit(support, rows, **options, independent_rows=True)).verdict == "certified"


def stored(model):
    return {"legacy": model.legacy.load(), "new": model.new.load()}


@pytest.mark.parametrize("name", ["date", "label_id", "split"])
def test_a_column_that_names_no_unit_may_repeat(rng, name):
    rows = frame(traffic(rng, 60, axis=0, shift=7), **{name: np.arange(60) % 3})
    options = {"columns": certify.Columns(ids=(name,)), "min_retention": 0}
    assert check(axis_model(), new=rows, **options).verdict == "certified"


def test_small_classes_are_not_taken_for_groups_where_their_labels_are_known(rng):
    legacy, labels = users(rng, [10] * 60, width=32)
    assert check(WIDE, legacy=legacy, legacy_labels=labels).doubts == ()
    assert check(WIDE, legacy=legacy, legacy_labels=labels % 3).doubts == ("clustered",)


@pytest.mark.parametrize("order", [np.arange, np.random.default_rng(1).permutation])
def test_clumps_as_wide_as_the_new_class_are_classes_and_tighter_ones_are_not(rng, order):
    rows, _ = users(rng, [40] + [10] * 150, width=32)
    legacy = rows[40:][order(1_500)]
    assert check(plain_fit(rows[:10], legacy, new=rows[10:40])).doubts == ()
    support, _, new = world(rng, width=32)
    assert check(plain_fit(support, legacy, new=new)).doubts == ("clustered",)


def test_labelled_classes_of_a_row_or_two_are_no_clumps(rng):
    labels = np.r_[np.arange(4), rng.integers(4, 100, 600)]
    legacy, wide = traffic(rng, 604, width=200), WIDE | {"support": 5 * np.eye(200)[:1]}
    assert check(wide, legacy=legacy, legacy_labels=labels).doubts == ()


def test_an_obvious_column_of_groups_is_used_and_named(rng):
    legacy, groups = users(rng, [10] * 60, -3)
    found = check(axis_model(), legacy=frame(legacy, user_id=groups), min_recall=0)
    assert (found.verdict, found.observed.legacy.trials) == ("undecided", 60)
    assert "'user_id'. It was used unasked" in " ".join(str(found).split())


@pytest.mark.parametrize("named", [{}, {"columns": certify.Columns(group="user_id")}])
def test_groups_do_not_hide_harm_to_heavy_users(rng, named):
    legacy = np.concatenate([traffic(rng, 3_000), traffic(rng, 300, axis=0, shift=9)])
    rows = frame(legacy, user_id=np.arange(3_300).clip(max=3_000))
    fitted = plain_fit(traffic(rng, 10, axis=0), rows, **named)
    assert check(fitted, min_recall=0).doubts == ("uneven",)
    found = check(axis_model(), legacy=rows, min_recall=0, **named)
    assert (found.verdict, found.doubts) == ("undecided", ("uneven",))
    assert certify.verify(found, axis_model(), legacy=rows, **named)
    assert check(axis_model(), legacy=rows[:3_001], min_recall=0, **named).verdict == "certified"


def test_fit_counts_the_harm_on_every_row_of_a_long_file(rng):
    legacy, named = traffic(rng, 12_000), certify.Columns(group="user")
    rows = frame(legacy, user=np.arange(12_000) // 2)
    model = plain_fit(traffic(rng, 10, axis=0), rows, columns=named)
    spared = np.mean(model.decider.serve(Batch(legacy, None)) < 0)
    assert model.fit_record.seen["legacy"].by_rows == pytest.approx(spared, abs=1e-9)


def test_ids_of_a_category_or_of_the_whole_file_are_no_clusters(rng):
    legacy, draw = traffic(rng, 600, axis=0, shift=-3), rng.integers(30, size=600)
    days = [f"{n + 1:02}.01.2025" for n in draw]
    rows = frame(legacy, channel_id=draw % 3, region_id=draw, project_id="a", tag=days)
    assert check(axis_model(), legacy=rows, min_recall=0).verdict == "certified"
    for name, values in (("shop_id", draw % 3), ("document_id", 7)):
        found = check(axis_model(), legacy=rows.assign(**{name: values}), min_recall=0)
        assert found.doubts == ("clustered",)


@pytest.mark.parametrize("noise", [0, 1e-7])
@pytest.mark.parametrize("arrange", [lambda rows: rows.repeat(5, 0), lambda r: np.tile(r, (5, 1))])
def test_legacy_rows_five_times_over(rng, noise, arrange):
    legacy = arrange(rows_scoring(rng, 0, 100)) + noise * traffic(rng, 500)
    found = check(axis_model(), legacy=legacy, min_recall=0)
    assert (found.verdict, "copies" in found.doubts) == ("undecided", True)
    assert "--independent-rows" in found.warnings[0]
    assert check(axis_model(), legacy=legacy, min_recall=0, independent_rows=True).exit_code == 0


def test_copies_that_fit_divided_between_its_parts(rng):
    support, legacy, new = world(rng, legacy=600)
    model = plain_fit(support, rng.permutation(np.tile(legacy, (2, 1))), new=new)
    assert_doubted("copies", "independent_rows", model)


@pytest.mark.parametrize(("distinct", "verdict"), [(280, "undecided"), (600, "certified")])
def test_a_few_repeats_matter_only_if_the_pass_needs_them(rng, distinct, verdict):
    legacy = rows_scoring(rng, 0, distinct)
    legacy = np.concatenate([legacy, legacy[[0] * 40]])
    assert check(axis_model(), legacy=legacy, min_recall=0).verdict == verdict


def test_features_with_few_values_repeat_by_chance(rng):
    legacy = rng.integers(3, size=(3_000, 6)).astype(float)
    assert check(axis_model(), legacy=legacy, min_recall=0).verdict == "certified"
    copied = check(axis_model(), legacy=np.tile(legacy[:100], (5, 1)), min_recall=0)
    assert copied.doubts == ("copies",)


@pytest.mark.parametrize("count", [400, 6_000])
def test_rows_on_a_line_are_near_one_another_by_chance(rng, count):
    legacy = np.c_[rng.choice([0, 2], count), rng.normal(size=count), np.zeros((count, 4))]
    found = check(axis_model(), legacy=legacy, min_recall=0)
    assert (found.verdict, found.warnings) == ("certified", ())


def test_rows_that_the_patch_found_say_nothing_of_recall(rng):
    support, pool = np.split(traffic(rng, 400, axis=0, shift=3.3), [10])
    model = certify.load({"support": support, "kernel": "linear", "theta": 3.0})
    assert model.fires(pool).mean() < 0.7
    found = pool[model.fires(pool)][:40]
    assert_doubted("picked", "random_new", model, new=found, min_retention=0)


def test_honest_rows_are_seldom_taken_for_picked(rng):
    def doubted():
        support, new = np.split(traffic(rng, 35, axis=0, shift=rng.uniform(4, 6)), [10])
        model = {"support": support, "kernel": "linear", "theta": 3.0}
        return bool(check(model, new=new, min_retention=0).doubts)

    assert sum(doubted() for _ in range(40)) <= 1


@pytest.mark.parametrize(
    "scalings",
    [
        (same, unit, same),
        (unit, unit, same),
        (unit, same, unit),
        (lambda rows: 255 * rows, same, lambda rows: 255 * rows),
    ],
)
def test_samples_on_different_scales(rng, scalings):
    support, legacy, new = (scale(rows) for scale, rows in zip(scalings, world(rng), strict=True))
    found = check(plain_fit(support, legacy, new=new))
    assert found.doubts == ("scale",)
    assert found.verdict != "certified"
    assert check(plain_fit(support, legacy, new=new, kernel="cosine")).doubts == ()


@pytest.mark.parametrize("scale", [unit, same, lambda rows: rows + 1e4])
def test_samples_on_one_scale_pass(rng, scale):
    support, legacy, new = map(scale, world(rng))
    assert check(plain_fit(support, legacy, new=new)).verdict == "certified"


@pytest.mark.parametrize("layer_norm", [False, True])
@pytest.mark.parametrize("other", ["rotated", "reordered"])
def test_rows_from_another_encoder(rng, layer_norm, other):
    def encode(rows):
        centred = rows - layer_norm * rows.mean(axis=1, keepdims=True)
        return unit(np.geomspace(2, 0.05, 48) * centred)

    support, legacy, new = map(encode, world(rng))
    turn = np.linalg.qr(rng.normal(size=(48, 48)))[0]
    turn = turn if other == "rotated" else rng.permutation(np.eye(48))
    assert check(plain_fit(support, legacy, new=new)).verdict == "certified"
    assert_doubted("encoder", "same_encoder", plain_fit(support @ turn, legacy, new=new @ turn))


def test_another_name_for_the_encoder(rng):
    support, legacy, new = world(rng)
    model = plain_fit(support, legacy, new=new, encoder="A", classifier="A")
    assert_doubted("encoder", "same_encoder", model, encoder="B")
    assert check(model, encoder="A", classifier="B").verdict == "certified"


def test_a_feature_map_that_was_fitted_elsewhere(rng):
    support, legacy, new = world(rng, width=6)
    fitted = Nystroem(gamma=0.02, n_components=30, random_state=0).fit([*support, *legacy[:15]])
    model = plain_fit(support, legacy, new=new, kernel="auto", map=fitted)
    assert_doubted("map", "unseen_by_map", model)


def test_a_recheck_does_not_pass_recall_on_old_rows(rng):
    support, legacy, new = world(rng)
    model = plain_fit(support, legacy, new=new, data_date="2026-01-05", min_retention=0.995)
    later = {"legacy": traffic(rng, 3_000, width=48), "min_retention": 0.99}
    found = assert_doubted("stale", "new", model, {"new": new}, **later, data_date="2026-03-02")
    assert (found.recall.verdict, found.retention.verdict) == ("undecided", "certified")
    assert certify.verify(found, model, legacy=later["legacy"])
    assert check(model, **later, since=found).doubts == ("stale",)
    assert check(model, **later, since=found, min_recall=0).verdict == "certified"
    assert check(model, **later, data_date="2026-01-05").verdict == "certified"


def test_a_class_that_fit_set_aside_whole_is_not_shown_to_be_kept(rng):
    support, labels = traffic(rng, 10, axis=0), np.array(["common"] * 2_000, object)
    aside = plain_fit(support, legacy := traffic(rng, 2_000)).provenance
    labels[aside.rows[~aside.stored][:3]] = "rare"
    model = plain_fit(support, legacy, legacy_labels=labels)
    found = check(model, min_class_retention=0.5, min_recall=0)
    assert (found.verdict, found.doubts) == ("undecided", ("uncovered",))
    assert "'rare'" in found.warnings[0]


@pytest.mark.parametrize("width", [2, 16, 200])
@pytest.mark.parametrize("classes", [3, 40])
def test_blobs_pass_however_far_the_new_one_lies(rng, width, classes):
    centres = 4 * rng.normal(size=(classes, width))
    legacy = centres[np.sort(rng.integers(classes, size=2_400))] + traffic(rng, 2_400, width=width)
    support, new = np.split(traffic(rng, 60, axis=0, shift=300, width=width), [10])
    assert check(plain_fit(support, legacy, new=new)).verdict == "certified"


def test_no_digit_is_doubted_in_the_order_of_its_file():
    images, digits = load_digits(return_X_y=True)
    for digit in range(10):
        own = images[digits == digit]
        model = {"support": own[:10], "kernel": "linear", "theta": 1e3}
        assert check(model, new=own[10:], legacy=images[digits != digit]).doubts == ()


@pytest.mark.parametrize(("rows", "rate"), [(2_000, 0.05), (400, 0.05), (299, 0.1)])
def test_a_fresh_fit_and_check_state_their_error_rate(rng, rows, rate):
    support, legacy, new = world(rng, width=6, legacy=rows)
    found = check(certify.fit(support, legacy, new=new))
    assert (found.verdict, found.verdict_error_rate) == ("certified", rate)
    assert f"wrong pass is at most {rate:.0%}" in " ".join(str(found).split())
