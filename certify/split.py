"""How `fit` divides the legacy rows between learning and vouching."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify import limits
from certify.arrays import Integers
from certify.bounds.binomial import rows_needed
from certify.errors import InputError
from certify.files.samples import Sample
from certify.model import has_label
from certify.provenance import Role

_SHARE_SET_ASIDE = 4  # a quarter
_MOST_SET_ASIDE, _MOST_IN_ORIGIN, _FEWEST_IN_ORIGIN = 5_000, 1_000, 5
_MOST_STORED = 250_000  # more would sharpen θ little, and swell the file


class Split(NamedTuple):
    indices: Integers  # of the rows that are used, ascending
    roles: Integers
    warnings: tuple[str, ...]


def split_legacy(
    legacy: Sample, retention: float, eta: Fraction, seed: int, when_predicted: str | None
) -> Split:
    """A random split. An error patch's origin is the class that the classifier wrongly gives."""
    needed = max(1, rows_needed(retention, eta))
    if legacy.count < needed:
        raise InputError(
            f"There are {legacy.count:,} legacy rows, but a retention of {retention} at confidence "
            f"{float(1 - eta)} takes at least {needed:,} to calibrate, and a third more to learn "
            "an origin too. Give more rows, or lower --min-retention."
        )
    aside = min(_MOST_SET_ASIDE, legacy.count // _SHARE_SET_ASIDE, legacy.count - needed)
    loadable = limits.LOADED_BYTES // (8 * legacy.width)
    used = min(legacy.count, max(aside + needed, min(loadable, max(_MOST_STORED, 10 * needed))))
    indices = np.random.default_rng(seed).choice(legacy.count, used, replace=False)
    origin = np.arange(aside)
    if when_predicted is not None and legacy.labels:
        origin = origin[has_label(legacy.labels, when_predicted)[indices[:aside]]]
    warnings: tuple[str, ...] = ()
    if len(origin) < _FEWEST_IN_ORIGIN:
        if when_predicted is not None:
            raise InputError(
                f"Only {len(origin)} of the rows set aside have the label {when_predicted!r}, and "
                f"the patch's origin takes {_FEWEST_IN_ORIGIN}. Give more labelled legacy rows."
            )
        origin = origin[:0]
        warnings = (
            "Calibration takes nearly all the legacy rows, so the origin stays at zero. "
            "More rows would probably raise recall.",
        )
    roles = np.full(used, Role.STORED, np.int8)
    roles[:aside] = Role.SPACE
    roles[origin[:_MOST_IN_ORIGIN]] = Role.ORIGIN
    order = np.argsort(indices)
    return Split(indices[order], roles[order], warnings)
