"""patch.onnx: the graph from an embedding to a decision, and its comparison with a given file."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, helper, numpy_helper

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.models.json_file import FORMAT, Served, fold, mismatch
from certify.models.model import Model
from certify.models.stack import encoder_entry
from certify.scoring.graph import Body, Graph, Node
from certify.scoring.space import UnitLength

OPSET, IR_VERSION = 19, 9  # the first opset that compares strings
RUNTIME = "1.29"  # the first onnxruntime that has every operator in float64
REVISION = 2  # of the nodes. A file that states none is of the first
_LARGEST = 2**31 - 2**24  # protobuf's limit, less room for the nodes
TAKES = np.float32
_OUTPUTS = {"fires": TensorProto.BOOL, "score": TensorProto.DOUBLE, "winner": TensorProto.INT64}


def write(models: Sequence[Model]) -> bytes:
    return _sealed(_build(models, REVISION)[0])


def runner(content: bytes, models: Sequence[Model]) -> Callable[[Floats, str | None], Served]:
    """The file as a service runs it: in onnxruntime, with the default optimisations."""
    with _running():
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])

    def run(rows: Floats, prediction: str | None) -> Served:
        given = {} if prediction is None else {"prediction": np.full(len(rows), prediction, object)}
        with _running():
            return Served(*session.run(list(_OUTPUTS), {"embedding": rows} | given))

    return run


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors have no base class of their own
        raise InputError(
            f"onnxruntime {onnxruntime.__version__} cannot run the graph ({error}). "
            f"Use {RUNTIME} or later, or serve the model from Python."
        ) from error


def differences(content: bytes, models: Sequence[Model]) -> Iterator[tuple[str, str]]:
    """Each place at which the file is not these models' export, and what is wrong there."""
    try:
        given = onnx.load_model_from_string(content)
    except DecodeError:
        yield "file", "is not an ONNX model"
        return
    stated = {entry.key: entry.value for entry in given.metadata_props}
    expected, slack = _build(models, REVISION if "revision" in stated else 1)
    for entry in expected.metadata_props:
        if stated.get(entry.key) != entry.value:
            yield entry.key, mismatch(stated.get(entry.key), entry.value)
            return
    if list(given.graph.node) != list(expected.graph.node):
        yield "nodes", "are not those of the model's graph"
        return
    found = {tensor.name: tensor for tensor in given.graph.initializer}
    for own in expected.graph.initializer:
        tensor = found.get(own.name, TensorProto())
        if own.name in slack and _within(tensor.raw_data, own.raw_data, slack[own.name]):
            own.raw_data = tensor.raw_data
        if tensor != own:
            yield own.name, "is not the model's"
            return
    if _sealed(expected) != content:
        yield "checksum", "does not match the rest of the file, so something in it was edited"


def _within(given: bytes, own: bytes, slack: Floats) -> bool:
    if len(given) != len(own):
        return False
    with np.errstate(all="ignore"):
        gaps = np.abs(np.frombuffer(given, "<f8") - np.frombuffer(own, "<f8"))
        return bool((gaps <= slack.reshape(-1)).all())


def _sealed(model: onnx.ModelProto) -> bytes:
    """Add a checksum of all else as the last entry of the metadata."""
    checksum = hashlib.sha256(model.SerializeToString()).hexdigest()
    model.metadata_props.add(key="checksum", value=checksum)
    return model.SerializeToString()


