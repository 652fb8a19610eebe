"""`patch`: the loop, its folder and its tries, from Python, on sheets and in a real terminal."""

import csv
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import fake_encoder
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import certify
from certify import InputError
from certify.base.errors import error_budget
from certify.files import encoder
from certify.gate.audit import Traffic, audit_verdict
from certify.gate.verdict import TRY_SHARES, confidence_of_try
from certify.jobs import patch as job
from certify.jobs import patch_folder
from certify.record.audit import AuditSettings

RNG = np.random.default_rng(0)
TRUTH = RNG.random(2_400) < 0.03
SUPPORT, LEGACY, LOG = (RNG.normal(size=(count, 8)) for count in (10, 700, len(TRUTH)))
SUPPORT[:, 0] += 9
LOG[TRUTH, 0] += 9
FLAGS = [
    "patch",
    "--legacy",
    "legacy.npy",
    "--log",
    "log.csv",
    "--kernel",
    "linear",
    "--id-column",
    "id",
    "-o",
    "out",
]
GIVEN = [*FLAGS, "--support", "support.npy", "--target", "far"]
RESULTS = {"certificate.json", "certificate.html", "patch.onnx", "ci.sh"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal or a shell")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("certify.report.audit.audit_plots", lambda _: [])  # drawing is slow
    np.save("support.npy", SUPPORT)
    np.save("legacy.npy", LEGACY)
    frame = pd.DataFrame(LOG, columns=[f"e{at}" for at in range(8)])
    frame.assign(id=[f"m{at}" for at in range(len(LOG))]).to_csv("log.csv", index=False)


def right(line):
    return TRUTH[int(line["row"])]


def patch(ask=right, **options):
    given = {"support": SUPPORT, "legacy": LEGACY, "log": LOG, "target": "far", "kernel": "linear"}
    return certify.patch(**given | {"output": "out", "ask": ask} | options)


def read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def fill(path, answer=right, count=None):
    lines = read(path)
    for line in lines[:count]:
        line["correct"] = "yes" if answer(line) else "no"
    pd.DataFrame(lines).to_csv(path, index=False)


def held(folder="out"):
    return {path.name for path in Path(folder).iterdir()}


def noting(asked, answer=right):
    return lambda line: asked.append(line) or answer(line)


def is_teaching(line):
    return "teach" in line["tie"]


def fails_the_audit(line):
    return right(line) and is_teaching(line)


def test_a_pass_leaves_a_folder_that_verifies_and_a_second_run_asks_nothing():
    result = patch(noting(asked := []))
    assert (result.verdict, result.exit_code, result.waiting) == ("certified", 0, None)
    assert RESULTS | {"model.npz", "teach-1.csv", "audit-1-1.csv"} <= held()
    assert len({line["row"] for line in asked}) == len(asked) <= 60
    assert (result.certificate.confidence, result.certificate.tries.confidence) == (0.96, 0.95)
    page = Path("out/certificate.html").read_text(encoding="utf-8")
    assert ("try 1 of" in page, "wrong pass is at most 5%" in page) == (True, True)
    given = {"log": LOG, "answers": sorted(Path("out").glob("audit-*")), "export": "out/patch.onnx"}
    assert certify.verify("out/certificate.json", "out/model.npz", **given).verdict == "certified"
    assert patch(lambda line: pytest.fail("asked again")).certificate == result.certificate

    document = result.certificate.to_dict() | {"tries": {"number": 2, "confidence": 0.95}}
    assert certify.verify(document).differences[0].field == "tries"


@pytest.mark.parametrize("labels", [10, 25, 33])
def test_the_budget_is_kept_and_the_audit_gets_its_share(labels):
    patch(
        noting(asked := [], lambda line: right(line) if is_teaching(line) else None), labels=labels
    )
    assert len(asked) <= labels
    assert min(20, 2 * labels // 3) <= sum(not is_teaching(line) for line in asked) < len(asked)


@posix
def test_without_a_terminal_it_waits_for_each_sheet_and_its_script_gates(run, tmp_path):
    assert run(*GIVEN).exit_code == 3
    fill("out/teach-1.csv", count=4)
    before, result = Path("out/teach-1.csv").read_bytes(), run(*GIVEN)
    assert (result.exit_code, "6 of 10 lines" in result.stdout) == (3, True)
    assert Path("out/teach-1.csv").read_bytes() == before
    for _ in range(7):
        if result.exit_code == 3:
            assert not RESULTS & held()
            fill(result.stdout.split("In ")[1].split(",")[0])
            result = run(*GIVEN)
    assert (result.exit_code, "sh out/ci.sh" in result.stdout) == (0, True)

    def gate():
        command = f'certify() {{ "{sys.executable}" -m certify "$@"; }}; . "$0"'
        script = ["sh", "-c", command, tmp_path / "out" / "ci.sh"]
        return subprocess.run(script, cwd="/", capture_output=True, text=True, check=False)

    passed = gate()
    assert (passed.returncode, "96%" in passed.stdout, "export" in passed.stdout) == (0, True, True)
    fill("out/audit-1-1.csv", lambda line: False)
    assert gate().returncode == 3
    assert run(*GIVEN, "--labels", 10).exit_code == 3
    assert RESULTS & held() == {"certificate.json", "certificate.html"}


def test_a_failed_audit_is_tried_again_at_its_own_share_and_nobody_is_asked_twice():
    first = patch(noting(asked := [], fails_the_audit))
    assert (first.exit_code, first.export, "ci.sh" in held()) == (1, None, False)
    labels = int(first.next_steps[-1].rstrip(".").split()[-1])
    waiting = patch(False, labels=labels)
    assert (waiting.waiting.name[:5], RESULTS & held()) == ("teach", set())
    second = patch(noting(asked), labels=labels).certificate
    assert (second.tries.number, second.confidence) == (2, 0.9925)
    assert "95% confidence" in str(second)
    assert len({line["row"] for line in asked}) == len(asked) <= labels
    assert second.observed.broken > 0  # the first audit's answers still stand
    assert second.observed.rows == first.certificate.observed.rows


def test_no_audit_has_a_say_in_a_later_model():
    def second_model(output, answer, labels):
        patch(answer, output=output)
        patch(answer, output=output, labels=labels)
        return json.loads(Path(output, "job.json").read_text())["tries"][1]["model"]

    def mixed(line):
        return right(line) and (is_teaching(line) or int(line["row"]) % 4 == 0)

    assert second_model("a", fails_the_audit, 110) == second_model("b", mixed, 125) != ""


def test_the_exact_chance_of_a_wrong_pass_on_any_try_is_within_the_error_rate():
    """The patch is right by a fair coin, and each try looks after every ten answers, to 60."""

    def chance(confidence):
        settings = AuditSettings(
            min_gain=0, min_precision=0, min_retention=0, confidence=confidence
        )
        alive, traffic = np.ones(1), Traffic(100_000, 1_000)
        for count in range(10, 61, 10):
            alive = np.convolve(alive, binom.pmf(range(11), 10, 0.5))
            for fixed in range(count // 2, count + 1):
                outcomes = "f" * fixed + "b" * (count - fixed)
                if audit_verdict(traffic, outcomes, settings) == "certified":
                    alive[fixed:] = 0
                    break
        return 1 - alive.sum()

    numbers = range(1, len(TRY_SHARES) + 1)
    assert 0 < sum(chance(confidence_of_try(0.95, each)) for each in numbers) <= 0.05
    for confidence in (0.5, 0.95, 2 / 3, 1 - 1e-7):
        spent = sum(error_budget(confidence_of_try(confidence, each)) for each in numbers)
        assert 0 <= error_budget(confidence) - spent < Fraction(1, 10**14)


def test_it_goes_on_after_a_stop_before_any_write(monkeypatch):
    whole, writes, replace = patch(output="whole", labels=30), [], Path.replace

    def copying(draft, target):
        shutil.copytree("out", copy := f"stopped-{len(writes)}")
        writes.append(copy)
        return replace(draft, target)

    with monkeypatch.context() as inner:
        inner.setattr(Path, "replace", copying)
        patch(labels=30)
    stops = {frozenset(name for name in held(each) if name[0] != "."): each for each in writes}
    assert len(stops) >= 7
    for folder in stops.values():
        for lock in Path(folder).glob(".*.csv.lock"):  # it would only be waited for
            lock.unlink()
        kept = sum(bool(a["correct"]) for path in Path(folder).glob("*.csv") for a in read(path))
        assert patch(noting(asked := []), output=folder, labels=30).certificate == whole.certificate
        assert kept + len(asked) == sum(len(read(path)) for path in Path("whole").glob("*.csv"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"support": SUPPORT[1:]}, "--support"),
        ({"support": None}, "--support"),
        ({"legacy": LEGACY[1:]}, "--legacy"),
        ({"log": LOG[::-1]}, "--log"),
        ({"target": "near"}, "--target"),
        ({"confidence": 0.9}, "--confidence"),
        ({"min_gain": -0.01}, "--min-gain"),
    ],
)
def test_other_inputs_are_refused_by_name(change, named):
    patch(False)
    before = held()
    with pytest.raises(InputError, match=f"other inputs: {named}.*new folder"):
        patch(**change)
    assert held() == before


def test_files_that_are_not_its_own_are_neither_used_nor_lost():
    patch(labels=30)
    certify.fit(SUPPORT, LEGACY, kernel="linear").save("out/model.npz")
    with pytest.raises(InputError, match="not the model that was frozen"):
        patch()
    assert not RESULTS & held()
    Path("out/job.json").unlink()
    with pytest.raises(InputError, match="would be lost"):
        patch()
    with pytest.raises(InputError, match="Give -o a folder"):
        patch(output="log.csv")


def test_a_log_that_is_too_short_is_named_before_the_first_question(capsys):
    patch(False, output="long")
    assert "Warning" not in capsys.readouterr().err
    patch(False, log=LOG[:400])
    assert "give a longer log" in capsys.readouterr().err


def test_a_function_may_answer_in_words():
    words = iter(["Yes", "no", "skip", None, "far", "other", *[False] * 4])
    with pytest.raises(StopIteration):
        patch(lambda line: next(words))
    saved = [line["correct"] + "/" + line["label"] for line in read("out/teach-1.csv")]
    assert saved[:7] == ["yes/", "no/", "skip/", "skip/", "/far", "/other", "no/"]


def test_users_stay_on_one_side_and_the_script_names_their_column():
    frame = pd.DataFrame({"embedding": list(LOG), "who": np.arange(len(LOG)) // 3})
    result = patch(noting(asked := []), log=frame, columns=certify.Columns(group="who"))
    sides = [{int(a["row"]) // 3 for a in asked if is_teaching(a) == side} for side in (0, 1)]
    assert (result.certificate.typical_group.verdict, sides[0] & sides[1]) == ("certified", set())
    assert '--log "${1:?' in (script := Path("out/ci.sh").read_text())
    assert "--group-column who" in script


def test_a_second_run_at_once_is_refused():
    with patch_folder.Folder("out").held(), pytest.raises(InputError, match="Another"):
        patch()
    assert patch(False).waiting == Path("out/teach-1.csv")


def test_without_onnx_it_says_so_first_and_exports_what_it_can(monkeypatch, capsys):
    with monkeypatch.context() as inner:
        inner.setattr(job, "find_spec", lambda name: None)
        patch(False)
        assert "`onnx` extra" in capsys.readouterr().err.splitlines()[0]
        assert patch().export.format == "json"
        other = patch(kernel="gaussian", output="other")
        assert (other.verdict, other.export) == ("certified", None)
        assert "`onnx` extra" in other.next_steps[-1]
    assert patch(False, kernel="gaussian", output="other").export.format == "onnx"


def test_with_no_examples_it_waits_for_the_file_of_the_teaching_part(run):
    result = run(*FLAGS)
    assert (result.exit_code, "found.csv" in result.stdout) == (3, True)
    lines = [line for line in read("out/found.csv") if line["candidate"] == "1" and right(line)]
    lines[0]["label"] = "far"
    pd.DataFrame(lines).to_csv("out/found.csv", index=False)
    given = {"log": "log.csv", "columns": certify.Columns(ids="id"), "target": None}
    result = patch(support=None, **given)
    assert (result.verdict, result.model.outputs) == ("certified", ("far",))
    assert result.certificate.observed.seen_rows == 0  # no example lies among the rows that vouch


def test_texts_with_true_classes_for_answers(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", fake_encoder)
    monkeypatch.setattr(encoder, "_LOADED", {})
    rng, topics = (
        np.random.default_rng(0),
        ["pay my bill", "get a loan", "stolen card went missing"],
    )

    def said(codes):
        return [f"{topics[code]}, w{rng.integers(99)} w{rng.integers(99)}" for code in codes]

    Path("examples.txt").write_text("\n".join(said([2] * 10)))
    truth, known = rng.choice(3, 2_000, p=[0.49, 0.49, 0.02]), rng.integers(2, size=700)
    names, columns = np.array(["bill", "loan", "far"]), certify.Columns(label="label")
    pd.DataFrame({"text": said(known), "label": names[known]}).to_csv("train.csv", index=False)
    pd.DataFrame({"text": said(truth), "predicted": "bill"}).to_csv("texts.csv", index=False)
    given = {"support": "examples.txt", "legacy": "train.csv", "log": "texts.csv"}
    result = patch(lambda line: names[truth[int(line["row"])]], **given, columns=columns)
    assert result.verdict == "certified", str(result.certificate)
    assert result.model.fires(said([2, 0])).tolist() == [True, False]
    assert "--label-column" not in Path("out/ci.sh").read_text()


class Terminal:
    def __init__(self, *arguments):
        self.master, slave = os.openpty()
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = subprocess.Popen([sys.executable, "-m", "certify", *arguments], **streams)
        self.shown, self.rows = "", []
        os.close(slave)

    def until(self, *texts):
        """What was shown up to the first of these."""
        while not (found := [text for text in texts if text in self.shown]):
            assert select.select([self.master], [], [], 120)[0], self.shown
            self.shown += os.read(self.master, 4096).decode(errors="replace")
        before, text, self.shown = self.shown.partition(min(found, key=self.shown.index))
        return before + text

    def type(self, prompt, keys):
        self.until(prompt)
        os.write(self.master, keys.encode())

    def answer(self, most=60):
        while len(self.rows) < most and (shown := self.until("quit", "In CI")).endswith("quit"):
            self.rows.append(int(shown.rpartition("  m")[2].split("\x1b")[0]))
            os.write(self.master, b"y" if TRUTH[self.rows[-1]] else b"n")
        return self.rows

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.master)


@posix
def test_in_a_terminal_from_no_examples_through_interruptions():
    asked = []
    with Terminal(*FLAGS) as terminal:
        terminal.type("missing class?", "1\n")
        terminal.type("do not belong?", "99\n")
        terminal.type("from 1 to", "2 19-20\n")
        terminal.type("Name the class", "far\n")
        asked += terminal.answer(3)
        terminal.until("quit")
        terminal.process.send_signal(signal.SIGINT)
        terminal.until("Interrupted")
        assert terminal.process.wait() == 130
    assert [line["label"] for line in read("out/found.csv")][:3] == ["far", "no", "far"]
    with Terminal(*FLAGS) as terminal:
        asked += terminal.answer(7)
        terminal.until("Round 1")
        asked += terminal.answer(9)[7:]
        terminal.until("quit")
    with Terminal(*FLAGS) as terminal:
        asked += terminal.answer()
        assert terminal.process.wait() == 0
    lines = [line for path in Path("out").glob("*-*.csv") for line in read(path)]
    assert sorted(asked) == sorted(int(line["row"]) for line in lines)
    assert all((line["correct"] == "yes") == right(line) for line in lines)
    assert held() >= RESULTS


def test_a_doubt_about_the_files_is_refused_before_any_question():
    groups = np.arange(len(LEGACY))
    with pytest.raises(InputError, match=r"No audit could pass.*--independent-rows"):
        patch(lambda _: pytest.fail("asked"), legacy_groups=groups)
    assert patch(independent_rows=True).verdict == "certified"
