"""Text that could be read in two ways is refused, and the flag that is named settles it."""

import bz2
import csv
import lzma

import numpy as np
import pandas as pd
import pytest

from certify.base.errors import InputError
from certify.files import lines
from certify.files.columns import Columns
from certify.files.opening import open_cells, open_rows

ROWS = np.random.default_rng(0).normal(size=(13, 8)).round(6)
PIXELS = np.random.default_rng(0).integers(0, 256, (13, 8))
FRAME = pd.DataFrame(ROWS)
PLAIN = FRAME.add_prefix("e").to_csv(index=False)
BODY = FRAME.to_csv(index=False, header=False)


@pytest.fixture
def read(tmp_path):
    def read(content, name="t.csv", **columns):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_rows(tmp_path / name, "legacy", columns=Columns(**columns))

    return read


def named(names, rows=ROWS, **options):
    return pd.DataFrame(rows, columns=names).to_csv(**options)


def levels(top, bottom, **options):
    return named(pd.MultiIndex.from_product([list(top), bottom]), **options)


def with_texts(first, later):
    texts = ["plain"] * 13
    texts[2], texts[9] = first, later
    return FRAME.add_prefix("e").assign(text=texts)


def unquoted(frame):
    return frame.to_csv(sep="\t", index=False, quoting=csv.QUOTE_NONE, quotechar="\1")


