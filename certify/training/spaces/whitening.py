"""Scaling and whitening, learned from legacy rows."""

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError

# Far more than Ledoit–Wolf's: a new class lies in directions that legacy rows barely use, and
# blowing those up blows up their noise.
SHRINKAGE = 0.5
WIDEST = 8_192


def preparation_arrays(rows: Floats, *, scale: bool, whiten: bool) -> dict[str, Floats]:
    """The keys for those steps, from float64 rows."""
    arrays: dict[str, Floats] = {}
    if scale:
        shift, factors = _scaling(rows)
        arrays |= {"scale_shift": shift, "scale_factors": factors}
        rows = (rows - shift) * factors
    if whiten:
        shift, matrix = _whitening(rows)
        arrays |= {"whiten_shift": shift, "whiten_matrix": matrix}
    return arrays


def spreads(rows: Floats) -> Floats:
    """Each feature's standard deviation; exactly 0 for a constant one."""
    with np.errstate(all="ignore"):
        return (rows - rows[0]).std(axis=0) if len(rows) else np.zeros(rows.shape[1])


def _scaling(rows: Floats) -> tuple[Floats, Floats]:
    spread = require_spread(rows, "--scale")
    return rows.mean(axis=0), 1 / np.where(spread > 0, spread, np.median(spread[spread > 0]))


def _whitening(rows: Floats) -> tuple[Floats, Floats]:
    """The mean, and W with WWᵀ = (Σ + λ·mean(eigenvalue)·I)⁻¹."""
    from scipy.linalg import cholesky
    from scipy.linalg.lapack import dtrtri

    width = rows.shape[1]
    limits.require_at_most("The width for --whiten", width, WIDEST, "Use --scale instead.")
    unit, mean = np.sqrt(np.square(require_spread(rows, "--whiten")).mean()), rows.mean(axis=0)
    near = (rows - mean) / unit  # so that the mean eigenvalue is 1
    shrunken = near.T @ near / len(rows) + SHRINKAGE * np.eye(width)
    return mean, np.ascontiguousarray(dtrtri(cholesky(shrunken))[0] / unit)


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
