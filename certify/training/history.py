"""What a model remembers of the rows that made it, in the form that the gate takes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, occurs_in, repeats_earlier, same_members
from certify.files.copies import SIZE, KnownRows, copy_radius, sketches
from certify.files.fingerprints import fingerprints
from certify.gate.reuse import Lineage
from certify.models.model import Model
from certify.models.provenance import Provenance, Role
from certify.record.fit import Calibration

_NONE = np.empty(0, np.uint64)


def histories(models: Sequence[Model], *others: tuple[Floats, Integers]) -> list[Lineage]:
    """`others` are the sketches and fingerprints of more rows that may be copies of theirs."""
    lineages = []
    for model in models:
        sources = (each.provenance for each in models if each is not model)
        known = [(s.sketches, s.fingerprints) for s in sources if s and s.sketches is not None]
        lineage = _history(model, _calibration(models) if model is models[-1] else None)
        lineages.append(_with_copies(lineage, model.provenance, [*known, *others]))
    return lineages


def _with_copies(
    lineage: Lineage, source: Provenance | None, rows: Sequence[tuple[Floats, Integers]]
) -> Lineage:
    if source is None or source.sketches is None or not rows:
        return lineage
    points, prints = map(np.concatenate, zip(*rows, strict=True))
    found = KnownRows(source.sketches, copy_radius(source.sketches)).find(points)
    inexact = (found >= 0) & ~occurs_in(prints, source.fingerprints)
    stored = source.stored[found]
    set_aside = np.concatenate([lineage.set_aside, prints[inexact & ~stored]])
    return lineage._replace(set_aside=set_aside, stored_copies=prints[inexact & stored])


class Known(NamedTuple):
    finder: KnownRows
    prints: Integers  # of the rows that it finds


def known_rows(models: Sequence[Model]) -> Known | None:
    """The legacy rows that made these patches, as far as an inexact copy of one can be told."""
    parts = []
    for model in models:
        corrector, source = model.corrector, model.provenance
        held = [corrector.origin, *([corrector.support] if model.when_predicted else [])]
        parts += [(sketches(rows), fingerprints(rows)) for rows in held]
        if source and source.sketches is not None:
            parts.append((source.sketches, source.fingerprints))
        parts.append(_teachers(model))
    points, prints = map(np.concatenate, zip(*parts, strict=True))
    return Known(KnownRows(points, copy_radius(points)), prints) if len(prints) else None


def were_learned_from(model: Model, rows: Floats, prints: Integers) -> Flags:
    """Whether each row taught the model, or gave an origin of which it now holds only the mean."""
    points, known = _teachers(model)
    if model.stripped and (source := model.provenance):
        known = np.concatenate([known, source.fingerprints[source.roles == Role.ORIGIN]])
    copies = KnownRows(points, copy_radius(points)).find(sketches(rows)) >= 0
    return copies | occurs_in(prints, known)


def groups_that_chose(model: Model) -> tuple[Integers, Integers]:
    """The keys of the groups that shaped the score, and of those that set θ."""
    examples = _NONE if model.support_groups is None else model.support_groups
    if (source := model.provenance) is None:
        return examples, _NONE
    return np.concatenate([examples, source.chose_groups]), source.calibrating_groups


def had_groups(model: Model, role: str) -> bool:
    """Whether `fit` knew the groups of its "support", its "legacy" rows or its "log"."""
    recorded = model.provenance.record.grouped if model.provenance else ()
    return role in recorded or (role == "support" and model.support_groups is not None)


def taught_prints(model: Model) -> Integers:
    return _teachers(model)[1]


def taught_earlier(models: Sequence[Model], rows: Floats) -> Flags:
    """The first copy of each row that taught one of these patches: each can have leaked once."""
    first = np.zeros(len(rows), bool)
    for known, _ in map(_teachers, models):
        if len(known):
            points = sketches(rows)
            found = KnownRows(known, max(map(copy_radius, (known, points)))).find(points)
            first |= (found >= 0) & ~repeats_earlier(found)
    return first


def _teachers(model: Model) -> tuple[Floats, Integers]:
    if (source := model.provenance) is None:
        return np.empty((0, SIZE)), _NONE
    return source.taught_sketches, source.taught_prints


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
    set_aside = np.concatenate([origin, source.fingerprints[~source.stored], taught_prints(model)])
    chose = source.record.calibration is not None
    return Lineage(examples, set_aside, source.fingerprints[source.stored], chose, calibration)


def _calibration(models: Sequence[Model]) -> Calibration | None:
    """The last patch's, if the stack is still the one that it was made for."""
    *earlier, last = models
    if last.provenance is None or last.theta is None:
        return None
    record = last.provenance.record
    floor = record.calibrated_theta
    unchanged = (
        last.score_digest == record.score_digest
        and last.theta >= (record.theta if floor is None else floor)  # a higher θ only retains more
        and tuple(model.digest for model in earlier) == record.after
    )
    return record.calibration if unchanged else None
