"""Scores and their rounding bounds, against 60-digit arithmetic."""

import mpmath
import numpy as np
import pytest
from exact_kernels import exact_kernel
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sklearn.metrics.pairwise import pairwise_kernels

from certify.base.errors import InputError
from certify.scoring.corrector import Corrector
from certify.scoring.kernels import Cosine, Gaussian, Laplacian, Linear, Polynomial
from certify.scoring.space import Affine, Space


@mpmath.workdps(60)
def exact_scores(space, support, origin, rows):
    def embed(rows):
        rows = np.frompyfunc(mpmath.mpf, 1, 1)(rows.astype(np.float64))
        for step in space.steps:
            rows = rows - step.shift
            rows = rows * step.matrix if step.matrix.ndim == 1 else rows @ step.matrix
        return rows

    def mean(left, right):
        values = [exact_kernel(space.kernel, x, y) for x in left for y in right]
        return mpmath.fsum(values) / max(len(values), 1)

    s, o = embed(support), embed(origin)
    norm = mpmath.sqrt(mean(s, s) - 2 * mean(s, o) + mean(o, o))
    offset = mean(s, o) - mean(o, o)
    return norm, [(mean(s, [x]) - mean(o, [x]) - offset) / norm for x in embed(rows)]


def kernels(scale):
    return [
        Linear(),
        Cosine(),
        Polynomial(3, 1 / scale**2, 0.5),
        Gaussian(0.3 / scale**2),
        Gaussian(30 / scale**2),
        Laplacian(0.5 / scale),
        Laplacian(0.5 / scale, "l1"),
    ]


