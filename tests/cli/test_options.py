"""One table of options serves the commands and the Python calls."""

import inspect
from pathlib import Path

import pytest

import certify
from certify.cli import cli
from certify.jobs.options import COLUMN_FIELDS, OPTIONS

EXAMPLE = Path(__file__).parents[2] / "examples" / "model.npz"
TWINS = [name for name in cli.commands if name in certify.__all__]


@pytest.mark.parametrize("name", TWINS)
def test_each_flag_is_a_keyword_with_the_same_default(name):
    command, keywords = cli.commands[name], inspect.signature(getattr(certify, name)).parameters
    own = inspect.signature(command.function).parameters
    for key, option in command.options.items():
        if key not in {*own, *COLUMN_FIELDS, "jobs", "dask"}:
            assert key in keywords
            assert option.default in (None, keywords[key].default), key


def test_every_option_belongs_to_a_command():
    assert OPTIONS.keys() <= {key for each in cli.commands.values() for key in each.options}


def test_the_flags_reach_the_call(run, monkeypatch):
    seen = {}
    monkeypatch.setattr(cli.commands["verify"], "function", lambda **given: seen.update(given))
    flags = "--label-column y --id-column a --id-column b --no-header --skip-lines 0 --jobs 3"
    assert run("verify", "c.json", "--new-labels", "n", *flags.split()).exit_code == 0
    assert seen == {
        "certificate": "c.json",
        "format": "text",
        "new_labels": "n",
        "columns": certify.Columns("y", ids=("a", "b"), header=False, skip_lines=0),
        "workers": certify.Workers(3),
    }


@pytest.mark.parametrize("flag", ["--legacy-labels", "--new-labels", "--since"])
def test_a_second_file_is_not_dropped_in_silence(run, flag):
    result = run("check", EXAMPLE, flag, "a.txt", flag, "b.txt")
    assert (result.exit_code, f"{flag} is given 2 times" in result.stderr) == (2, True)


@pytest.mark.parametrize("name", cli.commands)
def test_help_starts_with_a_few_flags_and_leaves_none_out(run, name):
    shown = run(name, "--help").stdout
    usual = shown.split("\nOptions:\n")[1].split("\n\n")[0]
    assert 1 <= usual.count("\n  -") + 1 <= 10
    flags = [each.opts[-1] for each in cli.commands[name].params if each.opts[-1][0] == "-"]
    assert [flag for flag in flags if f" {flag}" not in shown] == []


def test_the_commands_come_in_the_order_of_the_job(run):
    listed = [line.split()[0] for line in run("--help").stdout.split("Commands:\n")[1].splitlines()]
    job = "discover patch check fit sample audit export apply embed verify plan".split()  # noqa: SIM905
    assert [name for name in listed if name in job] == [name for name in job if name in listed]
