"""The split by rows and by groups, and what the model records of it."""

import numpy as np
import pytest
from plain import PLAIN, PLAIN_FLAGS, plain_fit
from scipy.stats import binom, norm
from sklearn.dummy import DummyClassifier
from worlds import WIDTH, traffic

import certify


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def users(rng, sizes, shared=0.95):
    """Standard normal rows, alike within each group."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    own = np.sqrt(1 - shared) * traffic(rng, len(groups))
    return own + np.sqrt(shared) * traffic(rng, len(sizes))[groups], groups


@pytest.mark.parametrize(
    ("rows", "kernel", "aside"),
    [(2000, "linear", 500), (2000, "rivals", 1000), (400, "rivals", 32), (14_000, "rivals", 6000)],
)
def test_a_space_learns_from_what_calibration_can_spare(rng, rows, kernel, aside):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, rows), kernel=kernel)
    assert model.legacy.count == model.provenance.record.calibration.trials == rows - aside


@pytest.mark.parametrize("kernel", ["linear", "contrast"])
def test_the_stored_rows_do_not_shape_the_score(rng, kernel):
    support, legacy = traffic(rng, 10, axis=0), traffic(rng, 1000)
    model = plain_fit(support, legacy, kernel=kernel, prevalence=0.01)
    legacy[model.provenance.stored] += 1
    other = plain_fit(support, legacy, kernel=kernel, prevalence=0.01)
    assert other.score_digest == model.score_digest
    assert other.theta != model.theta


def test_no_group_both_chooses_and_vouches(rng, tmp_path):
    rows, groups = users(rng, rng.integers(1, 9, 600))
    own = {"support_groups": np.arange(10), "new_groups": np.arange(100, 200)}
    new = traffic(rng, 100, axis=0)
    plain_fit(traffic(rng, 10, axis=0), rows, new=new, legacy_groups=groups, **own).save(
        tmp_path / "model.npz"
    )
    model = certify.load(tmp_path / "model.npz")
    source = model.provenance
    vouching, choosing = groups[source.rows[source.stored]], groups[source.rows[~source.stored]]
    assert len(set(vouching)) == len(vouching) > 400
    assert not {*choosing, *range(10)} & set(vouching)
    assert not set(choosing) & set(range(100, 200))
    assert set(source.chose_groups) == {*choosing, *range(10)}
    assert set(source.calibrating_groups) == set(vouching)
    np.testing.assert_array_equal(model.legacy.groups, vouching)
    np.testing.assert_array_equal(model.legacy.load(), rows[source.rows[source.stored]])
    assert (model.arrays["format"], model.support_groups.tolist()) == (2, list(range(10)))


@pytest.mark.parametrize("sizes", [np.full(120, 10), np.r_[np.full(110, 1), np.full(10, 110)]])
def test_with_groups_retention_is_missed_no_more_often_than_allowed(rng, sizes):
    support, runs = traffic(rng, 5, axis=0), 150

    def misses(grouped):
        rows, groups = users(rng, sizes)
        model = plain_fit(
            support, rows, legacy_groups=groups if grouped else None, min_retention=0.9
        )
        return norm.cdf(model.theta - model.score(np.zeros(WIDTH))[0]) < 0.9

    limit = binom.ppf(0.99, runs, 0.05)
    assert sum(misses(True) for _ in range(runs)) <= limit < sum(misses(False) for _ in range(runs))


@pytest.mark.parametrize("people", [12, 298])
def test_a_table_of_few_users_gives_a_patch_that_only_an_audit_can_prove(rng, people):
    def table(rows):
        return {"user_id": rng.integers(people, size=len(rows)), "embedding": rows}

    support, legacy = traffic(rng, 10, axis=0), table(traffic(rng, 3000))
    model = certify.fit(support, legacy, target="c")
    assert "certify audit" in model.notes[0]
    new = traffic(rng, 100, axis=0)
    assert certify.check(model, new=new).verdict == "undecided"
    assert certify.check(model, new=new, legacy=legacy).verdict == "undecided"
    log = table(np.r_[new, traffic(rng, 4000)])
    sheet = certify.sample(model, log=log, rows=60)
    answers = [line | {"correct": "yes" if line["row"] < 100 else "no"} for line in sheet]
    assert certify.audit(model, log=log, answers=answers).verdict == "certified"
    assert certify.fit(support, legacy, independent_rows=True).provenance.record.calibration


def test_the_flag_and_the_estimator_take_groups(run, rng, tmp_path):
    import pandas as pd

    rows, groups = users(rng, np.full(500, 3))
    support = traffic(rng, 10, axis=0)
    names = np.char.add("user ", groups.astype(str))
    pd.DataFrame(rows).add_prefix("x").assign(user=names).to_parquet(tmp_path / "legacy.parquet")
    np.save(tmp_path / "support.npy", support)
    files = ["--support", tmp_path / "support.npy", "--legacy", tmp_path / "legacy.parquet"]
    assert (
        run(
            "fit", *PLAIN_FLAGS, *files, "--group-column", "user", "-o", tmp_path / "m.npz"
        ).exit_code
        == 0
    )
    model = certify.load(tmp_path / "m.npz")
    assert model.digest == plain_fit(support, rows, legacy_groups=names).digest

    y = np.repeat([1, 0], [10, len(rows)])
    patched = certify.PatchedClassifier(DummyClassifier().fit(rows, y[10:]), **PLAIN)
    patched.fit(np.concatenate([support, rows]), y, groups=["staff"] * 10 + names.tolist())
    assert patched.model_.theta == model.theta


def test_the_estimator_reads_whole_groups_for_an_error_patch(rng):
    y, groups = rng.integers(0, 2, 3000), np.arange(3000) // 3
    rows = traffic(rng, 3000) + 3 * np.outer(y, np.eye(WIDTH)[0])
    frozen = DummyClassifier(strategy="constant", constant=0).fit(rows, y)
    patched = certify.PatchedClassifier(frozen, when_predicted=0, target=1, prevalence=0.5)
    model = patched.fit(rows, y, groups=groups).model_
    assert model.provenance.record.prevalence == 0.5
    assert set(model.support_groups) < set(model.provenance.chose_groups)
    assert not set(model.legacy.groups) & set(model.provenance.chose_groups)


def test_a_class_without_a_stored_row_is_recorded(rng):
    support, legacy = traffic(rng, 10, axis=0), traffic(rng, 600)
    source = plain_fit(support, legacy).provenance
    labels = np.full(600, "common")
    labels[source.rows[~source.stored][0]], labels[source.rows[source.stored][0]] = "rare", "kept"
    record = plain_fit(support, legacy, legacy_labels=labels).provenance.record
    assert record.unstored_classes == ("rare",)


def test_theta_stands_clear_of_a_row_that_is_encoded_again(rng):
    legacy = traffic(rng, 2000)
    legacy[:100] = 3 * np.eye(WIDTH)[0]
    model = plain_fit(traffic(rng, 10, axis=0), legacy)
    assert model.theta - model.score(legacy[:1])[0] < 0.01
    assert not model.fires(legacy[:100] + 1e-6 * traffic(rng, 100)).any()


def test_samples_on_different_scales_are_reported(rng):
    legacy = traffic(rng, 600)
    legacy /= np.linalg.norm(legacy, axis=1, keepdims=True)
    assert "different scales" in " ".join(plain_fit(traffic(rng, 10, axis=0), legacy).notes)
