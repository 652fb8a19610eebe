"""A corrector's scores as ONNX nodes: the float64 operations of scoring/projection.py."""

import math

from certify.models.export.graph import Graph
from certify.models.export.kernel_nodes import kernel_values
from certify.models.export.linear import Folded, fold
from certify.models.export.step_nodes import through_steps
from certify.scoring.corrector import Corrector
from certify.scoring.projection import ExplicitProjection, KernelProjection
from certify.scoring.roundoff import norms_above
from certify.scoring.space import UnitLength


def class_scores(graph: Graph, corrector: Corrector, theta: float, rows: str) -> str:
    """N × classes."""
    if folded := fold(corrector, theta):
        return _linear(graph, folded, rows)
    projection = corrector.projection
    mapped = through_steps(graph, projection.steps, rows)
    if isinstance(projection, ExplicitProjection):
        return _explicit(graph, projection, mapped)
    return _through_kernel(graph, projection, mapped)


def _linear(graph: Graph, folded: Folded, rows: str) -> str:
    rows = through_steps(graph, [UnitLength()] * folded.unit_length, rows)
    sums = graph.op("MatMul", rows, graph.constant("weights", folded.weights, folded.weights_slack))
    return graph.op("Sub", sums, graph.operand("offset", folded.offset, folded.offset_slack))


def _explicit(graph: Graph, projection: ExplicitProjection, mapped: str) -> str:
    # The shift and the offset together stand for the origin, so they share its error.
    root, half = math.sqrt(len(projection.shift)), projection.offset_error / 2
    shift_slack = (half / norms_above(projection.weights.T)).min() / root
    near = graph.op("Sub", mapped, graph.operand("shift", projection.shift, shift_slack))
    weights = graph.constant("weights", projection.weights, projection.weights_error / root)
    offset = graph.operand("offset", projection.offset, half)
    return graph.op("Sub", graph.op("MatMul", near, weights), offset)


def _through_kernel(graph: Graph, projection: KernelProjection, mapped: str) -> str:
    values = kernel_values(graph, projection.kernel, mapped, projection.anchors)
    sums = graph.op("MatMul", values, graph.constant("weights", projection.weights))
    offset = graph.operand("offset", projection.offset, projection.offset_error)
    norm = graph.operand("mean_norm", projection.mean_norm, projection.mean_norm_error)
    return graph.op("Div", graph.op("Sub", sums, offset), norm)
