import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from plain import PLAIN_FLAGS, plain_fit
from scipy.stats import binom, norm

import certify
from certify.base.errors import InputError
from certify.models.provenance import LegacyUse
from certify.training.gain import error_curve

PATCH = {"when_predicted": "cat", "target": "dog"}
# (label, prediction): share of traffic, and mean of the first feature
KINDS = {
    ("cat", "cat"): (0.20, 0),
    ("dog", "cat"): (0.04, 3),
    ("fox", "cat"): (0.01, 1),
    ("dog", "dog"): (0.25, 5),
    ("cat", "dog"): (0.05, 3),
    ("fox", "fox"): (0.45, 3),
}


def world(count=3000, seed=0):
    """Ten reported mistakes, and a log with its labels and predictions."""
    rng = np.random.default_rng(seed)
    shares, means = np.array(list(KINDS.values())).T
    kind = rng.choice(len(KINDS), count, p=shares)
    rows = rng.normal(size=(count + 10, 4))
    rows[:, 0] += np.r_[[3] * 10, means[kind]]
    return rows[:10], rows[10:], *np.array(list(KINDS))[kind].T


def fitted(support, rows, labels, predictions, **options):
    columns = {"legacy_labels": labels, "legacy_predictions": predictions}
    return plain_fit(support, rows, **(columns | PATCH | options))


def stored(model):
    return model.provenance.rows[model.provenance.stored]


def test_the_counts_match_the_accuracy_before_and_after():
    support, rows, labels, old = world()
    model = fitted(support, rows, labels, old)
    origin = model.corrector.origin.mean(axis=0)
    w = support.mean(axis=0) - origin
    fires = ((rows - origin) @ w / np.linalg.norm(w) >= model.theta) & (old == "cat")
    np.testing.assert_array_equal(model.fires(rows, old), fires)

    at = stored(model)
    was_right, is_right = (old == labels)[at], (np.where(fires, "dog", old) == labels)[at]
    certificate = certify.check(model)
    seen, recall = certificate.observed.repairs, certificate.recall.bounds["measured"]
    assert seen.fixed == recall.successes == (is_right & ~was_right).sum() > 0
    assert seen.broken == (was_right & ~is_right).sum() > 0
    assert seen.trials == len(at)
    assert recall.trials == ((labels == "dog") & (old == "cat"))[at].sum()
    assert certificate.retention.bounds["measured"].successes == (~fires[at] | is_right).sum()
    assert 0 < certificate.net_gain.lower < is_right.mean() - was_right.mean()
    assert certificate.verdict == "certified"
    assert certificate.recall.bounds["transfer"].status == "unavailable"


@pytest.mark.parametrize("options", [{}, {"kernel": "gaussian", "whiten": True}])
def test_the_stored_rows_choose_nothing(options):
    support, rows, labels, old = world(1200)
    model = fitted(support, rows, labels, old, **options)
    assert set(labels[model.provenance.rows[model.provenance.roles == LegacyUse.ORIGIN]]) == {"cat"}
    at = stored(model)
    rows[at], labels[at], old[at] = 7 - rows[at], "cat", "cat"
    assert fitted(support, rows, labels, old, **options).digest == model.digest


def test_a_large_log_gives_a_rare_class_a_larger_origin():
    support, rows, labels, old = world(60_000)
    labels[(labels == "cat") & (np.arange(len(rows)) % 2 == 0)] = "fox"
    model = fitted(support, rows, labels, old)
    assert len(model.corrector.origin) == 1000
    assert 5000 < len(rows) - model.legacy.count < 10_000
    labels[stored(model)] = "dog"
    assert fitted(support, rows, labels, old).digest == model.digest


