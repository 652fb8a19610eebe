"""An ONNX graph written as formulas. It is plain data, so that only an export needs `onnx`.

Kernels and steps add the float64 operations that they do in Python, in the same order, so that
one bound on rounding serves both (docs/proofs/export.md).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import Floats
from certify.scoring.roundoff import Rounded


class Node(NamedTuple):
    kind: str
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


class Body(NamedTuple):
    """The inside of a loop, from the vector `input` to the vector that its last node gives."""

    name: str
    input: str
    nodes: list[Node]


class Graph:
    """Nodes and constants, named by the order in which they were added.

    `slack` says, for each constant that was computed when the model was read, how far another
    machine's entries may be from these. A stored file is compared with a graph of its `revision`.
    """

    column = "column"  # the shape N × 1, for a batch of N rows

    def __init__(self, revision: int) -> None:
        self.revision = revision
        self.nodes: list[Node] = []
        self.constants: dict[str, np.ndarray] = {}
        self.slack: dict[str, Floats] = {}

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        output = name or f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(Node(kind, inputs, output, attributes))
        return output

    def constant(self, role: str, values: Any, slack: Any = None) -> str:
        array, name = np.asarray(values), f"{role}_{len(self.constants)}"
        self.constants[name] = array
        if slack is not None:
            self.slack[name] = np.broadcast_to(slack, array.shape)
        return name

    def operand(self, role: str, values: Any, slack: Any = None) -> str:
        """A float64 number or vector, to add to each row or to multiply it by."""
        array = np.asarray(values, np.float64)
        name = self.constant(role, array, slack)
        # onnxruntime's optimiser reads a lone constant as float32. It cannot see into a column.
        return self.op("Expand", name, self.column) if array.size == 1 else name

    def anchors(self, anchors: Rounded, factor: float = 1.0) -> str:
        slack = anchors.error[:, None] / math.sqrt(anchors.values.shape[1])
        return self.constant("anchors", factor * anchors.values, factor * slack)

    def integers(self, *values: int) -> str:
        return self.constant("integers", np.array(values, np.int64))

    def along_rows(self, reduction: str, matrix: str, *, keepdims: bool = True) -> str:
        """One value for each row of an N × m matrix."""
        return self.op(reduction, matrix, self.integers(1), keepdims=int(keepdims))
