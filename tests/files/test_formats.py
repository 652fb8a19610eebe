"""The formats that embeddings come in, and frames of any kind."""

import json
import pickle

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from plain import plain_fit
from pyarrow import feather, parquet
from safetensors.numpy import save_file

import certify
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files import lines
from certify.files.columns import Columns
from certify.files.opening import open_rows, require_same_columns
from certify.files.rows import digest_rows, map_blocks

RNG = np.random.default_rng(0)
ROWS = RNG.integers(-99, 99, (12, 24)) / 64 + 1 / 128  # exact in bfloat16
FRAME = pd.DataFrame(ROWS).add_prefix("e")
SPARK = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)


def through_parquet(tmp_path, column):
    parquet.write_table(pa.table({"features": column}), tmp_path / "t.parquet")
    return open_rows(tmp_path / "t.parquet", "legacy").load()


def test_spark_vectors_may_be_dense_or_sparse(tmp_path):
    dense = [{"type": 1, "values": row.tolist()} for row in ROWS]
    np.testing.assert_array_equal(through_parquet(tmp_path, pa.array(dense, SPARK)), ROWS)
    sparse = {"type": 0, "size": 24, "indices": [1, 23], "values": [0.5, 2.0]}
    found = through_parquet(tmp_path, pa.array([dense[0], sparse, dense[1]], SPARK))
    assert found.tolist() == [ROWS[0].tolist(), [0, 0.5, *[0] * 21, 2], ROWS[1].tolist()]
    frame = pd.read_parquet(tmp_path / "t.parquet")
    np.testing.assert_array_equal(open_rows(frame, "legacy").load(), found)
    for wrong, cause in ((None, "0 features in row 1"), (sparse | {"indices": [1, 24]}, "indices")):
        with pytest.raises(InputError, match=cause):
            through_parquet(tmp_path, pa.array([dense[0], wrong], SPARK))


def tensors(shape, permutation):
    kind = pa.fixed_shape_tensor(pa.float64(), shape, permutation=permutation)
    return pa.ExtensionArray.from_storage(kind, pa.FixedSizeListArray.from_arrays(ROWS.ravel(), 24))


def test_a_tensor_is_read_in_its_logical_order(tmp_path):
    logical = ROWS.reshape(12, 4, 6).transpose(0, 2, 1).reshape(12, 24)
    np.testing.assert_array_equal(through_parquet(tmp_path, tensors([4, 6], [1, 0])), logical)
    with pytest.raises(InputError, match="opposite senses"):
        through_parquet(tmp_path, tensors([2, 3, 4], [1, 2, 0]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.bfloat16])
def test_safetensors(tmp_path, dtype):
    path = tmp_path / "t.safetensors"
    save_file({"embeddings": ROWS.astype(dtype), "intent": np.arange(12) % 2}, path)
    sample = open_rows(path, "legacy", columns=Columns("intent"))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert sample.labels.codes.tolist() == [0, 1] * 6


def count_rows(start, rows):
    return len(rows)


@pytest.mark.parametrize("name", ["t.feather", "t.arrows", "t.safetensors"])
def test_a_long_file_is_shared_out_among_workers(tmp_path, name):
    rows = RNG.integers(0, 99, (5000, 1024), np.int8)
    table = pa.table(
        {"id": range(5000), "e": pa.FixedSizeListArray.from_arrays(rows.ravel(), 1024)}
    )
    feather.write_feather(table, tmp_path / "t.feather", chunksize=700)
    with pa.ipc.new_stream(str(tmp_path / "t.arrows"), table.schema) as writer:
        writer.write_table(table, 700)
    save_file({"X": rows}, tmp_path / "t.safetensors")
    sample = pickle.loads(pickle.dumps(open_rows(tmp_path / name, "legacy")))
    assert map_blocks(sample, count_rows, Workers(2))[1] == (digest_rows(rows),)


def test_json_lines_may_change_as_they_go(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "_PIECE", 10)
    records = [
        {"e": [1, 2], "y": "2024-05-01"},
        {"y": "b", "e": [0.5, 3], "note": float("nan"), "more": {"a": 1}},
    ]
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, records)))
    sample = open_rows(tmp_path / "t.jsonl", "legacy", columns=Columns("y"))
    assert sample.load().tolist() == [[1, 2], [0.5, 3]]
    assert sample.labels.names == ("2024-05-01", "b")
    (tmp_path / "t.jsonl").write_text("[1, 2]\n[0.5, 3]\n")
    assert open_rows(tmp_path / "t.jsonl", "legacy").load().tolist() == [[1, 2], [0.5, 3]]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.json", '{"e": [[1, 2], [3, 4]]}', "one JSON object"),
        ("t.json", '{"a": {"0": 1, "1": 3}, "b": {"0": 2, "1": 4}}', "one JSON object"),
        ("t.json", '[{"e": [1, 2]}, 3]', "Expected `object`"),
        ("t.jsonl", '{"e": [1, 2]}\nnull\n', "Line 2 .* not a JSON object"),
        ("t.jsonl", '{"e": [1, 2]}\n{}\n', "0 features in row 1"),
        ("t.jsonl", '{"e": [1, 2]}\n{"e": [1', "Line 2 .* truncated"),
        ("t.csv", 'e\n"(3,[0,2],[0.5,1.5])"\n', "does not hold numbers"),
    ],
)
def test_what_is_not_rows_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        open_rows(tmp_path / name, "legacy").load()


