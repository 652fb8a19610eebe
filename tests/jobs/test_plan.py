import json
from fractions import Fraction

import msgspec
import numpy as np
import pytest

import certify
from certify.jobs.plan import Plan, screen
from certify.models.model import load
from certify.rates.binomial import rate_lower, rate_lower_any_threshold, rows_needed
from certify.report.terminal import show

WIDTH = 24


@pytest.fixture(autouse=True)
def away_from_any_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan(run):
    def as_json(*arguments):
        result = run("plan", *arguments, "--format", "json")
        assert result.exit_code == 0, result.stderr
        show(screen(msgspec.json.decode(result.stdout, type=Plan)))  # each can be put in words
        return json.loads(result.stdout)

    return as_json


def draw(rng, count, axis=None, distance=4.2):
    rows = rng.normal(size=(count, WIDTH))
    return rows if axis is None else rows + distance * np.eye(WIDTH)[axis]


def keys(shots=10, new=90, legacy=2000, distance=4.2, **others):
    rng = np.random.default_rng(0)
    arrays = {
        "support": draw(rng, shots, 0, distance),
        "new": draw(rng, new, 0, distance),
        "legacy": draw(rng, legacy),
        "origin": draw(rng, 300),
    }
    return {"kernel": "linear"} | {key: rows for key, rows in arrays.items() if len(rows)} | others


def saved(arrays):
    np.savez("model.npz", **arrays)
    return "model.npz"


def test_following_the_plan_passes_as_often_as_it_says(plan):
    recall = plan("--min-recall", 0.9, "--expected-recall", 0.96, "--chance", 0.8)["recall"]
    rows, misses = recall["outlook"]["rows"], recall["outlook"]["misses"]
    caught = np.random.default_rng(0).binomial(rows, 0.96, 4000)
    passes = [rate_lower(count, rows, Fraction(9, 200)) >= 0.9 for count in caught]
    assert passes == (rows - caught <= misses).tolist()
    assert 0.79 < np.mean(passes) < 0.92
    assert recall["fewest_rows"] == recall["scenarios"][-1]["rows"] == 30


@pytest.mark.parametrize(("legacy", "options"), [(2000, {}), (370, {}), (900, {"prevalence": 0.1})])
def test_recall_is_planned_at_the_error_rate_that_check_gives_it(plan, legacy, options):
    arrays = keys(legacy=legacy)
    rows = arrays["support"], arrays["legacy"]
    certify.fit(*rows, new=arrays["new"], kernel="linear", **options).save("model.npz")
    eta = certify.check("model.npz", episodes=1).recall.bounds["measured"].eta
    assert eta < 0.05
    found = plan("model.npz", "--min-recall", 0.99)["recall"]
    assert found["fewest_rows"] == rows_needed(0.99, Fraction(eta))


def test_the_learning_curve_places_theta_as_fit_did(plan):
    arrays, curves = keys(new=200, legacy=4000), []
    for options in {}, {"min_retention": 0.99}:
        rows = arrays["support"], arrays["legacy"]
        model = certify.fit(*rows, new=arrays["new"], kernel="linear", **options)
        model.save("model.npz")
        curves.append({p["shots"]: p["recall"] for p in plan("model.npz")["shots"]["curve"]}[10])
        assert curves[-1] == pytest.approx(model.fires(arrays["new"]).mean(), abs=0.08)
    assert curves[0] < curves[1] - 0.08


def test_a_rate_below_the_requirement_can_only_be_refuted(plan, run):
    outlook = plan("--expected-retention", 0.98)["retention"]["outlook"]
    assert outlook["rows"] is None
    assert (
        f"{outlook['rows_to_refute']:,} would" in run("plan", "--expected-retention", 0.98).stdout
    )


def test_nothing_is_needed_for_no_requirement(plan):
    found = plan(saved(keys()), "--min-recall", 0, "--min-retention", 0, "--examples", 9)
    assert found["recall"]["fewest_rows"] == found["retention"]["fewest_rows"] == 0
    assert found["split"] is None


def test_advice_on_splitting(plan):
    assert plan("--examples", 45)["split"]["held_out"] == 30
    assert plan("--examples", 18)["split"]["held_out"] is None
    assert plan(saved(keys(shots=45, new=0)))["split"]["held_out"] == 30


def test_a_models_rows_are_counted_as_it_fires(plan):
    arrays = keys(theta=2.6, min_recall=0.7)
    found, model = plan(saved(arrays)), load(arrays)
    assert found["recall"]["required"] == 0.7
    assert found["recall"]["in_hand"]["successes"] == model.fires(arrays["new"]).sum()
    assert found["retention"]["in_hand"]["successes"] == (~model.fires(arrays["legacy"])).sum()
    assert found == plan("model.npz")


def test_a_threshold_from_the_table_gives_the_counts_behind_its_bounds(plan):
    arrays, half = keys(), Fraction(1, 40)
    points = plan(saved(arrays))["trade_off"]
    assert any(point["recall"] >= 0.8 and point["retention"] >= 0.95 for point in points)
    for point in points:
        fires = load(arrays | {"theta": point["theta"]}).fires
        caught, spared = fires(arrays["new"]).sum(), (~fires(arrays["legacy"])).sum()
        assert point["recall"] == rate_lower_any_threshold(caught, 90, half)
        # Legacy scores are rounded up from float32, which may cost a row next to θ.
        assert point["retention"] in [
            rate_lower_any_threshold(spared - i, 2000, half) for i in (0, 1)
        ]


