"""A corrector as it ships, with the evidence and requirements that travel with it."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify.base.arrays import Flags, Floats, Integers
from certify.base.errors import InputError
from certify.base.labels import Labels
from certify.files.atomic import replacing
from certify.files.opening import require_column_order
from certify.files.rows import Rows
from certify.files.values import as_labels, as_rows
from certify.models.provenance import Provenance
from certify.record.paper import Declared
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Batch, Patch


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
        require_column_order(getattr(X, "columns", ()), "X", self.feature_names, "the model")
        return as_rows(X, "X", self.corrector.width)

    def save(self, path: str | os.PathLike[str], *, evidence: bool = True) -> None:
        """Write model.npz atomically. Without `evidence`, the held-out rows are left out."""
        arrays = dict(self.arrays)
        for key, sample in (("legacy", self.legacy), ("new", self.new)):
            if evidence and sample is not None:
                arrays |= sample_arrays(key, sample.load(), sample.labels, sample.predictions)
        with replacing(path) as file:
            np.savez(file, allow_pickle=False, **arrays)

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
            "origin": corrector.origin,
            "groups": corrector.groups,
            "rule": json.dumps([self.classes, self.when_predicted, self.target]),
        }
        digest = hashlib.sha256()
        for key, value in sorted(parts.items()):
            array = np.asarray(value)
            is_text = array.dtype.kind == "U"
            data = str(value).encode() if is_text else (array + 0.0).astype("<f8").tobytes()
            digest.update(f"{key}{array.shape}{len(data)}".encode() + data)
        return digest.hexdigest()


def sample_arrays(
    key: str, rows: Floats, labels: Labels | None, predictions: Labels | None = None
) -> dict[str, Any]:
    """Rows and their columns under the keys that a model stores them by."""
    columns = {f"{key}_labels": labels, f"{key}_predictions": predictions}
    return {key: rows} | {
        name: np.array(column.names)[column.codes]
        for name, column in columns.items()
        if column is not None
    }
