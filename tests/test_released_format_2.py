"""Models, certificates, sheets and exports of format 2 open whole. Never regenerate the files."""

import json
from pathlib import Path

import pytest

import certify

FOLDER = Path(__file__).parent / "released" / "format-2"
INDEX = json.loads((FOLDER / "index.json").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def _in_the_folder(monkeypatch):
    monkeypatch.chdir(FOLDER)


def stored(name):
    return json.loads(Path(f"{name}.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", INDEX["models"])
def test_a_model_scores_as_it_did(name, tmp_path):
    model, expected, rows = certify.load(f"{name}.npz"), INDEX["models"][name], INDEX["rows"]
    model.save(tmp_path / "again.npz")
    for each in (model, certify.load(tmp_path / "again.npz")):
        assert each.warnings == ()  # every key is still read
        assert (each.theta, each.digest) == (expected["theta"], expected["digest"])
        assert each.score(rows) == pytest.approx(expected["scores"], rel=1e-9, abs=1e-9)
        assert each.fires(rows, ["cat"] * len(rows)).tolist() == expected["fires"]


@pytest.mark.parametrize("name", INDEX["checks"])
def test_a_check_keeps_its_verdict(name):
    found = certify.verify(f"check-{name}.json", INDEX["checks"][name])
    assert (found.differences, found.verdict) == ((), stored(f"check-{name}")["verdict"])


@pytest.mark.parametrize("name", INDEX["audits"])
def test_an_audit_keeps_its_verdict(name):
    found = certify.verify(f"audit-{name}.json", INDEX["audits"][name]["models"] or None)
    assert (found.differences, found.verdict) == ((), stored(f"audit-{name}")["verdict"])


@pytest.mark.parametrize("name", INDEX["audits"])
def test_an_answered_sheet_still_counts(name):
    case = INDEX["audits"][name]
    audit = certify.audit(
        case["models"],
        log="log.csv",
        answers=case["sheet"],
        columns=certify.Columns(**case["columns"]),
        **case["arguments"],
    )
    assert audit.labels == stored(f"audit-{name}")["labels"] > 0


@pytest.mark.parametrize("path", INDEX["exports"])
def test_an_export_is_still_its_models_own(path):
    if path.endswith(".onnx"):
        pytest.importorskip("onnxruntime")
    from certify.jobs.export import export_differences

    models = [certify.load(each) for each in INDEX["exports"][path]]
    assert list(export_differences(path, models)) == []
    assert list(export_differences(path, [certify.load("grouped.npz"), *models]))
