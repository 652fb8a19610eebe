import json

import pytest
from audit_logs import FLAGS, read, two_columns, write
from click.testing import CliRunner

from certify.cli import cli


@pytest.fixture
def ask(tmp_path):
    two_columns()[0].to_csv(log := tmp_path / "log.csv", index=False)
    arguments = ["audit", "--log", log, *FLAGS, "--answers", tmp_path / "s.csv", "--format", "json"]

    def typing(keys):
        result = CliRunner().invoke(cli, [*map(str, arguments), "--ask"], input=keys)
        return json.loads(result.stdout)["outcomes"], result.exit_code, result.stderr

    return typing


def test_it_saves_resumes_and_stops_when_decided(ask, tmp_path):
    assert ask("yyyqy")[:2] == ("fff", 3)
    outcomes, code, talk = ask("yes\n" * 20)
    assert (outcomes, code) == ("f" * 7, 0)
    assert "6 labelled: 6 fixed, 0 broken" in talk
    assert [line["correct"] for line in read(tmp_path / "s.csv")] == ["yes"] * 7
    assert ask("n")[:2] == ("f" * 7, 0)


def test_every_key(ask, tmp_path):
    (tmp_path / "s.csv").touch()
    assert ask("uxycwnsyyuun")[0] == "fbnwsw"
    assert ask("y")[0] == "fbnwswf"  # a skipped row is not asked again while others wait


def test_a_half_done_sheet_keeps_all_that_it_held(ask, run, tmp_path):
    path = tmp_path / "s.csv"
    run("sample", "--log", tmp_path / "log.csv", *FLAGS, "--rows", 4, "-o", path)
    lines = [{"note": "é"} | line for line in read(path)]
    lines[2]["correct"] = "N"
    write(path, lines[::-1], "cp1252", delimiter=";")
    assert ask("yyyy")[0] == "ffwff"
    saved = [line.split(";") for line in path.read_text("cp1252").splitlines()[1:]]
    assert [(cells[0], cells[6]) for cells in saved] == [
        *(("é", word) for word in ("yes", "N", "yes", "yes")),
        ("", "yes"),
    ]


def test_with_each_class_it_asks_until_a_rare_one_is_settled_too(tmp_path):
    log = two_columns(400)[0]
    log.loc[:9, "new"] = "lost"
    log.to_csv(path := tmp_path / "log.csv", index=False)
    words = ["audit", "--log", path, *FLAGS, "--answers", tmp_path / "s.csv", "--each-class"]
    assert CliRunner().invoke(cli, [*map(str, words), "--ask"], input="y" * 40).exit_code == 0
    asked = [line["proposed"] for line in read(tmp_path / "s.csv")]
    assert asked.count("lost") == asked.count("refund") == 7
