"""Only a verdict exits with 0, 1 or 3, whatever happens to the process."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import click
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
MODEL = EXAMPLES / "model.npz"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full, signals and ulimit")


def process(*arguments, shell='exec "$@"', first="", **options):
    """Run the command under a line of shell, after the Python statements `first`."""
    program = f"{first}\nfrom certify.__main__ import main\nmain()"
    command = ["sh", "-c", shell, "sh", sys.executable, "-c", program, *map(str, arguments)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, text=True, timeout=120, **options)


@pytest.mark.parametrize(
    ("error", "code", "said"),
    [
        (ZeroDivisionError(), 4, "not a verdict"),
        (EOFError(), 4, "not a verdict"),
        (BrokenPipeError(32, "a socket's"), 4, "not a verdict"),
        (SystemExit(0), 4, "not a verdict"),
        (SystemExit(1), 4, "not a verdict"),
        (BaseException("a panic in an extension"), 4, "not a verdict"),
        (MemoryError(), 2, "memory ran out"),
        (click.FileError("x"), 2, "Could not open"),
        (click.Abort(), 130, "Interrupted"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, BaseException) else "",
)
@pytest.mark.parametrize("arguments", [["check", MODEL], ["--help"]], ids=["check", "help"])
def test_no_failure_looks_like_a_verdict(run, monkeypatch, arguments, error, code, said):
    def fail(*_):
        raise error

    monkeypatch.setattr("certify.cli._Commands.get_command", fail)
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (code, "")
    assert said in result.stderr


@linux
def test_a_broken_installation_is_no_verdict():
    result = process("check", MODEL, first="import sys; sys.modules['click'] = None")
    assert (result.returncode, "could not start" in result.stderr) == (4, True)


@linux
@pytest.mark.parametrize(
    ("name", "format_name", "code"), [("model", "text", 0), ("undecided", "json", 3)]
)
def test_the_verdict_stands_when_the_reader_leaves(name, format_name, code):
    reader, writer = os.pipe()
    os.close(reader)
    result = process("check", EXAMPLES / f"{name}.npz", "--format", format_name, stdout=writer)
    os.close(writer)
    assert (result.returncode, "Traceback" in result.stderr) == (code, False)


@linux
@pytest.mark.parametrize(
    ("arguments", "redirection", "said"),
    [
        (["check", MODEL], ">&-", "Cannot write to standard output"),
        (["check", MODEL, "--format", "json"], ">/dev/full", "No space left"),
        (["check", MODEL], ">/dev/full 2>&1", ""),
        (["--help"], ">/dev/full", "No space left"),
        (["--unknown"], "2>/dev/full", ""),
        (["--unknown"], "2>&-", ""),
    ],
)
def test_lost_output_is_an_error(arguments, redirection, said):
    result = process(*arguments, shell=f'exec "$@" {redirection}')
    assert (result.returncode, result.stdout) == (2, "")
    assert said in result.stderr
    assert "Traceback" not in result.stderr


@linux
def test_a_closed_standard_error_costs_no_verdict():
    result = process("check", EXAMPLES / "refuted.npz", shell='exec "$@" 2>&-')
    assert (result.returncode, result.stdout.split()[0]) == (1, "REFUTED")


@linux
@pytest.mark.parametrize(
    ("name", "trap", "code", "left"),
    [("HUP", "", 130, []), ("TERM", "", 130, []), ("HUP", "trap '' HUP;", 0, ["c.json"])],
    ids=["hangup", "cancelled", "nohup"],
)
def test_a_signal_while_writing_leaves_no_draft(tmp_path, name, trap, code, left):
    number = getattr(signal, f"SIG{name}")
    first = f"import os, signal; os.fsync = lambda _: signal.raise_signal({number})"
    if not trap:  # the tests themselves may run under nohup
        first += f"; signal.signal({number}, signal.SIG_DFL)"
    arguments = ("check", MODEL, "-o", tmp_path / "c.json")
    result = process(*arguments, shell=f'{trap} exec "$@"', first=first)
    assert (result.returncode, os.listdir(tmp_path)) == (code, left)


@linux
def test_running_out_of_memory_is_never_a_pass():
    first = "import numpy as np, certify; certify.check = lambda *_, **__: np.ones(2**31)"
    result = process("check", MODEL, shell='ulimit -v 4000000; exec "$@"', first=first)
    assert (result.returncode, "memory ran out" in result.stderr) == (2, True)


def test_on_windows_patterns_reach_the_command_unexpanded(monkeypatch):
    from certify import cli

    given = {}
    monkeypatch.setattr(cli, "cli", given.update)
    for effect in (
        "signal.signal",
        "gc.set_threshold",
        "gc.freeze",
        "certify.cli.exits.protect_streams",
    ):
        monkeypatch.setattr(effect, lambda *arguments: None)
    cli.main()
    assert given["windows_expand_args"] is False
