"""`--kernel auto`: what it chooses, and which rows it reads."""

import numpy as np
import pytest
from plain import plain_fit
from sklearn.datasets import load_digits

from certify.training.auto import legacy_trials
from certify.training.space import SpaceOptions, learn_space


def auto(support, reference, labels=None, **options):
    options = SpaceOptions("auto", **options)
    return learn_space(options, support, None, reference, labels, reference, 0.99, 0)


def classes(count=12, width=12, rows=600):
    rng = np.random.default_rng(0)
    labels = rng.integers(count, size=rows)
    return 1.5 * rng.normal(size=(count, width))[labels] + rng.normal(size=(rows, width)), labels


def test_with_labels_the_support_plays_no_part():
    rows, labels = classes()
    learned = auto(np.full((10, 12), np.nan), rows, labels)
    assert not learned.saw_support
    assert learned.candidates == auto(rows[:10], rows, labels).candidates
    assert sum(candidate.chosen for candidate in learned.candidates) == 1


def test_it_whitens_away_a_direction_of_noise():
    rows, labels = classes()
    noise = np.random.default_rng(1).normal(size=(len(rows), 1))
    assert "whiten_matrix" in auto(rows[:10], rows + 4 * noise, labels).arrays


def test_it_scales_features_whose_units_differ():
    rows, labels = classes()
    assert "scale_factors" in auto(rows[:10], rows * np.logspace(0, 11, 12), labels).arrays


def test_without_labels_it_finds_a_class_inside_a_ring_and_owns_up_to_the_support():
    rng = np.random.default_rng(0)
    angles, blob = rng.uniform(0, 2 * np.pi, 2000), 0.2 * rng.normal(size=(210, 2))
    ring = np.c_[np.cos(angles), np.sin(angles)] + 0.05 * rng.normal(size=(2000, 2))
    model = plain_fit(blob[:10], ring, kernel="auto")
    assert model.fires(blob[10:]).mean() > 0.95
    assert not len(model.corrector.origin)
    assert model.provenance.record.space_saw_support
    assert {c.name: c.recall for c in model.provenance.record.candidates}["linear"] < 0.1


def test_a_trial_keeps_its_roles_apart():
    labels = np.random.default_rng(0).integers(9, size=500)
    rows = np.c_[np.arange(500), labels]
    trials = legacy_trials(rows, labels, 5, np.random.default_rng(0))
    assert {label for trial in trials for label in trial.players[:, 1]} == set(range(9))
    for training, _, traffic, players, taught, tested in trials:
        assert not set(training[:, 0]) & set(traffic[:, 0])
        assert not set(players[:, 1]) & {*training[:, 1], *traffic[:, 1]}
        assert (taught.sum(axis=0) == 5).all()
        assert not (taught & tested).any()
        assert all(len(set(players[episode, 1])) == 1 for episode in (taught | tested).T)


def test_the_figures_of_an_isotropic_normal_are_the_known_ones():
    rows = np.random.default_rng(0).normal(size=(610, 50))
    linear = next(c for c in auto(rows[:10], rows[10:]).candidates if c.name == "linear")
    assert linear.effective_dimension == pytest.approx(50, rel=0.05)
    assert linear.quasi_orthogonality == pytest.approx(1 - np.sqrt(2 / np.pi / 50), abs=0.005)
    assert linear.separability > 0.99
    assert linear.recall < 0.1


def test_other_options_narrow_the_candidates():
    rows, labels = classes()
    learned = auto(rows[:10], rows, labels, map="fourier", whiten=True)
    assert all(c.name.startswith("gaussian") and "whitened" in c.name for c in learned.candidates)
    assert learned.arrays["map"] == "fourier"


def test_rows_of_zeros_rule_out_no_candidate():
    rows, labels = classes()
    rows[::20] = 0
    assert {"linear", "rivals", "contrast"} <= {
        c.name for c in auto(rows[:10], rows, labels).candidates
    }


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("labels", [np.arange(3000) % 25, np.arange(3000) // 1000, None])
def test_labels_that_mean_nothing_leave_it_no_worse_than_linear(labels, seed):
    rng = np.random.default_rng(seed)
    legacy, new = rng.normal(size=(3000, 20)), rng.normal(size=(1010, 20)) + 1.1
    linear, chosen = (
        plain_fit(new[:10], legacy, legacy_labels=labels, kernel=kernel)
        for kernel in ("linear", "auto")
    )
    assert chosen.fires(new[10:]).mean() > linear.fires(new[10:]).mean() - 0.04
    assert chosen.provenance.record.space_saw_support


def test_without_labels_it_does_as_well_on_pixels_as_whitening():
    rows, digits = load_digits(return_X_y=True)
    recalls = {"auto": [], "whiten": []}
    for digit in (1, 3, 5, 9):
        new = np.random.default_rng(digit).permutation(rows[digits == digit])
        for name, options in (("auto", {"kernel": "auto"}), ("whiten", {"whiten": True})):
            model = plain_fit(new[:10], rows[digits != digit], **options)
            recalls[name].append(model.fires(new[10:]).mean())
    assert np.mean(recalls["auto"]) >= np.mean(recalls["whiten"])


def test_linear_wins_where_every_class_is_easy():
    rows, labels = classes(width=60, rows=2000)
    assert auto(rows[:10], rows, labels).arrays["kernel"] == "linear"


def test_one_unlabelled_example_takes_the_usual_winner():
    rows, _ = classes()
    assert auto(rows[:1], rows[1:]).arrays["kernel"] == "contrast"
    cloud = np.random.default_rng(0).normal(size=rows.shape)
    assert auto(cloud[:1], cloud[1:]).arrays["kernel"] == "linear"


@pytest.mark.parametrize(("shots", "spare"), [(10, 0), (10, 1), (10, 8)])
def test_with_nothing_to_compare_on_it_says_so(shots, spare):
    rows, _ = classes()
    learned = auto(rows[:shots], rows[:spare])
    assert learned.arrays == {"kernel": "linear"}
    assert not learned.saw_support
    assert "nothing to compare" in learned.warnings[0]
