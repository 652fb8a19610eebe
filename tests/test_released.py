"""What a release stored must open in every later one. Never regenerate the files."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

import certify

RELEASED = Path(__file__).parent / "released"
MODELS = sorted(RELEASED.glob("format-1/*.npz"))
RECOUNTS, PICKLES = RELEASED / "format-1" / "recounts", RELEASED / "format-1" / "pickles"


def read(path):
    return json.loads(path.read_text(encoding="utf-8"))


CASES, EXPECTED = read(RECOUNTS / "index.json"), read(PICKLES / "expected.json")


def assert_verified(certificate, model, **rows):
    found = certify.verify(certificate, model, **rows)
    assert found.differences == ()
    assert [line.split(":")[0] for line in found.unchecked] == ["The counts and the bounds"]
    assert found.authentic


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_and_its_certificate_open_whole(path):
    model, certificate = certify.load(path), path.with_suffix(".json")
    stored, scores = read(certificate), read(RELEASED / "scores.json")
    assert model.warnings == ()  # every key is still read
    assert model.score(scores["rows"]) == pytest.approx(scores[path.stem], abs=1e-9)
    assert certify.verify(certificate).differences == ()
    assert_verified(certificate, path)

    again = certify.check(model, since=certificate, episodes=100).to_dict()
    assert (again["verdict"], again["model"]["digests"]) == (
        stored["verdict"],
        stored["model"]["digests"],
    )
    assert again["observed"].get("calibration") == stored["observed"].get("calibration")


@pytest.mark.parametrize("name", CASES)
def test_a_stored_certificate_has_its_digests_and_verdict_checked(name, monkeypatch):
    monkeypatch.chdir(RECOUNTS)
    assert_verified(f"{name}.json", CASES[name]["models"], **CASES[name]["rows"])


def test_a_recount_against_another_model_fails():
    assert not certify.verify(RECOUNTS / "plain.json", RECOUNTS / "repeats.npz")


@pytest.fixture
def unpickle(monkeypatch):
    monkeypatch.chdir(PICKLES)  # some of them name a file there
    return lambda name: pickle.loads(Path(f"{name}.pickle").read_bytes())


def assert_whole(model, expected, path, custom=None):
    """It scores as it did, and can be checked and saved."""
    assert isinstance(model, certify.Model)
    model.save(path)
    for each in (model, certify.load(path, custom=custom)):
        assert each.theta == expected["theta"]
        assert each.score(EXPECTED["rows"]) == pytest.approx(expected["scores"], abs=1e-9)
    certificate = certify.check(model, episodes=20)
    assert certificate.verdict == expected["verdict"]
    assert certificate.to_dict()["model"]["digests"] == expected["digests"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("estimator-")])
def test_a_pickled_estimator_opens_whole(name, unpickle, tmp_path):
    estimator, expected = unpickle(name), EXPECTED[name]
    for each in (estimator, pickle.loads(pickle.dumps(estimator))):
        assert each.predict(np.array(EXPECTED["rows"])).tolist() == expected["predictions"]
    assert estimator.classes_.tolist() == expected["classes"]
    assert len(estimator.patches_) == (2 if name == "estimator-nested" else 1)
    parameters = estimator.get_params()  # with those that were added since
    custom = next(filter(callable, (parameters["kernel"], parameters["map"])), None)
    assert_whole(estimator.model_, expected, tmp_path / "model.npz", custom)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("model-")])
def test_a_pickled_model_opens_whole(name, unpickle, tmp_path):
    model = unpickle(name)
    assert model.fires(EXPECTED["rows"]).tolist() == EXPECTED[name]["fires"]
    assert_whole(model, EXPECTED[name], tmp_path / "model.npz")


def test_an_estimator_pickled_before_its_first_use_works(unpickle):
    rows = np.array(EXPECTED["rows"])
    expected = EXPECTED["estimator-path"]["predictions"]
    assert unpickle("unused-path").predict(rows).tolist() == expected
    X = np.concatenate([np.load("legacy.npy"), rows[12:18]])
    fitted = unpickle("unfitted").fit(X, ["cat"] * 120 + ["fox"] * 6)
    assert fitted.predict([[6, 0, 0, 0], [0, 1, 0, 0]]).tolist() == ["fox", "dog"]


def test_a_pickled_certificate_opens_whole(unpickle):
    certificate = unpickle("certificate")
    assert isinstance(certificate, certify.Certificate)
    document = certificate.to_dict()
    document["settings"].pop("reading", None)  # once unpickled, the release spelt out this default
    assert document == EXPECTED["certificate"]
    assert certificate.verdict.upper() in str(certificate)
    assert_verified(document, "model.npz")


def test_pickled_options_open_whole(unpickle):
    assert unpickle("columns") == certify.Columns("intent", "old", ("id",), ("emb_*",))
    assert unpickle("workers") == certify.Workers(2)
