"""What models remember of the rows that made them, put as the ledger takes it.

Nothing is decided here. Rows get their names, and a log that taught a patch is known again.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Integers, SortedKeys, occurs_in
from certify.base.errors import InputError
from certify.files.copies import (
    KnownRows,
    copies_of,
    copy_radius,
    fingerprints,
    repeats_among,
    sketches,
)
from certify.files.log import Log
from certify.files.log_order import Order, group_places, is_rearranged, is_same_log, may_be_part
from certify.gate.ledger import NO_KEYS, Ledger, Lineage, Role
from certify.models.model import Model
from certify.models.provenance import LegacyUse
from certify.record.audit import AuditDoubt, Prefix
from certify.record.check import Grouping
from certify.record.fit import Calibration
from certify.scoring.kernels import Cosine
from certify.scoring.space import Space

_LEFT_OUT = {  # as an audit names them
    Role.TAUGHT: "taught_the_model",
    Role.USED_GROUP: "group_made_the_model",
    Role.SAME_GROUP: "same_group",
}


class Known:
    """Some rows, by which any copy of one is known. It is small enough to send to a worker."""

    def __init__(self, names: Integers, *samples: tuple[Floats, Integers]) -> None:
        """A sample is the sketches of some of the rows and their names. Its spread sets a scale."""
        self._names = SortedKeys(np.unique(names))
        self._near = [(KnownRows(p, copy_radius(p)), owners) for p, owners in samples if len(p)]

    def names(self, prints: Integers, points: Floats) -> Integers:
        """A row's name is its fingerprint, or that of the first known row which it nearly is."""
        names = prints.copy()
        for near, owners in self._near:
            found = near.find(points)
            inexact = (found >= 0) & ~self._holds(names)
            names[inexact] = owners[found[inexact]]
        return names

    def among(self, prints: Integers, points: Floats) -> Flags:
        return self._holds(self.names(prints, points))

    def _holds(self, names: Integers) -> Flags:
        held = np.zeros(len(names), bool)
        held[self._names.find(names)[0]] = True
        return held


class Memory:
    """The lineage of each patch of a stack, in which a row has one name throughout."""

    def __init__(self, models: Sequence[Model], *, at_rank: bool = True) -> None:
        """Without `at_rank`, the stack is still growing, and no calibration is of the whole."""
        self.models, self.lineages = models, list[Lineage]()
        self._sketched: list[tuple[Floats, Integers]] = []
        for model in models:
            earlier = self._known(self._every_name()) if self.lineages else None
            self.lineages.append(self._lineage(model, earlier))
        if at_rank and models:
            self.lineages[-1] = self.lineages[-1]._replace(calibration=_calibration(models))

    @cached_property
    def known(self) -> Known:
        return self._known(self._every_name())

    @property
    def makers(self) -> Known:
        return self._known(np.concatenate([each.makers for each in self.lineages]))

    @property
    def knows_legacy(self) -> bool:
        """Whether legacy rows have to be named at all."""
        sizes = (len(each.origin) + len(each.legacy) + len(each.taught) for each in self.lineages)
        return any(sizes) or any(each.mends for each in self.lineages)

    def _every_name(self) -> Integers:
        return np.concatenate(
            [part for each in self.lineages for part in (each.makers, each.legacy)]
        )

    def _known(self, names: Integers) -> Known:
        points, owners = map(np.concatenate, zip(*self._sketched, strict=True))
        taught = np.concatenate([each.taught for each in self.lineages])
        # Answered rows are few and alike, so on their own they allow for coarser copies.
        parts = occurs_in(owners, names), occurs_in(owners, taught)
        return Known(names, *((points[part], owners[part]) for part in parts))

    def _lineage(self, model: Model, earlier: Known | None) -> Lineage:
        def named(prints: Integers, points: Floats | None) -> Integers:
            if points is None:
                return prints
            names = earlier.names(prints, points) if earlier else prints
            self._sketched.append((points, names))
            return names

        corrector, source, groups = model.corrector, model.provenance, model.support_groups
        given = NO_KEYS if groups is None else groups
        found = Lineage(
            origin=named(fingerprints(corrector.origin), sketches(corrector.origin)),
            examples=named(fingerprints(corrector.support), sketches(corrector.support)),
            mends=model.when_predicted is not None,
            close_groups=given,
            shaping_groups=given,
            grouped=() if groups is None else ("support",),
        )
        if source is None:
            return found
        legacy = named(source.fingerprints, source.sketches)
        answered = (np.array(prefix.groups, np.uint64) for prefix in source.prefixes)
        return found._replace(
            # A model may hold only the mean of its origin's rows.
            origin=np.concatenate([found.origin, legacy[source.roles == LegacyUse.ORIGIN]]),
            taught=named(source.taught_prints, source.taught_sketches),
            legacy=legacy,
            is_stored=source.stored,
            chose_theta=source.record.calibration is not None,
            close_groups=np.concatenate([given, *answered]),
            shaping_groups=np.concatenate([given, source.chose_groups]),
            theta_groups=source.calibrating_groups,
            grouped=(*found.grouped, *source.record.grouped),
        )


def _calibration(models: Sequence[Model]) -> Calibration | None:
    """The last patch's, if the stack is still the one that it was made for."""
    *earlier, last = models
    if (record := last.fit_record) is None or last.theta is None:
        return None
    floor = record.calibrated_theta
    unchanged = (
        last.score_digest == record.score_digest
        and last.theta >= (record.theta if floor is None else floor)  # a higher θ only retains more
        and tuple(model.digest for model in earlier) == record.after
    )
    return record.calibration if unchanged else None


