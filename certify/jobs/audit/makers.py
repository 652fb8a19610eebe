"""The rows that made a model, as far as it records them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.files.copies import KnownRows, copy_radius, sketches
from certify.files.fingerprints import fingerprints
from certify.models.model import Model


@dataclass(frozen=True)
class Makers:
    """The examples, the counter-examples, and the legacy rows that chose a score or a θ."""

    prints: Integers  # sorted
    near: KnownRows

    @classmethod
    def of(cls, models: Sequence[Model]) -> "Makers":
        prints, points = [], []
        for model in models:
            rows = np.concatenate([model.corrector.support, model.corrector.origin])
            prints.append(fingerprints(rows))
            points.append(sketches(rows))
            if source := model.provenance:
                chose = ~source.stored | (source.record.calibration is not None)
                prints.append(source.taught_prints)
                points.append(source.taught_sketches)
                if source.sketches is None:
                    prints.append(source.fingerprints[chose])
                else:
                    points.append(source.sketches[chose])
        known = np.concatenate(points)
        return cls(np.unique(np.concatenate(prints)), KnownRows(known, copy_radius(known)))

    def among(self, points: Floats, prints: Integers) -> Flags:
        """Whether each row, given its sketch, is one of them or an inexact copy of one."""
        equal = self.prints[np.searchsorted(self.prints[:-1], prints)] == prints
        return equal | (self.near.find(points) >= 0)
