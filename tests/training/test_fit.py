"""`fit`: its split, its threshold, and what `check` may then claim."""

import json

import numpy as np
import pytest
from plain import PLAIN_FLAGS, plain_fit
from scipy.stats import binom, norm
from worlds import WIDTH, traffic

import certify
from certify import InputError
from certify.models.provenance import LegacyUse


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(model, **options):
    return certify.check(model, episodes=50, **options)


def true_retention(model):
    """Of a linear corrector on standard normal traffic."""
    return norm.cdf(model.theta - model.score(np.zeros(WIDTH))[0])


@pytest.mark.parametrize(
    "flags",
    [
        ["--kernel", "linear"],
        ["--kernel", "cosine"],
        ["--kernel", "polynomial", "--degree", 3],
        ["--kernel", "RBF"],
        ["--kernel", "laplacian", "--norm", "l1"],
    ],
)
def test_fit_then_check_certifies_with_every_kernel(run, tmp_path, rng, flags):
    files = []
    for name, count, axis in (("support", 10, 0), ("new", 100, 0), ("legacy", 900, None)):
        np.save(tmp_path / name, traffic(rng, count, axis=axis, shift=9, width=12))
        files += [f"--{name}", tmp_path / f"{name}.npy"]
    fitted = run("fit", *PLAIN_FLAGS, *files, *flags, "-o", tmp_path / "model.npz")
    assert (fitted.exit_code, "certify check" in fitted.stdout) == (0, True)
    result = run("check", tmp_path / "model.npz", "--format", "json")
    assert result.exit_code == 0
    assert json.loads(result.stdout)["retention"]["lower"] >= 0.99


def test_the_check_that_fit_suggests_for_a_stack_runs(run, tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, count, axis in (("a", 10, 0), ("b", 10, 1), ("legacy", 3000, None), ("held", 9, 0)):
        np.save(name, traffic(rng, count, axis=axis, shift=9))
    common = ("--legacy", "legacy.npy", "--prevalence", 0.01)
    run("fit", *PLAIN_FLAGS, "--support", "a.npy", *common, "-o", "a.npz")
    said = run(
        "fit", *PLAIN_FLAGS, "--support", "b.npy", *common, "--after", "a.npz", "-o", "b.npz"
    ).stdout
    suggested = said.split("certify check")[1].splitlines()[0].replace("HELD_OUT_ROWS", "held.npy")
    assert run("check", *suggested.split()).exit_code == 1  # b does not catch a's rows


def test_calibrated_retention_falls_short_as_often_as_its_share_says(rng):
    support, runs = traffic(rng, 5, axis=0), 500
    models = [plain_fit(support, traffic(rng, 200), min_retention=0.9) for _ in range(runs)]
    calibration = models[0].provenance.record.calibration
    chance = binom.sf(calibration.rank - 1, calibration.trials, 0.9)
    assert chance <= 0.005 < binom.sf(calibration.rank - 2, calibration.trials, 0.9)
    low, high = binom.interval(0.99, runs, chance)
    assert low <= sum(true_retention(model) < 0.9 for model in models) <= high


def test_only_rows_that_chose_nothing_else_are_stored_and_the_split_is_random(rng):
    legacy = traffic(rng, 2000)
    legacy = legacy[np.argsort(legacy[:, 1])]
    model = plain_fit(traffic(rng, 10, axis=0), legacy, legacy_labels=np.arange(2000))
    roles = model.provenance.roles
    np.testing.assert_array_equal(model.legacy.load(), legacy[roles == LegacyUse.STORED])
    np.testing.assert_array_equal(model.corrector.origin, legacy[roles == LegacyUse.ORIGIN])
    labels = model.legacy.labels
    assert [int(labels.names[c]) for c in labels.codes] == np.flatnonzero(
        roles == LegacyUse.STORED
    ).tolist()
    assert abs(model.corrector.origin[:, 1].mean()) < 0.2


def test_held_out_rows_do_not_influence_the_corrector(rng):
    support, legacy = traffic(rng, 10, axis=0), traffic(rng, 600)
    digests = {
        plain_fit(support, legacy, new=new, kernel="gaussian").digest
        for new in (None, traffic(rng, 50))
    }
    assert len(digests) == 1


def test_with_tied_scores_theta_is_above_the_tie_and_the_bound_stays_at_the_rank(rng):
    legacy = rng.integers(0, 2, size=(1000, 2))
    model = plain_fit([[5, 6]], legacy)
    assert not model.fires(legacy).any()
    certificate = check(model)
    assert certificate.observed.legacy.successes == 750
    assert certificate.retention.bounds["measured"].successes == 749
    assert 0.99 <= certificate.retention.lower < 0.995


def test_298_rows_are_refused_and_299_are_enough(rng):
    support = traffic(rng, 10, axis=0)
    with pytest.raises(InputError, match="299"):
        plain_fit(support, traffic(rng, 298))
    model = plain_fit(support, traffic(rng, 299))
    assert check(model).retention.verdict == "certified"
    assert "origin stays at zero" in model.notes[0]


def test_the_file_that_fit_was_given_can_be_checked_again_in_any_order(rng):
    legacy = traffic(rng, 2000)
    model = plain_fit(traffic(rng, 10, axis=0), legacy)
    again = check(model, legacy=rng.permutation(legacy))
    assert again.retention.bounds["measured"] == check(model).retention.bounds["measured"]


def test_rows_that_set_theta_do_not_pass_for_fresh_ones(rng):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 2000))
    stored, fresh = model.legacy.load(), traffic(rng, 1000)
    mostly = check(model, legacy=np.concatenate([stored, fresh]))
    naive = check(model, legacy=np.concatenate([stored, fresh]), independent_rows=True)
    assert mostly.retention.lower < naive.retention.lower
    few = check(model, legacy=np.concatenate([stored[~model.fires(stored)][:20], fresh]))
    assert few.observed.legacy.trials == 1000
    with pytest.raises(InputError, match="monitor"):
        check(model, monitor=True)


