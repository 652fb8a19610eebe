import re

import pandas as pd
import pytest
from audit_logs import COLUMNS, FLAGS, labelled, patch, read, two_columns, write

import certify
from certify import Columns, InputError
from certify.files.log import open_log
from certify.files.sheet import inert
from certify.files.sheet_answers import read_answers

LOG, TRUTH = two_columns(fixed=40, broken=10, neither=5)


@pytest.fixture
def lines():
    return labelled(certify.sample(log=LOG, **COLUMNS, rows=25), TRUTH, "correct")


def outcomes(answers, log=LOG):
    return certify.audit(log=log, **COLUMNS, answers=answers).outcomes


def test_the_columns_and_the_order():
    sheet = certify.sample(log=LOG.assign(label="kept"), **COLUMNS, rows=25)
    assert ",".join(sheet.header) == "row,id,text,log_label,current,proposed,correct,label,tie"
    rows = [line["row"] for line in sheet]
    assert rows != sorted(rows)
    assert [line["text"] for line in sheet] == list(LOG.text[rows])


def test_no_cell_is_a_formula(tmp_path):
    texts = ["=1+1", "+SUM(A1)", "-2+3", "@cmd", " =1", "a;=1", "b\n=2", 'é, "so"']
    log = pd.DataFrame({"=text": texts, "old": "-1", "new": "=x"})
    certify.sample(log=log, **COLUMNS, output=tmp_path / "s.csv")
    lines = sorted(read(tmp_path / "s.csv"), key=lambda line: line["row"])
    shown = [line["'=text"] for line in lines]
    assert [text.replace("'", "").strip() for text in shown] == [text.strip() for text in texts]
    assert [text.count("'") for text in shown] == [1] * 7 + [0]
    assert (lines[0]["current"], lines[0]["proposed"]) == ("-1", "'=x")
    assert (tmp_path / "s.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert outcomes([line | {"label": "'=x"} for line in lines], log) == "d" * 8


def respelt(yes, no):
    return lambda lines: [a | {"correct": yes if a["correct"] == "yes" else no} for a in lines]


@pytest.mark.parametrize(
    ("edit", "dialect"),
    [
        (lambda lines: sorted(lines, key=lambda line: line["text"]), {"delimiter": ";"}),
        (lambda lines: [{"my note": "é,\nhm"} | a for a in lines], {"encoding": "cp1252"}),
        (lambda lines: [{f" {k.title()}": a[k] for k in reversed(a)} for a in lines], {}),
        (lambda lines: [a | {"row": f"{a['row']}.0"} for a in lines], {"delimiter": "\t"}),
        (lambda lines: [{k: a[k] for k in ("tie", "correct")} for a in lines], {}),
        (
            lambda lines: [*lines, dict.fromkeys(lines[0], ""), *lines[:3]],
            {"encoding": "utf-8-sig"},
        ),
        (lambda lines: [*lines, {"row": "Total", "correct": "18"}], {}),
        (lambda lines: [a | {"row": f"{a['row']:.3E}"} for a in lines], {}),
        (respelt("Y", "N"), {}),
        (respelt("✔️", "❌"), {}),
        (respelt("TRUE", "FALSE"), {}),
        (respelt("1.0", "0.0"), {}),
        (respelt(" Yes ", "no."), {}),
    ],
)
def test_a_sheet_survives_people(lines, tmp_path, edit, dialect):
    expected = "".join("f" if line["correct"] == "yes" else "w" for line in lines)
    assert outcomes(write(tmp_path / "s.csv", edit(lines), **dialect)) == expected


def test_titles_frames_and_halves(lines, tmp_path):
    path = write(tmp_path / "s.csv", lines)
    expected = outcomes(path)
    assert outcomes(pd.read_csv(path)) == outcomes([lines[10:], lines[:10]]) == expected
    path.write_text(f"sep=,\nRefunds, March\n\n{path.read_text()}{path.read_text()}")
    assert outcomes(path) == expected


@pytest.mark.parametrize(
    ("label", "outcome"),
    [(" Refund", "f"), ("BILLING", "b"), ("delivery", "n"), ("spam", "w"), ("neither", "n")],
)
def test_labels(lines, label, outcome):
    assert outcomes([lines[0] | {"correct": "", "label": label}]) == outcome


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"correct": "maybe"}, "Write yes or no"),
        ({"correct": "x"}, "Write yes or no"),
        ({"correct": "yes", "label": "billing"}, "contradict"),
        ({"correct": "no", "label": "refund"}, "contradict"),
        ({"correct": "", "label": "refnud"}, "misspelling of 'refund'"),
        ({"correct": "", "label": "biling"}, "misspelling of 'billing'"),
        ({"correct": "", "label": "no"}, "under `correct`"),
        ({"row": 1999}, "sorted or edited"),
        ({"tie": ""}, "row is unknown"),
        ({"proposed": "delivery"}, "Put it back"),
    ],
)
def test_bad_lines(lines, cells, message):
    with pytest.raises(InputError, match=message) as error:
        outcomes([lines[1], lines[0] | cells])
    assert "line 3" in str(error.value)


