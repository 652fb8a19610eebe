import numpy as np
import pytest

from certify.files.copies import (
    KnownRows,
    copies_of,
    copy_radius,
    originals,
    repeats_among,
    sketches,
)

COPIES = {
    "encoded again": lambda rows: rows + 1e-7 * np.random.default_rng(1).normal(size=rows.shape),
    "six decimals": lambda rows: rows.round(6),
    "four decimals": lambda rows: rows.round(4),
    "half precision": lambda rows: rows.astype(np.float16).astype(np.float32),
}


def unit_rows(count, width=96, seed=0):
    rows = np.random.default_rng(seed).normal(size=(count, width))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("copy", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize("count", [2, 15, 20_000])
def test_copies_are_found_at_any_size(copy, count):
    known, fresh = unit_rows(count), unit_rows(count, seed=2)
    found = repeats_among(np.concatenate([fresh, copy(known)]), known)
    assert found.tolist() == [False] * count + [True] * count


@pytest.mark.parametrize("count", [1, 2, 10])
def test_half_precision_copies_among_narrow_rows_of_far_classes(count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 8)) + 8 * np.eye(8)[rng.integers(2, size=500)]
    found = copies_of(COPIES["half precision"](rows), rows[:count])
    assert found.tolist() == [True] * count + [False] * (500 - count)


def test_the_grid_finds_what_comparing_every_pair_finds():
    rng = np.random.default_rng(0)
    known = sketches(unit_rows(400))
    radius = copy_radius(known)
    queries = (
        known + radius * rng.choice([0.2, 3], (400, 1)) * rng.uniform(-1, 1, known.shape) * 3**0.5
    )
    gaps = np.sqrt(np.square(queries[:, None] - known).mean(axis=2))
    expected = np.where(gaps.min(axis=1) <= radius, gaps.argmin(axis=1), -1)
    assert 100 < (expected >= 0).sum() < 300
    assert KnownRows(known, radius).find(queries).tolist() == expected.tolist()


@pytest.mark.parametrize("width", [2, 3, 8, 64])
@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e-30), (0, 1e30)])
def test_independent_rows_are_not_merged(width, offset, unit):
    rows = offset + unit * np.random.default_rng(0).normal(size=(3_000, width))
    assert not repeats_among(rows[500:], rows[:500]).any()


def test_one_outlier_does_not_make_copies_of_the_rest():
    rows = unit_rows(200)
    rows[0] *= 1e9
    assert not repeats_among(rows, rows[:0]).any()


def test_many_copies_of_one_row_point_to_the_first():
    rows = np.concatenate([unit_rows(300), COPIES["encoded again"](unit_rows(1).repeat(100, 0))])
    points = sketches(rows)
    assert originals(points, copy_radius(points)).tolist() == [*range(300), *[0] * 100]


def test_stored_sketches_keep_their_meaning():
    assert sketches(np.array([[1.0, 2.0, 3.0]]))[:, :2].tolist() == [[-1.92578125, 0.62109375]]
