"""Each file of a folder is read, or refused, or named as left out; and none is read twice."""

import numpy as np
import pandas as pd
import pytest

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import open_rows
from certify.files.sources import expand
from certify.files.table import SourceRead

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(12, 4)).round(4)
FRAME = pd.DataFrame(ROWS).add_prefix("e")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/a.npy", ROWS[:2])
    return tmp_path / "data"


def test_every_format_and_linked_folder_is_read(folder, tmp_path):
    FRAME[2:4].to_parquet(folder / "b.pq")
    FRAME[4:6].to_csv(folder / "c.csv.bz2")
    FRAME[6:8].to_json(folder / "d.json", orient="records", lines=True)
    FRAME[8:10].to_parquet(folder / "e000000_0")
    (tmp_path / "other").mkdir()
    FRAME[10:].to_feather(tmp_path / "other/x.feather")
    (folder / "f").symlink_to(tmp_path / "other")
    for source in (folder, f"{folder}/*", f"{folder}/**"):
        np.testing.assert_array_equal(open_rows(source, "legacy").load(), ROWS)
    (folder / "g").symlink_to(folder)
    with pytest.raises(InputError, match="link to a folder that holds it"):
        open_rows(folder, "legacy")


def test_what_is_not_read_is_named(folder):
    (folder / "_temporary").mkdir()
    for name in ("_temporary/b.npy", ".c.npy"):
        np.save(folder / name, ROWS[2:])
    for name in ("README.txt", "_SUCCESS", ".a.npy.crc"):
        (folder / name).write_text("words")
    (folder / "state.json").write_text('{\n  "split": "train"\n}\n')
    (folder / "part-1.csv").touch()
    sample = open_rows(folder, "legacy")
    assert sample.count == 2
    assert [each.name for each in sample.read if each.format] == ["data/a.npy"]
    left_out = [each.name.removeprefix("data/") for each in sample.read if each.left_out]
    assert left_out == [".c.npy", "README.txt", "_temporary", "part-1.csv", "state.json"]


@pytest.mark.parametrize("name", ["b.pkl", "b.h5", "b.csv.zip", "b.npy.gz", "b.npy.bak", "part-0"])
def test_a_file_that_may_hold_rows_is_refused(folder, name):
    (folder / name).write_bytes(b"anything")
    with pytest.raises(InputError, match=f"{name} may hold rows"):
        open_rows(folder, "legacy")


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("given", ["", "/day=1", "/*/*.parquet"])
def test_a_table_that_keeps_removed_rows_is_refused(tmp_path, log, given):
    for path in (tmp_path / log, tmp_path / "day=1/part-0.parquet"):
        path.parent.mkdir()
    (tmp_path / log).write_text("{}")
    FRAME.to_parquet(path)
    with pytest.raises(InputError, match=r"Delta|Hudi|Iceberg"):
        open_rows(f"{tmp_path}{given}", "legacy")


def test_a_named_delta_file_is_read_only_if_no_row_was_removed_from_it(tmp_path):
    (log := tmp_path / "_delta_log").mkdir()
    for name in ("a.parquet", "b c.parquet"):
        FRAME.to_parquet(tmp_path / name)
    (log / "0.json").write_text('{"add":{"path":"a.parquet"}}\n{"remove":{"path":"b%20c.parquet"}}')
    assert open_rows(tmp_path / "a.parquet", "legacy").count == 12
    with pytest.raises(InputError, match=r"Delta.* plain Parquet"):
        open_rows(tmp_path / "b c.parquet", "legacy")
    (tmp_path / "deletion_vector_1.bin").touch()
    with pytest.raises(InputError, match="Delta"):
        open_rows(tmp_path / "a.parquet", "legacy")


def test_only_the_files_that_a_spark_stream_committed_are_read(tmp_path):
    (log := tmp_path / "_spark_metadata").mkdir()
    paths = [tmp_path / f"part-{at}.parquet" for at in range(4)]
    for at, path in enumerate(paths):
        FRAME[3 * at : 3 * at + 3].to_parquet(path)
    for batch, at in (("8", 3), ("9.compact", 0), ("10", 1), (".11.tmp", 2)):
        (log / batch).write_text(f'v1\n{{"path":"s3://b/part-{at}.parquet","action":"add"}}')
    for given in (tmp_path, f"{tmp_path}/*.parquet", paths):
        sample = open_rows(given, "legacy")
        np.testing.assert_array_equal(sample.load(), ROWS[:6])
        assert sum("committed" in "".join(each.left_out) for each in sample.read) == 2
    with pytest.raises(InputError, match="no rows that Spark has committed"):
        open_rows(paths[2], "legacy")
    (log / "12").write_text("v1\n{")
    with pytest.raises(InputError, match="not a log of Spark's"):
        open_rows(tmp_path, "legacy")


