"""The spaces that use legacy centres, against 60-digit arithmetic."""

from dataclasses import replace

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certify.scoring.corrector import Corrector
from certify.scoring.rivals import Contrast, Remoteness, Rivals, Sphere
from certify.scoring.roundoff import Rounded
from certify.scoring.space import Affine, Space

EXACT = np.frompyfunc(mpmath.mpf, 1, 1)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def remoteness(rng, width, sharpness=20.0):
    centres, counts = unit(rng.normal(size=(6, width))), rng.integers(1, 1000, 6).astype(float)
    return Remoteness(centres, counts, sharpness, 0.7, 1.0, tuple("aabbbc"))


def exact_height(step, z):
    terms = [mpmath.exp(step.sharpness * mpmath.fdot(z, centre)) for centre in step.centres]
    mean = mpmath.fdot(terms, step.counts) / mpmath.fsum(step.counts)
    return step.weight * (step.level - mpmath.log(mean) / step.sharpness)


def exact_point(space, row):
    *whitenings, sphere, step = space.steps
    row = EXACT(row.astype(np.float64))
    for whitening in whitenings:
        row = (row - whitening.shift) @ EXACT(whitening.matrix)
    lifted = np.append(row - sphere.centre, mpmath.mpf(sphere.height))
    z = lifted / mpmath.norm(list(lifted))
    return z, exact_height(step, z)


def exact_kernel(kernel, left, right):
    product = mpmath.fdot(left[0], right[0])
    if kernel == Rivals():
        return product + left[1] * right[1]
    return mpmath.exp(kernel.gamma * (product - 1 + left[1] + right[1]))


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    kernel=st.sampled_from([Rivals(), Contrast(0.1), Contrast(6.0), Contrast(60.0)]),
    sharpness=st.sampled_from([0.01, 20.0, 150.0]),
    scale=st.sampled_from([1e-42, 1e-3, 1.0, 1e22]),
    offset=st.sampled_from([0, 10, 1e6]),
    dtype=st.sampled_from([np.float32, np.float64]),
    whitened=st.booleans(),
)
@mpmath.workdps(60)
def test_the_exact_score_lies_within_the_bound(
    seed, kernel, sharpness, scale, offset, dtype, whitened
):
    rng = np.random.default_rng(seed)
    width = rng.integers(1, 7)
    rows = (scale * (offset + rng.normal(size=(7, width)))).astype(dtype)
    sphere = Sphere(rows[-1].astype(np.float64), 0.3 * scale)  # one row is at the very centre
    steps = (sphere,)
    if whitened:
        whitening = Affine(sphere.centre, np.eye(width) + rng.normal(size=(width, width)) / 5)
        steps = (whitening, replace(sphere, centre=np.zeros(width)))
    space = Space(kernel, (*steps, remoteness(rng, width + 1, sharpness)))
    corrector, points = Corrector(space, rows[:3]), [exact_point(space, row) for row in rows]
    sums = [sum(exact_kernel(kernel, x, example) for example in points[:3]) / 3 for x in points]
    norm = mpmath.sqrt(sum(sums[:3]) / 3)
    assert abs(norm - corrector.mean_norm) <= corrector.mean_norm_error
    scores, error = corrector.enclose(rows)
    low, high = corrector.bracket_near(rows, theta=1e300)
    for i, total in enumerate(sums):
        assert abs(total / norm - scores[i, 0]) <= error[i, 0] <= 1e-8 * max(norm, scores[i, 0])
        assert low[i] <= total / norm <= high[i]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@mpmath.workdps(60)
def test_a_class_is_left_out_as_if_it_had_no_centre(dtype):
    rng = np.random.default_rng(0)
    step, places = remoteness(rng, 4), unit(rng.normal(size=(20, 4))).astype(dtype)
    heights, error = step.without(Rounded.exact(places), ["b", "unknown"])
    rest = replace(step, centres=step.centres[[0, 1, 5]], counts=step.counts[[0, 1, 5]])
    for z, found, bound in zip(EXACT(places.astype(float)), heights.tolist(), error, strict=True):
        assert abs(exact_height(rest, z) - found[0]) <= bound < 500 * np.finfo(dtype).eps
        assert abs(exact_height(step, z) - found[1]) <= bound


def test_an_error_in_the_place_moves_the_remoteness_too():
    step = Remoteness(np.array([[1.0, 0]]), np.ones(1), 20.0, 0.7, 1.0)
    found = step.apply(Rounded(np.array([[0.0, 1]]), np.array([1e-3])))
    worst = step.apply(Rounded.exact(np.array([[1e-3, 1]]))).values
    moved = np.linalg.norm(worst - found.values)
    assert moved <= found.error[0] <= 1.001 * moved


def test_an_error_in_an_example_moves_the_contrast_kernel():
    kernel, row, example = Contrast(6.0), np.array([[1.0, 0, 0]]), np.array([[0.0, 1, 0]])
    values, relative, _ = kernel.enclose(Rounded.exact(row), Rounded(example, np.array([1e-3])))
    worst = kernel.gram(row, example + 1e-3 * unit(np.array([[1.0, 0, 1]])))
    assert relative[0] / 1.5 <= (worst / values).item() - 1 <= relative[0]


def test_the_only_class_is_not_left_out():
    step = replace(remoteness(np.random.default_rng(0), 3), labels=("a",) * 6)
    places = Rounded.exact(np.eye(3))
    assert step.without(places, ["a"])[0] == pytest.approx(step.apply(places).values[:, -1:])


@pytest.mark.parametrize("kernel", [Rivals(), Contrast(6.0)])
def test_every_form_of_the_kernel_is_the_same_inner_product(kernel):
    rng = np.random.default_rng(0)
    space = Space(kernel, (Sphere(np.zeros(3), 0.5), remoteness(rng, 4)))
    rows = rng.normal(size=(30, 3))
    gram, points = space.gram(rows, rows), space.embed(rows)
    z, t = points[:, :-1], points[:, -1]
    np.testing.assert_allclose(kernel.of_parts(z @ z.T, t[:, None], t), gram)
    np.testing.assert_allclose(kernel.diagonal(points), gram.diagonal())
    np.testing.assert_allclose(kernel.unstraighten(kernel.straighten(gram)), gram)
    assert np.linalg.eigvalsh(gram)[0] > -1e-12 * gram.max()


@pytest.mark.parametrize("kernel", [Rivals(), Contrast(6.0)])
def test_of_two_rows_as_near_the_example_the_one_beside_a_rival_scores_less(kernel):
    rival = Remoteness(unit(np.array([[1.0, 1, 0]])), np.ones(1), 20.0, 0.7, 2.0)
    corrector = Corrector(Space(kernel, (Sphere(np.zeros(2), 0.1), rival)), np.array([[1.0, 0]]))
    beside, away = corrector.score(np.array([[1, 0.5], [1, -0.5]]))
    assert beside < 0.9 * away
