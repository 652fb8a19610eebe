"""The ONNX graph against the model, and against 60-digit arithmetic."""

import hashlib
import json

import mpmath
import numpy as np
import pytest
from certificate_kinds import classes, plain, rows
from exact_kernels import exact_kernel
from exported import SPACES, in_space, mixed_stack, served, session
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import certify

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore:The kernel needs rows")

FRESH = np.concatenate([rows(150, 20), rows(150, 21, 0, 5)]).astype(np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "patch.onnx"


@pytest.mark.parametrize("name", SPACES)
def test_every_space_is_served_as_the_model_serves_it(name, path):
    model = in_space(name)
    result = certify.export(model, path)
    assert result.near_rows > 0
    fires, score, winner = served(path, FRESH)
    assert 0 < fires.sum() < len(fires)
    assert (fires == model.fires(FRESH)).all()
    assert (winner == model.winners(FRESH)).all()
    np.testing.assert_allclose(score, model.score(FRESH), rtol=0, atol=1e-11)

    for count in (0, 1):
        assert [part.shape for part in served(path, FRESH[:count])] == [(count,)] * 3
    spoiled = FRESH[-3:].copy()
    spoiled[0, 3], spoiled[1, 0] = np.nan, np.inf
    fires, bad, winner = served(path, spoiled)
    assert (fires[:2].tolist(), winner[:2].tolist()) == ([False, False], [-1, -1])
    np.testing.assert_allclose(bad, [np.nan, np.nan, score[-1]], atol=1e-11)

    stored = onnx.load(path)
    onnx.checker.check_model(stored, full_check=True)
    assert {node.domain for node in stored.graph.node} == {""}
    assert [(each.domain, each.version) for each in stored.opset_import] == [("", 19)]


def test_the_interface(path):
    certify.export(model := certify.load(classes()), path)
    loaded = session(path)
    assert [(each.name, each.type, each.shape) for each in loaded.get_inputs()] == [
        ("embedding", "tensor(float)", ["N", 8])
    ]
    assert [each.name for each in loaded.get_outputs()] == ["fires", "score", "winner"]
    about = loaded.get_modelmeta().custom_metadata_map
    assert (about["corrector"], json.loads(about["labels"])) == (model.digest, ["a", "b"])
    both = np.concatenate([FRESH, rows(50, 22, 1, 6).astype(np.float32)])
    assert set(winner := served(path, both)[2]) == {-1, 0, 1}
    assert (winner == model.winners(both)).all()


def test_a_stack_passes_each_answer_on(path):
    models, fresh = mixed_stack(), (3 * rows(2000, 23)).astype(np.float32)
    predictions = np.resize(["a", "c", "z"], len(fresh))
    labels = np.array(certify.export(models, path).labels)
    expected, score = predictions, models[-1].score(fresh)
    for model in models:
        own = model.winners(fresh, expected)
        expected = np.where(own >= 0, np.array(model.decider.outputs)[own], expected)
        score = np.where(own >= 0, model.score(fresh), score)
    fires, found, winner = served(path, fresh, predictions)
    assert set(expected[predictions == "z"]) == {"z", "a", "b", "c", "d"}
    assert (np.where(fires, labels[winner], predictions) == expected).all()
    np.testing.assert_allclose(found, score, atol=1e-12)


def test_a_score_equal_to_theta_fires(path):
    certify.export({"support": [[0.0, 2.0]], "kernel": "linear", "theta": 3}, path)
    assert served(path, np.array([[9, 3], [9, np.nextafter(np.float32(3), 0)]]))[0].tolist() == [
        True,
        False,
    ]


def test_a_row_of_zeros_does_not_fire_under_the_cosine_kernel(path):
    certify.export(plain(kernel="cosine", theta=-5.0), path)
    fires, score, _ = served(path, np.zeros((1, 8)))
    assert not fires[0]
    assert np.isnan(score[0])


@mpmath.workdps(60)
def exact_scores(kernel, support, origin, fresh):
    support, origin, fresh = (
        np.frompyfunc(mpmath.mpf, 1, 1)(each.astype(float)) for each in (support, origin, fresh)
    )

    def mean(left, right):
        values = [exact_kernel(kernel, x, y) for x in left for y in right]
        return mpmath.fsum(values) / max(len(values), 1)

    across, within = mean(support, origin), mean(origin, origin)
    norm = mpmath.sqrt(mean(support, support) - 2 * across + within)
    return [(mean(support, [x]) - mean(origin, [x]) - across + within) / norm for x in fresh]


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    kernel=st.sampled_from(["linear", "cosine", "polynomial", "gaussian", "laplacian", "l1"]),
    scale=st.sampled_from([1e-20, 1.0, 1e15]),
    offset=st.sampled_from([0, 10, 1e5]),
    shape=st.tuples(st.sampled_from([1, 3]), st.sampled_from([0, 1, 4]), st.sampled_from([1, 5])),
)
def test_the_exact_score_is_within_the_bound(seed, kernel, scale, offset, shape):
    """One example, one feature or no origin make the lone constants that optimisers round."""
    from certify.models import onnx_file
    from certify.models.json_file import fold

    rng, (shots, origin_rows, width) = np.random.default_rng(seed), shape
    support, origin, fresh = (
        (scale * (offset + rng.normal(size=(count, width)))).astype(np.float32)
        for count in (shots, origin_rows, 3)
    )
    fresh = np.concatenate([fresh, support[:1], np.nextafter(support[:1], np.inf)])
    keys = {
        "polynomial": {"kernel": kernel, "degree": 3, "gamma": 0.7 / scale**2, "coef0": 0.3},
        "gaussian": {"kernel": kernel, "gamma": 0.3 / scale**2},
        "laplacian": {"kernel": kernel, "gamma": (1 + 1e-9) / scale},
        "l1": {"kernel": "laplacian", "norm": "l1", "gamma": 0.3 / scale},
    }.get(kernel, {"kernel": kernel})
    try:
        model = certify.load(keys | {"support": support, "origin": origin, "theta": 0})
    except certify.InputError:
        assume(False)
    score = onnx_file.runner(onnx_file.write([model]), [model])(fresh, None).score
    bound = model.corrector.enclose(fresh)[1]
    if folded := fold(model.corrector, 0.0):
        bound += folded.error(fresh)
    exact = exact_scores(model.corrector.space.kernel, support, origin, fresh)
    assert all(abs(a - b) <= most for a, b, most in zip(score, exact, bound[:, 0], strict=True))


