"""The command's refusals, and `verify --export`."""

import json
import sys

import numpy as np
import pytest
from audit_logs import COLUMNS, embedded, patch, two_columns
from certificate_kinds import build, classes, plain
from exported import SPACES, edit_json, edit_onnx, in_space, mixed_stack

import certify
from certify.jobs.export import export_differences
from certify.models import json_file

pytestmark = pytest.mark.filterwarnings("ignore:The kernel needs rows")


@pytest.fixture(params=["json", "onnx"])
def path(request, tmp_path):
    pytest.importorskip("onnxruntime" if request.param == "onnx" else "json")
    return tmp_path / f"patch.{request.param}"


@pytest.fixture
def graph(tmp_path):
    pytest.importorskip("onnxruntime")
    return tmp_path / "patch.onnx"


@pytest.fixture
def model(tmp_path):
    np.savez(saved := tmp_path / "model.npz", **plain())
    return saved


def differing(path, *models):
    return [field for field, _ in export_differences(path, list(map(certify.load, models)))]


def test_from_the_command_line_to_a_verified_file(run, model, path, tmp_path):
    certificate = tmp_path / "certificate.json"
    certificate.write_text(json.dumps(build("certified").certificate.to_dict()))
    written = run("export", model, "-o", path)
    assert written.exit_code == 0
    assert "on 700 stored rows and 416 points beside θ" in written.stdout
    assert "holds none of your rows" in written.stdout
    passed = run("verify", certificate, model, "--export", path)
    assert (passed.exit_code, "own export" in passed.stdout) == (0, True)

    certify.export(plain(theta=3.3), path)
    failed = run("verify", certificate, model, "--export", path)
    assert (failed.exit_code, "export.corrector" in failed.stdout) == (1, True)
    assert not certify.verify(certificate, plain(theta=3.3), export=path)
    assert run("verify", certificate, "--export", path).exit_code == 2
    assert run("verify", certificate, model, "--export", tmp_path / "no.json").exit_code == 2


def test_an_audit_vouches_only_for_its_own_models_export(path):
    audited = certify.audit(patch(), log=embedded()[0], prediction_column="old")
    certify.export(patch(), path)
    assert certify.verify(audited, patch(), export=path)
    assert not certify.verify(certify.audit(log=two_columns()[0], **COLUMNS), patch(), export=path)
    certify.export(other := patch(theta=4.5), path)
    assert not certify.verify(audited, patch(), export=path)
    assert not certify.verify(audited, other, export=path)


def test_a_model_without_its_evidence_gives_the_same_file(model, path, tmp_path):
    certify.export(model, path)
    first = path.read_bytes()
    with pytest.warns(UserWarning, match="still holds the embeddings of 10 examples"):
        certify.load(model).save(slim := tmp_path / "slim.npz", evidence=False)
    certify.export(slim, path)
    assert path.read_bytes() == first


def test_a_stack_is_its_patches_in_order(path):
    first, second, third = mixed_stack()
    certify.export([first, second, third], path)
    assert differing(path, first, second, third) == []
    assert differing(path, first, third, second) == differing(path, first) == ["corrector"]


@pytest.mark.parametrize("name", SPACES)
def test_no_constant_can_be_edited(name, graph):
    onnx, model = pytest.importorskip("onnx"), in_space(name)
    certify.export(model, graph)
    assert differing(graph, model) == []
    original = graph.read_bytes()
    for at, tensor in enumerate(onnx.load(graph).graph.initializer):
        values = onnx.numpy_helper.to_array(tensor).copy()
        values.flat[-1] += 1e-8 * (1 + abs(values.flat[-1])) if values.dtype == float else 1
        changed = onnx.numpy_helper.from_array(values, tensor.name)
        graph.write_bytes(original)
        edit_onnx(graph, lambda m, at=at, new=changed: m.graph.initializer[at].CopyFrom(new))
        assert differing(graph, model) == [tensor.name]


def nudge(role):
    def change(model):
        tensor = next(each for each in model.graph.initializer if each.name.startswith(role))
        tensor.raw_data = np.nextafter(np.frombuffer(tensor.raw_data), np.inf).tobytes()

    return change


def node(model, kind):
    return next(each for each in model.graph.node if each.op_type == kind)


@pytest.mark.parametrize(
    ("change", "field"),
    [
        (nudge("theta"), "theta"),
        (lambda m: setattr(node(m, "GreaterOrEqual"), "op_type", "Less"), "nodes"),
        (lambda m: setattr(m.metadata_props[2], "value", '["b", "a", "c", "d"]'), "labels"),
        (lambda m: m.graph.initializer.append(m.graph.initializer[0]), "checksum"),
        (lambda m: setattr(m.graph.output[0], "name", "and_30"), "checksum"),
        (lambda m: m.functions.add(name="Sub"), "checksum"),
        (
            lambda m: [
                t.string_data.__setitem__(0, b"z") for t in m.graph.initializer if t.string_data
            ],
            "when",
        ),
    ],
)
def test_a_graph_that_was_edited_and_sealed_again_fails(change, field, graph):
    certify.export(mixed_stack(), graph)
    edit_onnx(graph, change)
    assert [name.partition("_")[0] for name in differing(graph, *mixed_stack())] == [field]


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"threshold": 2.8 + 1e-9}, "rules[1].threshold"),
        ({"weights": [0.0] * 8}, "rules[1].weights[0]"),
        ({"weights": [0.0]}, "rules[1].weights"),
        ({"weights": [float("nan")] * 8}, "rules[1].weights[0]"),
        ({"offset": 10**400}, "rules[1].offset"),
        ({"label": "a"}, "rules[1].label"),
        ({"unit_length": 0}, "rules[1].unit_length"),
        ({"when_predicted": "a"}, "rules[1].when_predicted"),
        ({"bias": 1}, "rules[1].bias"),
    ],
)
def test_weights_that_were_edited_and_sealed_again_fail(change, field, tmp_path):
    certify.export(classes(), path := tmp_path / "patch.json")
    edit_json(path, lambda file: file["rules"][1].update(change))
    assert differing(path, classes()) == [field]


