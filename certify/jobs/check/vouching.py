"""Which rows may vouch for a stack of patches, given the rows and the groups that made it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers, occurs_in
from certify.gate.groups import one_per_group
from certify.gate.reuse import MOST_REUSED, Lineage, Reuse, find_reuse
from certify.models.model import Model
from certify.record.observed import Grouping
from certify.record.settings import Settings
from certify.training.history import groups_that_chose, had_groups, histories, taught_prints


class Picks(NamedTuple):
    """The one row that stands for each group that counts."""

    rows: Integers
    grouping: Grouping
    thresholds: int  # how many of the patches' θ were chosen on these groups


def pick_rows(models: Sequence[Model], groups: Integers, settings: Settings) -> Picks:
    """Groups that shaped a score are left out. So are those that set a θ, unless they are many."""
    rows = one_per_group(groups, first=settings.monitor)
    keys, total, thresholds = groups[rows], len(rows), 0
    free = np.ones(total, bool)
    for model in models:
        free &= ~occurs_in(keys, groups_that_chose(model)[0])
    for _, own in map(groups_that_chose, models):
        reused = occurs_in(keys, own) & free
        if reused.sum() > MOST_REUSED * free.sum():
            thresholds += 1
        else:
            free &= ~reused
    grouping = Grouping(rows=len(groups), groups=total, left_out=total - int(free.sum()))
    return Picks(rows[free], grouping, thresholds)


def grouped_reuse(
    models: Sequence[Model], prints: Integers, groups: Integers, picks: Picks, settings: Settings
) -> Reuse:
    """How the picked rows relate to the patches. `prints` and `groups` are those of all rows."""
    lineages, independent = histories(models), settings.independent_rows
    own = find_reuse(lineages, prints[picks.rows], independent=independent)

    by_group = [
        _by_group(model, lineage, prints, groups)
        for model, lineage in zip(models, lineages, strict=True)
    ]
    shared = find_reuse(by_group, groups[picks.rows], independent=independent)
    repeats: Flags = own.repeats | shared.repeats
    thresholds = own.thresholds + shared.thresholds + picks.thresholds
    if own.calibration and not shared.repeats.any():  # the last patch's θ is in two of the counts
        return replace(own, thresholds=min(len(models), max(own.thresholds, thresholds - 1)))
    return Reuse(repeats, min(len(models), thresholds))


def _by_group(model: Model, lineage: Lineage, prints: Integers, groups: Integers) -> Lineage:
    """Where `fit` had rows without their groups, any group that holds one may have chosen."""

    def holding(role: str, *known: Integers) -> Integers:
        if had_groups(model, role):
            return groups[:0]
        return groups[occurs_in(prints, np.concatenate(known))]

    shaped = holding("legacy", lineage.set_aside), holding("log", taught_prints(model))
    return Lineage(
        holding("support", lineage.examples),
        np.concatenate(shaped),
        holding("legacy", lineage.stored, lineage.stored_copies),
        lineage.stored_chose_theta,
        None,
    )
