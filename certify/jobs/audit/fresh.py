"""Which rows of a log may vouch for a change."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.files.copies import KnownRows, copy_radius, sketches
from certify.files.fingerprints import fingerprints
from certify.files.log import Log
from certify.files.log_order import Order, group_places, is_rearranged, is_same_log, may_be_part
from certify.models.model import Model
from certify.record.audit import AuditDoubt, Prefix
from certify.training.history import groups_that_chose

TAUGHT, USED_GROUP, SAME_GROUP = "taught_the_model", "group_made_the_model", "same_group"
ADDED = "added_after_the_sheet"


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


@dataclass
class Fresh:
    rows: Flags
    left_out: dict[str, int] = field(default_factory=dict)
    doubts: dict[AuditDoubt, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def leave_out(self, flags: Flags, reason: str) -> None:
        if count := int(np.count_nonzero(self.rows & flags)):
            self.left_out[reason] = self.left_out.get(reason, 0) + count
            self.rows &= ~flags


def fresh_rows(
    log: Log, models: Sequence[Model], copies: Integers, prints: Integers | None, independent: bool
) -> Fresh:
    """`copies` counts, in this log, the rows by which each model knows a log that taught it."""
    fresh = Fresh(np.ones(log.count, bool))
    if added := log.cells.count - log.count:
        fresh.left_out[ADDED] = added
    for position, model in enumerate(models, 1):
        name = f"patch {position}" if len(models) > 1 else "the model"
        for prefix in model.prefixes:
            found, copies = np.split(copies, [len(prefix.copies)])
            _without_prefix(fresh, log, prefix, found, prints, name)
        _without_groups(fresh, log, model, name)
    if log.tied is log.by_group:
        fresh.leave_out(~log.tied.drawn(), SAME_GROUP)
    if not fresh.rows.any():
        raise InputError(
            "All of this log helped to make the model, so no row is left to vouch for it. Give a "
            "fresh log" + (" of other groups." if log.columns.group else ".")
        )
    if independent:
        fresh.doubts.clear()
    return fresh


def _without_prefix(
    fresh: Fresh, log: Log, prefix: Prefix, found: Integers, prints: Integers | None, name: str
) -> None:
    assert log.rows is not None
    order = _order_of(prefix, log, prints)
    if order and is_same_log(prefix.keys, prefix.sketches, log.rows, order):
        fresh.leave_out(order.through(prefix.last_key), TAUGHT)
    elif is_rearranged(prefix.copies, found):
        raise InputError(
            f"These rows taught {name}, but stand in another order here, or were rounded, so they "
            f"cannot be left out. Give the log as `fit` had it (by {prefix.order}), with the same "
            "--id-column and --group-column, or give a fresh log."
        )
    elif may_be_part(prefix.copies, found):
        keys = np.array(prefix.keys, np.uint64)
        if not (order and order.name == prefix.order == "id") or order.at(keys).any():
            fresh.doubts["taught"] = (
                f"Rows of the log that taught {name} recur in this one, and cannot be left out. "
                "If this is a part of that log, give it whole, or give a fresh one. If it is "
                "fresh traffic that repeats itself, give --independent-rows."
            )


def _order_of(prefix: Prefix, log: Log, prints: Integers | None) -> Order | None:
    """This log in the order that the prefix is a start of, if it has the columns for that."""
    if prefix.order == "content":
        has_columns = set(prefix.columns) <= set(log.cells.names)
        order = log.by_content(prefix.columns, prints) if has_columns else None
    else:
        order = {"group": log.by_group, "id": log.by_row}.get(prefix.order, Order(log.count))
    return order and order.salted(prefix.salt)


def _without_groups(fresh: Fresh, log: Log, model: Model, name: str) -> None:
    """A group that gave examples or answers never vouches; one that gave legacy rows may."""
    if not len(groups := np.concatenate(groups_that_chose(model))):
        return
    if log.by_group is None:
        fresh.doubts["groups"] = (
            f"The rows that made {name} came in groups, and this log names none. Give "
            "--group-column, or --independent-rows if each of its rows is a draw of its own."
        )
        return
    close = [np.array(prefix.groups, np.uint64) for prefix in model.prefixes]
    close.append(groups[:0] if model.support_groups is None else model.support_groups)
    fresh.leave_out(log.by_group.at(group_places(np.concatenate(close))), USED_GROUP)
    known = log.by_group.at(group_places(groups))
    if log.tied is log.by_group or 2 * np.sum(known & fresh.rows) <= fresh.rows.sum():
        fresh.leave_out(known, USED_GROUP)
    else:
        fresh.warnings.append(
            f"Most of this log comes from groups whose other rows helped to make {name}, so the "
            "audit is about those groups as they return, and not about new ones."
        )
