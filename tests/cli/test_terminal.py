"""The command as a person meets it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from certify.base.text import percent_down, percent_up, rounded_down, rounded_up
from certify.record.parts import Claim
from certify.report.page import claim_section

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("name", "verdict", "code"),
    [("model", "CERTIFIED", 0), ("refuted", "REFUTED", 1), ("undecided", "UNDECIDED", 3)],
)
def test_each_example_fits_one_screen_with_its_verdict_first(run, name, verdict, code):
    result = run("check", EXAMPLES / f"{name}.npz")
    lines = result.stdout.splitlines()
    assert (result.exit_code, lines[0].split()[0]) == (code, verdict)
    assert max(map(len, lines)) <= 100
    assert len(lines) <= 24
    assert "\x1b" not in result.stdout
    titles = ["Recall", "Retention", "Break-even", "Worst", "Next", "The"]
    assert [line.split()[0] for line in lines if line[:1].isalpha()][:6] == titles
    assert (EXAMPLES / f"{name}.npz").stat().st_size < 10**6


def test_verbose_adds_what_the_screen_leaves_out(run):
    brief, whole = (
        run("check", EXAMPLES / "model.npz", *more).stdout for more in ([], ["--verbose"])
    )
    for words in ("transfer", "along the score", "near-orthogonal"):
        assert (words in brief, words in whole) == (False, True)
    assert set(brief.splitlines()[:-1]) <= set(whole.splitlines())


def test_the_screen_shows_theorem_2_and_the_flag_that_admits_it(run):
    shown = run("check", EXAMPLES / "theorem.npz").stdout
    assert len(shown.splitlines()) <= 24
    assert re.search(r"Next +If the parameters .* `--accept declared`", shown)
    assert re.search(r"new, declared +1 +100 +1 +1 +1.5 +recall +≥ 99.9", shown)


def test_a_met_bound_is_never_printed_below_its_requirement():
    claim = Claim("recall", "certified", 0.8005, 0.80051)
    assert claim_section(claim, "{}").summary == "at least 80.05%; 80.05% is required"


def test_printed_digits_round_against_the_claim():
    assert (rounded_down(0.99996), rounded_up(0.00001)) == ("0.9999", "0.0001")
    assert (percent_down(0.93199), percent_up(0.93101)) == ("93.1%", "93.2%")
    assert (percent_down(0.99099), percent_down(-0.012341)) == ("99.09%", "-1.3%")
    assert (percent_down(1 - 2**-53), percent_up(1 - 2**-53)) == ("99.9999%", "100%")
    assert (percent_down(4e-7), percent_up(1e-15)) == ("0.000040%", "0.00000001%")


def test_an_internal_fault_is_not_a_verdict(run, monkeypatch):
    monkeypatch.setattr("certify.jobs.check.assemble.judge", lambda evidence: 1 / 0)
    result = run("check", EXAMPLES / "model.npz")
    assert (result.exit_code, result.stdout) == (4, "")


def test_an_interrupt_leaves_no_output(run, monkeypatch, tmp_path):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    result = run(
        "check", EXAMPLES / "model.npz", "-o", tmp_path / "a.json", "-o", tmp_path / "a.txt"
    )
    assert (result.exit_code, list(tmp_path.iterdir())) == (130, [])


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["--help"], {"numpy", "rich"}),
        (
            ["check", EXAMPLES / "model.npz"],
            {"sklearn", "scipy.stats", "matplotlib", "pyarrow", "rich"},
        ),
    ],
)
def test_heavy_libraries_are_imported_only_where_they_are_used(arguments, unneeded):
    command = [sys.executable, "-X", "importtime", "-m", "certify", *arguments]
    log = subprocess.run(command, capture_output=True, check=True).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & unneeded
