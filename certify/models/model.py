"""A corrector as it ships, with the evidence and requirements that travel with it.

docs/formats.md lists the keys that users write. What serving does not need is imported late.
"""

import datetime
import hashlib
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from warnings import warn

import numpy as np
from numpy.lib import format as npy
from numpy.typing import ArrayLike

from certify.base import limits
from certify.base.arrays import Flags, Floats, Integers, Labels
from certify.base.errors import InputError, require_probability
from certify.base.workers import Workers
from certify.files.atomic import replacing
from certify.files.columns import Columns
from certify.files.keys import as_keys
from certify.files.opening import Archive, embedded_like, open_rows, require_column_order
from certify.files.rows import Rows
from certify.files.values import (
    as_integer,
    as_labels,
    as_messages,
    as_number,
    as_rows,
    as_text,
    column_names,
    is_frame,
)
from certify.migrations import rebuilt_model, restore_model
from certify.models.provenance import (
    DECLARED_KEYS,
    FIT_KEYS,
    SKETCHES,
    LegacyUse,
    Provenance,
    read_declared,
    read_provenance,
)
from certify.models.space_keys import read_space, space_keys
from certify.scoring.corrector import Corrector, TaughtWeights
from certify.scoring.decider import Batch, Patch
from certify.scoring.fields import Fields

if TYPE_CHECKING:
    from certify.files.encoder import Encoder
    from certify.record.audit import Prefix
    from certify.record.fit import FitRecord
    from certify.record.paper import Declared

