import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import open_rows, require_same_columns

ROWS = np.random.default_rng(0).integers(-999, 999, (12, 4)) / 64 + 1 / 128  # exact as text
CLASSES = ["pay bill", "café", "a,b"] * 4
FRAME = pd.DataFrame(ROWS)
NAMED = FRAME.add_prefix("e")
LABELLED = NAMED.assign(intent=CLASSES)
SHUFFLED = np.random.default_rng(1).permutation(100)[:12]


def as_lists(convert):
    return pd.DataFrame({"text": CLASSES, "embedding": [convert(row) for row in ROWS]})


def saved(path, content):
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def names_of(labels):
    return [labels.names[code] for code in labels.codes]


def arrow(**columns):
    return lambda path: parquet.write_table(pa.table(columns), path)


PLAIN = NAMED.to_csv(index=False)
R_ROWS = NAMED.set_axis([str(n) for n in range(1, 13)])
FORMS = {
    "named.csv": PLAIN,
    "index.csv": NAMED.to_csv(),
    "counted header.csv": FRAME.to_csv(index=False),
    "counted header and index.csv": FRAME.to_csv(),
    "numbered header.csv": FRAME.set_axis([1, 2, 5, 7], axis=1).to_csv(),
    "saved twice.csv": NAMED.reset_index(names="Unnamed: 0").to_csv(),
    "headerless.csv": FRAME.to_csv(index=False, header=False),
    "r.csv": R_ROWS.to_csv(quoting=2),
    "r table.txt": R_ROWS.to_csv(quoting=2, sep=" ", index_label=False),
    "savetxt.txt": lambda path: np.savetxt(path, ROWS),
    "savetxt.csv": lambda path: np.savetxt(path, ROWS, delimiter=", ", header="Run 7\na,b,c,d"),
    "tabs.tsv": NAMED.to_csv(sep="\t"),
    "german.csv": NAMED.to_csv(sep=";", decimal=","),
    "german headerless.csv": NAMED.to_csv(sep=";", decimal=",", header=False, index=False),
    "windows.CSV": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "bom headerless.csv": "\ufeff" + FRAME.to_csv(index=False, header=False),
    "blank lines.csv": "\n" + PLAIN.replace("\n", "\n\n"),
    "empty cells at the end.csv": PLAIN + ",,,\n,,,\n",
    "title.csv": "Embeddings of May 2024\n\n" + PLAIN,
    "padded title.csv": "Embeddings,,,\n,,,\n" + PLAIN,
    "last separator.csv": PLAIN.replace("\n", ",\n"),
    "[glob]*.csv": PLAIN,
    "zipped.csv.gz": gzip.compress(PLAIN.encode()),
    "list.csv": as_lists(np.ndarray.tolist).to_csv(),
    "list alone.tsv": as_lists(np.ndarray.tolist)[["embedding"]].to_csv(sep="\t", index=False),
    "scalars.csv": as_lists(list).to_csv(),
    "array.csv": as_lists(lambda row: np.array2string(row, max_line_width=30)).to_csv(),
    "wide.parquet": FRAME.astype("f4").rename(columns=str).to_parquet,
    "mixed.parquet": NAMED.astype({"e1": "f4"}).to_parquet,
    "index.parquet": NAMED.set_axis(SHUFFLED).to_parquet,
    "named index.parquet": NAMED.set_axis(pd.Index(SHUFFLED, name="n")).to_parquet,
    "list.parquet": lambda path: as_lists(np.array).to_parquet(path, row_group_size=5),
    "list as text.parquet": as_lists(lambda row: str(row.tolist())).to_parquet,
    "nested.parquet": arrow(e=ROWS.reshape(12, 2, 2).tolist()),
    "fixed.parquet": arrow(e=pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 4)),
    "tensor.pq": arrow(e=pa.FixedShapeTensorArray.from_numpy_ndarray(ROWS)),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_form_that_people_save_gives_the_same_rows(tmp_path, name):
    sample = open_rows(saved(tmp_path / name, FORMS[name]), "legacy")
    assert (sample.count, sample.width) == ROWS.shape
    np.testing.assert_array_equal(sample.load(), ROWS)


