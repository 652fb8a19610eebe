"""Each step of a feature map as ONNX nodes, in float64."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from certify.base.errors import InputError
from certify.models.export.graph import Graph
from certify.models.export.kernel_nodes import kernel_values
from certify.scoring.maps.fourier import Waves
from certify.scoring.maps.nystroem import KernelFeatures
from certify.scoring.maps.sketch import TensorSketch, padded_length
from certify.scoring.rivals import Remoteness, Sphere
from certify.scoring.roundoff import Rounded
from certify.scoring.space import Affine, Step, UnitLength


def through_steps(graph: Graph, steps: Iterable[Step], rows: str) -> str:
    return reduce(lambda mapped, step: _step(graph, step, mapped), steps, rows)


def _step(graph: Graph, step: Step, rows: str) -> str:
    op = graph.op
    match step:
        case Affine():
            near = op("Sub", rows, graph.operand("shift", step.shift))
            if step.matrix.ndim == 1:
                return op("Mul", near, graph.operand("factors", step.matrix))
            return op("MatMul", near, graph.constant("matrix", step.matrix))
        case UnitLength():
            scaled = op("Div", rows, graph.along_rows("ReduceMax", op("Abs", rows)))
            return op("Div", scaled, op("Sqrt", graph.along_rows("ReduceSumSquare", scaled)))
        case Waves():
            waves = op("Cos", op("Add", rows, graph.operand("offsets", step.offsets)))
            return op("Mul", waves, graph.operand("height", math.sqrt(2 / len(step.offsets))))
        case KernelFeatures():
            return kernel_values(graph, step.kernel, rows, Rounded.exact(step.landmarks))
        case TensorSketch():
            return _tensor_sketch(graph, step, rows)
        case Sphere():
            near = op("Sub", rows, graph.operand("centre", step.centre))
            raised = op("Concat", near, graph.operand("height", step.height), axis=1)
            return _step(graph, UnitLength(), raised)
        case Remoteness():
            return op("Concat", rows, _remoteness(graph, step, rows), axis=1)
    raise InputError(f"The step {type(step).__name__} has no ONNX form. Serve it from Python.")


def _remoteness(graph: Graph, step: Remoteness, rows: str) -> str:
    op = graph.op
    exponents = op("MatMul", rows, graph.constant("rivals", step.sharpness * step.centres.T))
    shares = graph.constant("shares", step.counts[:, None] / step.counts.sum())
    logs = op("Log", op("MatMul", op("Exp", exponents), shares))
    nearness = op("Div", logs, graph.operand("sharpness", step.sharpness))
    gaps = op("Sub", graph.operand("level", step.level), nearness)
    return op("Mul", gaps, graph.operand("weight", step.weight))


def _tensor_sketch(graph: Graph, step: TensorSketch, rows: str) -> str:
    op, kernel = graph.op, step.kernel
    z = op("Mul", rows, graph.operand("root_gamma", math.sqrt(kernel.gamma)))
    if kernel.coef0:
        z = op("Concat", z, graph.operand("root_coef0", math.sqrt(kernel.coef0)), axis=1)
    zeros = op("Expand", graph.operand("zero", 0), graph.integers(1, step.features))
    sketches = [
        op(
            "ScatterElements",
            zeros,
            op("Expand", graph.constant("buckets", buckets), graph.column),
            op("Mul", z, graph.operand("signs", signs)),
            axis=1,
            reduction="add",
        )
        for buckets, signs in zip(step.buckets, step.signs, strict=True)
    ]
    return reduce(lambda a, b: _convolve(graph, a, b, step.features), sketches)


def _convolve(graph: Graph, left: str, right: str, size: int) -> str:
    """ONNX keeps a complex number as a last axis of two entries."""
    op, length, last = graph.op, padded_length(size), graph.integers(2)
    first, second = (graph.constant("part", np.array([part], np.int64)) for part in range(2))

    def spectrum(rows: str) -> list[str]:
        padded = op("Pad", rows, graph.integers(0, 0, 0, length - size))
        both = op("DFT", op("Unsqueeze", padded, last), axis=1)
        return [op("Gather", both, part, axis=2) for part in (first, second)]

    (a, b), (c, d) = spectrum(left), spectrum(right)
    real = op("Sub", op("Mul", a, c), op("Mul", b, d))
    imaginary = op("Add", op("Mul", a, d), op("Mul", b, c))
    both = op("DFT", op("Concat", real, imaginary, axis=2), axis=1, inverse=1)
    values = op("Squeeze", op("Gather", both, first, axis=2), last)
    if length == size:
        return values
    halves = (op("Slice", values, *map(graph.integers, (at, at + size, 1))) for at in (0, size))
    return op("Add", *halves)