def test_two_sheets_must_agree(lines):
    no, line = lines[0] | {"correct": "no"}, lines[0] | {"correct": ""}
    assert outcomes([[no], [line | {"label": "billing"}], [line]]) == "b"
    for first, second in (("refund", "billing"), ("billing", "delivery"), ("neither", "billing")):
        with pytest.raises(InputError, match="contradict"):
            outcomes([[line | {"label": first}], [line | {"label": second}]])
    with pytest.raises(InputError, match="contradict"):
        outcomes([[no], [line | {"correct": "yes"}]])


def test_numbered_classes_are_no_misspellings():
    log = pd.DataFrame({"old": ["intent_11"], "new": ["intent_12"]})
    assert outcomes(labelled(certify.sample(log=log, **COLUMNS), ["intent_21"]), log) == "w"


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.assign(text=LOG.text + "!"), "another log"),
        (LOG[:-1], "another log"),
        (LOG[::-1], "another log"),
        (LOG.assign(new=[*LOG.new[:-1], "refund"]), "another model"),
    ],
)
def test_a_sheet_for_something_else(lines, log, message):
    with pytest.raises(InputError, match=message):
        outcomes(lines, log)


def test_no_answer_hides_in_a_broken_file(lines, tmp_path):
    path = write(tmp_path / "s.csv", lines)
    text = path.read_text()
    for broken in (text.replace(",message", ',"message', 1), text.replace(" number", ", no", 1)):
        path.write_text(broken)
        with pytest.raises(InputError, match="does not fit the columns"):
            outcomes(path)
    path.write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="CSV in UTF-8"):
        outcomes(path)


def test_an_answer_is_never_written_over(lines, tmp_path):
    path = tmp_path / "s.csv"
    for _ in range(2):
        certify.sample(log=LOG, **COLUMNS, output=path)
    with pytest.raises(InputError, match="is a CSV"):
        certify.sample(log=LOG, **COLUMNS, output=tmp_path / "s.xlsx")
    for encoding in ("utf-8", "utf-16"):
        before = write(path, lines, encoding).read_bytes()
        with pytest.raises(InputError, match="would be lost"):
            certify.sample(log=LOG, **COLUMNS, output=path)
        assert path.read_bytes() == before


def test_answers_for_teaching_need_only_the_log(lines):
    lines[0] |= {"correct": "", "label": "Delivery"}
    lines[1] |= {"correct": "yes"}
    lines[2] |= {"correct": ""}
    found = read_answers(lines[:3], open_log(LOG, Columns()), ["delivery"])
    assert [(a.correct, a.truth) for a in found] == [
        (False, "delivery"),
        (True, "refund"),
        (None, None),
    ]
    assert [a.row for a in found] == [line["row"] for line in lines[:3]]


@pytest.mark.parametrize("text", ["＝1+1", "＋1+a", "－1+a", "＠a", "\0=1", "\t1", "\u3000=1"])
def test_other_starts_of_a_formula(text):
    assert inert(text) == f"'{text}"