FORMAT = 3  # the latest; a model is written in the earliest that serves
# The first format of each key that an earlier reader would ignore to its harm.
_SINCE = {
    "rival_centres": 2,
    "support_groups": 2,
    "legacy_groups": 2,
    "new_groups": 2,
    "taught_weights": 3,
}
ABOUT = ("data_date", "encoder", "classifier")  # what the user says of the data
REQUIREMENTS = ("min_recall", "min_retention", "min_class_retention")
ORIGIN_ROWS, ORIGIN_CLASSES = "fit_origin", "fit_origin_classes"  # where `origin` is their mean
_FIT_EVIDENCE = (ORIGIN_ROWS, ORIGIN_CLASSES, SKETCHES)
_TAUGHT = ("taught_rows", "taught_weights")
_ENCODER, _TEXTS = "encoder_record", "support_texts"  # the latter holds digests, and no text
_ONLY = "encoder_made_all"  # of the rows that `fit` was given
_OWN = (
    *("format", "support", "support_labels", "origin", "origin_labels", "theta"),
    *("when_predicted", "target", "feature_names", "support_groups", ORIGIN_ROWS, ORIGIN_CLASSES),
    *(*_TAUGHT, *DECLARED_KEYS, *REQUIREMENTS, *ABOUT, *FIT_KEYS, _ENCODER, _TEXTS, _ONLY),
)
_EVIDENCE = (
    *("legacy", "legacy_labels", "legacy_predictions", "legacy_groups"),
    *("new", "new_labels", "new_groups"),
)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `load` and `fit` return. Its methods, `theta` and `classes` are public."""

    arrays: Mapping[str, Any]  # every key but the evidence rows; the properties are read from it
    corrector: Corrector
    theta: float | None
    origin_labels: Labels | None
    legacy: Rows | None
    new: Rows | None
    name: str | None = None
    warnings: tuple[str, ...] = ()  # about the file
    notes: tuple[str, ...] = ()  # from `fit`; they are not saved

    def __repr__(self) -> str:
        kernel, corrector = self.corrector.space.kernel.name, self.corrector
        return f"<Model: {kernel}, {corrector.shots} × {corrector.width}, theta={self.theta}>"

    def score(self, X: ArrayLike) -> Floats:
        """⟨w, φ(x) − o⟩/D for each row or text of X; the highest, with several new classes."""
        return self.corrector.score(self._rows(X))

    def fires(self, X: ArrayLike, predictions: ArrayLike | None = None) -> Flags:
        """Whether score(x) ≥ theta, for each row of X.

        An error patch also needs the frozen classifier's `predictions`, and fires only where
        they are its `when_predicted` label.
        """
        return self.winners(X, predictions) >= 0

    def winners(self, X: ArrayLike, predictions: ArrayLike | None = None) -> Integers:
        """For each row, the index in `classes` of the highest score, or −1 where none fires."""
        decider, rows = self.decider, self._rows(X)
        if predictions is None or self.when_predicted is None:
            return decider.serve(Batch(rows))
        return decider.serve(Batch(rows, as_labels(predictions, "predictions", len(rows))))

    @property
    def decider(self) -> Patch:
        if self.theta is None:
            raise InputError(
                "The model has no `theta`, so nothing is deployed. Calibrate one with "
                "`certify fit`, or save one in the file."
            )
        return self.decider_at(self.theta)

    def decider_at(self, theta: float) -> Patch:
        return Patch(self.corrector, theta, self.outputs, self.when_predicted)

    def _rows(self, X: Any) -> Floats:
        messages = as_messages([X] if isinstance(X, str) else X)
        if messages or (self.encoder and is_frame(X)):
            table, width = {"text": messages} if messages else X, self.corrector.width
            return open_rows(table, "log", width=width, columns=columns_for([self])).load()
        if names := column_names(X):
            require_column_order(names, "X", self.feature_names, "the model")
        return as_rows(X, "X", self.corrector.width)

    def save(self, path: str | os.PathLike[str], *, evidence: bool = True) -> None:
        """Write model.npz atomically.

        Without `evidence` it keeps only the rows that the corrector's digest covers, and a
        warning says which those are.
        """
        arrays = {k: v for k, v in self.arrays.items() if evidence or k not in _FIT_EVIDENCE}
        with replacing(path) as file:
            _write(file, arrays, self._samples if evidence else {})
        if not evidence:
            from certify.models.held_rows import rows_in_model_file

            warn(rows_in_model_file(self.corrector, self.origin_labels is not None), stacklevel=2)

    @property
    def _samples(self) -> dict[str, Rows]:
        return {key: rows for key, rows in (("legacy", self.legacy), ("new", self.new)) if rows}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds model.npz, and so does not depend on any class inside."""
        try:
            _write(file := io.BytesIO(), self.arrays, self._samples)
        except InputError as error:  # its file has gone since it was loaded
            warn(f"The model is pickled without its `legacy` and `new` rows. {error}", stacklevel=2)
            _write(file := io.BytesIO(), self.arrays, {})
        about = {"name": self.name, "warnings": self.warnings, "notes": self.notes}
        return restore_model, (file.getvalue(), self.corrector.space.custom, about)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(rebuilt_model(state)))  # only an old pickle has a state

    @cached_property
    def _fields(self) -> Fields:
        return Fields(self.arrays, self.arrays)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The new classes' names; empty if the support has no labels."""
        return labels.names if (labels := self._fields.labels("support_labels")) else ()

    @cached_property
    def when_predicted(self) -> str | None:
        """The condition of an error patch: the answer that it mends."""
        return label.names[0] if (label := self._fields.labels("when_predicted", 1)) else None

    @cached_property
    def target(self) -> str | None:
        return label.names[0] if (label := self._fields.labels("target", 1)) else None

    @property
    def outputs(self) -> tuple[str, ...]:
        """The answer of each class of the corrector. A new class without a name is ""."""
        return (self.target,) if self.target else self.classes or ("",)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The columns of the tables that it was fitted on."""
        columns = self._fields.labels("feature_names", self.corrector.width)
        return () if columns is None else tuple(spelled(columns).tolist())

    @cached_property
    def support_groups(self) -> Integers | None:
        if (groups := self.arrays.get("support_groups")) is None:
            return None
        return as_keys(groups, "support_groups", self.corrector.shots)

    @cached_property
    def requirements(self) -> Mapping[str, float]:
        given = {key: self.arrays[key] for key in REQUIREMENTS if key in self.arrays}
        return {
            key: require_probability(f"`{key}`", as_number(value, key, as_typed=True), zero=True)
            for key, value in given.items()
        }

    @cached_property
    def about(self) -> Mapping[str, str]:
        about = read_about({key: self.arrays.get(key) for key in ABOUT})
        if self.encoder:
            about |= {"encoder": self.encoder.name, "encoder_revision": self.encoder.revision}
        return about

    @cached_property
    def encoder(self) -> "Encoder | None":
        """What embeds its texts, if it was fitted on texts or on rows from `embed`."""
        if (record := self._fields.text(_ENCODER)) is None:
            return None
        from certify.files.encoder import Encoder

        return Encoder.from_json(record, self.name or "the model")

    def shares_encoder(self, *samples: Rows | None) -> bool:
        """Whether one encoder is known to have made its own rows and these, so no sign matters."""
        own = [shard for rows in self._samples.values() for shard in rows.shards]
        shards = (shard for rows in samples if rows for shard in rows.shards)
        return _ONLY in self.arrays and all(shard.encoder or shard in own for shard in shards)

    @cached_property
    def examples(self) -> dict[bytes, Floats]:
        """The row of each example, by the digest of its text."""
        keys = np.asarray(self.arrays.get(_TEXTS, ()), np.uint8)
        pairs = zip(map(bytes, keys), self.corrector.support, strict=False)
        return dict(pairs) if keys.shape == (self.corrector.shots, 16) else {}

    @cached_property
    def declared(self) -> "Declared":
        """The paper's parameters, as the file states them."""
        return read_declared(self._fields, self.corrector)

    @cached_property
    def provenance(self) -> Provenance | None:
        """What `fit` recorded. Serving does not need it, so it is read on first use."""
        return read_provenance(self._fields)

    @property
    def fit_record(self) -> "FitRecord | None":
        return self.provenance.record if self.provenance else None

    @property
    def prefixes(self) -> tuple["Prefix", ...]:
        """The parts of logs that helped to make it, and so cannot vouch for it."""
        return self.provenance.prefixes if self.provenance else ()

    @property
    def random_examples(self) -> bool:
        """Whether its direction is the plain mean of examples that may be random draws."""
        record = self.fit_record
        return self.corrector.taught is None and (not record or record.random_examples)

    @property
    def stripped(self) -> bool:
        """Whether the origin's rows were left out, so that only their mean is known."""
        return self.corrector.centre is not None and ORIGIN_ROWS not in self.arrays

    @property
    def digest(self) -> str:
        """SHA-256 of the values that decide where the corrector fires."""
        return hashlib.sha256(f"{self.score_digest} {self.theta!r}".encode()).hexdigest()

    @cached_property
    def score_digest(self) -> str:
        """The same without θ."""
        corrector = self.corrector
        parts = {
            **corrector.space.arrays,
            "support": corrector.support,
            "origin": corrector.origin if corrector.centre is None else corrector.centre,
            "groups": corrector.groups,
            "rule": json.dumps([self.classes, self.when_predicted, self.target]),
        }
        if corrector.taught is not None:
            parts |= zip(_TAUGHT, corrector.taught, strict=True)
        digest = hashlib.sha256()
        for key, value in sorted(parts.items()):
            array = np.asarray(value)
            if array.dtype.kind == "U":
                data = (json.dumps(array.tolist()) if array.ndim else str(value)).encode()
            else:
                data = (array + 0.0).astype("<f8").tobytes()
            digest.update(f"{key}{array.shape}{len(data)}".encode() + data)
        return digest.hexdigest()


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
    keys = (*_OWN, *space_keys(), *_EVIDENCE)
    if isinstance(source, Mapping):
        return _read(Fields(source, keys), None, custom)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A {type(source).__name__} is not a model. Give a model.npz's path.")
    return _read(Fields(Archive(source), keys), Path(source).name, custom)


