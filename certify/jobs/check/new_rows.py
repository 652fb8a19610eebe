"""What the held-out rows of the new classes show."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.base.matching import occurs_in, repeats_earlier
from certify.files.blocks import digest_labels, digest_rows
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows
from certify.gate.counting import tally_by
from certify.models.model import Model
from certify.record.observed import Tally
from certify.scoring.decider import Batch


@dataclass(frozen=True)
class NewRows:
    counts: dict[str, Tally | None]  # by class; a support without labels is the class ""
    rows: Floats
    scores: Floats  # lower bounds on each row's score for its own class
    repeats: Flags
    digests: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()


def observe_new(
    model: Model,
    sample: Rows | None,
    theta: float | None,
    later: Sequence[Model],
    *,
    independent: bool,
) -> NewRows:
    """A row is caught if its own class fires and wins, and no `later` patch takes it."""
    counts: dict[str, Tally | None] = dict.fromkeys(model.classes or [""])
    corrector = model.corrector
    if sample is None or not sample.count:
        return NewRows(counts, corrector.support[:0], np.empty(0), np.empty(0, bool))
    rows, groups = sample.load(), _groups(model, sample)
    digests = {"new": digest_rows(rows)}
    if sample.labels:
        digests["new_labels"] = digest_labels(sample.labels)
    prints = fingerprints(rows)
    known = fingerprints(np.concatenate([corrector.support, corrector.origin]))
    repeats = occurs_in(prints, known) | repeats_earlier(prints)
    warnings = _report(int(repeats.sum()), len(rows), independent)
    repeats &= not independent

    low, high = corrector.bracket(rows)
    own = groups[:, None] == np.arange(corrector.classes)
    if theta is not None:
        sure = (low[own] >= theta) & (low[own] > np.where(own, -np.inf, high).max(axis=1))
        possible = (high[own] >= theta) & (high[own] >= np.where(own, -np.inf, low).max(axis=1))
        for other in later:
            taken = other.decider.decide(Batch(rows))
            sure, possible = sure & ~taken.possible, possible & ~taken.sure
        found = tally_by(groups, corrector.classes, sure, possible, repeats)
        present = np.bincount(groups, minlength=corrector.classes)
        counts = {name: found[i] if present[i] else None for i, name in enumerate(counts)}
    return NewRows(counts, rows, low[own], repeats, digests, warnings)


def _groups(model: Model, sample: Rows) -> Integers:
    """Each row's index in the model's classes."""
    if sample.labels is None and len(model.classes) > 1:
        raise InputError(
            f"The support has {len(model.classes)} classes, but `new` has no labels. "
            "Give `new_labels` (--new-labels)."
        )
    if sample.labels is None or not model.classes:
        return np.zeros(sample.count, np.intp)
    if unknown := [name for name in sample.labels.names if name not in model.classes]:
        raise InputError(
            f"`new_labels` has the class {unknown[0]!r}, which `support_labels` lacks. "
            "Add examples of it to the support, or remove its rows from `new`."
        )
    return np.array([model.classes.index(n) for n in sample.labels.names])[sample.labels.codes]


def _report(repeats: int, total: int, independent: bool) -> tuple[str, ...]:
    if not repeats:
        return ()
    effect = (
        "They all count, as --independent-rows says that each is a draw of its own."
        if independent
        else "They count only against a bound; --independent-rows counts them all."
    )
    return (f"{repeats:,} of {total:,} new rows repeat an example or an earlier row. {effect}",)
