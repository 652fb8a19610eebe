"""Which rows of a log may vouch for a change."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Integers
from certify.base.errors import InputError
from certify.files.log import Log
from certify.files.log_order import group_places
from certify.files.log_prefix import is_rearranged, is_same_log
from certify.models.model import Model
from certify.training.history import groups_that_chose

TAUGHT, USED_GROUP, SAME_GROUP = "taught_the_model", "group_made_the_model", "same_group"


class Fresh(NamedTuple):
    rows: Flags
    left_out: dict[str, int]
    warnings: list[str]


def fresh_rows(log: Log, models: Sequence[Model], copies: Integers) -> Fresh:
    """`copies` counts, in this log, the rows by which each model knows a log that taught it."""
    rows, warnings = np.ones(log.count, bool), []
    left_out: dict[str, int] = {}

    def leave_out(flags: Flags, reason: str) -> None:
        before = np.count_nonzero(rows)
        rows[flags] = False
        if count := int(before - np.count_nonzero(rows)):
            left_out[reason] = left_out.get(reason, 0) + count

    for position, model in enumerate(models, 1):
        name = f"patch {position}" if len(models) > 1 else "the model"
        for prefix in model.prefixes:
            assert log.rows is not None
            found, copies = np.split(copies, [len(prefix.copies)])
            same = is_same_log(prefix.keys, prefix.sketches, log.rows, log.order)
            if same:
                leave_out(log.order.through(prefix.last_key), TAUGHT)
            elif is_rearranged(prefix.copies, found):
                raise InputError(
                    f"These rows taught {name}, but stand in another order here, so they "
                    f"cannot be left out. Give the log as `fit` had it (by {prefix.order}), "
                    "with the same --id-column and --group-column, or give a fresh log."
                )
            elif np.mean(found > 0) > 0.05:
                warnings.append(
                    f"Rows of the log that taught {name} recur in this one. They are taken "
                    "for fresh traffic that repeats itself; "
                    "if they are a part of that log, the bounds are too high."
                )
        if len(groups := np.concatenate(groups_that_chose(model))):
            if log.columns.group is None:
                warnings.append(
                    f"The rows that made {name} came in groups, but this log's rows are taken to "
                    "be independent. Give --group-column."
                )
            else:
                leave_out(log.order.at(group_places(groups)), USED_GROUP)
    if log.columns.group is not None:
        leave_out(~log.order.drawn(), SAME_GROUP)
    if not rows.any():
        raise InputError(
            "All of this log helped to make the model, so no row is left to vouch for it. Give a "
            "fresh log" + (" of other groups." if log.columns.group else ".")
        )
    return Fresh(rows, left_out, warnings)