def alone(operator, values, **attributes):
    helper, kind = onnx.helper, onnx.TensorProto.DOUBLE
    ends = ([helper.make_tensor_value_info(name, kind, None)] for name in "xy")
    graph = helper.make_graph([helper.make_node(operator, "x", "y", **attributes)], "one", *ends)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    runtime = pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())
    return runtime.run(None, {"x": values})[0]


@mpmath.workdps(40)
def test_the_runtime_is_as_accurate_as_the_proof_assumes():
    rng, ulp = np.random.default_rng(0), 2.0**-52
    exponents, phases = rng.uniform(-700, 0, 500), rng.normal(size=500) * np.logspace(0, 9, 500)
    for x, y in zip(exponents, alone("Exp", exponents), strict=True):
        assert abs(y / mpmath.exp(x) - 1) <= 8 * ulp
    for x, y in zip(phases, alone("Cos", phases), strict=True):
        assert abs(y - mpmath.cos(x)) <= 8 * ulp
    sums = np.exp(rng.uniform(-1, 1, 500) * np.logspace(-9, 2, 500))
    for x, y in zip(sums, alone("Log", sums), strict=True):
        assert abs(y / mpmath.log(x) - 1) <= 8 * ulp
    signal = rng.normal(size=4096)
    spectrum, exact = alone("DFT", signal[None, :, None], axis=1)[0] @ [1, 1j], np.fft.fft(signal)
    assert np.linalg.norm(spectrum - exact) <= 4 * 13 * ulp * np.linalg.norm(exact)


def test_a_lone_constant_keeps_its_digits(path):
    """onnxruntime's optimiser would take this factor for 1, and drop it."""
    keys = {"scale_shift": [0.5], "scale_factors": [1 + 1e-9], "support": [[2.0], [3.0]]}
    model = certify.load(keys | {"kernel": "gaussian", "gamma": 0.3, "theta": 0.5})
    certify.export(model, path)
    np.testing.assert_allclose(served(path, FRESH[:, :1])[1], model.score(FRESH[:, :1]), 1e-12)


def test_the_nodes_of_a_revision_never_change():
    """`verify` compares nodes, so other nodes would fail every file in service. Add a revision."""
    from certify.models import onnx_file

    for revision, expected in ((1, "5b087f890c4b1d82"), (2, "8f18478615ef84dc")):
        digest = hashlib.sha256()
        for models in (*([in_space(name)] for name in list(SPACES)[:15]), mixed_stack()):
            for node in onnx_file._build(models, revision)[0].graph.node:
                digest.update(node.SerializeToString())
        assert digest.hexdigest()[:16] == expected


@pytest.mark.parametrize("far", [0, 9, 150])
def test_one_far_anchor_does_not_have_every_distance_computed_again(far):
    from certify.models import onnx_file

    anchors = rows(200, 24)
    anchors[far] = 1e6
    keys = {"support": anchors[:10], "origin": anchors[10:], "kernel": "gaussian", "gamma": 0.1}
    built = onnx.load_model_from_string(onnx_file.write([certify.load(keys | {"theta": 0})]))
    (pairs,) = (node.output[0] for node in built.graph.node if node.op_type == "NonZero")
    built.graph.output.add(name=pairs)
    runtime = pytest.importorskip("onnxruntime").InferenceSession(built.SerializeToString())
    given = np.concatenate([anchors[20:21], rows(63, 25)]).astype(np.float32)
    assert runtime.run([pairs], {"embedding": given})[0].T.tolist() == [[0, 20]]


def test_a_runtime_that_cannot_run_the_graph_is_named(path, monkeypatch):
    def fail(*arguments):
        raise RuntimeError("no such operator")

    monkeypatch.setattr("onnxruntime.InferenceSession.run", fail)
    with pytest.raises(certify.InputError, match=r"Use 1\.29 or later"):
        certify.export(in_space("sketch"), path)
    assert not path.exists()