def columns_for(
    models: Sequence[Model], columns: Columns | None = None, workers: Workers | None = None
) -> Columns:
    """The columns with which texts become the rows that these models read."""
    columns, encoders = columns or Columns(), [each.encoder for each in models if each.encoder]
    if not (encoders or columns.encoder or (workers and workers.dask)):
        return columns
    for other in encoders[1:]:
        if not other.is_same(encoders[0]):
            raise InputError(
                f"One patch reads rows of {encoders[0]}, and another of {other}. Fit them all with "
                "one --encoder."
            )
    examples = {key: row for each in models for key, row in each.examples.items()}
    first = next(iter(encoders), None)
    return embedded_like(first, columns, examples=examples, workers=workers or Workers())


def encoder_arrays(examples: Rows, *others: Rows | None) -> dict[str, Any]:
    """What a model keeps of the encoder that made these samples, if that is known."""
    encoders = [shard.encoder for rows in (examples, *others) if rows for shard in rows.shards]
    if (encoder := next(filter(None, encoders), None)) is None:
        return {}
    keys = np.concatenate([shard.text_keys for shard in examples.shards])
    texts = {_TEXTS: keys.view(np.uint8).reshape(-1, 16)} if len(keys) == examples.count else {}
    only = {_ONLY: True} if all(encoders) else {}
    return {"encoder": encoder.name, _ENCODER: encoder.to_json(), **texts, **only}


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
    origin, origin_labels, centre = _origin(fields, width)
    labels = fields.labels("support_labels", len(support))
    classes = 1 if labels is None else len(labels.names)
    limits.require_at_most(
        "The number of new classes", classes, limits.NEW_CLASSES, "Split them over models."
    )
    space, groups = read_space(fields, width, custom), labels.codes if labels else None
    arrays = {key: fields.array(key) for key in _OWN if key in fields} | dict(space.arrays)
    if needed := [since for key, since in _SINCE.items() if key in fields]:
        arrays["format"] = max(needed)
    taught = _taught(fields, support, classes, has_origin=origin is not None)
    model = Model(
        arrays=arrays,
        theta=fields.number("theta"),
        origin_labels=origin_labels,
        legacy=_sample(fields, "legacy", width),
        new=_sample(fields, "new", width),
        corrector=Corrector(space, support, origin, groups, centre, taught),
        name=name,
        warnings=tuple(fields.warnings),
    )
    _require_valid(model)
    return model


