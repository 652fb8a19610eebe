"""Random caps, draws and plain floating-point formulas, for the tests of the paper's bounds."""

import numpy as np
from hypothesis import strategies as st
from scipy import stats

from certify.bounds import Cap

seeds = st.integers(0, 2**32)
shots = st.integers(1, 40)
etas = st.floats(1e-6, 0.5)
shares = st.floats(0.001, 0.999)
radii = st.floats(0.1, 10)
constants = st.just(1.0) | st.floats(1, 5)
general_caps = st.builds(Cap, radii, st.floats(0.5, 2000), constants, constants)
linear_caps = st.builds(Cap, radii, st.integers(1, 2000), st.just(1.0), constants, st.just(True))
caps = general_caps | linear_caps


def ball(rng, *shape):
    """Uniform points of the unit ball, along the last axis."""
    normal = rng.standard_normal(shape)
    lengths = rng.random((*shape[:-1], 1)) ** (1 / shape[-1])
    return normal * lengths / np.linalg.norm(normal, axis=-1, keepdims=True)


def first_coordinate(n):
    """The law of one coordinate of the unit ball."""
    return stats.beta((n + 1) / 2, (n + 1) / 2, loc=-1, scale=2)


def paper_tail(cap, s):
    return 1 if s <= 0 else 0 if s >= 1 else min(1, cap.C * cap.A * (1 - s * s) ** (cap.alpha / 2))


def tail(cap, s):
    if cap.linear:
        return min(1, cap.A * first_coordinate(cap.alpha).sf(s))
    return paper_tail(cap, s)


def quantile(cap, p):
    if cap.linear:
        return first_coordinate(cap.alpha).isf(p / cap.A)
    return np.sqrt(1 - (p / (cap.C * cap.A)) ** (2 / cap.alpha))


def plausible(failures, chance):
    """Whether these failures could well come from trials that each fail with at most `chance`."""
    return stats.binom.sf(np.sum(failures) - 1, len(failures), chance) > 1e-4
