"""Old pickles open whole, and new ones name no inner class. Never regenerate the stored files."""

import copy
import io
import json
import pickle
import pkgutil
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import joblib
import numpy as np
import pytest

import certify
from certify.migrations import StandIn

TESTS = Path(__file__).parent
FIRST, SECOND = TESTS / "released" / "format-1" / "pickles", TESTS / "released" / "format-2"
ONE = json.loads((FIRST / "expected.json").read_text(encoding="utf-8"))
TWO = json.loads((SECOND / "index.json").read_text(encoding="utf-8"))
CASES = {f"1/{name}": (ONE["rows"], facts) for name, facts in ONE.items()}
CASES |= {f"2/{name}": (TWO["rows"], facts) for name, facts in TWO["pickles"].items()}


@pytest.fixture
def unpickle(monkeypatch):
    def opened(case):
        version, name = case.split("/")
        monkeypatch.chdir(FIRST if version == "1" else SECOND)  # some of them name a file there
        folder = FIRST if version == "1" else SECOND / "pickles"
        return pickle.loads((folder / f"{name}.pickle").read_bytes())

    return opened


def again(value):
    """Through a new pickle, which may name only what never moves."""
    lasting = {"PatchedClassifier", "restore_model", "restore_certificate"}

    class Strict(pickle.Unpickler):
        def find_class(self, module, name):
            assert name in lasting or not module.startswith(("certify", "msgspec"))
            return super().find_class(module, name)

    return Strict(io.BytesIO(pickle.dumps(value))).load()


def assert_whole(model, rows, facts, path):
    model.save(path)
    loaded = certify.load(path, custom=model.corrector.space.custom)
    for each in (model, again(model), copy.deepcopy(model), loaded):
        assert type(each) is certify.Model
        assert (each.theta, each.warnings) == (facts["theta"], ())
        assert each.score(rows) == pytest.approx(facts["scores"], rel=1e-9, abs=1e-9)
        if "fires" in facts:
            assert each.fires(rows, ["cat"] * len(rows)).tolist() == facts["fires"]
        if "digest" in facts:
            assert each.digest == facts["digest"]
    if "digests" in facts:  # they cover the evidence rows and their labels
        assert certify.check(model, episodes=20).to_dict()["model"]["digests"] == facts["digests"]


@pytest.mark.parametrize("case", [case for case in CASES if "/estimator-" in case])
def test_an_old_estimator_opens_whole(case, unpickle, tmp_path):
    estimator, (rows, facts) = unpickle(case), CASES[case]
    for each in (estimator, again(estimator)):
        assert each.predict(np.array(rows)).tolist() == facts["predictions"]
        assert len(each.patches_) == (2 if "nested" in case else 1)
        assert each.get_params().keys() == certify.PatchedClassifier(None).get_params().keys()
        if "classes" in facts:
            assert each.classes_.tolist() == facts["classes"]
    assert_whole(estimator.model_, rows, facts, tmp_path / "model.npz")


@pytest.mark.parametrize("case", [case for case in CASES if "/model-" in case])
def test_an_old_model_opens_whole(case, unpickle, tmp_path):
    assert_whole(unpickle(case), *CASES[case], tmp_path / "model.npz")


@pytest.mark.parametrize("name", ["grouped", "loaded", "taught", "error-patch"])
def test_an_old_model_keeps_every_key_of_its_file(name, unpickle, tmp_path):
    again(unpickle(f"2/model-{name}")).save(tmp_path / "pickled.npz")
    certify.load(f"{name.replace('loaded', 'grouped')}.npz").save(tmp_path / "stored.npz")
    with np.load(tmp_path / "pickled.npz") as found, np.load(tmp_path / "stored.npz") as stored:
        np.testing.assert_equal(dict(found), dict(stored))


def test_joblib_opens_old_and_new_files(tmp_path):
    estimator = joblib.load(SECOND / "pickles" / "estimator-auto.joblib")
    joblib.dump(estimator, tmp_path / "new.joblib")
    for each in (estimator, joblib.load(tmp_path / "new.joblib", mmap_mode="r")):
        assert each.predict(TWO["rows"]).tolist() == TWO["pickles"]["estimator-auto"]["predictions"]
    model = joblib.load(SECOND / "pickles" / "model-grouped.joblib")
    assert model.digest == TWO["models"]["grouped"]["digest"]


def test_an_estimator_pickled_before_its_first_use_works(unpickle):
    rows = np.array(ONE["rows"])
    assert unpickle("1/unused-path").predict(rows).tolist() == ONE["estimator-path"]["predictions"]
    X = np.concatenate([np.load("legacy.npy"), rows[12:18]])
    fitted = unpickle("1/unfitted").fit(X, ["cat"] * 120 + ["fox"] * 6)
    assert fitted.predict([[6, 0, 0, 0], [0, 1, 0, 0]]).tolist() == ["fox", "dog"]


@pytest.mark.parametrize("case", ["1/certificate", "2/certificate", "2/audit"])
def test_an_old_certificate_opens_whole(case, unpickle):
    certificate = unpickle(case)
    for each in (certificate, again(certificate)):
        assert type(each) is (certify.Audit if "audit" in case else certify.Certificate)
        assert each.to_dict() == CASES[case][1]
        assert each.verdict.upper() in str(each)
        assert certify.verify(each).differences == ()


def test_old_options_open_whole(unpickle):
    named = "intent", "old", ("id",), ("emb_*",)
    assert unpickle("1/columns") == certify.Columns(*named)
    assert unpickle("2/columns") == certify.Columns(*named, group="user")
    assert unpickle("1/workers") == unpickle("2/workers") == certify.Workers(2)


def test_a_model_whose_file_has_gone_still_serves_and_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    old = pickle.loads((SECOND / "pickles" / "model-loaded.pickle").read_bytes())
    assert "`legacy` rows stayed in a file" in old.warnings[0]
    loaded = certify.load(shutil.copy(SECOND / "grouped.npz", "gone.npz"))
    whole = pickle.dumps(loaded)
    Path("gone.npz").unlink()
    assert pickle.loads(whole).new.load().shape == (50, 4)
    with pytest.warns(UserWarning, match="pickled without"):
        new = again(loaded)
    assert old.digest == new.digest == TWO["models"]["grouped"]["digest"]


def test_old_pickles_open_with_every_inner_class_gone(unpickle):
    class Forgetful(pickle.Unpickler):
        def find_class(self, module, name):
            gone = module.startswith("certify") and name not in certify.__all__
            return StandIn if gone else super().find_class(module, name)

    def opened(name):
        return Forgetful(io.BytesIO((SECOND / "pickles" / f"{name}.pickle").read_bytes())).load()

    for name in ("certificate", "audit"):
        assert opened(name) == unpickle(f"2/{name}")
    assert opened("estimator-auto").model_.digest == TWO["pickles"]["estimator-auto"]["digest"]


def test_a_pickle_opens_before_certify_is_imported():
    paths = [FIRST / "certificate.pickle", SECOND / "pickles" / "model-sketch.pickle"]
    script = "import pickle, sys; print([pickle.load(open(p, 'rb')) for p in sys.argv[1:]])"
    command = [sys.executable, "-c", script, *paths]
    shown = subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True).stdout
    assert "<Certificate: " in shown
    assert "<Model: polynomial" in shown


def test_no_module_imports_a_stand_in_by_mistake():
    for found in pkgutil.walk_packages(certify.__path__, "certify."):
        if not any(word in found.name for word in ("migrations", "onnx", "dask")):
            assert not any(item is StandIn for item in vars(import_module(found.name)).values())
