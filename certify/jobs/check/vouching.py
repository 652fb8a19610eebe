"""Which rows may vouch for a stack of patches, given the rows and the groups that made it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.matching import occurs_in
from certify.gate.groups import one_per_group
from certify.gate.reuse import MOST_REUSED, Lineage, Reuse, find_reuse
from certify.models.model import Model
from certify.record.observed import Grouping
from certify.record.settings import Settings
from certify.training.history import groups_that_chose, histories, spent_groups, teaching_prefixes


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
        free &= ~spent_groups(keys, groups_that_chose(model)[0], teaching_prefixes(model))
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

    def groups_holding(known: Integers) -> Integers:
        return groups[occurs_in(prints, known)]

    # A patch that was fitted without groups chose with every group that holds one of its rows.
    by_group = [
        Lineage(
            groups_holding(lineage.examples),
            groups_holding(lineage.set_aside),
            groups_holding(np.concatenate([lineage.stored, lineage.stored_copies])),
            lineage.stored_chose_theta,
            None,
        )
        for model, lineage in zip(models, lineages, strict=True)
        if not any(map(len, groups_that_chose(model)))
    ]
    shared = find_reuse(by_group, groups[picks.rows], independent=independent)
    repeats: Flags = own.repeats | shared.repeats
    thresholds = own.thresholds + shared.thresholds + picks.thresholds
    if own.calibration and not shared.repeats.any():  # the last patch's θ is in two of the counts
        return replace(own, thresholds=min(len(models), max(own.thresholds, thresholds - 1)))
    return Reuse(repeats, min(len(models), thresholds))
