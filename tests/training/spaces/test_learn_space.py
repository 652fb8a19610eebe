"""The options of a feature space, its default bandwidth, scaling and whitening."""

import numpy as np
import pytest

from certify.base.errors import InputError
from certify.models.space_keys import space_of
from certify.scoring.corrector import Corrector
from certify.training.space import SpaceOptions, learn_space
from certify.training.steps import SHRINKAGE

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(220, 5)) @ RNG.normal(size=(5, 5)) + 2
SUPPORT, REFERENCE = ROWS[:5] + 3, ROWS[20:]


def learn(support=SUPPORT, reference=REFERENCE, **options):
    options = {"kernel": "linear"} | options
    return learn_space(SpaceOptions(**options), support, None, reference, None, reference, 0.99, 0)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": "sigmoid"}, "Give one of"),
        ({"sigma": 1}, "--sigma has no meaning with --kernel auto"),
        ({"kernel": "auto", "gamma": 1}, "--gamma has no meaning"),
        ({"kernel": "rbf", "sigma": 1, "gamma": 1}, "only one"),
        ({"kernel": "rbf", "sigma": -1}, "above 0"),
        ({"kernel": "rbf", "gamma": float("nan")}, "not a finite number"),
        ({"kernel": "poly", "degree": 0}, "1 or more"),
        ({"kernel": "laplacian", "norm": "l3"}, "l2, l1"),
        ({"kernel": "rbf", "map": "sketch"}, "Use --kernel polynomial"),
        ({"kernel": "rbf", "map": "hash"}, "fourier, sketch, nystroem"),
        ({"features": 10}, "Give --map"),
        ({"kernel": "rbf", "map": "fourier", "features": 0}, "1 or more"),
        ({"kernel": "rbf", "map": "fourier", "features": 10**9}, "above the limit"),
        ({"whiten": "no"}, "True or False"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        SpaceOptions(**options)


@pytest.mark.parametrize(
    ("options", "unit"),
    [
        ({"kernel": "gaussian"}, 1e6),
        ({"kernel": "laplacian"}, 1e-6),
        ({"kernel": "laplacian", "norm": "l1"}, 1e6),
        ({"kernel": "polynomial"}, 1e6),
        ({"whiten": True}, 1e-6),
        ({"scale": True, "whiten": True}, np.logspace(-8, 8, 5)),
    ],
)
def test_defaults_do_not_depend_on_the_unit(options, unit):
    def scores(unit):
        learned = learn(SUPPORT * unit, REFERENCE * unit, **options)
        assert not learned.saw_support
        corrector = Corrector(space_of(learned.arrays, 5), SUPPORT * unit, REFERENCE * unit)
        return corrector.score(ROWS * unit)

    np.testing.assert_allclose(scores(unit), scores(1), atol=1e-9)


def test_whitening_inverts_the_shrunken_covariance():
    covariance = np.cov(REFERENCE.T, bias=True)
    shrunken = covariance + SHRINKAGE * np.linalg.eigvalsh(covariance).mean() * np.eye(5)
    near = ROWS - REFERENCE.mean(axis=0)
    gram = space_of(learn(whiten=True).arrays, 5).gram(ROWS, ROWS)
    np.testing.assert_allclose(gram, near @ np.linalg.solve(shrunken, near.T), atol=1e-10)


def test_scaling_standardises_and_spares_a_constant_feature():
    rows = np.c_[REFERENCE, np.full(200, 0.1)]
    space = space_of(learn(rows[:2], rows, scale=True).arrays, 6)
    np.testing.assert_allclose(space.embed(rows).std(axis=0), [1, 1, 1, 1, 1, 0], atol=1e-12)
    assert np.abs(space.embed(rows + 1e-6)[:, 5]).max() < 1e-5
    assert space.notes == ("scaled",)


@pytest.mark.parametrize("spare", [0, 1])
def test_without_reference_rows_the_bandwidth_owns_up_to_the_support(spare):
    assert learn(reference=REFERENCE[:spare], kernel="rbf").saw_support
    assert not learn(reference=REFERENCE[:spare], kernel="rbf", sigma=1).saw_support


@pytest.mark.parametrize(
    ("reference", "options", "cause"),
    [
        (np.ones((0, 5)), {"whiten": True}, "leave --whiten out"),
        (np.ones((9, 5)), {"scale": True}, "leave --scale out"),
        (np.ones((9, 5)), {"kernel": "rbf"}, "no default bandwidth"),
        (REFERENCE * 1e200, {"scale": True}, "overflows"),
        (np.ones((2, 9000)), {"whiten": True}, "above the limit"),
    ],
)
def test_rows_that_teach_nothing_are_refused(reference, options, cause):
    with pytest.raises(InputError, match=cause):
        learn(np.ones((2, reference.shape[1])), reference, **options)
