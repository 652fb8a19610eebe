"""Each kernel as ONNX nodes: the float64 operations of scoring/kernels.py, in the same order."""

import math

import numpy as np
from onnx import TensorProto, helper

from certify.base.errors import InputError
from certify.models.export.graph import Graph
from certify.scoring.kernels import CANCELLED, Gaussian, Kernel, Laplacian, Polynomial
from certify.scoring.rivals import Contrast
from certify.scoring.roundoff import Rounded

_UNDERFLOWED = 2.0**-970  # a squared distance below this may have lost digits too


def kernel_values(graph: Graph, kernel: Kernel, rows: str, anchors: Rounded) -> str:
    """κ between N rows and m anchors, N × m."""
    slack = anchors.error[:, None] / math.sqrt(anchors.values.shape[1])
    if isinstance(kernel, Polynomial):
        scaled = graph.constant("anchors", kernel.gamma * anchors.values, kernel.gamma * slack)
        base = graph.op("MatMul", rows, graph.op("Transpose", scaled))
        values = base = graph.op("Add", base, graph.operand("coef0", kernel.coef0))
        for _ in range(kernel.degree - 1):
            values = graph.op("Mul", values, base)
        return values
    if isinstance(kernel, Contrast):
        slopes, heights = anchors.values.copy(), anchors.values[:, -1]
        slopes[:, -1] = 1
        scaled = graph.constant("anchors", kernel.gamma * slopes, kernel.gamma * slack)
        offsets = graph.operand(
            "heights", kernel.gamma * (heights - 1), kernel.gamma * anchors.error
        )
        products = graph.op("MatMul", rows, graph.op("Transpose", scaled))
        return graph.op("Exp", graph.op("Add", products, offsets))
    if not isinstance(kernel, Gaussian | Laplacian):
        raise InputError(f"The {kernel.name} kernel has no ONNX form. Serve it from Python.")
    others = graph.constant("anchors", anchors.values, slack)
    if isinstance(kernel, Gaussian):
        distances = _squared_distances(graph, rows, others)
    elif kernel.norm == "l1":
        distances = _city_block_distances(graph, rows, others)
    else:
        distances = graph.op("Sqrt", _squared_distances(graph, rows, others))
    return graph.op("Exp", graph.op("Mul", distances, graph.operand("gamma", -kernel.gamma)))


def _squared_distances(graph: Graph, rows: str, anchors: str) -> str:
    """By one matrix product, and again from the differences where that has lost digits."""
    op = graph.op
    centre = op("ReduceMean", anchors, graph.integers(0))
    near, others = op("Sub", rows, centre), op("Sub", anchors, centre)
    row_squares = graph.along_rows("ReduceSumSquare", near)
    other_squares = graph.along_rows("ReduceSumSquare", others, keepdims=False)
    doubled = op("Transpose", op("Neg", op("Add", others, others)))
    squares = op("Add", op("Add", op("MatMul", near, doubled), row_squares), other_squares)

    size = op("Add", row_squares, op("ReduceMax", other_squares))
    least = op("Mul", size, graph.operand("cancelled", CANCELLED))
    least = op("Add", least, graph.operand("underflowed", _UNDERFLOWED))
    pairs = op("NonZero", op("Less", squares, least))
    ends = [
        op("Gather", points, op("Gather", pairs, graph.constant("side", np.int64(side))))
        for side, points in enumerate((rows, anchors))
    ]
    again = graph.along_rows("ReduceSumSquare", op("Sub", *ends), keepdims=False)
    return op("ScatterND", squares, op("Transpose", pairs), again)


def _city_block_distances(graph: Graph, rows: str, anchors: str) -> str:
    """One anchor at a time, since all the differences at once would take N × m × n numbers."""
    anchor, gaps, distance = (f"{part}_{len(graph.nodes)}" for part in ("anchor", "gaps", "l1"))
    nodes = [
        helper.make_node("Sub", [rows, anchor], [gaps]),
        helper.make_node("ReduceL1", [gaps, graph.integers(1)], [distance], keepdims=0),
    ]
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None])]
        for name in (anchor, distance)
    )
    body = helper.make_graph(nodes, "to_one_anchor", *ends)
    return graph.op("Transpose", graph.op("Scan", anchors, body=body, num_scan_inputs=1))
