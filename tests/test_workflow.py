import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from certificate_kinds import plain

WORKFLOW = (Path(__file__).parents[1] / "examples" / "github-workflow.yml").read_text("utf-8")


def test_the_gate_fails_and_still_leaves_every_report(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("model.npz", **plain(theta=7.0))
    Path(re.search(r"mkdir -p (\S+)", WORKFLOW)[1]).mkdir()
    command = re.search(r"certify (check .*)", WORKFLOW.replace("\\\n", " "))[1]
    assert run(*shlex.split(command.replace("$MODEL", "model.npz"))).exit_code == 1
    assert "Refuted" in Path(re.search(r"cat (\S+) >>", WORKFLOW)[1]).read_text("utf-8")
    kept = Path(re.search(r"  path: (\S+)", WORKFLOW)[1]).iterdir()
    assert {path.suffix for path in kept} == {".json", ".md", ".xml", ".html"}


def test_a_pass_ends_with_a_verified_export(run, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.chdir(tmp_path)
    np.savez("model.npz", **plain())
    Path("certificate").mkdir()
    commands = re.findall(r"^ +certify (.*)", WORKFLOW.replace("\\\n", " "), re.MULTILINE)
    assert [command.split()[0] for command in commands] == ["check", "export", "verify"]
    for command in commands:
        assert run(*shlex.split(command.replace("$MODEL", "model.npz"))).exit_code == 0
    assert Path(re.findall(r"  path: (\S+)", WORKFLOW)[-1]).is_file()