@pytest.mark.parametrize(("reseal", "expected"), [(True, []), (False, ["checksum"])])
def test_a_last_digit_passes_only_as_another_machine_writes_it(reseal, expected, path):
    certify.export(model := in_space("whitened"), path)
    if path.suffix == ".onnx":
        edit_onnx(path, nudge("weights"), reseal=reseal)
    else:
        weights = np.nextafter(json.loads(path.read_text())["weights"], np.inf).tolist()
        edit_json(path, lambda file: file.update(weights=weights), reseal=reseal)
    assert differing(path, model) == expected


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff\x00junk", b'{"a": 1, "a": 2}', b"[" * 9999])
def test_a_file_of_another_kind_differs(content, path):
    path.write_bytes(content)
    assert differing(path, plain())


@pytest.mark.parametrize("edit", [{"threshold": 1e-7}, {"offset": 1e-9}])
def test_the_trial_refuses_a_file_that_is_slightly_wrong(edit, monkeypatch, tmp_path):
    own = json.loads(json_file.write([certify.load(plain())]))
    wrong = json.dumps(own | {key: own[key] + by for key, by in edit.items()}).encode()
    monkeypatch.setattr(json_file, "write", lambda models: wrong)
    (path := tmp_path / "patch.json").write_text("the file in service")
    with pytest.raises(certify.InputError, match="answers otherwise"):
        certify.export(plain(), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["the file in service"]


@pytest.mark.parametrize(
    ("name", "factor", "shift"), [("p.onnx", 1, 1e9), ("p.onnx", 1e50, 0), ("p.json", 1, 1e13)]
)
def test_rows_that_need_more_digits_are_refused(name, factor, shift, graph):
    keys = plain(origin=plain()["legacy"][:50])
    moved = {key: factor * keys[key] + shift for key in ("support", "origin", "legacy", "new")}
    with pytest.raises(certify.InputError, match="more digits or more range"):
        certify.export(keys | moved, graph.with_name(name))
    assert not list(graph.parent.iterdir())


@pytest.mark.parametrize("theta", [1.0, 500.0])
@pytest.mark.parametrize("far", [0, 100, 2**24])
def test_the_cast_is_tried_on_rows_that_the_model_does_not_store(far, theta, graph):
    support = far + 40 + np.random.default_rng(0).normal(size=(10, 4))
    keys = {"support": support, "origin": np.full((1, 4), far + 0.9), "kernel": "linear"}
    keys["theta"] = theta
    certify.export(keys, graph.with_name("p.json"))
    if far < 2**24:
        certify.export(keys, graph)
    else:
        with pytest.raises(certify.InputError, match=r"takes float32 rows.*Centre the embeddings"):
            certify.export(keys, graph)
    assert graph.exists() == (far < 2**24)


@pytest.mark.filterwarnings("ignore:The kernel needs rows")
def test_a_kernel_with_no_margin_is_exported(graph):
    keys = plain(kernel="gaussian", gamma=0.02, theta=0.0, origin=plain()["legacy"][:50])
    assert certify.export(keys, graph).near_rows


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("patch.pb", "End it in .onnx, .json or .sql"),
        ("missing/patch.json", "folder does not exist"),
        ("folder.json", "not a regular file"),
        ("link.json", "is an input"),
    ],
)
def test_a_bad_path_is_refused(output, message, run, model, tmp_path):
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "link.json").symlink_to(model)
    before = sorted(tmp_path.iterdir()), model.read_bytes()
    result = run("export", model, "-o", tmp_path / output)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert (sorted(tmp_path.iterdir()), model.read_bytes()) == before


def test_an_unsupported_model_is_refused(run, path, tmp_path):
    with pytest.raises(certify.InputError, match="no `theta`"):
        certify.export(plain(theta=None), path)
    custom = certify.load(plain(kernel="custom"), custom=lambda a, b: a @ b.T)
    with pytest.raises(certify.InputError, match="cannot be exported"):
        certify.export(custom, path)
    custom.save(saved := tmp_path / "custom.npz")
    assert "cannot be exported" in run("export", saved, "-o", path).stderr
    assert not path.exists()


@pytest.mark.parametrize("missing", ["onnx", "onnxruntime"])
def test_a_missing_extra_is_named(missing, run, model, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, missing, None)
    monkeypatch.delitem(sys.modules, "certify.models.onnx_file", raising=False)
    result = run("export", model, "-o", tmp_path / "patch.onnx")
    assert (result.exit_code, '".[onnx]"' in result.stderr) == (2, True)
    assert list(tmp_path.iterdir()) == [model]
    assert run("export", model, "-o", tmp_path / "patch.json").exit_code == 0
