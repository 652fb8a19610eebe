"""Files that a release stored must open in every later one. Never regenerate them."""

import json
from pathlib import Path

import pytest

import certify

RELEASED = Path(__file__).parent / "released"
MODELS = sorted(RELEASED.glob("format-*/*.npz"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_and_its_certificate_open_whole(path):
    model, certificate = certify.load(path), path.with_suffix(".json")
    stored = json.loads(certificate.read_text(encoding="utf-8"))
    scores = json.loads((RELEASED / "scores.json").read_text(encoding="utf-8"))
    assert model.warnings == ()  # every key is still read
    assert model.score(scores["rows"]) == pytest.approx(scores[path.stem], abs=1e-9)
    assert certify.verify(certificate).differences == ()

    again = certify.check(model, since=certificate, episodes=100).to_dict()
    assert (again["verdict"], again["model"]["digests"]) == (
        stored["verdict"],
        stored["model"]["digests"],
    )
    assert again["observed"].get("calibration") == stored["observed"].get("calibration")


def test_the_public_names_remain():
    released = {"Certificate", "Columns", "InputError", "Model", "PatchedClassifier", "Workers"}
    released |= {"check", "fit", "load", "verify"}
    assert released <= set(certify.__all__)
    assert all(callable(getattr(certify, name)) for name in certify.__all__)
    assert len(MODELS) >= 6
