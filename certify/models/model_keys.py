"""Reading a model from model.npz or from arrays. The keys are listed in docs/formats.md."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError, require_probability
from certify.base.labels import Labels
from certify.files.archive import Archive
from certify.files.values import as_integer, as_number, as_rows
from certify.models import provenance, space_keys
from certify.models.about import ABOUT, read_about
from certify.models.fields import Fields
from certify.models.model import ORIGIN_CLASSES, ORIGIN_ROWS, Model
from certify.record.paper import Declared, DeclaredSet
from certify.record.parts import Reading
from certify.scoring.corrector import Corrector
from certify.scoring.space import Affine, Space

FORMAT = 2  # the latest; a model is written in the earliest that serves
REQUIREMENTS = ("min_recall", "min_retention", "min_class_retention")
_DECLARED = ("C", "alpha", "A", "r")
_EVIDENCE = (
    *("legacy", "legacy_labels", "legacy_predictions", "legacy_groups"),
    *("new", "new_labels", "new_groups"),
)
_OWN = (
    *("format", "support", "support_labels", "origin", "origin_labels", "theta"),
    *("when_predicted", "target", "feature_names", "support_groups", ORIGIN_ROWS, ORIGIN_CLASSES),
    *(f"{name}_{side}" for side in "XY" for name in _DECLARED),
    *("b_X", "reading", *REQUIREMENTS, *ABOUT, *provenance.KEYS),
)
KEYS = (*_OWN, *space_keys.KEYS, *_EVIDENCE)

ModelSource = Model | str | os.PathLike[str] | Mapping[str, Any]


def load(source: ModelSource, *, custom: Any = None) -> Model:
    """Read a model from the path of a model.npz, or from a mapping with the same keys.

    `custom` supplies the Python callable of a model that was fitted with one.

    >>> model = load({"support": [[3, 4]], "kernel": "linear", "theta": 2})
    >>> model.fires([[5, 0], [0, 1]])
    array([ True, False])
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, Mapping):
        return _read(Fields(source, KEYS), None, custom)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a model. Give a model.npz's path.")
    return _read(Fields(Archive(source), KEYS), Path(source).name, custom)


def _read(fields: Fields, name: str | None, custom: Any) -> Model:
    version = as_integer(fields.array("format"), "format") if "format" in fields else 1
    if not 1 <= version <= FORMAT:
        raise InputError(
            f"`format` is {version}, and this release reads formats 1 to {FORMAT}. Upgrade certify."
        )
    support = _rows(fields, "support", None, limits.SUPPORT_ROWS)
    if support is None:
        raise InputError("The model has no `support`. Save the examples under that key, k × n.")
    width = support.shape[1]
    limits.require_at_most("The width of `support`", width, limits.FEATURES, "Use fewer features.")
    source = provenance.read_provenance(fields)
    origin, origin_labels, centre = _origin(fields, width, source)
    labels = fields.labels("support_labels", len(support))
    classes = () if labels is None else labels.names
    limits.require_at_most(
        "The number of new classes", len(classes), limits.NEW_CLASSES, "Split them over models."
    )
    columns = fields.labels("feature_names", width)
    when_predicted, target = _error_patch(fields, classes)
    space = space_keys.read_space(fields, width, custom)
    arrays = {key: fields.array(key) for key in _OWN if key in fields} | dict(space.arrays)
    if space.format > 1 or any(f"{role}_groups" in fields for role in ("support", "legacy", "new")):
        arrays["format"] = 2  # so that a release that would ignore them refuses the file
    return Model(
        theta=fields.number("theta"),
        classes=classes,
        feature_names=() if columns is None else tuple(columns.names[c] for c in columns.codes),
        origin_labels=origin_labels,
        when_predicted=when_predicted,
        target=target,
        legacy=fields.sample("legacy", width),
        new=fields.sample("new", width),
        declared=_declared(fields, has_origin=origin is not None or _is_shifted(space)),
        requirements={key: _requirement(fields, key) for key in REQUIREMENTS if key in fields},
        about=read_about({key: fields.array(key) for key in ABOUT if key in fields}),
        provenance=source,
        arrays=arrays,
        corrector=Corrector(space, support, origin, labels.codes if labels else None, centre),
        support_groups=fields.groups("support_groups", len(support)),
        name=name,
        warnings=tuple(fields.warnings),
    )


