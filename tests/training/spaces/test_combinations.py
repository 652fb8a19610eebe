"""Every combination of the options fits a model that survives saving, or is refused at once."""

from itertools import product

import numpy as np
import pytest
from plain import plain_fit

import certify
from certify.base.errors import InputError
from certify.models.space_keys import KERNELS
from certify.training.space import SpaceOptions

RNG = np.random.default_rng(0)
LEGACY, NEW = RNG.normal(size=(500, 4)), RNG.normal(size=(30, 4)) / 2 + 3
BANDWIDTHS = [{}, {"sigma": 3}, {"gamma": 0.1}, {"sigma": 3, "gamma": 0.1}]
SHAPES = [{}, {"norm": "l1"}, {"degree": 3}, {"coef0": 0}, {"degree": 3, "coef0": 2}]
MAPS = [{}, {"features": 40}] + [
    {"map": name, "features": 40} for name in ("fourier", "sketch", "nystroem")
]
STEPS = [{}, {"scale": True, "whiten": True}]
# How many choices of bandwidth, shape and map have a meaning.
ALLOWED = {
    "polynomial": 2 * 4 * 3,
    "gaussian": 3 * 3,
    "laplacian": 3 * 2 * 2,
    "contrast": 2,
    "auto": 4,
}


def meaningful(kernel):
    for bandwidth, shape, mapping in product(BANDWIDTHS, SHAPES, MAPS):
        options = {"kernel": kernel} | bandwidth | shape | mapping
        try:
            SpaceOptions(**options)
        except InputError:
            continue
        yield options


@pytest.mark.parametrize("kernel", [*KERNELS, "auto"])
def test_options_that_are_accepted_fit(kernel, tmp_path):
    accepted = list(meaningful(kernel))
    assert len(accepted) == ALLOWED.get(kernel, 1)
    for options, steps in product(accepted, STEPS):
        model = plain_fit(NEW[:10], LEGACY, min_retention=0.95, **options, **steps)
        assert model.fires(NEW[10:]).mean() > 0.5, (options, steps)
        model.save(tmp_path / "model.npz")
        loaded = certify.load(tmp_path / "model.npz")
        assert (loaded.digest, loaded.warnings) == (model.digest, ())
        if "sigma" in options:
            gamma = 1 / 18 if kernel == "gaussian" else 1 / 3
            assert loaded.corrector.space.kernel.gamma == pytest.approx(gamma)
