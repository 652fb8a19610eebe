"""Tables of words: what services log, and files of messages."""

import csv
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import open_cells, open_rows

TEXTS = ["where is my card", "I lost it, please help", 'my "new" card; gone', "top up"] * 2
TEXTS = [f"{text} {letter}" for text, letter in zip(TEXTS, "abcdefgh", strict=True)]
FRAME = pd.DataFrame({"text": TEXTS, "old": ["pay", "lost card"] * 4})
RECORDS = FRAME.to_dict("records")
PLAIN = FRAME.to_csv(index=False)


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def escaped(frame, **options):
    return frame.to_csv(index=False, doublequote=False, escapechar="\\", **options)


def read(path, content, *names, **columns):
    path.write_text(content, encoding="utf-8")
    table = open_cells(path, "log", Columns(**columns))
    return table.take(range(table.count), names)


FORMS = {
    "plain.csv": PLAIN,
    "plain.txt": PLAIN,
    "tabs.txt": "Export of May\n" + FRAME.to_csv(index=False, sep="\t"),
    "padded title.csv": "Export of May,\n,\n" + PLAIN,
    "empty rows.csv": PLAIN.replace("pay\n", "pay\n,\n"),
    "excel.csv": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "backslashes.csv": escaped(FRAME, quoting=csv.QUOTE_ALL),
    "alone.csv": FRAME[["text"]].to_csv(index=False),
    "alone.tsv": FRAME[["text"]].to_csv(index=False, sep="\t"),
    "messages.txt": "\n".join(TEXTS),
    "array.json": json.dumps(RECORDS),
    "indented.json": "\ufeff" + json.dumps(RECORDS, indent=2),
    "mixed.jsonl": json_lines(
        record | {"meta": other}
        for record, other in zip(
            RECORDS, [1, "a", [1], {"a": 1}, {"a": []}, None, np.inf, 2**70], strict=True
        )
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_texts(tmp_path, name):
    assert read(tmp_path / name, FORMS[name], "text") == {"text": TEXTS}
    with pytest.raises(InputError, match=r"holds messages \(in 'text'\)"):
        open_rows(tmp_path / name, "legacy", width=384)


@pytest.mark.parametrize("first", ["old card, help", "hi,there", "# 1 problem", '"open'])
def test_each_line_of_a_txt_is_a_message(tmp_path, first):
    found = read(tmp_path / "m.txt", "\n".join([first, *TEXTS]), "text", label="old")
    assert found == {"text": [first, *TEXTS]}


@pytest.mark.parametrize(
    ("text", "backslash"),
    [('say "hi" now', True), ('a, "b", c', True), ("C:\\a\\", False), ('{"a": "\\"b"}', False)],
)
def test_quotes_come_back_however_they_were_escaped(tmp_path, text, backslash):
    frame = pd.DataFrame({"text": [text] * 3, "old": "pay"})
    content = escaped(frame, quoting=1) if backslash else frame.to_csv(index=False, quoting=1)
    assert read(tmp_path / "t.csv", content, "text", "old") == frame.to_dict("list")


@pytest.mark.parametrize("frame", [FRAME, FRAME[["text"]], FRAME.assign(text=list("abcdefgh"))])
def test_a_first_message_is_not_lost_as_a_header(tmp_path, frame):
    content = frame.to_csv(index=False, header=False)
    with pytest.raises(InputError, match="--no-header"):
        read(tmp_path / "t.csv", content)
    assert read(tmp_path / "t.csv", content, "0", header=False) == {"0": list(frame.text)}


def test_numbers_in_one_cell_are_no_message():
    with pytest.raises(InputError, match="does not hold numbers"):
        open_rows({"e": ["0.5 0.25 1.5 2.5 3.5"] * 3}, "support")


def test_a_cut_emoji_is_read(tmp_path):
    content = json_lines({"text": text} for text in ["a\ud83d", "\ude00b", "😀", "\\ud83d NaN"])
    found = read(tmp_path / "t.jsonl", content, "text")
    assert found == {"text": ["a\ufffd", "\ufffdb", "😀", "\\ud83d NaN"]}


@pytest.mark.parametrize("form", ["jsonl", "json", "parquet", "frame"])
def test_a_nested_value_is_named_with_dots(tmp_path, form):
    records = [{"old": {"name": "a", "top": {"e": [0.5, 2]}}}, {"old": {"top": {"e": [1.5, 3]}}}]
    (tmp_path / "t.jsonl").write_text(json_lines(records))
    (tmp_path / "t.json").write_text(json.dumps(records))
    parquet.write_table(table := pa.Table.from_pylist(records), tmp_path / "t.parquet")
    source = table if form == "frame" else tmp_path / f"t.{form}"
    rows = open_rows(source, "log", columns=Columns(features="old.top.e"))
    assert rows.load().tolist() == [[0.5, 2], [1.5, 3]]
    assert rows.cells.take([0, 1], ["Old.Name"]) == {"Old.Name": ["a", ""]}


WITHOUT_PANDAS = """
import sys
class Absent:
    def find_spec(self, name, path, target=None):
        if name == "pandas":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from certify.files.opening import open_rows
for path in sys.argv[1:]:
    cells = open_rows(path, "log").cells
    for name in cells.names:
        assert len(set(next(cells.keys(name)))) == len(set(cells.take([0, 1], [name])[name])) == 2
    print(cells.take([0], ["at"])["at"][0])
"""


def test_any_type_of_column_is_read_without_pandas(tmp_path):
    ticks = pl.Series([1_700_000_000_000_000_001, 1_700_000_000_000_000_002])
    frame = pl.DataFrame({"e": [[0.5, 1.0], [2.0, 3.0]], "raw": [b"\xff\0", b"b"]}).with_columns(
        at=ticks.cast(pl.Datetime("ns")),
        zoned=ticks.cast(pl.Datetime("ns", "UTC")),
        took=ticks.cast(pl.Duration("ns")),
        clock=(ticks % 1000).cast(pl.Time),
        kind=pl.Series(["a", "b"], dtype=pl.Categorical),
    )
    frame.write_ipc(tmp_path / "t.arrow")
    frame.write_parquet(tmp_path / "t.parquet")
    command = [sys.executable, "-c", WITHOUT_PANDAS, *map(str, tmp_path.iterdir())]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == "2023-11-14 22:13:20.000000001\n" * 2, result.stderr


def test_arrays_are_read_without_arrow_or_scipy(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    np.savez(tmp_path / "b.npz", X=np.eye(3), y=list("abc"), legacy_groups=[1, 1, 2])
    program = (
        "import sys; from certify.files.opening import open_rows\n"
        "for path in sys.argv[1:]: open_rows(path, 'legacy').load()\n"
        "print({'pyarrow', 'scipy'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program, *map(str, tmp_path.iterdir())]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("misspelt", ["mesage_id", "msg_id", "messageId"])
@pytest.mark.parametrize("opener", [open_rows, open_cells])
def test_a_misspelt_id_is_refused(opener, misspelt):
    table = {"e": [[0.5, 1], [2, 3]], "message_id": [7, 9]}
    with pytest.raises(InputError, match=f"no column '{misspelt}', but has 'message_id'"):
        opener(table, "log", columns=Columns(ids=misspelt))
    for ids in ([misspelt, "message_id"], ["session_id"]):  # they are another file's
        assert opener(table, "log", columns=Columns(ids=tuple(ids))).count == 2


def test_an_empty_table_is_not_taken_for_messages(tmp_path):
    pd.DataFrame({"text": ["a"], "e": [[0.5, 2]]}).iloc[:0].to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="has no rows"):
        open_rows(tmp_path / "t.parquet", "log", width=2)