HEADER, SECOND = {"header": True}, {"header": True, "skip_lines": 1}
AS_TEXT = {"quoting": "none", "ids": ("text",)}
AMBIGUOUS = {
    "floats": (named(np.arange(8) / 10, index=False), "Line 1 .*--header", HEADER),
    "floats and index": (named(ROWS[0] + 1), "Line 1 .*--header", HEADER),
    "wavelengths": (named(np.geomspace(400, 700, 8), index=False), "--header", HEADER),
    "from one": (named(range(1, 9), index=False), "--header", HEADER),
    "shuffled": (named([3, 0, 7, 1, 2, 6, 5, 4], index=False), "--header", HEADER),
    "two levels": (levels("ab", range(4)), "Line 2 .*--skip-lines 1", SECOND),
    "two levels, no index": (levels("ab", range(4), index=False), "Line 2", SECOND),
    "levels of numbers": (levels(range(2), range(4), index=False), "Line 1", SECOND),
    "levels of floats": (levels("ab", [0.5, 0.1, 2.5, 0.3]), "Line 2", SECOND),
    "title with a number": ("Run,0.5\n" + PLAIN, "Line 1 .*--skip-lines", {"skip_lines": 1}),
    "inches": (unquoted(with_texts('"a', 'b 13"')), "Lines 4 to 11 .*--quoting none", AS_TEXT),
    "inches inside": (unquoted(with_texts('"a', '13" pad')), "--quoting none", AS_TEXT),
    "never closed": (unquoted(with_texts('"a', "b")), "--quoting none", AS_TEXT),
    "text like a comment": (
        FRAME.set_axis(["# of items", *"abcdefghijkl"]).to_csv(header=False),
        "Line 1 .*comment or data",
        {"skip_lines": 0, "ids": ("0",)},
    ),
    "utf-16": (PLAIN.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
    "utf-16 unmarked": (PLAIN.encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}),
    "cp1252": (PLAIN.replace("e0", "é0").encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "colons": (PLAIN.replace(",", ":"), "does not hold numbers", {"separator": ":"}),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_a_flag_settles_what_is_refused(read, name):
    content, cause, flags = AMBIGUOUS[name]
    with pytest.raises(InputError, match=cause):
        read(content, ids=flags.get("ids", ())).load()
    np.testing.assert_array_equal(read(content, **flags).load(), ROWS)


def test_whole_numbers_under_a_header_of_numbers(read):
    content = named(range(1, 9), PIXELS, index=False)
    with pytest.raises(InputError, match="--header or --no-header"):
        read(content)
    assert [read(content, header=header).count for header in (True, False)] == [13, 14]


def test_a_comma_may_be_declared_the_decimal_mark(read):
    assert read("a;b\n1,234;2,500\n", decimal=",").load().tolist() == [[1.234, 2.5]]


@pytest.mark.parametrize("rows", [ROWS, PIXELS])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("first", ["counted", "named", "none"])
def test_a_table_added_to_another_is_refused(read, rows, index, first):
    top = pd.DataFrame(rows[:6]).add_prefix("e" if first == "named" else "")
    content = top.to_csv(index=index, header=first != "none")
    content += pd.DataFrame(rows[6:]).to_csv(index=index)
    told = {"ids": ("0",) * index} if first == "none" else HEADER
    with pytest.raises(InputError, match=f"Line {7 + (first != 'none')} .* looks like a header"):
        read(content, **told)


def test_a_log_added_to_another_is_refused(tmp_path):
    (tmp_path / "log.csv").write_text("\ufeffold,new\na,b\n" * 2, encoding="utf-8")
    with pytest.raises(InputError, match=r"Line 3 .* looks like a header"):
        open_cells(tmp_path / "log.csv", "log")


ORDINARY = {
    "line of spaces.csv": PLAIN.replace("\n", "\n  \n", 3) + " \t\n",
    "aligned.txt": "".join("".join(f"{x:10.6f} " for x in row) + "\n" for row in ROWS),
    "long cell.csv": with_texts("a, b\n" * 60_000, "c").to_csv(index=False),
    "quoted words.tsv": unquoted(with_texts('"Hello" she said', 'a 13" pad')),
    "rows end in a comma.csv": PLAIN.split("\n")[0] + "\n" + BODY.replace("\n", ",\n"),
    "escaped.csv": with_texts('say "a, b"', "c").to_csv(
        index=False, doublequote=False, escapechar="\\"
    ),
    "old mac.csv": PLAIN.replace("\n", "\r"),
    "t.csv.bz2": bz2.compress(PLAIN.encode()),
    "t.csv.xz": lzma.compress(PLAIN.encode()),
}


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_needs_no_flag(read, name):
    np.testing.assert_array_equal(read(ORDINARY[name], name, ids=("text",)).load(), ROWS)


@pytest.mark.parametrize("count", [1, 5, 10, 20])
@pytest.mark.parametrize("title", ["", "Embeddings of May\n"])
def test_lists_that_numpy_prints_on_many_lines(read, count, title):
    rows = np.random.default_rng(count).normal(size=(count, 384)).astype("f4") / 20
    frame = pd.DataFrame({"text": ["where is my card"] * count, "e": list(rows)})
    np.testing.assert_allclose(read(title + frame.to_csv()).load(), rows, atol=1e-7)


@pytest.mark.parametrize("size", [1, 30, 100])
def test_rows_and_lines_do_not_depend_on_where_the_pieces_end(read, monkeypatch, size):
    monkeypatch.setattr(lines, "_PIECE", size)
    content = "Title\n" + with_texts('a\n"b",\n\nc', '\n"').to_csv(index=False) + ",,,,,,,,\n" * 2
    sample = read(content, ids=("text",))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert sample.cells.take([2], ["text"]) == {"text": ['a\n"b",\n\nc']}
    assert sample.read[0].left_out == (
        "line 1, above the table",
        "2 rows of empty cells",
    )
    with pytest.raises(InputError, match="line 22, column 'e0'"):
        read(content + "x,1,1,1,1,1,1,1,a\n", ids=("text",)).load()


def test_a_blank_line_that_may_have_been_a_row_is_named(read):
    assert read('e\n"[1, 2]"\n\n"[3, 4]"\n').read[0].left_out == ("1 blank line",)


@pytest.mark.parametrize("values", [100_000, 3_000_000])
def test_all_values_on_one_line_are_refused_at_once(read, values):
    with pytest.raises(InputError, match=r"limit.* one row per line"):
        read("0.5," * values)


@pytest.mark.parametrize(
    "wrong",
    [
        {"encoding": "hex"},
        {"encoding": "utf-99"},
        {"separator": ", "},
        {"decimal": ";"},
        {"quoting": "all"},
        {"header": 0},
        {"skip_lines": -1},
    ],
)
def test_a_bad_flag_is_refused(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Columns(**wrong)


def test_one_column_of_messages_may_span_lines_if_its_writer_quotes(tmp_path):
    path, texts = tmp_path / "t.csv", ["my card is lost", "dear bank\nhelp me", "where is it"]
    pd.DataFrame({"text": texts}).to_csv(path, index=False)
    with pytest.raises(InputError, match="--quoting double"):
        open_cells(path, "log", Columns())
    pd.DataFrame({"text": [*texts, "hello, bank"]}).to_csv(path, index=False)
    assert open_cells(path, "log", Columns()).count == 4
