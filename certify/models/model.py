"""A corrector as it ships, with the evidence and requirements that travel with it."""

import hashlib
import io
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from warnings import warn

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files.atomic import replacing
from certify.files.opening import require_column_order
from certify.files.rows import Rows
from certify.files.values import as_labels, as_rows, column_names
from certify.migrations import rebuilt_model, restore_model
from certify.models.held_rows import rows_in_model_file
from certify.models.provenance import SKETCHES, Provenance
from certify.models.writing import write_model
from certify.record.audit import Prefix
from certify.record.paper import Declared
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Batch, Patch

ORIGIN_ROWS, ORIGIN_CLASSES = "fit_origin", "fit_origin_classes"  # where `origin` is their mean
_FIT_EVIDENCE = (ORIGIN_ROWS, ORIGIN_CLASSES, SKETCHES)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `load` and `fit` return. Its methods, `theta` and `classes` are public."""

    corrector: Corrector
    theta: float | None
    classes: tuple[str, ...]  # the new classes' names; empty if the support has no labels
    origin_labels: Labels | None
    feature_names: tuple[str, ...]  # the columns of the tables that it was fitted on
    when_predicted: str | None
    target: str | None
    legacy: Rows | None
    new: Rows | None
    declared: Declared
    requirements: Mapping[str, float]
    about: Mapping[str, str]
    provenance: Provenance | None
    arrays: Mapping[str, Any]  # every key but the evidence rows, as it is saved
    name: str | None = None
    warnings: tuple[str, ...] = ()  # about the file
    notes: tuple[str, ...] = ()  # from `fit`; they are not saved
    support_groups: Integers | None = None

    def __repr__(self) -> str:
        kernel, corrector = self.corrector.space.kernel.name, self.corrector
        return f"<Model: {kernel}, {corrector.shots} × {corrector.width}, theta={self.theta}>"

    def score(self, X: ArrayLike) -> Floats:
        """⟨w, φ(x) − o⟩/D for each row of X (N × n); the highest, with several new classes."""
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
        outputs = (self.target,) if self.target else self.classes or ("",)
        return Patch(self.corrector, theta, outputs, self.when_predicted)

    def _rows(self, X: ArrayLike) -> Floats:
        require_column_order(column_names(X), "X", self.feature_names, "the model")
        return as_rows(X, "X", self.corrector.width)

    def save(self, path: str | os.PathLike[str], *, evidence: bool = True) -> None:
        """Write model.npz atomically.

        Without `evidence` it keeps only the rows that the corrector's digest covers, and a
        warning says which those are.
        """
        arrays = {k: v for k, v in self.arrays.items() if evidence or k not in _FIT_EVIDENCE}
        with replacing(path) as file:
            write_model(file, arrays, self._samples if evidence else {})
        if not evidence:
            warn(rows_in_model_file(self), stacklevel=2)

    @property
    def _samples(self) -> dict[str, Rows]:
        return {key: rows for key, rows in (("legacy", self.legacy), ("new", self.new)) if rows}

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds model.npz, and so does not depend on any class inside."""
        try:
            write_model(file := io.BytesIO(), self.arrays, self._samples)
        except InputError as error:  # its file has gone since it was loaded
            warn(f"The model is pickled without its `legacy` and `new` rows. {error}", stacklevel=2)
            write_model(file := io.BytesIO(), self.arrays, {})
        about = {"name": self.name, "warnings": self.warnings, "notes": self.notes}
        return restore_model, (file.getvalue(), self.corrector.space.custom, about)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(rebuilt_model(state)))  # only an old pickle has a state

    @property
    def prefixes(self) -> tuple[Prefix, ...]:
        """The parts of logs that helped to make it, and so cannot vouch for it."""
        return self.provenance.prefixes if self.provenance else ()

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
        digest = hashlib.sha256()
        for key, value in sorted(parts.items()):
            array = np.asarray(value)
            if array.dtype.kind == "U":
                data = (json.dumps(array.tolist()) if array.ndim else str(value)).encode()
            else:
                data = (array + 0.0).astype("<f8").tobytes()
            digest.update(f"{key}{array.shape}{len(data)}".encode() + data)
        return digest.hexdigest()
