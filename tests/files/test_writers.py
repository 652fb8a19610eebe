"""Random tables, written by the usual libraries with their usual options, come back whole."""

import csv
import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import csv as arrow_csv
from pyarrow import feather, parquet

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.keys import as_keys
from certify.files.opening import open_rows

TABLES = 40
WORDS = ["pay", "my", "bill", "café", "日本", "3", "0.5", "NA", "it's", "#", "=1+1", "[1, 2]", "\\"]
MARKS = [" ", " ", " ", ", ", "; ", "|", "\t", "\n", '"', ' "', '" ', "\r\n"]


class Case:
    """A table, the way to write it, and what a user would say of it if asked."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        count, width = self.pick(1, 2, 5, 13, 40, 130), self.pick(2, 3, 8, 24)
        self.rows = self.pick(
            rng.normal(size=(count, width)).round(6),
            rng.normal(size=(count, width)).round(6),
            rng.normal(size=(count, width)).round(6).clip(0),
            rng.integers(0, 256, (count, width)),
        )
        self.labels = [self.pick("pay bill", "café", "a,b", "7", 'a 13" pad') for _ in range(count)]
        self.users = [f"u{n}" for n in rng.integers(0, 9, count)]
        self.texts = [self.text() for _ in range(count)]
        self.columns, self.told = Columns(), {}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def text(self):
        pairs = [(self.pick(*WORDS), self.pick(*MARKS)) for _ in range(self.pick(1, 2, 5))]
        return self.pick("", "", "", '"') + "".join(map("".join, pairs)) + self.pick("x", "x", '"')

    def table(self, as_list=None, marks=""):
        """Columns by name. `marks` are those that this writer cannot write inside a cell."""
        if as_list and self.pick(True, False):
            features = {"embedding": [as_list(row) for row in self.rows]}
        else:
            prefix = self.pick("e", "emb_", "")
            features = {f"{prefix}{at}": column for at, column in enumerate(self.rows.T)}
        if self.pick(True, False, False):
            return features
        clean = str.maketrans(dict.fromkeys(marks, "_"))
        self.labels = [label.translate(clean) for label in self.labels]
        self.columns = Columns("intent", ids=("text",), group="user")
        texts = [text.translate(clean) for text in self.texts]
        notes = {"text": texts, "intent": self.labels, "user": self.users}
        return self.pick(features | notes, notes | features)

    def without_names(self, names, first=0):
        places = {name: str(at) for at, name in enumerate(names, first)}
        if self.columns.label:
            self.columns = Columns(places["intent"], ids=(places["text"],), group=places["user"])


def pandas_text(case, folder):
    separator, quoting = case.pick(*",,,\t;| "), case.pick("double", "double", "backslash")
    frame = pd.DataFrame(case.table(case.pick(np.ndarray.tolist, np.array, list)))
    header, index = case.pick(True, True, True, False), case.pick(True, False)
    decimal = case.pick(".", ",") if separator == ";" else "."
    path = folder / f"t.csv{case.pick('', '', '.gz', '.bz2', '.xz')}"
    encoding = case.pick(
        "utf-8", "utf-8", "utf-8-sig", "utf-8", "utf-16" if path.suffix == ".csv" else "utf-8"
    )
    frame.to_csv(
        path,
        sep=separator,
        header=header,
        index=index,
        decimal=decimal,
        encoding=encoding,
        lineterminator=case.pick("\n", "\r\n"),
        quoting=case.pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC)
        if decimal == "."
        else 0,
        **({"escapechar": "\\", "doublequote": False} if quoting == "backslash" else {}),
    )
    if not header:
        case.without_names(frame, index)
        case.columns = replace(case.columns, ids=case.columns.ids + ("0",) * index)
    # No file says these of itself, so the user does from the start.
    case.columns = replace(case.columns, encoding=encoding)
    if quoting == "backslash":
        case.columns = replace(case.columns, quoting=quoting)
    case.told = {"separator": separator, "header": header, "decimal": decimal, "quoting": quoting}
    return path


def polars_text(case, folder):
    separator, style = case.pick(*",\t;"), case.pick("necessary", "always", "non_numeric", "never")
    table = case.table(marks=separator + "\r\n" if style == "never" else "")
    pl.DataFrame(table).write_csv(
        folder / "t.csv",
        separator=separator,
        quote_style=style,
        include_bom=case.pick(True, False),
        float_scientific=case.pick(None, True),
    )
    quoting = "none" if style == "never" else "double"
    case.told = {"separator": separator, "header": True, "quoting": quoting}
    return folder / "t.csv"


def pyarrow_text(case, folder):
    separator, style = case.pick(*",\t;|"), case.pick("needed", "all_valid")
    options = arrow_csv.WriteOptions(delimiter=separator, quoting_style=style)
    path = folder / case.pick("t.csv", "t.csv.zst")
    with pa.output_stream(path) as stream:
        arrow_csv.write_csv(pa.table(case.table()), stream, options)
    case.told = {"separator": separator, "header": True, "quoting": "double"}
    return path


def numpy_text(case, folder):
    separator, width = case.pick(" ", " ", ",", ", ", "\t", ";"), case.rows.shape[1]
    names = separator.join(f"e{at}" for at in range(width))
    header, comments = case.pick(
        ("", "# "), (names, "# "), (names, ""), ("Run of May\n" + names, "# ")
    )
    form = case.pick("%.18e", "%f", "%10.6f", "%.9g", "%-12.6f", "%+.6f")
    np.savetxt(folder / "t.txt", case.rows, form, separator, header=header, comments=comments)
    case.told = {"separator": separator[0], "header": not comments}
    return folder / "t.txt"


def csv_module(case, folder):
    dialect = case.pick("excel", "excel-tab", "unix")
    table = case.table(lambda row: json.dumps(row.tolist()))
    with open(folder / "t.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, dialect)
        writer.writerows([list(table), *zip(*table.values(), strict=True)])
    case.told = {"separator": writer.dialect.delimiter, "header": True, "quoting": "double"}
    return folder / "t.csv"


def joined_by_hand(case, folder):
    table = case.table(lambda row: str(row.tolist()), marks="\t\r\n")
    lines = [list(table), *zip(*table.values(), strict=True)]
    text = "".join("\t".join(map(str, line)) + "\n" for line in lines)
    (folder / "t.tsv").write_text(text, encoding="utf-8")
    case.told = {"separator": "tab", "header": True, "quoting": "none"}
    return folder / "t.tsv"


def pandas_typed(case, folder):
    frame = pd.DataFrame(case.table(np.array))
    if "intent" in frame and case.pick(True, False):
        frame["intent"] = frame["intent"].astype("category")
    frame.index = case.pick(frame.index, case.rng.permutation(len(frame)))
    name, write = case.pick(
        ("t.parquet", lambda path: frame.to_parquet(path, row_group_size=7)),
        ("t.feather", frame.to_feather),
        ("t.jsonl", lambda path: frame.to_json(path, orient="records", lines=True)),
        ("t.jsonl.gz", lambda path: frame.to_json(path, orient="records", lines=True)),
        (None, None),
    )
    return frame if name is None else (write(folder / name), folder / name)[1]


def polars_typed(case, folder):
    frame = pl.DataFrame(case.table(np.ndarray.tolist))
    if "intent" in frame and case.pick(True, False):
        frame = frame.cast({"intent": pl.Categorical, "user": pl.Categorical})
    if "embedding" in frame and case.pick(True, False):
        frame = frame.cast({"embedding": pl.Array(pl.Float64, case.rows.shape[1])})
    name, write = case.pick(
        ("t.parquet", frame.write_parquet),
        ("t.arrow", lambda path: frame.write_ipc(path, compression="zstd")),
        ("t.arrow", frame.write_ipc_stream),
        ("t.ndjson", frame.write_ndjson),
        (None, None),
    )
    return frame if name is None else (write(folder / name), folder / name)[1]


def pyarrow_typed(case, folder):
    table = pa.table(case.table(np.array))
    name, write = case.pick(
        ("t.pq", lambda path: parquet.write_table(table, path, compression="zstd")),
        ("t.feather", lambda path: feather.write_feather(table, path, chunksize=3)),
        (None, None),
    )
    return table if name is None else (write(folder / name), folder / name)[1]


def numpy_typed(case, folder):
    rows = case.rows.astype(case.pick("<f8", ">f8"), order=case.pick("C", "F"))
    if case.pick(True, False):
        np.save(folder / "t.npy", rows)
        return folder / "t.npy"
    case.columns = Columns("intent", group="user")
    save, texts = case.pick(np.savez, np.savez_compressed), np.array(case.texts, object)
    save(folder / "t.npz", embeddings=rows, intent=case.labels, user=case.users, text=texts)
    return folder / "t.npz"


def require_whole(case, source, columns):
    sample = open_rows(source, "legacy", columns=columns)
    np.testing.assert_allclose(sample.load(), case.rows, rtol=0, atol=1e-9, strict=False)
    assert sample.count == sample.read[0].rows == len(case.rows)
    if columns.label:
        assert [sample.labels.names[code] for code in sample.labels.codes] == case.labels
        assert sample.groups.tolist() == as_keys(case.users, "users").tolist()


# The share that must be read with no flag. Text that is never quoted is often truly ambiguous.
LEAST_READ = dict.fromkeys([pandas_typed, polars_typed, pyarrow_typed, numpy_typed], 0.95)
LEAST_READ |= dict.fromkeys([pandas_text, polars_text, pyarrow_text, numpy_text, csv_module], 0.8)
LEAST_READ[joined_by_hand] = 0.4


@pytest.mark.parametrize("write", LEAST_READ)
def test_a_table_comes_back_whole_or_is_refused_until_flags_settle_it(tmp_path, write):
    read = 0
    for seed in range(TABLES):
        case = Case([seed, *write.__name__.encode()])
        source = write(case, tmp_path)
        with suppress(InputError):
            require_whole(case, source, case.columns)
            read += 1
        require_whole(case, source, replace(case.columns, features=("*",), **case.told))
    assert read >= TABLES * LEAST_READ[write]