def test_an_empty_path_is_not_the_working_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    for sources, labels in (("", None), (["a.npy", ""], None), ("a.npy", "")):
        with pytest.raises(InputError, match="path is empty"):
            open_rows(sources, "legacy", labels=labels)


def test_a_model_gives_its_rows_only_by_name(folder):
    np.savez(folder / "model.npz", support=ROWS, kernel="linear", legacy=ROWS[2:])
    with pytest.raises(InputError, match=r"model\.npz is a model"):
        open_rows(folder, "legacy")
    assert open_rows(folder / "model.npz", "legacy").count == 10


def test_files_are_in_the_order_of_their_names_with_capitals_first(tmp_path):
    names = ["B.npy", "a/z.npy", "a.npy", "c.npy"]
    (tmp_path / "a").mkdir()
    for name in names:
        np.save(tmp_path / name, ROWS)
    assert expand(tmp_path) == [tmp_path / name for name in names]


def test_partitions_are_columns_and_never_features(tmp_path):
    intents = ["a/b c"] * 5 + ["pay"] * 7
    FRAME.assign(intent=intents, day=3).to_parquet(tmp_path, partition_cols=["day", "intent"])
    sample = open_rows(tmp_path, "legacy", columns=Columns("intent", group="day"))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert [sample.labels.names[code] for code in sample.labels.codes] == intents
    assert sample.groups.tolist() == [3] * 12
    assert sample.cells.take([11, 0], ["intent"]) == {"intent": ["pay", "a/b c"]}
    assert open_rows(tmp_path, "legacy").read[0].ignored == ("day", "intent")


EMPTY = {
    "columns.parquet": pd.DataFrame(columns=["e", "y"]).to_parquet,
    "nothing.parquet": pd.DataFrame().to_parquet,
    "nothing.csv": pd.DataFrame().to_csv,
    "header.csv": pd.DataFrame(columns=["text", "e", "y"]).to_csv,
    "nothing.jsonl": lambda path: pd.DataFrame().to_json(path, orient="records", lines=True),
    "flat.npy": lambda path: np.save(path, []),
    "square.npz": lambda path: np.savez(path, X=np.empty((0, 0))),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_shard_adds_nothing(tmp_path, name):
    EMPTY[name](tmp_path / name)
    pd.DataFrame({"e": list(ROWS), "y": 1}).to_parquet(tmp_path / "z.parquet")
    sample = open_rows(tmp_path, "legacy", columns=Columns("y"))
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert [each.rows for each in sample.read] == [0, 12]


def test_a_shard_that_starts_with_empty_rows_is_not_taken_for_an_empty_one(folder):
    (folder / "b.csv").write_text(",,,\n" * 200 + FRAME.to_csv(index=False, header=False))
    with pytest.raises(InputError, match=r"b\.csv has a row of empty cells"):
        open_rows(folder, "legacy", columns=Columns(separator=","))
    with pytest.raises(InputError, match=r"b\.csv"):
        open_rows(folder, "legacy")


def test_what_was_read_is_recorded(tmp_path):
    FRAME.assign(user="u", note="x", guess=1).to_csv(tmp_path / "t.csv")
    np.save(tmp_path / "y.npy", np.arange(12))
    columns = Columns(None, "Guess", ("note",), group="user")
    sample = open_rows(tmp_path / "t.csv", "legacy", labels=tmp_path / "y.npy", columns=columns)
    assert sample.read == (
        SourceRead(
            "t.csv", "text", 12, tuple(FRAME), None, "guess", "user", ("note",), ("(no name)",)
        ),
        SourceRead("y.npy", "npy", 12, label=""),
    )


def unit_rows(count, width=384):
    rows = RNG.normal(size=(count, width))
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4")


@pytest.mark.parametrize(
    ("count", "form"), [(1, "%f"), (2, "%.3g"), (100, "%.8e"), (100, "%f"), (100, "%.2f")]
)
def test_a_rounded_copy_is_refused(tmp_path, count, form):
    np.save(tmp_path / "a.npy", rows := unit_rows(count))
    np.save(tmp_path / "b.npy", unit_rows(count))
    np.savetxt(tmp_path / "c.csv", rows, form, ",")
    with pytest.raises(InputError, match=r"c\.csv holds the same rows as .*a\.npy"):
        open_rows(tmp_path, "legacy")


def test_files_that_are_only_alike_are_not_copies(tmp_path):
    centres, start = np.repeat(unit_rows(10), 10, axis=0), unit_rows(99)
    pairs = [
        [centres + 0.01 * unit_rows(100) for _ in "ab"],
        [1e6 + unit_rows(100).astype(float) for _ in "ab"],
        [np.vstack([start, unit_rows(1)]) for _ in "ab"],
        [unit_rows(1) for _ in "ab"],
    ]
    for first, second in pairs:
        np.save(tmp_path / "a.npy", first)
        np.save(tmp_path / "b.npy", second)
        assert open_rows(tmp_path, "legacy").count == 2 * len(first)
