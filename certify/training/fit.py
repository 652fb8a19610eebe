"""From examples and legacy rows to a model: its labels, the split, the space, θ and the record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats, Integers, has_label
from certify.base.errors import InputError
from certify.files.classes import plain_form, require_same_classes
from certify.files.copies import fingerprints, sketches
from certify.files.opening import open_rows
from certify.files.rows import Rows
from certify.files.values import as_labels
from certify.models.model import ORIGIN_CLASSES, ORIGIN_ROWS, Model, load, mean_row, spelled
from certify.models.provenance import LegacyUse, Provenance
from certify.models.space_keys import space_of
from certify.record.fit import FitRecord
from certify.scoring.maps import MAPS
from certify.scoring.space import Affine, Space
from certify.training.calibrate import Aims
from certify.training.doubts import mismatches
from certify.training.lesson import Lesson
from certify.training.space import Learned, SpaceOptions, learn_space
from certify.training.split import LegacyPart, Needs, Split, compact, split_legacy, too_few_groups
from certify.training.teaching import Weighed, weigh
from certify.training.threshold import Placing

_FEWEST_TO_HALVE = 20  # rows of the confused class, to both shape a space and place θ
_DOUBTED_ROWS = 4_096


class _Ground(NamedTuple):
    """What no answer changes, so that one serves every round of teaching."""

    split: Split
    learned: Learned
    space: Space
    notes: list[str]


@dataclass
class Trainer:
    """`keys` are those of the model that depend neither on the legacy rows nor on the log.

    `picked` says that the examples were picked from a log, and so are no random draws.
    """

    keys: dict[str, Any]
    traffic: Rows
    earlier: Sequence[Model]
    options: SpaceOptions
    aims: Aims
    picked: bool = False
    weighed: Weighed | None = None  # of the last model
    _kept: tuple[object, _Ground] | None = None

    def train(self, lesson: Lesson | None = None) -> Model:
        keys, taught = self.keys, lesson is not None and len(lesson.rows) > 0
        groups = _joined(lesson.groups if lesson else None)
        if self._kept is None or self._kept[0] != (taught, groups.tobytes()):
            self._kept = (taught, groups.tobytes()), self._ground(taught, groups)
        split, learned, space, notes = self._kept[1]
        weighed, rows = None, keys["support"][:0]
        if lesson is not None and learned.centres is not None:
            guess = "when_predicted" not in keys  # errors are too rare among their neighbours
            weighed = weigh(
                space, keys["support"], self._codes, lesson, learned.centres, guess=guess
            )
            anchors, rows = np.concatenate([weighed.taught, weighed.centres]), weighed.taught
            keys = keys | {"taught_rows": anchors, "taught_weights": weighed.weights}
        elif learned.origin:
            keys = keys | _origin_keys(space, split)
        self.weighed, model = weighed, load(keys | learned.arrays, custom=learned.custom)

        placing = Placing(model, split, self.earlier, self.aims, lesson, weighed)
        found: dict[str, Any] = {"theta": placing.place(), "calibration": None}
        split = placing.split
        found |= placing.found | ({} if split.vouches else {"calibration": None})
        found["taught"] = weighed and weighed.record
        record = self._record(model, learned, split, lesson, found)
        chose = _joined(keys.get("support_groups"), groups)
        provenance = _provenance(record, split, chose, rows, lesson)
        arrays = {"format": 1, **model.arrays, "theta": record.theta, **provenance.arrays()}
        if "legacy" in record.grouped:
            arrays["format"] = max(arrays["format"], 2)
        notes = [*notes, *_doubts(model, split, lesson), *placing.warnings]
        if model.when_predicted is None:
            notes += _known_class_warnings(model.classes, self.traffic)
        return replace(
            model,
            theta=record.theta,
            legacy=_as_evidence(split.stored) if split.vouches else None,
            arrays=arrays,
            notes=(*notes, *(lesson.notes if lesson else ())),
        )

    @property
    def _codes(self) -> Integers:
        labels, count = self.keys.get("support_labels"), len(self.keys["support"])
        return np.zeros(count, np.int32) if labels is None else as_labels(labels, "labels").codes

    def _ground(self, taught: bool, taught_groups: Integers) -> _Ground:
        keys, traffic = self.keys, self.traffic
        needs = Needs(
            self.aims.retention,
            self.aims.eta,
            self.aims.seed,
            taught or self.options.learns_from_rows,
            keys.get("when_predicted"),
            keys.get("support_groups"),
            taught_groups,
            keys.get("new_groups"),
        )
        unproved = too_few_groups(traffic, needs)
        split = split_legacy(replace(traffic, groups=None) if unproved else traffic, needs)
        learned = self._learn(split, taught)
        notes, origin = [*filter(None, [unproved]), *learned.warnings], split.origin
        if not learned.origin:
            origin = origin[::2] if needs.when_predicted else origin[:0]
        elif not len(origin):
            unit = "rows" if split.stored.groups is None else "groups"
            notes.append(
                f"Proving the retention takes nearly all the legacy {unit}, so the origin stays at "
                f"zero. More {unit} would probably raise recall."
            )
        space = space_of(learned.arrays, keys["support"].shape[1], learned.custom)
        return _Ground(split._replace(origin=origin, vouches=not unproved), learned, space, notes)

    def _learn(self, split: Split, taught: bool) -> Learned:
        """The space, from the rows set aside."""
        aside, options, confused = split.aside, self.options, self.keys.get("when_predicted")
        scant = confused and len(split.origin) < _FEWEST_TO_HALVE
        if scant and options.kernel_name == "auto" and options.map_name not in MAPS:
            options = replace(options, kernel="linear")
        usable = np.ones(len(aside), bool)
        if confused and (taught or options.kernel_name in ("auto", "rivals", "contrast")):
            assert aside.labels is not None
            # The target is no rival, and half of the confused class is left to place θ.
            usable = ~has_label(aside.labels, self.keys["target"])
            usable[split.origin[::2]] = False
        rng = np.random.default_rng(self.aims.seed)
        reference = aside.select(rng.permutation(np.flatnonzero(usable)))
        return learn_space(
            options,
            self.keys["support"],
            self._codes,
            reference.rows,
            reference.labels.codes if reference.labels else None,
            aside.rows[np.sort(split.origin)],
            self.aims.retention,
            self.aims.seed,
            label_names=reference.labels.names if reference.labels else (),
            taught=taught,
        )

    def _record(
        self,
        model: Model,
        learned: Learned,
        split: Split,
        lesson: Lesson | None,
        found: dict[str, Any],
    ) -> FitRecord:
        labels, kept = self.traffic.labels, compact(split.stored.labels)
        groups = {
            "support": self.keys.get("support_groups"),
            "legacy": self.traffic.groups,
            "log": lesson and lesson.groups,
        }
        return FitRecord(
            **found,
            score_digest=model.score_digest,
            retention=self.aims.retention,
            confidence=self.aims.confidence,
            seed=self.aims.seed,
            recheck_rows=self.aims.recheck_rows,
            space_saw_support=learned.saw_support,
            space_saw_legacy=learned.saw_legacy,
            candidates=learned.candidates,
            picked=self.picked,
            legacy_rows=self.traffic.count,
            unstored_classes=tuple(sorted({*labels.names} - {*kept.names}))
            if labels and kept
            else (),
            grouped=tuple(role for role, own in groups.items() if own is not None),
            giving_groups=len(split.against),
        )


def _origin_keys(space: Space, split: Split) -> dict[str, Any]:
    if not len(origin := split.aside.select(np.sort(split.origin))):
        return {}
    labels = None if origin.labels is None else spelled(origin.labels)
    found = {"origin": origin.rows, "origin_labels": labels}
    if space.explicit and all(isinstance(step, Affine) for step in space.pipeline):
        # The mean of φ is then φ of the mean, so the rows can be left out when the model ships.
        found = {"origin": mean_row(origin.rows), ORIGIN_ROWS: origin.rows, ORIGIN_CLASSES: labels}
    return {key: value for key, value in found.items() if value is not None}


def _provenance(
    record: FitRecord, split: Split, chose: Integers, taught: Floats, lesson: Lesson | None
) -> Provenance:
    aside, stored = split.aside, split.stored
    roles = [LegacyUse.SPACE, LegacyUse.STORED if split.vouches else LegacyUse.SPACE]
    each = np.repeat(roles, [len(aside), len(stored)]).astype(np.int8)
    each[split.origin] = LegacyUse.ORIGIN
    order = np.argsort(indices := np.concatenate([aside.indices, stored.indices]))
    return Provenance(
        record,
        indices[order],
        _joined(aside.prints, stored.prints)[order],
        each[order],
        sketches=np.concatenate([sketches(aside.rows), sketches(stored.rows)])[order],
        prefixes=lesson.prefixes if lesson else (),
        taught_sketches=sketches(taught),
        taught_prints=fingerprints(taught),
        chose_groups=np.unique(_joined(chose, aside.groups)),
        calibrating_groups=np.unique(_joined(stored.groups if record.calibration else None)),
    )


def _as_evidence(stored: LegacyPart) -> Rows | None:
    if not len(stored):
        return None
    rows = open_rows(stored.rows, "legacy", groups=stored.groups)
    return replace(rows, labels=compact(stored.labels), predictions=compact(stored.predictions))


def _doubts(model: Model, split: Split, lesson: Lesson | None) -> list[str]:
    if model.shares_encoder():  # a log of other rows is left to the audit
        return []
    legacy = split.stored if len(split.stored) else split.aside
    samples = {"support": model.corrector.support, "legacy": legacy.rows[:_DOUBTED_ROWS]}
    if model.new is not None:
        samples["new"] = model.new.take(np.arange(min(model.new.count, _DOUBTED_ROWS)))
    if lesson is not None:
        samples["log"] = np.concatenate([lesson.rows, lesson.sample[:_DOUBTED_ROWS]])
    return list(mismatches(model.corrector, samples).values())


def _joined(*keys: Integers | None) -> Integers:
    return np.concatenate([np.empty(0, np.uint64), *(part for part in keys if part is not None)])


def naming_keys(
    when_predicted: Any, target: Any, examples: Rows, traffic: Rows, declared: tuple[str, ...] = ()
) -> dict[str, Any]:
    """The model's keys for them. A new class's name is stored as its examples' label."""
    confused, name = _text(when_predicted, "--when-predicted"), _text(target, "--target")
    own = examples.labels.names if examples.labels else ()
    if name is None and confused is not None and len(own) == 1:
        name = own[0]
    if name is not None and own not in ((), (name,)):
        raise InputError(
            f"The support's labels are not all {name!r}, the --target. Give only rows of that "
            "class, with their true labels or none; for several new classes, leave --target out."
        )
    if confused is None:
        return {} if name is None else {"support_labels": np.full(examples.count, name)}
    if name is None:
        raise InputError(
            "An error patch needs both --when-predicted (the label that the classifier wrongly "
            "gives) and --target (the right one)."
        )
    _require_known(confused, name, traffic)
    require_same_classes(traffic.labels, traffic.predictions, (confused, name), declared)
    return {"when_predicted": confused, "target": name}