@settings(max_examples=300)
@given(
    seed=st.integers(0, 2**32),
    which=st.integers(0, 6),
    scale=st.sampled_from([1e-25, 1e-3, 1.0, 1e3, 1e22]),
    offset=st.sampled_from([0, 10, 1e8]),
    origin_rows=st.sampled_from([0, 4]),
    step=st.sampled_from([None, 1, 2]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_the_exact_score_lies_within_the_bound(
    seed, which, scale, offset, origin_rows, step, dtype
):
    rng = np.random.default_rng(seed)
    width = rng.integers(2, 7)
    data = (scale * (offset + rng.normal(size=(12, width)))).astype(dtype)
    support, origin, rows = data[:3], data[3 : 3 + origin_rows], data[[0, 3, 8, 9, 10, 11]]
    shift = scale * (offset + rng.normal(size=width))
    steps = (Affine(shift, rng.normal(size=(width,) * step)),) if step else ()
    space = Space(kernels(scale)[which], steps)
    try:
        corrector = Corrector(space, support, origin)
    except InputError:
        assume(False)
    norm, truth = exact_scores(space, support, origin, rows)
    assert abs(norm - corrector.mean_norm) <= corrector.mean_norm_error
    scores, error = corrector.enclose(rows)
    low, high = corrector.bracket_near(rows, theta=1e300)
    for i, exact in enumerate(truth):
        assert abs(exact - scores[i, 0]) <= error[i, 0]
        assert low[i] <= exact <= high[i]


@pytest.mark.parametrize(
    ("kernel", "metric", "parameters"),
    [
        (Linear(), "linear", {}),
        (Cosine(), "cosine", {}),
        (Polynomial(3, 0.1, 2.0), "poly", {"degree": 3, "gamma": 0.1, "coef0": 2.0}),
        (Gaussian(0.02), "rbf", {"gamma": 0.02}),
        (Laplacian(0.02, "l1"), "laplacian", {"gamma": 0.02}),
    ],
)
def test_scores_match_scikit_learn_across_blocks_with_a_tight_bound(kernel, metric, parameters):
    rng = np.random.default_rng(0)
    support, origin, rows = (rng.normal(size=(count, 20)) for count in (5, 600, 4000))
    anchors = np.concatenate([support, origin])
    weights = np.r_[np.full(5, 1 / 5), np.full(600, -1 / 600)]

    def along(points):
        return pairwise_kernels(points, anchors, metric=metric, **parameters) @ weights

    expected = (along(rows) - along(origin).mean()) / np.sqrt(along(anchors) @ weights)
    scores, error = Corrector(Space(kernel), support, origin).enclose(rows)
    np.testing.assert_allclose(scores[:, 0], expected, atol=1e-9)
    assert error.max() < 1e-8


@pytest.mark.parametrize("far_support", [[], [[0.0]]])
def test_points_far_from_zero_do_not_cancel(far_support):
    gram = Space(Gaussian(1.0)).gram(np.array([[1e8 + 1]]), np.array([[1e8], *far_support]))
    assert gram[0, 0] == pytest.approx(np.exp(-1), rel=1e-12)


def test_a_row_equal_to_a_support_row_keeps_its_digits_under_the_laplacian():
    support = np.random.default_rng(0).normal(size=(4, 50))
    assert np.diag(Space(Laplacian(1.0)).gram(support, support)).tolist() == [1.0] * 4


@pytest.mark.parametrize(("norm", "distance"), [("l2", 5), ("l1", 7)])
def test_the_laplacian_follows_its_norm(norm, distance):
    corrector = Corrector(Space(Laplacian(1.0, norm)), np.zeros((1, 2)))
    assert corrector.score(np.array([[3.0, 4.0]])) == pytest.approx(np.exp(-distance))


def test_rows_too_close_to_call_in_float32_are_settled_in_float64():
    corrector = Corrector(Space(Linear()), np.array([[1.0, 0.0]]))
    rows = np.array([[1 - 1e-10, 5], [1 + 1e-10, 5], [1, 5]])
    low, high = corrector.bracket_near(rows, theta=1.0)
    assert (low >= 1).tolist() == [False, True, False]
    assert (high >= 1).tolist() == [False, True, True]


@pytest.mark.parametrize("kernel", [Linear(), Gaussian(0.1)])
def test_each_class_is_scored_as_if_alone(kernel):
    rng = np.random.default_rng(1)
    support, origin, rows = rng.normal(size=(3, 7, 4))
    groups = np.array([0, 1, 0, 1, 1, 2, 0])
    together = Corrector(Space(kernel), support, origin, groups).enclose(rows)[0]
    for group in range(3):
        alone = Corrector(Space(kernel), support[groups == group], origin).score(rows)
        np.testing.assert_allclose(together[:, group], alone, atol=1e-12)


@pytest.mark.parametrize(
    ("kernel", "support", "origin", "cause"),
    [
        (Cosine(), [[0.0, 0.0], [1.0, 0.0]], None, "all zeros"),
        (Linear(), [[1.0, 2.0], [-1.0, -2.0]], None, "mean of the support is the origin"),
        (Gaussian(1.0), [[1.0], [2.0]], [[2.0], [1.0]], "mean of the support is the origin"),
        (Polynomial(60), [[1e10, 1.0]], None, "overflows"),
    ],
)
def test_a_corrector_without_a_direction_is_refused(kernel, support, origin, cause):
    with pytest.raises(InputError, match=cause):
        Corrector(Space(kernel), np.array(support), origin and np.array(origin))


@pytest.mark.parametrize(
    ("kernel", "origin", "row"),
    [(Laplacian(1e-19), [[2e19]], 1.25e19), (Gaussian(5e38), None, 1e-20)],
)
def test_an_overflow_in_float32_never_settles_a_row(kernel, origin, row):
    corrector = Corrector(Space(kernel), np.zeros((9, 1)), origin and np.array(origin))
    low, high = corrector.bracket_near(np.array([[row]], np.float32), theta=0.2)
    assert 0.2 < low[0] <= corrector.score(np.array([[row]], np.float32))[0] <= high[0]


def test_a_row_that_overflows_is_refused():
    corrector = Corrector(Space(Polynomial(40)), np.array([[1.0]]))
    with pytest.raises(InputError, match="overflows"):
        corrector.bracket_near(np.array([[1e30]]), theta=1.0)
