"""Each step's rounding bound, and a mapped corrector's, against 60-digit arithmetic."""

import mpmath
import numpy as np
import pytest
from exact_kernels import exact_kernel
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from certify.base.errors import InputError
from certify.models.space_keys import space_of
from certify.scoring.corrector import Corrector
from certify.scoring.maps import KernelFeatures, TensorSketch, Waves, convolve
from certify.scoring.roundoff import Rounded
from certify.scoring.space import Affine, Scale
from certify.training.space import SpaceOptions, learn_space

to_mpf = np.frompyfunc(lambda value: mpmath.mpf(float(value)), 1, 1)
OPTIONS = [
    {"scale": True},
    {"scale": True, "whiten": True},
    {"kernel": "gaussian", "map": "fourier", "features": 5},
    {"kernel": "gaussian", "map": "fourier", "features": 5, "whiten": True},
    {"kernel": "polynomial", "map": "sketch", "features": 8},
    {"kernel": "polynomial", "map": "sketch", "features": 7, "degree": 3, "scale": True},
    {"kernel": "polynomial", "map": "sketch", "features": 3, "degree": 1, "coef0": 0},
    {"kernel": "gaussian", "map": "nystroem", "features": 6},
    {"kernel": "laplacian", "map": "nystroem", "features": 6, "whiten": True},
    {"kernel": "polynomial", "map": "nystroem", "features": 9, "scale": True},
]


def exact_convolution(left, right):
    return np.array([mpmath.fdot(left, np.roll(right[::-1], k + 1)) for k in range(len(left))])


def exact_step(step, row):
    match step:
        case Affine():
            row = row - step.shift
            return row * step.matrix if step.matrix.ndim == 1 else row @ step.matrix
        case Waves():
            height = mpmath.sqrt(mpmath.mpf(2) / len(row))
            return np.array([height * mpmath.cos(phase) for phase in row + step.offsets])
        case KernelFeatures():
            return np.array([exact_kernel(step.kernel, row, z) for z in to_mpf(step.landmarks)])
        case TensorSketch():
            z = np.array([*(row * mpmath.sqrt(step.kernel.gamma)), mpmath.sqrt(step.kernel.coef0)])
            result = to_mpf(np.eye(step.features)[0])
            for buckets, signs in zip(step.buckets, step.signs, strict=True):
                table = signs[:, None] * np.eye(step.features)[buckets]
                result = exact_convolution(result, z[: len(table)] @ table)
            return result


def distance(exact, computed):
    return mpmath.norm(list(exact - to_mpf(computed)))


def drawn(seed, options, scale, offset, dtype):
    rng = np.random.default_rng(seed)
    data = (scale * (offset + rng.normal(size=(14, rng.integers(2, 6))))).astype(dtype)
    support, origin = data[:3], data[3:9]
    learned = learn_space(SpaceOptions(**options), support, None, origin, None, origin, 0.9, seed)
    return space_of(learned.arrays, data.shape[1]), support, origin, data[[0, 3, 10, 11, 12]]


cases = {
    "seed": st.integers(0, 2**32),
    "options": st.sampled_from(OPTIONS),
    "scale": st.sampled_from([1e-25, 1e-3, 1.0, 1e22]),
    "offset": st.sampled_from([0, 10, 1e5]),
    "dtype": st.sampled_from([np.float32, np.float64]),
}


@settings(max_examples=200)
@given(**cases, moved=st.sampled_from([0, 1e-3]))
@mpmath.workdps(60)
def test_each_step_stays_within_its_bound(seed, options, scale, offset, dtype, moved):
    space, _, _, rows = drawn(seed, options, scale, offset, dtype)
    for step in space.steps:
        spread = moved * rows.astype(float).std(axis=0)
        exact = to_mpf(rows) + spread * np.random.default_rng(seed).normal(size=rows.shape)
        errors = [float(distance(*pair)) for pair in zip(exact, rows, strict=True)]
        with np.errstate(all="ignore"):
            rows, bounds = step.apply(Rounded(rows, np.array(errors)))
        assert rows.dtype == dtype
        assume(np.isfinite(bounds).all())
        for row, computed, bound in zip(exact, rows, bounds, strict=True):
            assert distance(exact_step(step, row), computed) <= 1.05 * bound


@settings(max_examples=100)
@given(**cases)
@mpmath.workdps(60)
def test_the_exact_mapped_score_lies_within_the_bound(seed, options, scale, offset, dtype):
    space, support, origin, rows = drawn(seed, options, scale, offset, dtype)
    try:
        corrector = Corrector(space, support, origin)
    except InputError:
        assume(False)

    def embed(rows):
        rows = to_mpf(rows)
        for step in space.steps:
            rows = np.array([exact_step(step, row) for row in rows])
        return rows

    centre = embed(origin).mean(axis=0)
    w = embed(support).mean(axis=0) - centre
    scores, error = corrector.enclose(rows)
    low, high = corrector.bracket_near(rows, theta=1e300)
    for i, exact in enumerate((embed(rows) - centre) @ w / mpmath.norm(list(w))):
        assert abs(exact - scores[i, 0]) <= error[i, 0]
        assert low[i] <= exact <= high[i]


@pytest.mark.parametrize("size", [1000, 1024, 1031])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_convolution_stays_within_its_bound(size, dtype):
    left, right = np.random.default_rng(size).integers(-999, 1000, (2, size))
    exact = [left @ np.roll(right[::-1], k + 1) for k in range(size)]
    values, error = convolve(*(Rounded.exact(row[None].astype(dtype)) for row in (left, right)))
    assert 0 < np.linalg.norm(values[0] - exact) <= error[0] < 1e-3 * np.linalg.norm(exact)


def test_scaling_keeps_its_digits_when_units_differ():
    units = np.array([1e-12, 1.0, 1e12])
    _, error = Scale(np.zeros(3), 1 / units).apply(Rounded.exact(units[None]))
    assert error[0] < 1e-14


def test_landmarks_that_crowd_each_other_still_give_a_tight_bound():
    rows = np.random.default_rng(0).normal(size=(400, 2))
    options = SpaceOptions("gaussian", map="nystroem", features=200)
    learned = learn_space(options, rows[:10] + 2, None, rows, None, rows, 0.99, 0)
    corrector = Corrector(space_of(learned.arrays, 2), rows[:10] + 2, rows)
    assert corrector.enclose(rows)[1].max() < 1e-3 * corrector.mean_norm