def stored_ledger(
    earlier: Sequence[Model], rows: Floats, prints: Integers, groups: Integers | None
) -> Ledger:
    """For `fit`: what the rows that are to set a new θ did for the `earlier` patches."""
    memory = Memory(earlier, at_rank=False)
    ledger = Ledger(memory.lineages, len(rows), groups)
    if earlier and groups is not None:
        ledger.pick_from_groups(np.ones(len(rows), bool))
    if earlier:
        ledger.enter_legacy(memory.known.names(prints, sketches(rows)))
    return ledger


def enter_new(
    ledger: Ledger, memory: Memory, at: int, rows: Floats, classes: Integers
) -> dict[int, Grouping]:
    """For `check`: the held-out rows of patch `at`. Returns each class's groups, if it has any."""
    corrector, groupings = memory.models[at].corrector, {}
    names = memory.known.names(fingerprints(rows), sketches(rows))
    copies = np.zeros(len(rows), bool)
    if ledger.groups is not None:
        codes = np.unique(classes).tolist()
        groupings = {code: ledger.pick_from_groups(classes == code) for code in codes}
        names[copies_of(rows, corrector.support)] = memory.lineages[at].examples[0]
    # These rows are few, so copies that were coarsely rounded or rescaled can be looked for too.
    if (counted := ledger.counted).any():
        pair = rows[counted], np.concatenate([corrector.support, corrector.origin])
        copies[counted] = repeats_among(*pair)
        if corrector.space.ignores_length:
            copies[counted] |= repeats_among(*map(Space(Cosine()).embed, pair))
    ledger.enter_new(at, names, copies)
    return groupings


class LogRoles(NamedTuple):
    ledger: Ledger
    left_out: dict[str, int]
    doubts: dict[AuditDoubt, str]
    warnings: list[str]


def log_roles(
    log: Log, memory: Memory, made: Flags, changed: Flags, copies: Integers, prints: Integers | None
) -> LogRoles:
    """For `audit`. `copies` counts the rows by which each model knows a log that taught it."""
    doubts: dict[AuditDoubt, str] = {}
    count = len(memory.models)
    titles = [f"patch {at + 1}" if count > 1 else "the model" for at in range(count)]
    taught = [np.zeros(log.count, bool) for _ in titles]
    for model, lineage, title, part in zip(
        memory.models, memory.lineages, titles, taught, strict=True
    ):
        for prefix in model.prefixes:
            found, copies = np.split(copies, [len(prefix.copies)])
            part |= _taught_part(log, prefix, found, prints, title, doubts)
        if len(lineage.groups) and log.by_group is None:
            doubts["groups"] = (
                f"The rows that made {title} came in groups, and this log names none. Give "
                "--group-column, or --independent-rows if each of its rows is a draw of its own."
            )
    lineages = list(map(_by_places, memory.lineages))
    ledger = Ledger(lineages, log.count, log.by_group.hashed if log.by_group else None)
    drawn = log.tied.drawn() if log.tied is log.by_group else None
    warnings = [
        f"Most of this log comes from groups whose other rows helped to make {titles[at]}, so the "
        "audit is about those groups as they return, and not about new ones."
        for at in ledger.enter_log(taught, made, changed, drawn)
    ]
    if not ledger.counted.any():
        raise InputError(
            "All of this log helped to make the model, so no row is left to vouch for it. Give a "
            "fresh log" + (" of other groups." if log.columns.group else ".")
        )
    left_out = {"added_after_the_sheet": log.cells.count - log.count}
    left_out |= {why: int(np.count_nonzero(ledger.having(role))) for role, why in _LEFT_OUT.items()}
    return LogRoles(ledger, {why: rows for why, rows in left_out.items() if rows}, doubts, warnings)


def _by_places(lineage: Lineage) -> Lineage:
    """A log knows a group by its place in the order."""
    return lineage._replace(
        close_groups=group_places(lineage.close_groups),
        shaping_groups=group_places(lineage.shaping_groups),
        theta_groups=group_places(lineage.theta_groups),
    )


def _taught_part(
    log: Log,
    prefix: Prefix,
    copies: Integers,
    prints: Integers | None,
    title: str,
    doubts: dict[AuditDoubt, str],
) -> Flags:
    """The rows of this log that lie in the prefix. If they cannot be told, that is a doubt."""
    assert log.rows is not None
    order = _order_of(prefix, log, prints)
    if order and is_same_log(prefix.keys, prefix.sketches, log.rows, order):
        return order.through(prefix.last_key)
    if is_rearranged(prefix.copies, copies):
        raise InputError(
            f"These rows taught {title}, but stand in another order here, or were rounded, so they "
            f"cannot be left out. Give the log as `fit` had it (by {prefix.order}), with the same "
            "--id-column and --group-column, or give a fresh log."
        )
    if may_be_part(prefix.copies, copies):
        keys = np.array(prefix.keys, np.uint64)
        if not (order and order.name == prefix.order == "id") or order.at(keys).any():
            doubts["taught"] = (
                f"Rows of the log that taught {title} recur in this one, and cannot be left out. "
                "If this is a part of that log, give it whole, or give a fresh one. If it is "
                "fresh traffic that repeats itself, give --independent-rows."
            )
    return np.zeros(log.count, bool)


def _order_of(prefix: Prefix, log: Log, prints: Integers | None) -> Order | None:
    """This log in the order that the prefix is a start of, if it has the columns for that."""
    if prefix.order == "content":
        has_columns = set(prefix.columns) <= set(log.cells.names)
        order = log.by_content(prefix.columns, prints) if has_columns else None
    else:
        order = {"group": log.by_group, "id": log.by_row}.get(prefix.order, Order(log.count))
    return order and order.salted(prefix.salt)
