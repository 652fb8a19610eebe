"""patch.json, applied as the guide says, and the rows that an export holds."""

import json
from fractions import Fraction

import numpy as np
import pytest
from certificate_kinds import classes, rows
from exported import LINEAR, SPACES, in_space, mending, mixed_stack
from hypothesis import given
from hypothesis import strategies as st

import certify
from certify.models.held_rows import describe_export
from certify.models.json_file import fold

FRESH = 3 * rows(500, 20)


def exported(model, tmp_path):
    certify.export(model, path := tmp_path / "patch.json")
    return json.loads(path.read_text("utf-8"))


@pytest.mark.parametrize("name", LINEAR)
def test_weights_and_a_threshold_decide_as_the_model(name, tmp_path):
    patch = exported(model := in_space(name), tmp_path)
    assert patch["unit_length"] == (name == "cosine")
    given = FRESH / np.linalg.norm(FRESH, axis=1, keepdims=True) if name == "cosine" else FRESH
    fires = given @ patch["weights"] >= patch["threshold"]
    assert 0 < fires.sum() < len(fires)
    assert (fires == model.fires(FRESH)).all()
    np.testing.assert_allclose(given @ patch["weights"] - patch["offset"], model.score(FRESH))
    assert patch["corrector"] == model.digest


def test_an_error_patch_names_both_labels(tmp_path):
    patch = exported(mending("cat", "dog", 1), tmp_path)
    assert (patch["when_predicted"], patch["label"]) == ("cat", "dog")


def test_several_classes_and_stacks_give_rules(tmp_path):
    rules = exported(model := certify.load(classes()), tmp_path)["rules"]
    margins = np.array([FRESH @ rule["weights"] - rule["threshold"] for rule in rules])
    assert (np.where(margins.max(0) >= 0, margins.argmax(0), -1) == model.winners(FRESH)).all()
    rules = exported(mixed_stack(), tmp_path)["rules"]
    assert [(rule["patch"], rule["when_predicted"], rule["label"]) for rule in rules] == [
        (0, None, "a"),
        (0, None, "b"),
        (1, "a", "c"),
        (2, "c", "d"),
    ]


@pytest.mark.parametrize("name", [name for name in SPACES if name not in LINEAR])
def test_any_other_score_is_sent_to_onnx(name, tmp_path):
    with pytest.raises(certify.InputError, match="Use ONNX"):
        exported(in_space(name), tmp_path)
    assert not list(tmp_path.iterdir())


@given(st.integers(0, 2**32), st.sampled_from([0, 30, 1e7]), st.booleans())
def test_the_most_that_verify_allows_stays_within_the_bound(seed, far, whiten):
    rng, exact = np.random.default_rng(seed), np.frompyfunc(Fraction, 1, 1)
    units = 10.0 ** rng.integers(-3, 4, 4)
    support, origin, fresh = ((far + rng.normal(size=(n, 4))) * units for n in (2, 3, 5))
    keys = {"scale_shift": rng.choice([0, far]) * units, "scale_factors": 1 / units}
    matrix, shift = rng.normal(size=(4, 4)) if whiten else np.eye(4), rng.normal(size=4) * whiten
    keys |= {"whiten_shift": shift, "whiten_matrix": matrix} if whiten else {}
    model = certify.load(keys | {"support": support, "origin": origin, "kernel": "linear"})

    def mapped(points):
        scaled = (exact(points) - exact(keys["scale_shift"])) * exact(keys["scale_factors"])
        return (scaled - exact(shift)) @ exact(matrix)

    centre = mapped(origin).sum(axis=0) / 3
    w = mapped(support).sum(axis=0) / 2 - centre
    truth = ((mapped(fresh) - centre) @ w).astype(float) / float(w @ w) ** 0.5
    folded = fold(model.corrector, 0.0)
    bound = 2 * model.corrector.enclose(fresh)[1] + folded.error(fresh)
    for sign in (1, -1):
        weights = folded.weights + sign * folded.weights_slack
        score = fresh @ weights - (folded.offset - sign * folded.offset_slack)
        assert (np.abs(score - truth[:, None]) <= bound).all()


@pytest.mark.parametrize("suffix", ["json", "onnx"])
def test_a_linear_patch_is_small_and_holds_no_row(suffix, tmp_path):
    pytest.importorskip("onnxruntime" if suffix == "onnx" else "json")
    rng = np.random.default_rng(0)
    support, origin = rng.normal(size=(10, 384)), rng.normal(size=(1, 384))
    keys = {"whiten_shift": origin[0], "whiten_matrix": rng.normal(size=(384, 384))}
    keys |= {"support": support, "origin": origin, "kernel": "linear", "theta": 2.0}
    result = certify.export(keys, path := tmp_path / f"patch.{suffix}")
    content = path.read_bytes()
    assert result.size == len(content) < 15_000
    assert result.rows_held == {}
    for value in np.concatenate([support, origin])[:, 0].tolist():
        assert np.float64(value).tobytes() not in content
        assert repr(value).encode() not in content


@pytest.mark.parametrize("name", SPACES)
def test_the_rows_said_to_be_held_are_those_in_the_file(name, tmp_path, recwarn):
    onnx = pytest.importorskip("onnx")
    result = certify.export(in_space(name), path := tmp_path / "patch.onnx")
    tensors = onnx.load(path).graph.initializer
    held = sum(tensor.dims[0] for tensor in tensors if tensor.name.startswith("anchors"))
    assert sum(result.rows_held.values()) == held
    assert [str(each.message) for each in recwarn] == [result.privacy] * bool(held)
    if held:
        assert "10 examples that the patch was built from" in result.privacy
        assert (f"{held - 10} rows of legacy traffic" in result.privacy) == (held > 10)
    assert ("averages of similar legacy rows" in result.privacy) == (name in ("rivals", "contrast"))


@pytest.mark.parametrize("kernel", ["linear", "cosine"])
@pytest.mark.parametrize(("copies", "noise"), [(1, 0), (5, 0), (5, 1e-6)])
def test_one_example_or_copies_of_it_are_a_row_held(kernel, copies, noise, tmp_path):
    support = np.r_[rows(1, 0, 0, 6) + noise * rows(copies, 1), rows(4, 2, 1, 6)]
    keys = {"support": support, "support_labels": ["a"] * copies + ["b"] * 4}
    with pytest.warns(UserWarning, match="may reveal a class's only different example"):
        result = certify.export(keys | {"kernel": kernel, "theta": 0.5}, tmp_path / "patch.json")
    assert result.rows_held == {"examples": 1}


def test_centres_are_not_said_to_hide_a_repeated_message():
    text = describe_export([in_space("rivals").corrector])
    assert "none of your rows" not in text
    assert "copies of one message is that message" in text
