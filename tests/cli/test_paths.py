"""No output replaces an input, however that input was named."""

import os
import shutil
from pathlib import Path

import click
import numpy as np
import pytest

from certify import InputError
from certify.cli import cli
from certify.cli.paths import require_not_inputs

EXAMPLE = Path(__file__).parents[2] / "examples" / "model.npz"
pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs links")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("logs/a.csv", "logs/old/b.csv", "far/deep/c.csv", "odd[1]/d.csv", "alone.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("1,2\n")
    Path("logs/_reports").mkdir()
    Path("logs/linked").symlink_to("../far")
    Path("logs/e.csv").symlink_to("../alone.csv")
    Path("shortcut").symlink_to("logs")
    Path("soft.csv").symlink_to("logs/a.csv")
    Path("dangling.csv").symlink_to("logs/new.csv")
    Path("hard.csv").hardlink_to("logs/a.csv")


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("logs/a.csv", "logs/old/../a.csv"),
        ("logs/a.csv", "soft.csv"),
        ("soft.csv", "logs/a.csv"),
        ("logs/a.csv", "hard.csv"),
        ("logs/a.csv", "shortcut/a.csv"),
        ("logs/*.csv", "logs/a.csv"),
        ("logs/**/*.csv", "logs/old/b.csv"),
        ("logs", "logs/old/b.csv"),
        ("logs", "far/deep/c.csv"),
        ("logs", "alone.csv"),
        ("shortcut/", "hard.csv"),
        ("lo*", "logs/a.csv"),
        ("odd[1]", "odd[1]/d.csv"),
    ],
)
def test_an_input_is_not_replaced(source, output):
    with pytest.raises(InputError, match="is an input"):
        require_not_inputs([output], ["absent.csv", source])


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("logs", "logs/model.npz"),
        ("logs", "logs/old/suspects.csv"),
        ("logs", "shortcut/model.npz"),
        ("logs", "far/model.npz"),
        ("logs", "dangling.csv"),
        ("logs/old", "logs/old/model.npz"),
        ("logs/*.csv", "logs/suspects.csv"),
        ("logs/*.csv", "logs/_suspects.csv"),
        ("*/?.csv", "far/z.csv"),
        ("**/*.npz", "model.npz"),
        ("**/*.npz", "logs/old/model.npz"),
        ("logs/**", "logs/model.npz"),
        ("lo*", "logs/old/model.npz"),
        ("odd[1]", "odd[1]/model.npz"),
    ],
)
def test_a_new_file_does_not_join_the_inputs(source, output):
    with pytest.raises(InputError, match="among the inputs"):
        require_not_inputs([output], [source])


@pytest.mark.parametrize(
    ("source", "output"),
    [
        ("logs", "model.npz"),
        ("logs", "logs/certificate.json"),
        ("logs", "logs/certificate.md"),
        ("logs", "logs/_reports/suspects.csv"),
        ("logs/old", "logs/suspects.csv"),
        ("logs/a.csv", "logs/suspects.csv"),
        ("logs/a.csv", "alone.csv"),
        ("logs/*.csv", "logs/model.npz"),
        ("logs/*.csv", "logs/.suspects.csv"),
        ("logs/*.csv", "logs/old/suspects.csv"),
        ("", "model.npz"),
    ],
)
def test_any_other_place_is_allowed(source, output):
    assert require_not_inputs([output], [source]) is None


@pytest.mark.parametrize(
    ("outputs", "said"),
    [
        (["new.json", "./new.json"], "another output"),
        (["soft.csv", "hard.csv"], "another output"),
        (["absent/new.json"], "folder does not exist"),
        (["logs"], "not a regular file"),
        ([""], "not a regular file"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused_before_the_work(outputs, said):
    with pytest.raises(InputError, match=said):
        require_not_inputs(outputs, [])


def reading_flags(name):
    """Each way to name a file to this command, but for its outputs."""
    for parameter in cli.get_command(click.Context(cli), name).params:
        if isinstance(parameter, click.Argument):
            yield []
        elif parameter.metavar in ("FILE", "MODEL", "SHEET", "CERTIFICATE"):
            flag = parameter.opts[-1]
            yield from [[flag]] if flag not in ("--output", "--plot", "--suspects") else []


WRITERS = {  # the rest of a command line, and an output's flag and suffix
    "check": (["model.npz"], "-o", ".json"),
    "fit": (["--support", "rows.npy", "--legacy", "rows.npy"], "-o", ".npz"),
    "backtest": (["rows.npy"], "--plot", ".png"),
    "sample": (["--log", "rows.npy"], "-o", ".csv"),
    "audit": (["--log", "rows.npy"], "-o", ".json"),
    "export": (["model.npz"], "-o", ".json"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_command_guards_each_file_that_it_reads(run, name):
    shutil.copy(EXAMPLE, "model.npz")
    np.save("rows.npy", np.eye(3))
    rest, output, suffix = WRITERS[name]
    precious = Path("precious").with_suffix(suffix)
    precious.write_text("1,2\n")
    for flag in reading_flags(name):
        result = run(name, *rest, *flag, precious, output, precious)
        assert (flag, result.exit_code, "is an input" in result.stderr) == (flag, 2, True)


@pytest.mark.parametrize(
    "arguments",
    [
        ("check", ""),
        ("check", EXAMPLE, "--since", ""),
        ("audit", EXAMPLE, "--log", "rows.npy", "--answers", ""),
        ("verify", ""),
    ],
)
def test_an_empty_path_is_named(run, arguments):
    np.save("rows.npy", np.load(EXAMPLE)["legacy"])
    result = run(*arguments)
    assert (result.exit_code, "path is empty" in result.stderr) == (2, True)
