"""An error in the rows is carried through to the score."""

import numpy as np
import pytest

from certify.models.space_keys import space_of
from certify.scoring.corrector import Corrector
from certify.scoring.roundoff import Rounded
from certify.training.space import SpaceOptions, learn_space

WIDTH, NOISE = 40, 1e-5
RNG = np.random.default_rng(0)
LEGACY = RNG.normal(size=(400, WIDTH)) * np.linspace(1, 2, WIDTH)
SUPPORT = RNG.normal(size=(5, WIDTH)) + 1


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize(
    ("options", "looseness"),
    [
        ({}, 1.01),
        ({"scale": True}, 3),
        ({"kernel": "cosine"}, 20),
        ({"kernel": "rivals"}, 12),
        ({"kernel": "contrast"}, 20),
        ({"kernel": "gaussian"}, 30),
        ({"kernel": "laplacian"}, 50),
        ({"kernel": "laplacian", "norm": "l1"}, 50),
        ({"kernel": "polynomial"}, 30),
        ({"kernel": "gaussian", "map": "fourier", "features": 64}, 30),
        ({"kernel": "gaussian", "map": "nystroem", "features": 16}, 100),
        ({"kernel": "polynomial", "map": "sketch", "features": 64}, 50),
    ],
)
def test_the_bound_covers_the_worst_direction_without_being_far_above(options, looseness, whiten):
    options = SpaceOptions(**options, whiten=whiten)
    learned = learn_space(options, SUPPORT, None, LEGACY, None, LEGACY[:50], 0.99, 0)
    origin = LEGACY[:50] if learned.origin else None
    corrector = Corrector(space_of(learned.arrays, WIDTH), SUPPORT, origin)
    for row in (*LEGACY[-3:], SUPPORT.mean(axis=0)):
        scores, bound = corrector.projection.enclose(Rounded(row[None], np.array([NOISE])))
        slope = corrector.score(row + 1e-6 * np.eye(WIDTH)) - scores[0]
        worst = NOISE * slope / np.linalg.norm(slope)
        moved = np.abs(corrector.score(np.array([row + worst, row - worst])) - scores[0]).max()
        assert moved <= bound.item() <= looseness * (5 if whiten else 1) * moved