def test_a_lowered_theta_loses_the_calibration_and_a_raised_one_keeps_it(rng, tmp_path):
    plain_fit(traffic(rng, 10, axis=0), traffic(rng, 2000)).save(tmp_path / "model.npz")
    keys = dict(np.load(tmp_path / "model.npz"))
    assert check(keys | {"theta": keys["theta"] + 0.1}).retention.verdict == "certified"
    assert check(keys | {"theta": keys["theta"] - 1e-6}).retention.verdict == "undecided"


def test_headroom_lets_rechecks_pass(rng):
    support = traffic(rng, 5, axis=0)

    def chance_of_passing(**options):
        models = [plain_fit(support, traffic(rng, 4000), **options) for _ in range(60)]
        # 38 is the most misses with which 5,000 rows certify 99%.
        return np.mean([binom.cdf(38, 5000, 1 - true_retention(model)) for model in models])

    assert chance_of_passing() < 0.95 < chance_of_passing(recheck_rows=5000)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"min_retention": 0}, "above 0"),
        ({"recheck_rows": 100}, "recheck"),
        ({"recheck_rows": 0}, "recheck_rows"),
        ({"when_predicted": "a"}, "both --when-predicted"),
        ({"target": "a", "support_labels": ["b"] * 10}, "not all 'a'"),
        ({"target": " "}, "--target is empty"),
        ({"answers": "sheet.csv"}, "--log"),
        ({"log": np.zeros((9, WIDTH)), "prevalence": 0.1}, "one of them"),
        ({"when_predicted": "a", "target": "b"}, "--legacy-labels"),
        ({"new": np.zeros((3, 2))}, "features"),
    ],
)
def test_bad_arguments_are_refused(rng, options, cause):
    with pytest.raises(InputError, match=cause):
        plain_fit(traffic(rng, 10, axis=0), traffic(rng, 600), **options)


def test_a_refusal_leaves_every_file_as_it_was(run, tmp_path, rng):
    np.save(tmp_path / "rows.npy", traffic(rng, 100))
    (tmp_path / "model.npz").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    files = ["--support", tmp_path / "rows.npy", "--legacy", tmp_path / "rows.npy"]
    for output, cause in (
        ("model.npz", "299"),
        ("rows.npy", "is an input"),
        ("no/m.npz", "folder"),
    ):
        result = run("fit", *PLAIN_FLAGS, *files, "-o", tmp_path / output)
        assert (result.exit_code, cause in result.stderr, result.stdout) == (2, True, "")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