@pytest.mark.parametrize(
    "edit",
    [
        lambda a: a | {"correct": "", "Ann's answer": a["correct"]},
        lambda a: {{"label": "truth"}.get(key, key): a[key] for key in a} | {"correct": ""},
        lambda a: a | {"correct": "", "text": f"{a['text']} ({a['correct']})"},
        lambda a: a | {"correct": "", "proposed": a["correct"]},
        lambda a: {key: a[key] for key in ("row", "correct")},
    ],
)
def test_answers_in_any_other_place_are_not_written_over(lines, tmp_path, edit):
    before = write(path := tmp_path / "s.csv", list(map(edit, lines))).read_bytes()
    with pytest.raises(InputError, match="would be lost"):
        certify.sample(log=LOG, **COLUMNS, output=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";"}, {"encoding": "utf-16"}])
def test_no_other_output_replaces_a_sheet(run, lines, tmp_path, dialect):
    before = write(path := tmp_path / "s.txt", lines, **dialect).read_bytes()
    LOG.to_csv(tmp_path / "log.csv", index=False)
    result = run("audit", "--log", tmp_path / "log.csv", *FLAGS, "-o", path)
    assert (result.exit_code, "would be lost" in result.stderr) == (2, True)
    with pytest.raises(InputError, match="would be lost"):
        certify.load(patch()).save(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("prefix", ["user86", "r86"])
def test_an_id_may_look_like_a_tie(tmp_path, prefix):
    log = LOG.assign(id=[f"{prefix}-1767225686-{81219442 + n}" for n in range(len(LOG))])
    lines = labelled(certify.sample(log=log, **COLUMNS, rows=9), TRUTH, "correct")
    assert len(outcomes(write(tmp_path / "s.csv", lines), log)) == 9


@pytest.mark.parametrize(
    ("edit", "output"),
    [
        (lambda a: a, "Refund"),
        (lambda a: a | {"proposed": "re_fund"}, "Re Fund"),
        (lambda a: {key: a[key] for key in ("tie", "correct")}, "refund"),
    ],
)
def test_a_yes_teaches_the_class_however_it_is_spelt(lines, edit, output):
    found = read_answers(list(map(edit, lines)), open_log(LOG, Columns()), outputs=[output])
    assert [a.truth for a in found] == [output if a["correct"] == "yes" else None for a in lines]
    assert {a.proposed for a in found} == {output}


@pytest.mark.parametrize("output", ["money back", "refunds"])
def test_a_yes_to_another_name_is_never_taught_as_a_no(lines, output):
    found = read_answers(lines, open_log(LOG, Columns()), ["billing"], [output])
    assert {(a.proposed, a.truth) for a in found if a.correct} == {("", "")}


def test_no_text_starts_a_command_of_github_actions(run, tmp_path):
    log = LOG.assign(text="a\n::warning::b ##[error]c", new=LOG.new.replace("refund", "::error::"))
    log.assign(gold=log.old).to_csv(path := tmp_path / "log.csv", index=False)
    for more in (["--format", "text"], ["--format", "markdown"], ["--show", "::warning::"]):
        result = run("audit", "--log", path, *FLAGS, "--label-column", "gold", *more)
        assert ":warning" in result.output or ":error" in result.output
        assert not re.search(r"::(warning|error)|##\[", result.output)


@pytest.mark.parametrize("log", [LOG, LOG.drop(columns="id")], ids=["ids", "no ids"])
def test_labels_outlive_a_new_row_and_a_new_column(log):
    lines = labelled(certify.sample(log=log, **COLUMNS, rows=25), TRUTH, "correct")
    longer = pd.concat([log, LOG[:1].assign(id="late", text="a late message")[log.columns]])
    wider = log.assign(reply=[f"We have answered number {n}" for n in range(len(log))])
    assert outcomes(lines, longer) == outcomes(lines, wider) == outcomes(lines, log)
