"""Scaling and whitening, learned from legacy rows."""

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats, Integers, from_class_means
from certify.base.errors import InputError

# Far more than Ledoit–Wolf's: a new class lies in directions that legacy rows barely use, and
# blowing those up blows up their noise.
SHRINKAGE = 0.5
_WITHIN_SHRINKAGE = 6.0  # damps only the few directions in which every class varies most
WIDEST, WIDEST_UNASKED = 8_192, 2_048


def preparation_arrays(rows: Floats, *, scale: bool, whiten: bool) -> dict[str, Floats]:
    """The keys for those steps, from float64 rows."""
    arrays: dict[str, Floats] = {}
    if scale:
        shift, factors = _scaling(rows)
        arrays |= {"scale_shift": shift, "scale_factors": factors}
        rows = (rows - shift) * factors
    if whiten:
        limits.require_at_most(
            "The width for --whiten", rows.shape[1], WIDEST, "Use --scale instead."
        )
        require_spread(rows, "--whiten")
        arrays |= _whitening(rows.mean(axis=0), rows - rows.mean(axis=0), SHRINKAGE)
    return arrays


def within_class_arrays(rows: Floats, codes: Integers) -> dict[str, Floats]:
    """The keys of a mild whitening by the classes' pooled covariance, where there is one."""
    if rows.shape[1] > WIDEST_UNASKED:
        return {}
    deviations = from_class_means(rows, codes)
    if not 0 < spreads(deviations).max() < np.inf:
        return {}
    return _whitening(rows.mean(axis=0), deviations, _WITHIN_SHRINKAGE)


def spreads(rows: Floats) -> Floats:
    """Each feature's standard deviation; exactly 0 for a constant one."""
    with np.errstate(all="ignore"):
        return (rows - rows[0]).std(axis=0) if len(rows) else np.zeros(rows.shape[1])


def _scaling(rows: Floats) -> tuple[Floats, Floats]:
    spread = require_spread(rows, "--scale")
    return rows.mean(axis=0), 1 / np.where(spread > 0, spread, np.median(spread[spread > 0]))


def _whitening(mean: Floats, deviations: Floats, shrinkage: float) -> dict[str, Floats]:
    """The keys of W, with WWᵀ = (Σ + shrinkage·mean(eigenvalue)·I)⁻¹."""
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    unit = np.sqrt(np.square(spreads(deviations)).mean())
    near = deviations / unit  # so that the mean eigenvalue is 1
    shrunken = near.T @ near / len(near) + shrinkage * np.eye(len(mean))
    matrix = np.ascontiguousarray(dtrtri(cholesky(shrunken))[0] / unit)
    return {"whiten_shift": mean, "whiten_matrix": matrix}


def require_spread(rows: Floats, flag: str) -> Floats:
    spread = spreads(rows)
    if not np.isfinite(spread).all():
        raise InputError(f"The legacy rows' variance overflows in {flag}. Scale the rows down.")
    if not spread.any():
        raise InputError(
            f"{flag} learns from the legacy rows that calibration can spare, and those "
            f"({len(rows):,}) do not vary. Give more legacy rows, or leave {flag} out."
        )
    return spread
