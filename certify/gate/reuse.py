"""Which legacy rows already chose something, and so cannot simply vouch for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.files.fingerprints import fingerprints, occurs_in
from certify.models.model import Model
from certify.record.fit import Calibration


@dataclass(frozen=True)
class Reuse:
    repeats: Flags  # rows that may count against a bound, never for it
    thresholds: int = 0  # how many of the patches' θ were chosen on these rows
    calibration: Calibration | None = None  # present if its guarantee holds for this very stack


def has_seen_legacy(model: Model) -> bool:
    """Whether rows have to be fingerprinted at all."""
    return bool(len(model.corrector.origin) or model.provenance or model.when_predicted)


def are_as_stored(model: Model, prints: Integers) -> bool:
    source = model.provenance
    return source is not None and np.array_equal(prints, source.fingerprints[source.stored])


def rows_held_out(model: Model, prints: Integers) -> Flags | None:
    """If these are the very rows that `fit` was given, those that it held out."""
    source = model.provenance
    if source is None or not _same_rows(prints, source.fingerprints):
        return None
    held_out = np.empty(len(prints), bool)
    order = np.argsort(source.fingerprints, kind="stable")
    held_out[np.argsort(prints, kind="stable")] = source.stored[order]
    return held_out


def find_reuse(models: Sequence[Model], prints: Integers, *, independent: bool) -> Reuse:
    """How the rows with these fingerprints relate to a stack of patches."""
    repeats, thresholds, calibration = np.zeros(len(prints), bool), 0, None
    for position, model in enumerate(models):
        source = model.provenance
        seen = [fingerprints(model.corrector.support)] if model.when_predicted else []
        if source and _same_rows(prints, source.fingerprints[source.stored]):
            thresholds += source.record.calibration is not None
            if position == len(models) - 1 and _is_as_calibrated(models):
                calibration = source.record.calibration
        elif not independent:
            seen.append(fingerprints(model.corrector.origin))
            if source:
                seen.append(source.fingerprints[~source.stored])
            if source and source.record.calibration:
                chose = source.fingerprints[source.stored]
                # Both ways are sound. A bound that holds at any θ is the cheaper for many rows.
                if occurs_in(prints, chose).mean() > 0.25:
                    thresholds += 1
                else:
                    seen.append(chose)
        if seen and not independent:
            repeats |= occurs_in(prints, np.concatenate(seen))
    return Reuse(repeats, thresholds, calibration)


def _is_as_calibrated(models: Sequence[Model]) -> bool:
    *earlier, last = models
    if last.provenance is None or last.theta is None:
        return False
    record = last.provenance.record
    return (
        last.score_digest == record.score_digest
        and last.theta >= record.theta  # a higher θ only retains more
        and tuple(model.digest for model in earlier) == record.after
    )


def _same_rows(prints: Integers, others: Integers) -> bool:
    return len(prints) == len(others) and np.array_equal(np.sort(prints), np.sort(others))
