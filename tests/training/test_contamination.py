from pathlib import Path

import numpy as np
import pytest
from plain import PLAIN_FLAGS, plain_fit

import certify
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import origin_left_out, support_left_out
from certify.training.contamination import MOST_SUSPECTS, contamination_warning, find_suspects

WIDTH, PLANTED = 16, np.arange(0, 2000, 50)


def cloud(rng, count, *centre):
    return rng.normal(size=(count, WIDTH)) + np.r_[centre, np.zeros(WIDTH - len(centre))]


def world(shots=10, seed=0, planted=PLANTED):
    rng = np.random.default_rng(seed)
    log = cloud(rng, 2000)
    log[planted] = cloud(rng, len(planted), 10)
    return cloud(rng, shots, 10), log


def suspects(support, log, **options):
    return plain_fit(support, log, **options).provenance.record.suspects


@pytest.mark.parametrize("kernel", ["linear", "cosine", "polynomial", "gaussian", "laplacian"])
def test_left_out_scores_are_those_of_a_corrector_built_without_the_row(kernel):
    support, log = world(4)
    whole = plain_fit(support, log[:330], kernel=kernel, whiten=True).corrector
    space, origin = whole.space, whole.origin[:6]
    corrector = Corrector(space, support, origin)
    examples = [
        Corrector(space, np.delete(support, at, 0), origin).score(support[[at]]) for at in range(4)
    ]
    origins = [
        Corrector(space, support, np.delete(origin, at, 0)).score(origin[[at]]) for at in range(6)
    ]
    np.testing.assert_allclose(support_left_out(corrector), np.ravel(examples), atol=1e-7)
    np.testing.assert_allclose(origin_left_out(corrector), np.ravel(origins), atol=1e-7)


@pytest.mark.parametrize(
    ("shots", "options"),
    [
        *((shots, {}) for shots in (3, 10, 300)),
        *((10, {"kernel": name}) for name in ("cosine", "polynomial", "gaussian", "laplacian")),
        (10, {"kernel": "contrast"}),
        (10, {"whiten": True}),
        (10, {"legacy_labels": np.arange(2000) % 7}),
    ],
)
def test_planted_rows_are_listed_and_a_clean_log_is_not(shots, options):
    found = suspects(*world(shots), **options)
    assert np.isin(PLANTED, found).mean() >= 0.9
    assert np.isin(found, PLANTED).mean() >= 0.4
    assert suspects(*world(shots, planted=[]), **options) == ()


def test_one_example_finds_them_more_often_than_not():
    assert sum(np.isin(PLANTED, suspects(*world(1, seed))).mean() > 0.9 for seed in range(20)) > 10
    assert not any(suspects(*world(1, seed, planted=[])) for seed in range(20))


def test_the_rows_unit_and_offset_do_not_matter():
    support, log = world()
    assert suspects(1e3 * support + 1e11, 1e3 * log + 1e11) == suspects(support, log)


def test_a_neighbouring_class_that_scores_as_high_is_no_suspect():
    support, log = world()
    log[PLANTED, 1] += 7
    model = plain_fit(support, log)
    assert np.median(model.score(log[PLANTED])) > 0.9 * np.median(model.score(support))
    assert not model.provenance.record.suspects


def test_the_tail_of_traffic_that_overlaps_the_class_is_no_suspect():
    rng = np.random.default_rng(0)
    assert not any(suspects(cloud(rng, 30, 2), cloud(rng, 4000)) for _ in range(10))


def test_rows_that_are_all_alike_are_no_suspects():
    assert suspects(np.ones((3, 2)), np.zeros((400, 2))) == ()


def test_removing_the_listed_rows_restores_recall():
    support, log = world()
    unseen = cloud(np.random.default_rng(1), 500, 10)
    model = plain_fit(support, log)
    confirmed = np.intersect1d(certify.check(model, episodes=1).suspects, PLANTED)
    mended = plain_fit(support, np.delete(log, confirmed, 0))
    assert model.fires(unseen).mean() < 0.5
    assert mended.fires(unseen).mean() > 0.99
    assert not mended.provenance.record.suspects


def test_suspects_with_labels_are_not_called_rows_of_the_new_class():
    support, log = world()
    labels = np.where(np.isin(np.arange(len(log)), PLANTED), "sibling", "other")
    said = plain_fit(support, log, legacy_labels=labels).notes[0]
    assert "'sibling'" in said
    assert "look like the new class" not in said


def test_the_indices_refer_to_the_file_that_was_given():
    support, log = world()
    model = plain_fit(support, log)
    assert not model.provenance.stored[PLANTED].all()

    def listed(source, **rows):
        return set(certify.check(source, episodes=1, **rows).suspects)

    assert listed(model) == listed(model, legacy=log) == set(PLANTED)
    assert listed(model, legacy=log[::-1]) == set(1999 - PLANTED[model.provenance.stored[PLANTED]])
    assert listed(model, legacy=world(seed=1, planted=PLANTED + 7)[1]) == set(PLANTED + 7)
    assert listed(model, legacy=world(seed=1, planted=[])[1]) == set()
    by_hand = {"support": support + 50, "kernel": "gaussian", "gamma": 0.02, "legacy": log + 50}
    assert listed(by_hand) >= set(PLANTED)


def test_a_long_list_keeps_the_highest_scores():
    support, log = world()
    corrector = plain_fit(support, log).corrector
    scores = corrector.score(log).astype(np.float32)
    many = np.tile(scores, 500)
    found = find_suspects(corrector, many, log, scores, 0.99)
    np.testing.assert_array_equal(many[found], np.sort(many)[::-1][:MOST_SUSPECTS])


def test_too_few_rows_to_move_theta_raise_no_warning():
    support, log = world(planted=PLANTED[:20])
    assert suspects(support, log, min_retention=0.99)
    assert not suspects(support, log, min_retention=0.1)


def test_the_warning_counts_its_rows():
    assert contamination_warning(1).startswith("1 legacy row looks like")
    assert contamination_warning(1200).startswith("1,200 legacy rows look like")
    assert contamination_warning(MOST_SUSPECTS).startswith("At least 10,000")


def test_both_commands_warn_and_check_exports(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in zip(("support", "log"), world(), strict=True):
        np.save(name, rows)
    fit = run(
        "fit", *PLAIN_FLAGS, "--support", "support.npy", "--legacy", "log.npy", "-o", "model.npz"
    )
    check = run("check", "model.npz", "--suspects", "suspects.csv", "--episodes", 1)
    for result in (fit, check):
        assert contamination_warning(len(PLANTED)) in " ".join(result.stderr.split())
    assert (
        sorted(np.loadtxt("suspects.csv", skiprows=1, delimiter=",", usecols=0)) == PLANTED.tolist()
    )


@pytest.mark.parametrize("name", ["model", "refuted", "undecided"])
def test_the_example_models_are_clean(name):
    model = certify.load(Path(__file__).parents[2] / "examples" / f"{name}.npz")
    log = model.legacy.load()
    scores = model.score(log)
    assert model.provenance.record.suspects == ()
    assert not len(find_suspects(model.corrector, scores, log, scores, 0.99))