def test_copies_of_the_support_vouch_for_nothing(plan):
    arrays = keys(theta=1.0)
    found = plan(saved(arrays | {"new": np.tile(arrays["support"], (9, 1))}))
    assert found["recall"]["in_hand"] is None
    assert not any(point["recall"] for point in found["trade_off"])
    assert "90 of 90 new rows" in found["warnings"][0]


def test_a_few_rows_without_a_miss_are_not_taken_for_perfection(plan):
    recall = plan(saved(keys(new=8, distance=9, theta=3.0)))["recall"]
    assert recall["in_hand"] == {"successes": 8, "trials": 8, "enough": False}
    assert recall["outlook"]["rows"] > 2 * recall["fewest_rows"]


@pytest.mark.parametrize("kernel", [{}, {"kernel": "gaussian", "sigma": 5.0}])
def test_the_learning_curve_matches_correctors_built_afresh(plan, kernel):
    rng, arrays = np.random.default_rng(2), keys(new=390, legacy=2000, **kernel)
    curve = {point["shots"]: point["recall"] for point in plan(saved(arrays))["shots"]["curve"]}
    new = draw(rng, 1000, 0)

    def recall(shots):
        model = load(arrays | {"support": draw(rng, shots, 0)})
        return np.mean(model.score(new) > np.quantile(model.score(arrays["legacy"]), 0.9935))

    for shots in (1, 20):
        assert curve[shots] == pytest.approx(
            np.median([recall(shots) for _ in range(60)]), abs=0.06
        )
    assert curve[20] > curve[1] + 0.15


def test_the_plan_does_not_depend_on_where_the_data_lies(plan):
    near = keys()
    far = near | {key: near[key] + 1e8 for key in ("support", "new", "legacy", "origin")}
    assert plan(saved(far))["shots"] == plan(saved(near))["shots"]


@pytest.mark.parametrize(
    ("arrays", "status"),
    [
        (keys(), "reached"),
        (keys(distance=2), "levels off"),
        (keys(new=16, distance=4.0), "rising"),
        (keys(new=5), "unavailable"),
        (keys(legacy=298), "unavailable"),
        (keys(new=0, legacy=0), "unavailable"),
    ],
)
def test_whether_more_shots_would_reach_it(plan, arrays, status):
    shots = plan(saved(arrays))["shots"]
    assert shots["status"] == status
    assert ("needed" in shots) == (status == "reached")
    assert ("reason" in shots) == (status == "unavailable")


def test_legacy_classes_stand_in_for_missing_examples(plan):
    rng, labels = np.random.default_rng(3), np.repeat(np.arange(1, 13), 80)
    np.save("legacy.npy", draw(rng, len(labels)) + 6 * np.eye(WIDTH)[labels])
    np.save("labels.npy", labels)
    found = plan(saved(keys(new=0)), "--legacy", "legacy.npy", "--legacy-labels", "labels.npy")
    assert (found["shots"]["source"], found["shots"]["classes"]) == ("legacy classes", 12)
    assert found["recall"]["outlook"]["source"] == "learning curve"
    assert found["recall"]["outlook"]["rate"] > 0.95


def two_classes(weak):
    rng = np.random.default_rng(4)
    support, new = (np.r_[draw(rng, n, 0, 7), draw(rng, n, 1, 3)] for n in (10, 60))
    return keys(theta=2.6) | {
        "support": support,
        "support_labels": np.repeat(["strong", weak], 10),
        "new": new,
        "new_labels": np.repeat(["strong", weak], 60),
    }


def test_several_classes_are_planned_for_the_weakest(plan, run):
    arrays = two_classes("[red]weak\x1b")
    recall, model = plan(saved(arrays))["recall"], load(arrays)
    wins = model.winners(arrays["new"][60:]) == model.classes.index(recall["label"])
    assert recall["in_hand"] == {"successes": wins.sum(), "trials": 60, "enough": False}
    assert r"[red]weak\x1b" in run("plan", "model.npz").stdout


@pytest.mark.parametrize(
    ("arrays", "arguments", "message"),
    [
        (None, ["--chance", 90], "--chance is 90.0"),
        (None, ["--min-recall", 1], "min_recall is 1.0"),
        (None, ["--expected-recall", "nan"], "--expected-recall is nan"),
        (None, ["--new", "new.npy"], "Give MODEL"),
        (keys(legacy=0), ["--legacy-labels", "y.npy"], "Give --legacy too"),
        (keys(when_predicted="a", target="b"), [], "error patch"),
        (two_classes("weak") | {"new_labels": np.zeros(120)}, [], "new_labels"),
    ],
)
def test_refusals(run, arrays, arguments, message):
    result = run("plan", *([saved(arrays)] if arrays else []), *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_with_groups_it_counts_groups(run, plan):
    arrays = keys(new=120, legacy=1_200)
    groups = {"legacy_groups": np.arange(1_200) // 3, "new_groups": 1_000 + np.arange(120) // 4}
    found = plan(saved(arrays | groups))
    assert found["grouped"]
    assert [found[claim]["in_hand"]["trials"] for claim in ("recall", "retention")] == [30, 400]
    assert found["shots"]["curve"][-1]["shots"] <= 20  # of 30 groups and the support
    assert "every count below is of groups" in " ".join(
        run("plan", saved(arrays | groups)).stdout.split()
    )
    assert "grouped" not in plan(saved(arrays))