@pytest.mark.parametrize("odds", [0.05, 1, 4])
def test_theta_nears_the_best_for_two_normal_classes(odds):
    scores = norm.ppf(np.linspace(0, 1, 1002)[1:-1])
    assert error_curve(scores + 3, scores).best(odds) == pytest.approx(
        1.5 - np.log(odds) / 3, abs=0.1
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_theta_lies_midway_in_a_wide_gap(unit):
    assert 0.4 < error_curve(np.full(3, unit), np.zeros(5)).best(0.1) / unit < 0.6


def test_theta_is_raised_to_keep_the_required_retention():
    data = world(8000)
    loose, strict = (fitted(*data, min_retention=level) for level in (0.9, 0.999))
    assert strict.theta > loose.theta
    assert certify.check(loose, min_retention=0.999).verdict == "refuted"
    assert certify.check(strict).retention.verdict != "refuted"


def test_rows_that_it_cannot_fire_on_do_not_raise_theta():
    support, rows, labels, old = world(8000)
    model = fitted(support, rows, labels, old)
    assert model.fires(rows, old)[(labels == "dog") & (old == "cat")].mean() > 0.7


def test_a_label_that_is_never_rightly_predicted_can_be_patched():
    support, rows, labels, old = world()
    old = np.where(labels == "cat", "fox", old)
    assert certify.check(fitted(support, rows, labels, old)).verdict == "certified"


def test_one_reported_mistake_is_enough_to_fit():
    _, *log = world()
    assert certify.check(fitted([[3.0, 0, 0, 0]], *log)).verdict == "certified"


def test_reported_mistakes_in_the_log_never_vouch():
    _, rows, labels, old = world()
    errors = np.flatnonzero((labels == "dog") & (old == "cat"))
    model = fitted(rows[errors], rows, labels, old)
    assert "have 0 of these errors" in model.notes[0]
    assert model.fires(rows[errors], old[errors]).mean() > 0.5
    certificate = certify.check(model)
    assert certificate.observed.repairs.fixed == 0
    assert certificate.verdict != "certified"


def test_the_whole_log_given_again_counts_only_the_stored_rows():
    support, rows, labels, old = world()
    model = fitted(support, rows, labels, old)
    again = certify.check(model, legacy=rows, legacy_labels=labels, legacy_predictions=old)
    assert again.observed.repairs == certify.check(model).observed.repairs


def test_a_patch_just_short_of_a_gain_seldom_passes():
    model = {"support": [[5.0, 0]], "kernel": "linear", "theta": 3, "min_retention": 0.5, **PATCH}
    rng, runs = np.random.default_rng(0), 120

    def passes(fixed, broken):
        kind = rng.choice(3, 400, p=[fixed, broken, 1 - fixed - broken])
        rows = np.c_[np.where(kind < 2, 4, 0), rng.normal(size=400)]
        labels = np.where(kind == 0, "dog", "cat")
        log = {"legacy": rows, "legacy_labels": labels, "legacy_predictions": ["cat"] * 400}
        return certify.check(model, **log).verdict == "certified"

    assert sum(passes(0.0999, 0.1) for _ in range(runs)) <= binom.ppf(0.95, runs, 0.05)
    assert sum(passes(0.15, 0.05) for _ in range(10)) == 10


@pytest.mark.parametrize(
    ("label", "verdict"), [("-1", "undecided"), ("cats", "undecided"), ("(neither)", "certified")]
)
def test_a_label_that_is_never_an_answer_counts_against_the_gain(label, verdict):
    model = {"support": [[5.0, 0]], "kernel": "linear", "theta": 3, "min_retention": 0.5, **PATCH}
    labels = np.repeat(["dog", label, "cat"], [30, 50, 320])
    rows = np.c_[np.where(labels == "cat", 0, 4), np.random.default_rng(0).normal(size=400)]
    log = {"legacy": rows, "legacy_labels": labels, "legacy_predictions": ["cat"] * 400}
    assert certify.check(model, **log).verdict == verdict


@pytest.mark.parametrize("kernel", ["linear", "auto"])
def test_training_rows_are_enough_to_fit(kernel):
    support, rows, labels, old = world(1500)
    model = fitted(support, rows[labels == old], old[labels == old], None, kernel=kernel)
    assert model.legacy is None
    _, rows, labels, old = world(20_000, seed=1)
    new = np.where(model.fires(rows, old), "dog", old)
    assert (new == labels).mean() - (old == labels).mean() > 0.015  # of 0.04


def test_commoner_errors_lower_theta_whether_stated_or_seen_in_a_log():
    import pandas as pd

    support, rows, labels, old = world()
    rows, labels = rows[labels == old], old[labels == old]
    rare, common = (fitted(support, rows, labels, None, prevalence=p) for p in (0.001, 0.04))
    _, logged, _, old = world(20_000, seed=1)
    log = pd.DataFrame(logged).add_prefix("x").assign(answer=old)
    seen = fitted(
        support, rows, labels, None, log=log, columns=certify.Columns(prediction="answer")
    )
    assert seen.provenance.record.prevalence == pytest.approx(0.04, rel=0.3)
    assert abs(seen.theta - common.theta) < 0.3 < rare.theta - common.theta
    with pytest.raises(InputError, match="--prediction-column"):
        fitted(support, rows, labels, None, log=logged)


def test_an_error_patch_sees_the_answers_of_the_patches_before_it():
    support, rows, labels, old = world(8000)
    first = fitted(support, rows, labels, old)
    second = fitted(support + np.eye(4)[1] / 2, rows, labels, old, after=first)
    # The first has mended most of the errors, so few are left to gain.
    assert second.provenance.record.prevalence < first.provenance.record.prevalence / 2
    assert second.provenance.record.after == (first.digest,)


def test_a_new_class_shares_the_budget_with_an_earlier_error_patch():
    support, rows, labels, old = world(8000)
    first = fitted(support, rows, labels, old, min_retention=0.995)
    examples = np.random.default_rng(2).normal(size=(10, 4)) + 7 * np.eye(4)[1]
    second = plain_fit(examples, rows, legacy_labels=labels, legacy_predictions=old, after=first)
    at, planned = stored(second), second.provenance.record.calibration
    harmed = first.fires(rows[at], old[at]) & (labels[at] != "dog")
    assert (
        0 < harmed.sum() < (harmed | second.fires(rows[at])).sum() == planned.trials - planned.rank
    )
    blind = plain_fit(examples, rows, after=first)
    assert (blind.provenance.record.after, "leaves out" in " ".join(blind.notes)) == ((), True)


def test_the_support_may_name_the_target():
    assert fitted(*world(), target=None, support_labels=["dog"] * 10).target == "dog"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": None}, "needs both"),
        ({"target": "cat"}, "both 'cat'"),
        ({"target": "Dog"}, "no legacy row's label"),
        ({"when_predicted": "cow"}, "no legacy row's prediction"),
        ({"support_labels": ["cat"] * 10}, "not all 'dog'"),
        ({"legacy_labels": None}, "--legacy-labels"),
        ({"legacy_labels": ["dog"] * 2996 + ["cat"] * 4}, "true label is 'cat'"),
        ({"recheck_rows": 5000}, "Leave out"),
    ],
)
def test_fit_refuses(options, cause):
    with pytest.raises(InputError, match=cause):
        fitted(*world(), **options)


