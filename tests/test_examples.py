"""The runnable examples do what their guides say."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_three_stacked_digits_are_certified(capsys):
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(EXAMPLES / "stack_patches.py")
    assert stopped.value.code == 0
    assert "patch 3" in capsys.readouterr().out


def test_a_recheck_passes_and_the_monitor_catches_the_drift(capsys):
    runpy.run_path(EXAMPLES / "recheck.py")
    output = capsys.readouterr().out
    assert "On 5,000 fresh rows: certified" in output
    assert "certified → refuted" in output