def _rows(fields: Fields, key: str, width: int | None, limit: int) -> Floats | None:
    if key not in fields:
        return None
    rows = as_rows(fields.array(key), key, width)
    if not len(rows) and key == "support":
        raise InputError("`support` has no rows. Save at least one example of the new class.")
    limits.require_at_most(f"The number of `{key}` rows", len(rows), limit, "Keep a random subset.")
    return rows if len(rows) else None


def _origin(
    fields: Fields, width: int, source: provenance.Provenance | None
) -> tuple[Floats | None, Labels | None, Floats | None]:
    """The origin's rows, their labels, and the mean that stands for them if `fit` stored one."""
    origin = _rows(fields, "origin", width, limits.ORIGIN_ROWS)
    if origin is None:
        return None, None, None
    rows = _rows(fields, ORIGIN_ROWS, width, limits.ORIGIN_ROWS)
    if rows is not None and np.array_equal(mean_row(rows), origin):
        return rows, fields.labels(ORIGIN_CLASSES, len(rows)), origin
    if rows is not None:
        fields.warnings.append(f"`origin` is not the mean of `{ORIGIN_ROWS}`, which is ignored.")
    is_mean = len(origin) == 1 and source is not None and source.in_origin > 1
    return origin, fields.labels("origin_labels", len(origin)), origin if is_mean else None


def mean_row(rows: Floats) -> Floats:
    """Their mean as 1 × n, added up in order so that it is the same on every machine."""
    return sum(rows.astype(np.float64) / len(rows), np.zeros((1, rows.shape[1])))


def _requirement(fields: Fields, key: str) -> float:
    value = as_number(fields.array(key), key, as_typed=True)
    return require_probability(f"`{key}`", value, zero=True)


def _error_patch(fields: Fields, classes: tuple[str, ...]) -> tuple[str | None, str | None]:
    confused, target = fields.labels("when_predicted", 1), fields.labels("target", 1)
    if confused is None and target is None:
        return None, None
    if confused is None or target is None or confused.names == target.names or len(classes) > 1:
        raise InputError(
            "An error patch needs `when_predicted` (the label that the classifier wrongly gives), "
            "a different `target` (the right label), and a support of that one class."
        )
    return confused.names[0], target.names[0]


def _is_shifted(space: Space) -> bool:
    """Whitening and scaling move the origin to a sample's mean, as `origin` rows do."""
    return any(isinstance(step, Affine) and step.shift.any() for step in space.steps)


def _declared(fields: Fields, *, has_origin: bool) -> Declared:
    legacy, offset = _declared_set(fields, "X"), fields.positive("b_X", zero=True)
    if legacy and has_origin and offset is None:
        raise InputError(
            "The model has `origin` (or a shift) and declares C_X, alpha_X, A_X and r_X, but not "
            "`b_X`. Declare how far the legacy centre can be from that origin."
        )
    reading = cast(Reading, fields.choice("reading", ("volume", "mass")) or "volume")
    return Declared(legacy, _declared_set(fields, "Y"), offset or 0.0, reading)


def _declared_set(fields: Fields, side: str) -> DeclaredSet | None:
    values = {f"{name}_{side}": fields.positive(f"{name}_{side}") for name in _DECLARED}
    given = [value for value in values.values() if value is not None]
    if not given:
        return None
    if missing := [f"`{key}`" for key, value in values.items() if value is None]:
        raise InputError(
            f"The declared parameters lack {', '.join(missing)}. "
            f"Give all of {', '.join(values)}, or none."
        )
    declared = DeclaredSet(*given)
    if declared.C * declared.A < 1:
        raise InputError(
            f"`C_{side}` × `A_{side}` is {declared.C * declared.A:g}, and no distribution has it "
            "below 1. Declare larger values."
        )
    return declared
