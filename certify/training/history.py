"""What a model remembers of the rows that made it, in the form that the gate takes."""

from collections.abc import Sequence

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.matching import same_members
from certify.files.fingerprints import fingerprints
from certify.gate.reuse import Lineage
from certify.models.model import Model
from certify.record.fit import Calibration

_NONE = np.empty(0, np.uint64)


def histories(models: Sequence[Model]) -> list[Lineage]:
    return [
        _history(model, _calibration(models) if model is models[-1] else None) for model in models
    ]


def has_seen_legacy(model: Model) -> bool:
    """Whether rows have to be fingerprinted at all."""
    return bool(len(model.corrector.origin) or model.provenance or model.when_predicted)


def are_as_stored(model: Model, prints: Integers) -> bool:
    source = model.provenance
    return source is not None and np.array_equal(prints, source.fingerprints[source.stored])


def rows_held_out(model: Model, prints: Integers) -> Flags | None:
    """If these are the very rows that `fit` was given, those that it held out."""
    source = model.provenance
    if source is None or not same_members(prints, source.fingerprints):
        return None
    held_out = np.empty(len(prints), bool)
    order = np.argsort(source.fingerprints, kind="stable")
    held_out[np.argsort(prints, kind="stable")] = source.stored[order]
    return held_out


def _history(model: Model, calibration: Calibration | None) -> Lineage:
    examples = fingerprints(model.corrector.support) if model.when_predicted else _NONE
    origin, source = fingerprints(model.corrector.origin), model.provenance
    if source is None:
        return Lineage(examples, origin, _NONE, False, None)
    set_aside = np.concatenate([origin, source.fingerprints[~source.stored]])
    chose = source.record.calibration is not None
    return Lineage(examples, set_aside, source.fingerprints[source.stored], chose, calibration)


def _calibration(models: Sequence[Model]) -> Calibration | None:
    """The last patch's, if the stack is still the one that it was made for."""
    *earlier, last = models
    if last.provenance is None or last.theta is None:
        return None
    record = last.provenance.record
    unchanged = (
        last.score_digest == record.score_digest
        and last.theta >= record.theta  # a higher θ only retains more
        and tuple(model.digest for model in earlier) == record.after
    )
    return record.calibration if unchanged else None
