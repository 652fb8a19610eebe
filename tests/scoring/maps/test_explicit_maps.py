"""Explicit maps: equal to scikit-learn's, stored whole, and checked when they are read."""

import subprocess
import sys

import numpy as np
import pytest
from plain import plain_fit
from sklearn.decomposition import PCA
from sklearn.kernel_approximation import Nystroem, PolynomialCountSketch, RBFSampler
from sklearn.metrics.pairwise import pairwise_kernels

import certify
from certify import InputError
from certify.scoring.corrector import exact_twin

ROWS = np.random.default_rng(0).normal(size=(1300, 6))
SUPPORT, LEGACY, FRESH = ROWS[:10] + 1.5, ROWS[10:1000], ROWS[1000:] + 1
KERNELS = {"fourier": "gaussian", "sketch": "polynomial", "nystroem": "laplacian"}


def mapped(name, features=24, **options):
    return plain_fit(SUPPORT, LEGACY, kernel=KERNELS[name], map=name, features=features, **options)


@pytest.mark.parametrize(
    ("fitted", "metric", "parameters", "saw_rows"),
    [
        (RBFSampler(gamma=0.2), "rbf", {"gamma": 0.2}, False),
        (RBFSampler(gamma="scale"), "rbf", {"gamma": 1 / (6 * LEGACY.var())}, True),
        (PolynomialCountSketch(), "poly", {"gamma": 1, "degree": 2, "coef0": 0}, False),
        (
            PolynomialCountSketch(gamma=0.3, degree=3, coef0=2),
            "poly",
            {"gamma": 0.3, "coef0": 2},
            False,
        ),
        (Nystroem(), "rbf", {}, True),
        (Nystroem("laplacian", kernel_params={"gamma": 0.4}), "laplacian", {"gamma": 0.4}, True),
        (Nystroem("poly", coef0=2), "poly", {"coef0": 2}, True),
    ],
)
def test_a_fitted_map_is_applied_as_scikit_learn_applies_it(fitted, metric, parameters, saw_rows):
    fitted.set_params(n_components=30, random_state=0).fit(LEGACY)
    model = plain_fit(SUPPORT, LEGACY, map=fitted)
    embedded = model.corrector.space.embed(FRESH)
    np.testing.assert_allclose(embedded, fitted.transform(FRESH), atol=1e-9)
    exact = pairwise_kernels(FRESH, SUPPORT, metric=metric, **parameters)
    np.testing.assert_allclose(
        exact_twin(model.corrector).space.gram(FRESH, SUPPORT), exact, atol=1e-9
    )
    record = model.provenance.record
    assert record.space_saw_support == record.space_saw_legacy == saw_rows


@pytest.mark.parametrize(("name", "many"), [("fourier", 4096), ("sketch", 4096), ("nystroem", 250)])
def test_more_features_come_closer_to_the_exact_twin(name, many):
    def gap(features):
        model = mapped(name, features, whiten=True)
        exact = plain_fit(SUPPORT, LEGACY, kernel=KERNELS[name], whiten=True).score(FRESH)
        np.testing.assert_allclose(exact_twin(model.corrector).score(FRESH), exact)
        return np.abs(model.score(FRESH) - exact).mean() / exact.std()

    assert gap(many) < min(0.1, gap(8) / 3)


def test_a_model_without_a_map_has_no_twin():
    assert exact_twin(plain_fit(SUPPORT, LEGACY, kernel="rbf", whiten=True).corrector) is None


def test_a_saved_map_fires_on_the_same_rows_in_a_new_process_without_scikit_learn(tmp_path):
    models = {name: mapped(name, scale=True, whiten=True) for name in KERNELS}
    for name, model in models.items():
        model.save(tmp_path / f"{name}.npz")
    np.save(tmp_path / "rows.npy", FRESH)
    script = (
        "import sys, numpy, certify\n"
        "for name in sys.argv[1:]:\n"
        "    model = certify.load(name + '.npz')\n"
        "    print(model.digest, *model.fires(numpy.load('rows.npy')))\n"
        "assert 'sklearn' not in sys.modules"
    )
    command = [sys.executable, "-c", script, *models]
    lines = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    for line, model in zip(lines, models.values(), strict=True):
        assert 0 < model.fires(FRESH).mean() < 1
        assert line.split() == [model.digest, *map(str, model.fires(FRESH))]


@pytest.mark.parametrize("name", KERNELS)
def test_the_seed_decides_the_map(name):
    assert mapped(name).digest == mapped(name).digest != mapped(name, seed=2**40).digest


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("fourier", {"fourier_offsets": None}, "lacks `fourier_offsets`"),
        ("fourier", {"fourier_weights": np.ones((5, 24))}, "should be 6 × M"),
        ("fourier", {"fourier_weights": np.ones((6, 0))}, "fourier_weights"),
        ("fourier", {"fourier_weights": np.ones((6, 20_001))}, "above the limit"),
        ("fourier", {"fourier_offsets": np.full(24, np.nan)}, "NaN"),
        ("fourier", {"map": None}, "not the `map`"),
        ("fourier", {"kernel": "laplacian"}, "does not go with"),
        ("fourier", {"whiten_shift": np.zeros(6)}, "lacks `whiten_matrix`"),
        ("fourier", {"scale_shift": np.zeros(5), "scale_factors": np.ones(5)}, "should be 6"),
        ("sketch", {"sketch_buckets": np.full((2, 7), 24)}, "from 0 to 23"),
        ("sketch", {"sketch_signs": np.zeros((2, 7))}, "only 1 and"),
        ("sketch", {"sketch_features": [1e12]}, "above the limit"),
        ("sketch", {"degree": 3}, "should be 3 × 7"),
        ("nystroem", {"nystroem_matrix": np.eye(5)}, "should be 24 × M"),
    ],
)
def test_a_damaged_map_is_refused(name, change, cause):
    arrays = {**mapped(name).arrays, **change}
    with pytest.raises(InputError, match=cause):
        certify.load({key: value for key, value in arrays.items() if value is not None})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"map": RBFSampler()}, "not fitted"),
        ({"map": RBFSampler().fit(LEGACY[:, :3])}, "fitted on 3 features"),
        ({"map": PCA().fit(LEGACY)}, "`transform` method"),
        ({"map": Nystroem("sigmoid", n_components=5).fit(LEGACY)}, "`transform` method"),
        ({"map": RBFSampler().fit(LEGACY), "kernel": "poly"}, "approximates the gaussian"),
        ({"map": RBFSampler().fit(LEGACY), "whiten": True}, "`whiten` cannot apply"),
        ({"map": "nystroem", "kernel": "poly", "gamma": 1e200}, "overflows or vanishes"),
    ],
)
def test_a_map_that_cannot_be_stored_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        plain_fit(SUPPORT, LEGACY, **options)


def test_every_new_class_gets_a_landmark():
    support, labels = ROWS[:60] + 2, [*"a" * 57, *"bcd"]
    options = {"kernel": "rbf", "map": "nystroem", "features": 8}
    model = plain_fit(support, ROWS[60:], support_labels=labels, **options)
    assert set(support[57:, 0]) < set(model.arrays["nystroem_landmarks"][:, 0])