LINES = FRAME.to_csv(index=False, header=False).splitlines(keepends=True)
REFUSED = {
    "id.csv": (NAMED.assign(rowId=SHUFFLED).to_csv(), "--id-column 'rowId'"),
    "reset.parquet": (NAMED.reset_index().to_parquet, "--id-column 'index'"),
    "headerless index.csv": (NAMED.set_axis(range(5, 17)).to_csv(header=False), "counts up"),
    "shuffled index.csv": (NAMED.set_axis(SHUFFLED).to_csv(header=False), "--id-column '0'"),
    "stacked.txt": (lambda path: np.savetxt(path, np.c_[ROWS, SHUFFLED % 3]), "--label-column '4'"),
    "label.csv": (LABELLED.to_csv(), "--label-column 'intent'"),
    "header or data.csv": ("0,1,2\n5,3,4\n9,1,7\n", "may be a header or data"),
    "some columns.csv": (FRAME[[0, 2, 3]].to_csv(index=False), "may be a header or data"),
    "short first row.csv": ("0.5,0.25\n" + "".join(LINES), "Line 1 .* has 2 values"),
    "typo in first row.csv": ("0.5,O.25,1.5,2.5\n" + "".join(LINES), "Line 1 .*O.25"),
    "missing first row.csv": ("NA,NA,NA,NA\n" + "".join(LINES), "missing value in row 0"),
    "short row.csv": (PLAIN + "0.5\n", "line 14 .* Expected 4 columns"),
    "brackets.csv": ("a,b\n0.5,(0.5)\n0.25,(1.5)\n", r"such as '\(0.5\)'"),
    "list beside many.csv": (
        pd.DataFrame(np.tile(ROWS, 5)).assign(top="[1, 2]").to_csv(),
        "could be the lists in 'top'",
    ),
    "typo.csv": (PLAIN + "1,x,1,1\n", "line 14, column 'e1'"),
    "hole.csv": (PLAIN + ",1,1,1\n", "missing value in row 12"),
    "empty cells inside.csv": (PLAIN + ",,,\n1,1,1,1\n", "empty cells above line 15"),
    "thousands.csv": ("a;b\n1,234;2,500\n", "decimals or thousands"),
    "utf16.csv": (PLAIN.encode("utf-16"), "UTF-8"),
    "blank.csv": ("\n\n", "no table"),
    "elided.csv": ('e\n"[0.5 0.25 ... 0.5]"\n', "in full"),
    "ragged.parquet": (arrow(e=[[1.0, 2.0], [1.0]]), "1 features in row 1"),
    "null.parquet": (arrow(e=[[1.0, 2.0], None]), "0 features in row 1"),
    "null item.parquet": (arrow(e=[[1.0, 2.0], [1.0, None]]), "missing value in row 1"),
    "two lists.parquet": (arrow(a=[[1.0]], b=[[2.0]]), "--feature-column"),
    "cut.parquet": (NAMED.to_parquet()[:-20], "Cannot read"),
    "renamed.parquet": (PLAIN, "does not start as"),
    "rows.json": ("[[1, 2]]", "not a JSON object"),
    "rows.h5": ("HDF", "no known format"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_doubtful_table_is_refused_with_its_cause(tmp_path, name):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        open_rows(saved(tmp_path / name, content), "legacy").load()


@pytest.mark.parametrize("form", ["csv", "parquet", "frame"])
def test_flags_name_columns_in_any_letter_case(tmp_path, form):
    source = frame = LABELLED.assign(ID=SHUFFLED, guess=SHUFFLED % 2 * 1.0)
    frame["intent"] = frame["intent"].astype("category")
    if form != "frame":
        source = saved(tmp_path / f"t.{form}", getattr(frame, f"to_{form}"))
    sample = open_rows(source, "legacy", columns=Columns("Intent", "GUESS", ("id",)))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert names_of(sample.labels) == CLASSES
    assert names_of(sample.predictions) == [str(n % 2) for n in SHUFFLED]
    picked = open_rows(source, "legacy", columns=Columns(features=("e3", "e[01]")))
    np.testing.assert_array_equal(picked.load(), ROWS[:, [3, 0, 1]])
    with pytest.raises(InputError, match="--id-column"):
        open_rows(source, "legacy", columns=Columns("intent", "guess"))
    with pytest.raises(InputError, match="no column 'f'"):
        open_rows(source, "legacy", columns=Columns(features=("f",)))


def test_a_counted_header_may_end_in_a_label(tmp_path):
    path = saved(tmp_path / "t.csv", "0,1,label\n5,3,a\n9,1,b\n")
    assert open_rows(path, "new", columns=Columns("label")).load().tolist() == [[5, 3], [9, 1]]


def test_only_legacy_must_have_the_label_column(tmp_path):
    path = saved(tmp_path / "t.csv", PLAIN)
    assert open_rows(path, "support", columns=Columns("intent")).labels is None
    with pytest.raises(InputError, match="no column 'intent'"):
        open_rows(path, "legacy", columns=Columns("intent"))


def test_a_header_alone_is_no_rows(tmp_path):
    saved(tmp_path / "a.csv", "e0,e1,e2,e3\n")
    saved(tmp_path / "b.parquet", arrow(e=pa.array([], pa.list_(pa.float32()))))
    assert open_rows(tmp_path, "new", width=4).load().shape == (0, 4)
    saved(tmp_path / "c.csv", PLAIN)
    assert open_rows(tmp_path, "new").load().shape == (12, 4)


def test_columns_in_another_order_are_refused(tmp_path):
    paths = [
        saved(tmp_path / "a.csv", PLAIN),
        saved(tmp_path / "b.csv", NAMED.iloc[:, ::-1].to_csv),
    ]
    with pytest.raises(InputError, match="another order"):
        open_rows(paths, "legacy")
    with pytest.raises(InputError, match="another order"):
        require_same_columns(None, *(open_rows(path, "new") for path in paths))


SERIES = pd.Series(CLASSES)
LABEL_FILES = {
    "lines.txt": "\n".join(CLASSES),
    "header.csv": SERIES.rename("what").to_csv(index=False),
    "unnamed.csv": SERIES.to_csv(index=False),
    "index.csv": SERIES.to_csv(),
    "bom.csv": "\ufeff" + SERIES.to_csv(index=False, header=False),
    "one.parquet": SERIES.to_frame("c").set_axis(SHUFFLED).to_parquet,
    "text.npy": lambda path: np.save(path, CLASSES),
    "y.npz": lambda path: np.savez(path, X=ROWS, y=CLASSES),
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_labels_come_from_a_file(tmp_path, name):
    path = saved(tmp_path / name, LABEL_FILES[name])
    assert names_of(open_rows(ROWS, "legacy", labels=path).labels) == CLASSES


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0\n" + "0\n1\n" * 6, "may be a header or a label"),
        ("label\n" + "a\n" * 11, "11 labels for 12 rows"),
        ("id,intent\n" + "1,a\n" * 12, "--label-column"),
        (",y\n" + "1,a\n" * 11 + "2,\n", "no label in row 11"),
    ],
)
def test_labels_are_never_shifted_or_guessed(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        open_rows(ROWS, "legacy", labels=saved(tmp_path / "y.csv", text))
