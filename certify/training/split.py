"""How `fit` divides the legacy rows between learning and vouching."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.base import limits
from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.base.labels import Labels, has_label, select_labels
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.models.provenance import Role
from certify.rates.binomial import rows_needed

_SHARE_SET_ASIDE = 4  # a quarter
_MOST_SET_ASIDE, _MOST_IN_ORIGIN, _FEWEST_IN_ORIGIN = 5_000, 1_000, 5
_MOST_STORED = 250_000  # more would sharpen θ little, and swell the file


class Split(NamedTuple):
    """The legacy rows that `fit` uses, in the order of the user's file."""

    indices: Integers
    roles: Integers
    rows: Floats
    prints: Integers
    labels: Labels | None
    predictions: Labels | None

    @property
    def stored(self) -> Flags:
        return self.roles == Role.STORED

    def select(self, chosen: Flags | Integers) -> "Split":
        return Split(
            self.indices[chosen],
            self.roles[chosen],
            self.rows[chosen],
            self.prints[chosen],
            select_labels(self.labels, chosen),
            select_labels(self.predictions, chosen),
        )


def split_legacy(
    legacy: Rows, retention: float, eta: Fraction, seed: int, when_predicted: str | None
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
    origin: Integers = np.arange(aside if aside >= _FEWEST_IN_ORIGIN else 0)
    if when_predicted is not None and legacy.labels:
        most = max(aside, min(used // _SHARE_SET_ASIDE, used - needed))
        origin = _class_origin(legacy.labels, when_predicted, indices[:most])
        # One class is a small part of a large log, so read on until the origin is full. The rule
        # stops on the rows read so far, which leaves the rest a fair sample.
        aside = max(aside, origin[-1] + 1) if len(origin) == _MOST_IN_ORIGIN else most
    roles = np.full(used, Role.STORED, np.int8)
    roles[:aside] = Role.SPACE
    roles[origin[:_MOST_IN_ORIGIN]] = Role.ORIGIN
    order = np.argsort(indices)
    indices, rows = indices[order], legacy.take(indices[order])
    labels, predictions = (
        select_labels(legacy.labels, indices),
        select_labels(legacy.predictions, indices),
    )
    return Split(indices, roles[order], rows, fingerprints(rows), labels, predictions)


def _class_origin(labels: Labels, name: str, indices: Integers) -> Integers:
    origin = np.flatnonzero(has_label(labels, name)[indices])[:_MOST_IN_ORIGIN]
    if len(origin) < _FEWEST_IN_ORIGIN:
        raise InputError(
            f"The patch's origin takes {_FEWEST_IN_ORIGIN} rows whose true label is {name!r}, and "
            f"the {len(indices):,} legacy rows that can be set aside have {len(origin)}. "
            "Give more labelled legacy rows."
        )
    return origin
