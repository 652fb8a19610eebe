"""The runnable examples do what their guides say."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_recheck_passes_and_the_monitor_catches_the_drift(capsys):
    runpy.run_path(EXAMPLES / "recheck.py")
    output = capsys.readouterr().out
    assert "On 5,000 fresh rows: certified" in output
    assert "certified → refuted" in output
