"""patch.onnx: the graph from an embedding to a decision, and its comparison with a given file."""

import hashlib
import json
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, helper

from certify.base.arrays import Floats
from certify.base.errors import InputError
from certify.models.export.graph import IR_VERSION, OPSET, Graph
from certify.models.export.score_nodes import class_scores
from certify.models.export.served import FORMAT, Served, mismatch
from certify.models.model import Model

TAKES = np.float32
_OUTPUTS = {"fires": TensorProto.BOOL, "score": TensorProto.DOUBLE, "winner": TensorProto.INT64}


def write(models: Sequence[Model]) -> bytes:
    return _sealed(_build(models)[0])


def runner(content: bytes) -> Callable[[Floats, str | None], Served]:
    """The file as a service runs it: in onnxruntime, with the default optimisations."""
    try:
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented as error:
        raise InputError(
            f"onnxruntime {onnxruntime.__version__} lacks an operator in float64 ({error}). "
            "Upgrade it."
        ) from error

    def run(rows: Floats, prediction: str | None) -> Served:
        given = {} if prediction is None else {"prediction": np.full(len(rows), prediction, object)}
        return Served(*session.run(list(_OUTPUTS), {"embedding": rows} | given))

    return run


def differences(content: bytes, models: Sequence[Model]) -> Iterator[tuple[str, str]]:
    """Each place at which the file is not these models' export, and what is wrong there."""
    try:
        given = onnx.load_model_from_string(content)
    except DecodeError:
        yield "file", "is not an ONNX model"
        return
    expected, slack = _build(models)
    stated = {entry.key: entry.value for entry in given.metadata_props}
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


def _build(models: Sequence[Model]) -> tuple[onnx.ModelProto, dict[str, Floats]]:
    graph = Graph(column="column")
    _decide(graph, models)
    width, value = models[0].corrector.width, helper.make_tensor_value_info
    inputs = [value("embedding", TensorProto.FLOAT, ["N", width])]
    if any(model.when_predicted is not None for model in models):
        inputs.append(value("prediction", TensorProto.STRING, ["N"]))
    outputs = [value(name, kind, ["N"]) for name, kind in _OUTPUTS.items()]
    built = helper.make_model(
        graph.finished("patch", inputs, outputs),
        producer_name="certify",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    about = {
        "format": str(FORMAT),
        "corrector": " ".join(model.digest for model in models),
        "labels": json.dumps([label for model in models for label in model.decider.outputs]),
    }
    helper.set_model_props(built, about)
    return built, graph.slack


def _decide(graph: Graph, models: Sequence[Model]) -> None:
    """Each patch in turn may overrule those before it."""
    op, none = graph.op, graph.constant("none", np.int64(-1))
    rows = op("Cast", "embedding", to=TensorProto.DOUBLE)
    totals = graph.along_rows("ReduceSum", rows)
    op("Shape", totals, name=graph.column)
    scores = [class_scores(graph, model.corrector, model.decider.theta, rows) for model in models]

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
        earlier += model.decider.outputs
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
