"""The user's own kernel or feature map."""

import numpy as np
import pytest
from plain import plain_fit
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

import certify
from certify import InputError

ROWS = np.random.default_rng(0).normal(size=(1300, 4))
SUPPORT, LEGACY, NEW = ROWS[:10] + 3, ROWS[10:1200], ROWS[1200:] + 3


def kernel(X, Y):
    return rbf_kernel(X, Y, gamma=0.1)


def squares(X):
    return np.hstack([X, X**2])


@pytest.mark.parametrize("options", [{}, {"whiten": True}])
def test_a_callable_kernel_scores_as_its_built_in_equal(options):
    own = plain_fit(SUPPORT, LEGACY, kernel=kernel, **options)
    built_in = plain_fit(SUPPORT, LEGACY, kernel="rbf", gamma=0.1, **options)
    np.testing.assert_allclose(own.score(NEW), built_in.score(NEW), atol=1e-8)
    assert own.theta == pytest.approx(built_in.theta, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {"kernel": "rbf", "whiten": True}, {"kernel": "auto"}])
def test_a_callable_map_comes_before_everything_else(options):
    own = plain_fit(SUPPORT, LEGACY, map=squares, **options)
    by_hand = plain_fit(squares(SUPPORT), squares(LEGACY), **options)
    np.testing.assert_allclose(own.score(NEW), by_hand.score(squares(NEW)), atol=1e-9)
    assert own.provenance.record.space_saw_legacy


@pytest.mark.parametrize(
    ("key", "function", "other"),
    [("kernel", kernel, rbf_kernel), ("map", squares, lambda X: squares(X) * 1.001)],
)
def test_only_the_same_callable_restores_a_saved_model(key, function, other, tmp_path):
    model, path = plain_fit(SUPPORT, LEGACY, **{key: function}), tmp_path / "model.npz"
    model.save(path)
    restored = certify.load(path, custom=function)
    assert restored.digest == model.digest
    assert restored.score(NEW).tolist() == model.score(NEW).tolist()
    with pytest.raises(InputError, match="custom=the_callable"):
        certify.load(path)
    with pytest.raises(InputError, match="is not the"):
        certify.load(path, custom=other)


@pytest.mark.parametrize("options", [{"kernel": kernel}, {"map": squares}])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_check_certifies_a_model_with_a_callable(options, dtype):
    model = plain_fit(SUPPORT, LEGACY.astype(dtype), new=NEW.astype(dtype), **options)
    settings = {"workers": certify.Workers(2), "episodes": 100, "unseen_by_map": True}
    certificate = certify.check(model, **settings).to_dict()
    assert certificate["verdict"] == "certified"
    assert certificate["recall"]["bounds"]["measured"]["successes"] == model.fires(NEW).sum()


def test_a_steep_map_is_not_trusted_on_rows_that_float32_changes():
    keys = {"support": [[2.0]], "kernel": "linear", "map": "custom"}
    model = certify.load(keys, custom=lambda X: np.where(X > 1, 1.0, 0.0))
    low, _ = model.corrector.bracket_near(np.array([[1 + 1e-12], [1.0]]), theta=0.5)
    assert (low >= 0.5).tolist() == [True, False]


def test_a_callable_cannot_change_the_rows():
    def in_place(X):
        X *= 2
        return X

    rows = NEW.copy()
    plain_fit(SUPPORT, LEGACY, map=in_place).score(rows)
    assert rows.tolist() == NEW.tolist()


def test_a_callable_in_float32_is_allowed_its_rounding():
    weights = np.random.default_rng(1).normal(size=(4, 50)).astype(np.float32)
    model = plain_fit(SUPPORT, LEGACY, map=lambda X: np.tanh(X.astype(np.float32) @ weights))
    exact = plain_fit(SUPPORT, LEGACY, map=lambda X: np.tanh(X @ weights))
    scores, error = model.corrector.enclose(NEW)
    assert (np.abs(scores[:, 0] - exact.score(NEW)) <= error[:, 0]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kernel": lambda X, Y: kernel(X, Y)[:, :2]}, "returned shape"),
        ({"kernel": lambda x, y: float(x @ y)}, "raised"),
        ({"kernel": lambda X, Y: kernel(X, Y) * np.nan}, "NaN"),
        ({"kernel": lambda X, Y: kernel(X, Y + 1)}, "not symmetric"),
        ({"kernel": cdist}, "not positive semi-definite"),
        ({"kernel": lambda X, Y: kernel(X, Y) / len(X)}, "alone than among"),
        ({"map": lambda X: X - X.mean(axis=0)}, "alone than among"),
        ({"map": lambda X: X.sum(axis=1)}, "returned shape"),
        ({"map": lambda X: X * 1j}, "not real numbers"),
        ({"map": "nystroem", "kernel": kernel}, "does not approximate"),
        ({"map": squares, "kernel": kernel}, "both callables"),
    ],
)
def test_an_unfit_callable_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        plain_fit(SUPPORT, LEGACY, **options)


def test_a_callable_is_refused_by_a_model_that_has_none():
    with pytest.raises(InputError, match="no Python callable"):
        certify.load({"support": SUPPORT, "kernel": "linear"}, custom=kernel)