def _known_class_warnings(classes: tuple[str, ...], traffic: Rows) -> list[str]:
    return [
        f"Some legacy rows are labelled {name!r}, which is to be a new class, and they will count "
        "against the patch. Remove them; to mend errors on a known class, use "
        "`certify fit --when-predicted`."
        for name in classes
        if traffic.labels and plain_form(name) in map(plain_form, traffic.labels.names)
    ]


def _text(label: Any, flag: str) -> str | None:
    if isinstance(label, str) and not label.strip():
        raise InputError(f"{flag} is empty. Give a class's name, or leave the flag out.")
    return None if label is None else as_labels(label, flag, 1).names[0]


def _require_known(confused: str, target: str, traffic: Rows) -> None:
    if traffic.labels is None:
        raise InputError(
            "An error patch learns from the rows that truly have the confused label. Give each "
            "legacy row's class (--legacy-labels); for `check`, --legacy-predictions too."
        )
    if confused == target:
        raise InputError(
            f"--when-predicted and --target are both {target!r}, so the patch would change "
            "nothing. Give the classifier's wrong label, and then the right one."
        )
    for flag, name, column in (
        ("--when-predicted", confused, traffic.predictions or traffic.labels),
        ("--target", target, traffic.labels),
    ):
        if name not in column.names:
            kind = "label" if column is traffic.labels else "prediction"
            raise InputError(
                f"{flag} is {name!r}, which is no legacy row's {kind}. "
                f"Spell it as the rows do, such as {column.names[0]!r}."
            )