def test_a_fitted_patch_refuses():
    support, rows, labels, old = world()
    model = fitted(support, rows, labels, old)
    with pytest.raises(InputError, match="predictions too"):
        model.fires(rows)
    with pytest.raises(InputError, match="--legacy-predictions"):
        certify.check(model, legacy=rows, legacy_labels=labels)
    with pytest.raises(InputError, match="--prevalence"):
        certify.check(model, prevalence=0.1)


def test_the_commands_certify_a_patch_and_refute_it_after_drift(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log = ["--legacy", "x.npy", "--legacy-labels", "y.npy", "--legacy-predictions", "p.npy"]

    def save(*arrays):
        for name, array in zip("sxyp", arrays, strict=True):
            np.save(name, array)

    save(*world())
    labels = ["--when-predicted", "cat", "--target", "dog"]
    assert (
        run("fit", *PLAIN_FLAGS, "--support", "s.npy", *log, *labels, "-o", "m.npz").exit_code == 0
    )
    result = run("check", "m.npz", "--format", "json")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == certify.check(fitted(*world())).to_dict()

    support, rows, truth, old = world(seed=1)
    save(support, rows, np.where(old == "cat", "cat", truth), old)
    result = run("check", "m.npz", *log, "--min-retention", 0.5)
    assert result.exit_code == 1
    assert "breaks more than it fixes" in result.stdout


def test_the_example_is_certified(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "patch_errors.py"))
    assert ": certified." in capsys.readouterr().out
