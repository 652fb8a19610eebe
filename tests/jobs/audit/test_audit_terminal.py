"""`audit --ask` as a person meets it: in a real terminal, and beside other people."""

import os
import select
import subprocess
import sys
import time

import pytest
from audit_logs import COLUMNS, FLAGS, read, two_columns

import certify
from certify.files.sheet import Answer, OpenSheet
from certify.jobs.audit import keyboard

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
LOG = two_columns()[0]
ASK_EACH = """import csv, sys
from certify.jobs.audit.ask import ask_each
sys.exit(0 if ask_each(sys.argv[1], csv.DictReader(open(sys.argv[2]))) else 5)"""


class Terminal:
    def __init__(self, *arguments):
        self.master, self.slave = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen([sys.executable, *map(str, arguments)], **streams)
        self.until("quit")

    def until(self, *texts):
        """Read on until these have been shown, in this order."""
        shown = ""
        for text in texts:
            while text not in shown:
                assert select.select([self.master], [], [], 60)[0], (text, shown)
                shown += os.read(self.master, 4096).decode(errors="replace")
            shown = shown.partition(text)[2]

    def type(self, keys, *then):
        for key in keys:
            os.write(self.master, key.encode())
            time.sleep(0.002)
        self.until(*then)

    def code(self):
        import termios

        while self.process.poll() is None:
            if select.select([self.master], [], [], 0.05)[0]:
                os.read(self.master, 4096)
        assert termios.tcgetattr(self.slave)[3] & termios.ECHO
        return self.process.returncode


@pytest.fixture
def start(tmp_path):
    LOG.to_csv(log := tmp_path / "log.csv", index=False)
    opened = []

    def starting(rows=None):
        arguments = ["-m", "certify", "audit", "--log", log, *FLAGS, "--ask", "--answers"]
        arguments += [tmp_path / "s.csv"]
        if rows:
            certify.sample(log=log, **COLUMNS, rows=rows, output=tmp_path / "lines.csv")
            arguments = ["-c", ASK_EACH, tmp_path / "s.csv", tmp_path / "lines.csv"]
        opened.append(Terminal(*arguments))
        return opened[-1]

    yield starting
    for terminal in opened:
        terminal.process.kill()
        terminal.process.wait()
        os.close(terminal.master)
        os.close(terminal.slave)


def answers(tmp_path):
    return [(a["correct"] + " " + a["label"]).strip() for a in read(tmp_path / "s.csv")]


def test_a_word_answers_one_row_and_a_special_key_none(start, tmp_path):
    terminal = start(rows=6)
    terminal.type("correct\r", "Enter", "2 of 6")
    terminal.type(["wrong\r"], "Enter", "3 of 6")  # pasted
    terminal.type("unsure\r", "Enter", "4 of 6")
    terminal.type("cancel\r", "That is no answer")
    terminal.type(["\x1b[C", "\x1bOS", "\x1b[3~", "\r", " "])
    assert answers(tmp_path)[:4] == ["yes", "no", "skip", ""]
    terminal.type("C", "5 of 6")
    terminal.type("w", "6 of 6")
    terminal.type("c", "> current is right")  # which would be the last answer
    terminal.type("orrect\r")
    assert terminal.code() == 0
    assert answers(tmp_path) == ["yes", "no", "skip", "no billing", "no (neither)", "yes"]


def test_two_runs_keep_each_others_answers(start, tmp_path):
    first, second = start(), start()
    first.type("y", "1 labelled")
    second.type("n", "Someone else has answered", "1 labelled")
    second.type("y", "2 labelled")
    first.type("\x04")
    second.type("y" * 5)
    assert (first.code(), second.code()) == (3, 0)
    assert answers(tmp_path) == ["yes"] * 7


@pytest.mark.parametrize("special", [["\xe0S"], ["\xe0Q"], ["\x00C"], ["\xe0", "S"]])
def test_the_special_keys_of_windows_answer_nothing(monkeypatch, special):
    typed = iter([*special, "y", ""])
    monkeypatch.setattr(keyboard, "_typed", lambda seconds: next(typed))
    assert list(keyboard.Keyboard()._keys_typed()) == ["y"]


def test_what_is_typed_into_the_file_meanwhile_stays(tmp_path):
    path = tmp_path / "s.csv"
    lines = certify.sample(log=LOG, **COLUMNS, rows=2, output=path).lines
    sheet = OpenSheet(path, list(lines[0]))
    path.write_text(path.read_text().replace(f",,,{lines[1]['tie']}", f",no,,{lines[1]['tie']}"))
    saved = [sheet.put(line, Answer("yes"), over=Answer()) for line in lines]
    assert (saved, answers(tmp_path)) == ([True, False], ["yes", "no"])
