"""Writing an ONNX graph as formulas, with a note of which constants depend on the machine."""

from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from certify.base.arrays import Floats
from certify.base.errors import InputError

OPSET, IR_VERSION = 19, 9  # the first opset that compares strings
_LARGEST = 2**31 - 2**24  # protobuf's limit, less room for the nodes


class Graph:
    """Nodes and constants, named by the order in which they were added.

    `column` is the shape N × 1, for a batch of N rows. `slack` says, for each constant that was
    computed when the model was read, how far another machine's entries may be from these.
    """

    def __init__(self, column: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.slack: dict[str, Floats] = {}
        self.column = column
        self._bytes = 0

    def op(self, kind: str, *inputs: str, name: str | None = None, **attributes: Any) -> str:
        output = name or f"{kind.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], **attributes))
        return output

    def constant(self, role: str, values: Any, slack: Any = None) -> str:
        array, name = np.asarray(values), f"{role}_{len(self.constants)}"
        self._bytes += array.nbytes
        if self._bytes > _LARGEST:
            raise InputError(
                "The graph's constants exceed 2 GB, which is the most that an ONNX file holds. "
                "Fit with fewer features or origin rows."
            )
        self.constants.append(numpy_helper.from_array(array, name))
        if slack is not None:
            self.slack[name] = np.broadcast_to(slack, array.shape)
        return name

    def operand(self, role: str, values: Any, slack: Any = None) -> str:
        """A float64 number or vector, to add to each row or to multiply it by."""
        array = np.asarray(values, np.float64)
        name = self.constant(role, array, slack)
        # onnxruntime's optimiser reads a lone constant as float32. It cannot see into a column.
        return self.op("Expand", name, self.column) if array.size == 1 else name

    def integers(self, *values: int) -> str:
        return self.constant("integers", np.array(values, np.int64))

    def along_rows(self, reduction: str, matrix: str, *, keepdims: bool = True) -> str:
        """One value for each row of an N × m matrix."""
        return self.op(reduction, matrix, self.integers(1), keepdims=int(keepdims))

    def finished(self, name: str, inputs: list[Any], outputs: list[Any]) -> GraphProto:
        return helper.make_graph(self.nodes, name, inputs, outputs, self.constants)
