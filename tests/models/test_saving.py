"""What a saved model holds, with and without its evidence."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from plain import plain_fit
from worlds import WIDTH, axis_model, traffic

import certify
from certify import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def stripped(model, path):
    with pytest.warns(UserWarning, match="still holds") as said:
        model.save(path, evidence=False)
    return dict(np.load(path)), str(said[0].message)


@pytest.mark.parametrize("options", [{}, {"whiten": True, "scale": True}, {"kernel": "contrast"}])
def test_without_evidence_no_legacy_row_is_left_and_the_digest_stays(rng, tmp_path, options):
    legacy, labels = traffic(rng, 1000), np.arange(1000) % 3
    model = plain_fit(traffic(rng, 10, axis=0), legacy, legacy_labels=labels, **options)
    keys, said = stripped(model, tmp_path / "model.npz")
    floats = [array.ravel() for array in keys.values() if array.dtype.kind == "f"]
    assert not np.isin(legacy, np.concatenate(floats)).any()
    assert not {"origin_labels", "fit_origin_classes", "fit_sketches"} & keys.keys()
    assert "holds the embeddings of 10 examples that the patch was built from." in said
    assert ("averages of similar legacy rows" in said) == ("kernel" in options)
    loaded = certify.load(keys)
    assert loaded.digest == model.digest
    np.testing.assert_array_equal(loaded.score(legacy), model.score(legacy))


def test_a_kernel_that_needs_rows_says_how_many(rng, tmp_path):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 1000), kernel="gaussian")
    keys, said = stripped(model, tmp_path / "model.npz")
    assert (len(keys["origin"]), "250 rows of legacy traffic" in said) == (250, True)


def test_the_digest_covers_the_stored_mean_and_the_score_uses_nothing_else(rng, tmp_path):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 1000))
    model.save(tmp_path / "model.npz")
    keys = dict(np.load(tmp_path / "model.npz"))
    assert (keys["format"], keys["origin"].shape) == (1, (1, WIDTH))
    np.testing.assert_array_equal(certify.load(keys).corrector.origin, model.corrector.origin)
    assert certify.load(keys | {"origin": keys["origin"] + 1e-9}).digest != model.digest
    edited = certify.load(keys | {"fit_origin": keys["fit_origin"] + 1})
    assert "is ignored" in edited.warnings[0]
    assert edited.score(np.ones(WIDTH)) == model.score(np.ones(WIDTH))


@pytest.mark.parametrize(
    "damage",
    [
        {"fit_sketches": np.zeros((3, 12))},
        {"fit_chose_groups": np.array(["a"])},
        {"fit_roles": np.zeros(3, int)},
    ],
)
def test_a_damaged_record_is_refused(rng, damage):
    model = plain_fit(traffic(rng, 10, axis=0), traffic(rng, 400))
    with pytest.raises(InputError, match="damaged"):
        certify.check({**model.arrays, **damage})


def test_groups_make_a_model_format_2(rng, tmp_path):
    model = certify.load(axis_model(legacy=traffic(rng, 3), legacy_groups=["a", "b", "a"]))
    model.save(tmp_path / "model.npz")
    again = certify.load(tmp_path / "model.npz")
    assert again.arrays["format"] == 2
    np.testing.assert_array_equal(again.legacy.groups, model.legacy.groups)


def test_serving_imports_no_record_job_or_heavy_library():
    path = Path(__file__).parents[1] / "released" / "format-2" / "contrast.npz"
    script = "import sys, certify; certify.load(sys.argv[1]).fires([1] * 4); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, path], text=True).split()
    packages = {name.split(".")[1] for name in loaded if name.startswith("certify.")}
    assert packages == {"base", "files", "scoring", "models", "migrations"}
    assert not {"scipy", "sklearn", "pyarrow", "msgspec", "rich", "onnx"} & set(loaded)
