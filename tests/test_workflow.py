"""The example workflow's own script, run as GitHub runs it."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from audit_logs import embedded, labelled, patch, write

import certify

WORKFLOW = (Path(__file__).parents[1] / "examples" / "github-workflow.yml").read_text("utf-8")
ENV = dict(re.findall(r"^  ([A-Z_]+): (\S+)", WORKFLOW, re.MULTILINE))
SCRIPT = textwrap.dedent(re.search(r"run: \|\n(.*?)\n\n", WORKFLOW, re.DOTALL)[1])
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The workflow runs on Linux.")


def gate(folder, live, proposed):
    log, truth = embedded()
    log = log.rename(columns={"old": "predicted"})
    for root, patches in ((folder, proposed), (folder / "live", live)):
        (root / "models").mkdir(parents=True)
        for at, keys in enumerate(patches):
            np.savez(root / f"models/patch {at}.npz", **keys)
        if patches:
            names = (f"models/patch {at}.npz\r\n" for at in range(len(patches)))
            (root / "patches.txt").write_text("".join(names))
    (folder / "audit").mkdir()
    log.to_parquet(folder / ENV["LOG"])
    write(folder / ENV["SHEET"], labelled(certify.sample(proposed, baseline=live, log=log), truth))
    script = f'certify() {{ "{sys.executable}" -m certify "$@"; }}\n{SCRIPT}'
    return subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=os.environ | ENV, capture_output=True, text=True
    )


def test_a_harmful_second_patch_fails_and_still_leaves_every_report(tmp_path):
    assert gate(tmp_path, [patch()], [patch(), patch(1, "d", 10.0)]).returncode == 1
    assert "Refuted" in (tmp_path / re.search(r"cat (\S+) >>", WORKFLOW)[1]).read_text("utf-8")
    kept = (tmp_path / "certificate").iterdir()
    assert {path.suffix for path in kept} == {".json", ".md", ".xml", ".html"}
    assert not (tmp_path / "patch.onnx").exists()


def test_a_first_patch_ends_with_a_verified_export(tmp_path):
    pytest.importorskip("onnxruntime")
    done = gate(tmp_path, [], [patch()])
    assert done.returncode == 0, done.stderr
    assert "from its answer" in done.stdout
    assert (tmp_path / re.findall(r"  path: (\S+)", WORKFLOW)[-1]).is_file()