def _require_valid(model: Model) -> None:
    """A property checks its keys when it is first read."""
    _ = model.feature_names, model.support_groups, model.requirements, model.about
    if any(key in model.arrays for key in DECLARED_KEYS):
        _ = model.declared
    rule = {model.when_predicted, model.target}
    if rule != {None} and (len(rule - {None}) < 2 or len(model.classes) > 1):
        raise InputError(
            "An error patch needs `when_predicted` (the label that the classifier wrongly gives), "
            "a different `target` (the right label), and a support of that one class."
        )


def _rows(fields: Fields, key: str, width: int | None, limit: int) -> Floats | None:
    if key not in fields:
        return None
    rows = as_rows(fields.array(key), key, width)
    if not len(rows) and key == "support":
        raise InputError("`support` has no rows. Save at least one example of the new class.")
    limits.require_at_most(f"The number of `{key}` rows", len(rows), limit, "Keep a random subset.")
    return rows if len(rows) else None


def _origin(fields: Fields, width: int) -> tuple[Floats | None, Labels | None, Floats | None]:
    """The origin's rows, their labels, and the mean that stands for them if `fit` stored one."""
    origin = _rows(fields, "origin", width, limits.ORIGIN_ROWS)
    if origin is None:
        return None, None, None
    rows = _rows(fields, ORIGIN_ROWS, width, limits.ORIGIN_ROWS)
    if rows is not None and np.array_equal(mean_row(rows), origin):
        return rows, fields.labels(ORIGIN_CLASSES, len(rows)), origin
    if rows is not None:
        fields.warnings.append(f"`origin` is not the mean of `{ORIGIN_ROWS}`, which is ignored.")
    roles = fields.array("fit_roles") if "fit_roles" in fields else ()
    is_mean = len(origin) == 1 and np.sum(np.asarray(roles) == LegacyUse.ORIGIN) > 1
    return origin, fields.labels("origin_labels", len(origin)), origin if is_mean else None