FRAMES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "pyarrow": pa.Table.from_pandas,
    "stream": lambda frame: pa.Table.from_pandas(frame).to_reader(5),
    "dict": lambda frame: frame.to_dict("list"),
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_columns_are_chosen_alike_in_any_frame(make):
    frame = FRAME.assign(id=RNG.permutation(12), y=list("ab") * 6)
    sample = open_rows(make(frame), "legacy", columns=Columns("y", ids=("id",)))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert sample.labels.codes.tolist() == [0, 1] * 6
    with pytest.raises(InputError, match="--id-column 'id'"):
        open_rows(make(frame), "legacy", columns=Columns("y"))
    with pytest.raises(InputError, match="another order"):
        require_same_columns(sample, open_rows(make(FRAME.iloc[:, ::-1]), "new"))


def test_a_stream_that_can_be_read_only_once_serves_every_job():
    rng, stream = np.random.default_rng(1), FRAMES["stream"]
    support, new, legacy, log = (
        pd.DataFrame(rng.normal(shift, size=(rows, 24))).add_prefix("e")
        for shift, rows in ((3, 10), (3, 50), (0, 900), (0, 700))
    )
    found, expected = (
        plain_fit(make(support), make(legacy), new=make(new), log=make(log))
        for make in (stream, pd.DataFrame)
    )
    assert found.digest == expected.digest
    assert certify.check(found, new=stream(new), episodes=5).observed.new["new"].trials == 50


def test_a_query_must_be_run_first():
    with pytest.raises(InputError, match=r"\.collect\(\)"):
        open_rows(pl.from_pandas(FRAME).lazy(), "legacy")


def test_a_label_column_that_no_file_has_is_refused_beside_an_array(tmp_path):
    np.save(tmp_path / "new.npy", ROWS)
    with pytest.raises(InputError, match="intnet"):
        require_same_columns(open_rows(tmp_path / "new.npy", "new", columns=Columns("intnet")))


def test_one_column_of_lists_is_an_array():
    for column in (pd.Series(list(ROWS)), pl.Series(ROWS), pa.chunked_array([ROWS.tolist()])):
        np.testing.assert_array_equal(open_rows(column, "legacy").load(), ROWS)


TIMES = 1.7e9 + RNG.random(12) * 1e5


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME.iloc[:, :3].assign(createdAt=TIMES / 1e9), "looks like a time"),
        (pd.DataFrame(np.c_[ROWS, TIMES]), "far larger"),
        (pd.DataFrame(np.c_[TIMES.round(), ROWS[:, :1]]), "far larger"),
        (FRAME.assign(confidence=RNG.random(12)), "not named as"),
    ],
)
def test_a_time_or_a_score_is_no_feature_until_it_is_said_to_be(frame, cause):
    with pytest.raises(InputError, match=cause):
        open_rows(frame, "legacy")
    assert open_rows(frame, "legacy", columns=Columns(features=("*",))).width == frame.shape[1]
    assert open_rows(frame, "legacy", width=frame.shape[1]).width == frame.shape[1]


def test_a_log_needs_no_flag_for_its_other_columns():
    log = FRAME.assign(text="hello", id=range(12), latency=0.5)
    np.testing.assert_array_equal(open_rows(log, "log", width=24).load(), ROWS)
    with pytest.raises(InputError):
        open_rows(log, "log", width=25)


@pytest.mark.parametrize(
    "labels", [["a", "nan"], ["a", "<NA>"], ["1", "NA"], ["1", "None"], ["1.0", "NaN"]]
)
def test_a_missing_label_saved_as_text_is_no_class(tmp_path, labels):
    (tmp_path / "y.txt").write_text("\n".join(labels))
    np.save(tmp_path / "y.npy", labels)
    for source in (tmp_path / "y.txt", tmp_path / "y.npy", labels):
        with pytest.raises(InputError, match=r"in row 1 .* missing value"):
            open_rows(ROWS[:2], "legacy", labels=source)
    assert open_rows(ROWS[:3], "legacy", labels=["None", "NA", "EU"]).labels.names[0] == "EU"


def test_a_row_of_zeros_under_the_cosine_kernel_is_named(tmp_path):
    rows = RNG.normal(size=(50, 24))
    rows[31] = 0
    np.save(tmp_path / "a.npy", ROWS)
    np.save(tmp_path / "b.npy", rows)
    model = {"support": ROWS[:3], "kernel": "cosine", "theta": 0.5}
    with pytest.raises(InputError, match=r"Row 31 .* of legacy file .*b\.npy is all zeros"):
        certify.check(model, legacy=tmp_path)
