"""From examples and legacy rows to a model: the split, the space, θ, and the record of it all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.labels import has_label
from certify.files.copies import sketches
from certify.files.fingerprints import fingerprints
from certify.files.opening import open_rows
from certify.files.rows import Rows
from certify.files.values import as_labels
from certify.models.model import ORIGIN_CLASSES, ORIGIN_ROWS, Model, load, mean_row, spelled
from certify.models.provenance import Provenance, Role
from certify.models.space_keys import space_of
from certify.record.fit import FitRecord, Taught
from certify.scoring.maps import MAPS
from certify.scoring.space import Affine
from certify.training import error_patch, new_class
from certify.training.aims import Aims, Threshold
from certify.training.doubts import mismatches
from certify.training.naming import known_class_warnings
from certify.training.space import Learned, SpaceOptions, learn_space
from certify.training.split import Needs, Part, Split, compact, split_legacy, too_few_groups
from certify.training.teaching import Lesson, require_apart

_NO_ORIGIN = (
    "Calibration takes nearly all the legacy rows, so the origin stays at zero. "
    "More rows would probably raise recall."
)
_NO_FREE_GROUPS = (
    "Nearly every legacy group calibrates θ or has held-out new rows, so the origin stays at zero. "
    "More groups would probably raise recall."
)
_NO_GAIN = (
    "No θ is expected to fix more rows than it breaks at this prevalence. Give more examples, or "
    "--prevalence if the class is more common."
)
_ORIGIN_PER_REJECTED, _FEWEST_WITH_REJECTED = 2, 20
_FEWEST_TO_HALVE = 20  # rows of the confused class, to both shape a space and place θ
_DOUBTED_ROWS = 4_096


def train(
    keys: dict[str, Any],
    traffic: Rows,
    earlier: Sequence[Model],
    options: SpaceOptions,
    aims: Aims,
    lesson: Lesson | None = None,
) -> Model:
    """`keys` are those of the model that do not depend on the legacy rows or on the log."""
    confused = keys.get("when_predicted")
    taught = _joined(lesson.groups if lesson else None)
    chose = _joined(keys.get("support_groups"), taught)
    needs = Needs(aims.retention, aims.eta, aims.seed, options.learns_from_rows, confused)
    needs = needs._replace(support_groups=keys.get("support_groups"), taught_groups=taught)
    if unproved := too_few_groups(traffic, needs):
        traffic = replace(traffic, groups=None)
    split = split_legacy(traffic, needs._replace(new_groups=keys.get("new_groups")))
    rejected = keys["support"][:0]
    groups = {
        "support": needs.support_groups,
        "legacy": traffic.groups,
        "log": lesson and lesson.groups,
    }
    grouped = tuple(role for role, own in groups.items() if own is not None)
    if lesson is not None and len(lesson.rows):
        require_apart(lesson, traffic)
        keys, rejected = _taught(keys, lesson), lesson.rejected
    learned, split = _learn(keys, split, rejected, options, aims)
    keys = keys | learned.arrays | _origin_keys(learned, split, rejected, keys["support"].shape[1])
    model = load(keys, custom=learned.custom)

    place_theta = new_class.place_theta if confused is None else error_patch.place_theta
    threshold = place_theta(model, split, earlier, aims, lesson)
    if unproved:
        threshold = threshold._replace(calibration=None)
        split = split._replace(vouches=False)
    record = _record(model, learned, threshold, aims, lesson, traffic, split, grouped)
    provenance = _provenance(record, split, chose, lesson)
    no_origin = _NO_ORIGIN if traffic.groups is None else _NO_FREE_GROUPS
    notes = [
        *([no_origin] if learned.origin and not len(model.corrector.origin) else []),
        *(known_class_warnings(model.classes, traffic) if confused is None else []),
        *([unproved] if unproved else []),
        *_doubts(model, split, lesson),
        *learned.warnings,
        *threshold.warnings,
        *([_NO_GAIN] if threshold.expected and threshold.expected.gain <= 0 else []),
        *(lesson.notes if lesson else ()),
    ]
    is_second = record.taught is not None or traffic.groups is not None
    arrays = {"format": 1, **model.arrays, "theta": record.theta, **provenance.arrays()}
    return replace(
        model,
        theta=record.theta,
        legacy=_as_evidence(split.stored) if split.vouches else None,
        arrays=arrays | ({"format": max(2, arrays["format"])} if is_second else {}),
        notes=tuple(notes),
    )


def _taught(keys: dict[str, Any], lesson: Lesson) -> dict[str, Any]:
    """The confirmed rows join the examples. The record keeps the groups of both."""
    keys = {key: value for key, value in keys.items() if key != "support_groups"}
    keys["support"] = np.concatenate([keys["support"], lesson.confirmed])
    if "support_labels" in keys:
        keys["support_labels"] = np.array([*keys["support_labels"], *lesson.classes])
    return keys


def _learn(
    keys: dict[str, Any], split: Split, rejected: Floats, options: SpaceOptions, aims: Aims
) -> tuple[Learned, Split]:
    """The space, from the rows set aside; and the split with the origin that suits it."""
    aside, usable = split.aside, np.ones(len(split.aside), bool)
    scant = "when_predicted" in keys and len(split.origin) < _FEWEST_TO_HALVE
    if scant and options.kernel_name == "auto" and options.map_name not in MAPS:
        options = replace(options, kernel="linear")
    rivalled = options.kernel_name in ("auto", "rivals", "contrast")
    if rivalled and "when_predicted" in keys:
        assert aside.labels is not None
        # The target is no rival, and half of the confused class is left to place θ.
        usable = ~has_label(aside.labels, keys["target"])
        usable[split.origin[::2]] = False
    order = np.random.default_rng(aims.seed).permutation(np.flatnonzero(usable))
    reference, support = aside.select(order), keys["support"]
    labels = keys.get("support_labels")
    learned = learn_space(
        options,
        support,
        None if labels is None else as_labels(labels, "support_labels").codes,
        reference.rows,
        reference.labels.codes if reference.labels else None,
        aside.rows[np.sort(split.origin)],
        aims.retention,
        aims.seed,
        label_names=reference.labels.names if reference.labels else (),
        counter=rejected,
    )
    origin = split.origin
    if not learned.origin:
        origin = origin[::2] if "when_predicted" in keys else origin[:0]
    elif len(rejected) and "when_predicted" not in keys:
        # Counter-examples join the origin, where a thousand other rows would drown them.
        origin = origin[: max(_FEWEST_WITH_REJECTED, _ORIGIN_PER_REJECTED * len(rejected))]
    return learned, split._replace(origin=origin)


def _origin_keys(learned: Learned, split: Split, rejected: Floats, width: int) -> dict[str, Any]:
    origin = split.aside.select(np.sort(split.origin))
    if not learned.origin or not len(rows := np.concatenate([origin.rows, rejected])):
        return {}
    labels = None if origin.labels is None or len(rejected) else spelled(origin.labels)
    space = space_of(learned.arrays, width, learned.custom)
    found = {"origin": rows, "origin_labels": labels}
    if space.explicit and all(isinstance(step, Affine) for step in space.pipeline):
        # The mean of φ is then φ of the mean, so the rows can be left out when the model ships.
        found = {"origin": mean_row(rows), ORIGIN_ROWS: rows, ORIGIN_CLASSES: labels}
    return {key: value for key, value in found.items() if value is not None}


def _record(
    model: Model,
    learned: Learned,
    threshold: Threshold,
    aims: Aims,
    lesson: Lesson | None,
    traffic: Rows,
    split: Split,
    grouped: tuple[str, ...],
) -> FitRecord:
    taught, kept = None, compact(split.stored.labels)
    if lesson is not None and len(lesson.rows):
        taught = Taught(confirmed=len(lesson.confirmed), rejected=len(lesson.rejected))
    unstored = set(traffic.labels.names) - set(kept.names) if traffic.labels and kept else ()
    return FitRecord(
        **{key: value for key, value in threshold._asdict().items() if key != "warnings"},
        score_digest=model.score_digest,
        retention=aims.retention,
        confidence=aims.confidence,
        seed=aims.seed,
        recheck_rows=aims.recheck_rows,
        space_saw_support=learned.saw_support,
        space_saw_legacy=learned.saw_legacy,
        candidates=learned.candidates,
        taught=taught,
        legacy_rows=traffic.count,
        unstored_classes=tuple(sorted(unstored)),
        grouped=grouped,
        giving_groups=len(split.against),
    )


def _provenance(
    record: FitRecord, split: Split, chose: Integers, lesson: Lesson | None
) -> Provenance:
    aside, stored = split.aside, split.stored
    roles = np.repeat([Role.SPACE, Role.STORED], [len(aside), len(stored)]).astype(np.int8)
    roles[split.origin] = Role.ORIGIN
    if not split.vouches:
        roles[len(aside) :] = Role.SPACE
    order = np.argsort(indices := np.concatenate([aside.indices, stored.indices]))
    taught = lesson.rows if lesson else aside.rows[:0]
    return Provenance(
        record,
        indices[order],
        _joined(aside.prints, stored.prints)[order],
        roles[order],
        sketches=np.concatenate([sketches(aside.rows), sketches(stored.rows)])[order],
        prefixes=lesson.prefixes if lesson else (),
        taught_sketches=sketches(taught),
        taught_prints=fingerprints(taught),
        chose_groups=np.unique(_joined(chose, aside.groups)),
        calibrating_groups=np.unique(_joined(stored.groups if record.calibration else None)),
    )


def _as_evidence(stored: Part) -> Rows | None:
    if not len(stored):
        return None
    rows = open_rows(stored.rows, "legacy", groups=stored.groups)
    return replace(rows, labels=compact(stored.labels), predictions=compact(stored.predictions))


def _doubts(model: Model, split: Split, lesson: Lesson | None) -> list[str]:
    legacy = split.stored if len(split.stored) else split.aside
    samples = {"support": model.corrector.support, "legacy": legacy.rows[:_DOUBTED_ROWS]}
    if model.new is not None:
        samples["new"] = model.new.take(np.arange(min(model.new.count, _DOUBTED_ROWS)))
    if lesson is not None:
        samples["log"] = np.concatenate([lesson.rows, lesson.sample[:_DOUBTED_ROWS]])
    return list(mismatches(model.corrector, samples).values())


def _joined(*keys: Integers | None) -> Integers:
    return np.concatenate([np.empty(0, np.uint64), *(part for part in keys if part is not None)])
