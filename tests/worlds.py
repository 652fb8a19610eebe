"""Small synthetic problems whose true rates are known."""

import numpy as np

WIDTH = 6


def traffic(rng, count, *, axis=None, shift=5.0, width=WIDTH):
    """Standard normal rows. With `axis`, a class that lies `shift` along it."""
    rows = rng.normal(size=(count, width))
    if axis is not None:
        rows[:, axis] += shift
    return rows


def axis_model(theta=3.0, axis=0, **keys):
    """A linear corrector whose score is exactly one feature."""
    return {"support": 5 * np.eye(WIDTH)[[axis]], "kernel": "linear", "theta": theta, **keys}


def rows_scoring(rng, above, below, *, axis=0):
    """Distinct rows, of which `above` score 4 under `axis_model` and `below` score 0."""
    rows = rng.uniform(-1, 1, size=(above + below, WIDTH))
    rows[:, axis] = np.repeat([4.0, 0.0], [above, below])
    return rows


def ball(rng, count, width, centre=0.0):
    """Uniform on the unit ball whose centre lies `centre` along the first axis."""
    rows = rng.normal(size=(count, width + 2))
    rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True))[:, :width]
    rows[:, 0] += centre
    return rows


def users(rng, sizes, shift=0.0, correlation=0.95, width=WIDTH):
    """Standard normal rows, shifted along the first axis, and the user of each."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    shared, own = rng.normal(size=(len(sizes), width)), rng.normal(size=(len(groups), width))
    rows = correlation**0.5 * shared[groups] + (1 - correlation) ** 0.5 * own
    rows[:, 0] += shift
    return rows, groups