def _build(models: Sequence[Model], revision: int) -> tuple[onnx.ModelProto, dict[str, Floats]]:
    _decide(graph := Graph(revision), models)
    if sum(array.nbytes for array in graph.constants.values()) > _LARGEST:
        raise InputError(
            "The graph's constants exceed 2 GB, which is the most that an ONNX file holds. "
            "Fit with fewer features or origin rows."
        )
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    width, value = models[0].corrector.width, helper.make_tensor_value_info
    inputs = [value("embedding", TensorProto.FLOAT, ["N", width])]
    if any(model.when_predicted is not None for model in models):
        inputs.append(value("prediction", TensorProto.STRING, ["N"]))
    outputs = [value(name, kind, ["N"]) for name, kind in _OUTPUTS.items()]
    built = helper.make_model(
        helper.make_graph(list(map(_node, graph.nodes)), "patch", inputs, outputs, constants),
        producer_name="certify",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    about = {
        "format": str(FORMAT),
        "corrector": " ".join(model.digest for model in models),
        "labels": json.dumps([label for model in models for label in model.outputs]),
        **{key: json.dumps(value) for key, value in encoder_entry(models).items()},
    }
    helper.set_model_props(built, about | ({"revision": str(revision)} if revision > 1 else {}))
    return built, graph.slack


def _node(node: Node) -> onnx.NodeProto:
    attributes = {k: _body(v) if isinstance(v, Body) else v for k, v in node.attributes.items()}
    return helper.make_node(node.kind, node.inputs, [node.output], **attributes)


def _body(body: Body) -> onnx.GraphProto:
    ends = body.input, body.nodes[-1].output
    vectors = ([helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None])] for name in ends)
    return helper.make_graph(list(map(_node, body.nodes)), body.name, *vectors)


def _scores(graph: Graph, model: Model, rows: str) -> str:
    """N × classes."""
    if not (folded := fold(model.corrector, model.decider.theta)):
        return model.corrector.projection.nodes(graph, rows)
    rows = UnitLength().nodes(graph, rows) if folded.unit_length else rows
    sums = graph.op("MatMul", rows, graph.constant("weights", folded.weights, folded.weights_slack))
    return graph.op("Sub", sums, graph.operand("offset", folded.offset, folded.offset_slack))


def _decide(graph: Graph, models: Sequence[Model]) -> None:
    """Each patch in turn may overrule those before it."""
    op, none = graph.op, graph.constant("none", np.int64(-1))
    rows = op("Cast", "embedding", to=TensorProto.DOUBLE)
    totals = graph.along_rows("ReduceSum", rows)
    op("Shape", totals, name=graph.column)
    scores = [_scores(graph, model, rows) for model in models]

    # 0, or NaN for a row that Python refuses. ReduceMax alone may pass over a NaN.
    totals = graph.along_rows("ReduceSum", op("Concat", totals, *scores, axis=1), keepdims=False)
    refused = op("Sub", totals, totals)
    tops = [op("Add", graph.along_rows("ReduceMax", s, keepdims=False), refused) for s in scores]

    winner, score = op("Expand", none, op("Shape", totals)), tops[-1]
    earlier: list[str] = []
    for model, own, top in zip(models, scores, tops, strict=True):
        fires = op("GreaterOrEqual", top, graph.constant("theta", np.float64(model.decider.theta)))
        if model.when_predicted is not None:
            fires = op("And", fires, _answer_is(graph, model.when_predicted, winner, earlier))
        first = graph.constant("first_class", np.int64(len(earlier)))
        best = op("Add", op("ArgMax", own, axis=1, keepdims=0), first)
        winner, score = op("Where", fires, best, winner), op("Where", fires, top, score)
        earlier += model.outputs
    op("Greater", winner, none, name="fires")
    op("Identity", score, name="score")
    op("Identity", winner, name="winner")


def _answer_is(graph: Graph, label: str, winner: str, earlier: list[str]) -> str:
    """Whether the answer so far is `label`: an earlier patch's class, or else the prediction."""
    op = graph.op
    predicted = op("Equal", "prediction", graph.constant("when_predicted", np.array(label, object)))
    if not earlier:
        return predicted
    patched = op("GreaterOrEqual", winner, graph.integers(0))
    # The last entry is the one that a winner of −1 takes.
    matches = graph.constant("is_when_predicted", [*(name == label for name in earlier), False])
    return op("Or", op("Gather", matches, winner), op("And", op("Not", patched), predicted))
