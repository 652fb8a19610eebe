"""Whatever a file holds, reading it gives finite rows or an InputError. A sound one gives rows."""

import gzip
import io
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import save

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import open_rows

ROWS = np.random.default_rng(0).normal(size=(4, 3)).round(2)
CLASSES = list("abab")
WIDE = pd.DataFrame(ROWS).add_prefix("e").assign(y=CLASSES)
LISTS = pd.DataFrame({"e": ROWS.tolist(), "y": CLASSES})


def written(write, *arrays, **named):
    buffer = io.BytesIO()
    write(buffer, *arrays, **named)
    return buffer.getvalue()


SOUND = {
    "rows.npy": written(np.save, ROWS),
    "labels.npy": written(np.save, CLASSES),
    "stored.npz": written(np.savez, X=ROWS, y=CLASSES),
    "compressed.npz": written(np.savez_compressed, X=ROWS, y=CLASSES),
    "wide.parquet": WIDE.to_parquet(),
    "lists.parquet": LISTS.to_parquet(),
    "wide.csv": WIDE.to_csv().encode(),
    "lists.csv": LISTS.to_csv().encode(),
    "lists.jsonl": LISTS.to_json(orient="records", lines=True).encode(),
    "lists.feather": written(LISTS.to_feather, compression="uncompressed"),
    "rows.safetensors": save({"X": ROWS, "y": np.array([0, 1, 0, 1])}),
    "wide.csv.gz": gzip.compress(WIDE.to_csv().encode(), mtime=0),
}
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2), st.binary(max_size=2)), max_size=3)
CELLS = ["0", "1", "2", "0.5", "1,5", "1e999", "nan", "NA", "", " ", "y", "# ", '"', "[1 2]", "²"]


def read_in_every_way(path):
    for columns in (Columns(), Columns("y")):
        with suppress(InputError):
            sample = open_rows(path, "new", columns=columns)
            rows = sample.load()
            assert rows.shape == (sample.count, sample.width)
            assert np.isfinite(rows).all()
            assert sample.labels is None or len(sample.labels) == sample.count
        with suppress(InputError):
            assert len(open_rows(ROWS, "new", labels=path, columns=columns).labels) == 4


@pytest.mark.parametrize("name", SOUND)
def test_each_file_is_read_before_it_is_damaged(tmp_path, name):
    (path := tmp_path / name).write_bytes(SOUND[name])
    if name != "labels.npy":
        assert open_rows(path, "new", columns=Columns("y")).load().tolist() == ROWS.tolist()
    if name != "rows.npy":
        labels = open_rows(ROWS, "new", labels=path, columns=Columns("y")).labels
        assert labels.codes.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("name", SOUND)
@given(edits=EDITS, noise=st.none() | st.binary())
def test_a_damaged_file(tmp_path_factory, name, edits, noise):
    content = bytearray(SOUND[name])
    for share, length, replacement in edits:
        at = int(share * len(content))
        content[at : at + length] = replacement
    path = tmp_path_factory.getbasetemp() / name
    for each in (content, noise or content[: len(content) // 2]):
        path.write_bytes(each)
        read_in_every_way(path)


@settings(max_examples=150)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=4), max_size=5), st.sampled_from(",;\t "))
def test_any_table_of_text(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("\n".join(map(separator.join, rows)), encoding="utf-8")
    read_in_every_way(path)


@settings(max_examples=150)
@given(
    st.integers(1, 4).flatmap(
        lambda n: st.lists(
            st.lists(st.sampled_from([0, 1, 2, 3, -1, 0.5, 2.25]), min_size=n, max_size=n),
            min_size=1,
            max_size=3,
        )
    ),
    st.sampled_from(",;\t "),
)
def test_a_row_of_numbers_is_never_lost_as_a_header(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    np.savetxt(path, rows, "%g", separator)
    with suppress(InputError):
        assert open_rows(path, "new").load().tolist() == rows
    told = Columns(features=("*",), header=False)
    assert open_rows(path, "new", columns=told).load().tolist() == rows