def mean_row(rows: Floats) -> Floats:
    """Their mean as 1 × n, added up in order so that it is the same on every machine."""
    return sum(rows.astype(np.float64) / len(rows), np.zeros((1, rows.shape[1])))


def _taught(
    fields: Fields, support: Floats, classes: int, *, has_origin: bool
) -> TaughtWeights | None:
    if not any(key in fields for key in _TAUGHT):
        return None
    rows = _rows(fields, "taught_rows", support.shape[1], limits.SUPPORT_ROWS + limits.ORIGIN_ROWS)
    rows = support[:0] if rows is None else rows
    shape = len(support) + len(rows), classes
    weights = fields.array("taught_weights") if "taught_weights" in fields else ()
    if has_origin or np.shape(weights) != shape:
        raise InputError(
            f"A taught model needs {shape[0]:,} × {classes} `taught_weights`, for `support` and "
            "then `taught_rows`, and no `origin`. Keep those keys as `fit` wrote them."
        )
    return TaughtWeights(
        rows.astype(np.float64), as_rows(weights, "taught_weights").astype(np.float64)
    )


def _sample(fields: Fields, key: str, width: int) -> Rows | None:
    """The rows under `key`, with their other columns. A file's are streamed."""
    if key not in fields:
        return None
    beside = {
        column: fields.stored_as[f"{key}_{column}"]
        for column in ("labels", "predictions", "groups")
        if f"{key}_{column}" in fields
    }
    if isinstance(fields.source, Archive):
        return fields.source.sample(fields.stored_as[key], width, **beside)
    columns = {column: fields.source[stored] for column, stored in beside.items()}
    return open_rows(fields.array(key), key, width=width, **columns)


def read_about(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        key: _date(value) if key == "data_date" else as_text(value, key)
        for key, value in values.items()
        if value is not None
    }


def _date(value: Any) -> str:
    text = str(np.asarray(value).astype(str).squeeze()).strip()
    try:
        return datetime.datetime.fromisoformat(text).date().isoformat()
    except ValueError:
        raise InputError(f"`data_date` is {text!r}. Write it as YYYY-MM-DD.") from None


def _write(file: IO[bytes], arrays: Mapping[str, Any], samples: Mapping[str, Rows]) -> None:
    """The file that `numpy.savez` would write."""
    with zipfile.ZipFile(file, "w") as archive:
        for key, rows in samples.items():
            arrays = {**arrays, **column_arrays(key, rows)}
        for key, value in {**arrays, **samples}.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                if isinstance(value, Rows):
                    value.write_npy(member)
                else:
                    npy.write_array(member, np.asanyarray(value), allow_pickle=False)


def column_arrays(key: str, rows: Rows) -> dict[str, Any]:
    """A sample's labels, predictions and groups, under the keys that a model stores them by."""
    columns = {"labels": rows.labels, "predictions": rows.predictions, "groups": rows.groups}
    return {
        f"{key}_{name}": spelled(column) if isinstance(column, Labels) else column
        for name, column in columns.items()
        if column is not None
    }


def spelled(labels: Labels) -> np.ndarray:
    return np.array(labels.names)[labels.codes]
