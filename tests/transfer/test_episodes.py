"""The batched episodes against the deployed corrector, built one at a time."""

import numpy as np
import pytest
from plain import plain_fit

import certify
from certify.scoring.corrector import Corrector
from certify.scoring.episodes import Cast, Stage

SPACES = [
    {"kernel": "linear"},
    {"kernel": "linear", "whiten": True},
    {"kernel": "cosine"},
    {"kernel": "polynomial", "degree": 3},
    {"kernel": "gaussian"},
    {"kernel": "laplacian"},
    {"kernel": "laplacian", "norm": "l1"},
    {"kernel": "gaussian", "map": "fourier", "features": 64},
    {"kernel": "polynomial", "map": "sketch", "features": 64},
]


@pytest.mark.parametrize("origin_rows", [0, 30])
@pytest.mark.parametrize(
    "options", SPACES, ids=lambda options: " ".join(map(str, options.values()))
)
def test_an_episode_is_the_corrector_without_its_class(options, origin_rows):
    rng = np.random.default_rng(0)
    rows, traffic = rng.normal(size=(25, 6)) + 1, rng.normal(size=(500, 6))
    origin, origin_codes = rng.normal(size=(origin_rows, 6)), np.arange(origin_rows) % 4
    codes = np.arange(500) % 4
    space = plain_fit(rows, traffic, **options).corrector.space
    stage = Stage(Corrector(space, rows, origin), traffic, codes, origin_codes, {})
    supports, copies = np.array([[0, 3, 7], [9, 1, 2]]), np.array([1, 2, 1])
    episodes = Cast(stage, rows, 2, 10).play(supports, 0.9, copies / 4)

    def corrector(support, copies):
        return Corrector(space, np.repeat(rows[support], copies, 0), origin[origin_codes != 2])

    for at, support in enumerate(supports):
        exact = corrector(support, copies)
        gap = exact.score(rows) - episodes.scores[at]
        assert 0 < gap.min() <= gap.max() < 1e-6
        assert episodes.mean_norm[at] == pytest.approx(exact.mean_norm)
        others = np.sort(exact.score(traffic[codes != 2]))
        assert episodes.anchor[at] == pytest.approx(others[338], abs=1e-5)  # ⌈0.9 × 376⌉ = 339
        for out in range(3):
            rest = corrector(np.delete(support, out), np.delete(copies, out))
            assert episodes.left_out[at, out] == pytest.approx(rest.score(rows)[support[out]])


@pytest.mark.parametrize("kernel", ["rivals", "contrast"])
def test_a_class_that_plays_is_not_its_own_rival(kernel):
    rng, codes = np.random.default_rng(0), np.arange(800) % 4
    traffic = rng.normal(size=(800, 6)) + 2 * np.eye(6)[codes]
    rows = rng.normal(size=(25, 6)) + 2 * np.eye(6)[2]
    real = plain_fit(rows, traffic, legacy_labels=codes, kernel=kernel).corrector
    stage = Stage(real, traffic, codes, np.empty(0, int), {1: "1", 2: "2"})
    played = Cast(stage, rows, 2, 10).play(np.array([[0, 3, 7]]), 0.9)

    keys, straighten = dict(real.space.arrays), real.space.kernel.straighten
    others = keys["rival_labels"] != "2"
    keys |= {key: keys[key][others] for key in ("rival_centres", "rival_counts", "rival_labels")}

    def scores(support, of):
        return straighten(certify.load(keys | {"support": rows[support]}).score(of))

    gap = scores([0, 3, 7], rows) - played.scores[0]
    assert 0 < gap.min() <= gap.max() < 1e-5
    assert played.left_out[0, 1] == pytest.approx(scores([0, 7], rows)[3])
    anchor = np.sort(scores([0, 3, 7], traffic[codes != 2]))[540]  # ⌈0.9 × 601⌉ = 541
    assert played.anchor[0] == pytest.approx(anchor, abs=1e-4)


def test_rows_far_from_zero_keep_their_digits():
    rng = np.random.default_rng(1)
    rows, origin = rng.normal(size=(25, 6)) + 1e8 + 1, rng.normal(size=(30, 6)) + 1e8
    model = certify.load({"support": rows[:3], "origin": origin, "kernel": "linear"})
    stage = Stage(model.corrector, origin, np.zeros(30, int), np.full(30, -1), {})
    episodes = Cast(stage, rows, None, 3).play(np.array([[0, 1, 2]]), 0.9)
    assert episodes.scores[0] == pytest.approx(model.score(rows), abs=1e-4)


def test_a_support_without_a_direction_misses_every_row():
    rows = np.array([[1.0, 2], [-1, -2], [3, 1]])
    model = certify.load({"support": rows, "kernel": "linear"})
    stage = Stage(model.corrector, rows, np.zeros(3, int), np.empty(0, int), {})
    with np.errstate(all="ignore"):
        episodes = Cast(stage, rows, None, 2).play(np.array([[0, 1]]), 0.9)
    assert (episodes.scores == -np.inf).all()
