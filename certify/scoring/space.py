"""The feature map φ: steps applied to the rows, then a kernel."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from certify.base.arrays import Floats
from certify.base.errors import InputError, ZeroRowError
from certify.scoring.graph import Graph
from certify.scoring.kernels import Cosine, Kernel, Linear
from certify.scoring.roundoff import (
    Rounded,
    norms_above,
    roundoff,
    shifted,
    squared_norms,
    underflow,
)


class Step(ABC):
    """One fixed map from rows to rows."""

    @abstractmethod
    def apply(self, rows: Rounded) -> Rounded:
        """Map the rows in their own precision. The result's error covers the input's too."""

    def nodes(self, graph: Graph, rows: str) -> str:
        """The same in ONNX."""
        raise InputError(f"The step {type(self).__name__} has no ONNX form. Serve it from Python.")


@dataclass(frozen=True, eq=False)
class Affine(Step):
    """x ↦ (x − shift) @ matrix, in float64 arrays. A 1-D matrix scales each feature."""

    shift: Floats
    matrix: Floats

    @cached_property
    def stretch(self) -> float:
        """An upper bound on the operator norm of the matrix, and of its absolute values."""
        if self.matrix.ndim == 1:
            return float(np.abs(self.matrix).max())
        return float(norms_above(self.matrix.reshape(1, -1))[0])

    def apply(self, rows: Rounded) -> Rounded:
        (near, error), lengths = shifted(rows, self.shift)
        matrix = self.matrix.astype(near.dtype, copy=False)
        values = near * matrix if matrix.ndim == 1 else near @ matrix
        error = self.stretch * (error + roundoff(near, near.shape[1] + 1) * lengths)
        return Rounded(values, error + matrix.size * underflow(near) * (1 + lengths))

    def nodes(self, graph: Graph, rows: str) -> str:
        near = graph.op("Sub", rows, graph.operand("shift", self.shift))
        if self.matrix.ndim == 1:
            return graph.op("Mul", near, graph.operand("factors", self.matrix))
        return graph.op("MatMul", near, graph.constant("matrix", self.matrix))


class Scale(Affine):
    """x ↦ (x − shift)·factors, with a bound that stays tight when the features' units differ."""

    def apply(self, rows: Rounded) -> Rounded:
        shift = self.shift.astype(rows.values.dtype)
        near = rows.values - shift
        values = (near * self.matrix).astype(near.dtype, copy=False)
        error = self.stretch * rows.error + np.abs(self.matrix * (self.shift - shift)).sum()
        error += roundoff(values, 4) * norms_above(values)
        return Rounded(values, error + len(shift) * underflow(values) * (2 + self.stretch))


class UnitLength(Step):
    """x ↦ x/‖x‖."""

    def apply(self, rows: Rounded) -> Rounded:
        largest = np.abs(rows.values).max(axis=1)
        if rows.values.dtype == np.float64 and not largest.all():
            raise ZeroRowError(
                "A row is all zeros, so it has no direction and the cosine kernel is undefined "
                "for it. Remove such rows, or use the linear kernel."
            )
        scaled = rows.values / largest[:, None]  # so that the squares stay in range
        lengths = np.sqrt(squared_norms(scaled))
        error = 2 * rows.error / largest / lengths + roundoff(scaled, scaled.shape[1] + 8)
        return Rounded(scaled / lengths[:, None], error)

    def nodes(self, graph: Graph, rows: str) -> str:
        op = graph.op
        scaled = op("Div", rows, graph.along_rows("ReduceMax", op("Abs", rows)))
        return op("Div", scaled, op("Sqrt", graph.along_rows("ReduceSumSquare", scaled)))


@dataclass(frozen=True, eq=False)
class Space:
    """The feature space of a corrector.

    `kernel` is the one that the user named. `steps` come before it; with `mapped` they end in an
    explicit approximation of it, and take its place, and `before` are those ahead of that map.
    `arrays` are the keys of model.npz that describe all this.
    """

    kernel: Kernel
    steps: tuple[Step, ...] = ()
    mapped: bool = False
    notes: tuple[str, ...] = ()  # the steps in words, for the certificate
    arrays: Mapping[str, Any] = field(default_factory=dict)
    before: tuple[Step, ...] | None = None

    @property
    def explicit(self) -> bool:
        """Whether `embed` gives φ itself."""
        return self.mapped or isinstance(self.kernel, Linear)

    @property
    def custom(self) -> Any:
        """The user's own kernel or map, which no file stores."""
        functions = (getattr(part, "function", None) for part in (self.kernel, *self.steps))
        return next(filter(callable, functions), None)

    @property
    def inner(self) -> Kernel:
        """The kernel to apply to embedded rows."""
        return Linear() if self.explicit else self.kernel

    @property
    def pipeline(self) -> tuple[Step, ...]:
        return (*self.steps, UnitLength()) if isinstance(self.kernel, Cosine) else self.steps

    @property
    def ignores_length(self) -> bool:
        return isinstance(next(iter(self.pipeline), None), UnitLength)

    def embed(self, rows: Floats) -> Floats:
        """The rows after every step, in float64."""
        exact = Rounded.exact(rows.astype(np.float64, copy=False))
        return through(self.pipeline, exact).values

    def gram(self, rows: Floats, others: Floats) -> Floats:
        """⟨φ(x), φ(y)⟩ for each x in `rows` and y in `others`, in float64."""
        return self.inner.gram(self.embed(rows), self.embed(others))


def through(steps: tuple[Step, ...], rows: Rounded) -> Rounded:
    for step in steps:
        rows = step.apply(rows)
    return rows


def nodes_through(steps: tuple[Step, ...], graph: Graph, rows: str) -> str:
    for step in steps:
        rows = step.nodes(graph, rows)
    return rows
