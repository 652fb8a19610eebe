import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.base import limits
from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.keys import MISSING, arrow_keys, as_keys, repeated_share
from certify.files.opening import open_cells, open_rows
from certify.files.values import NOT_A_VALUE, label_text


def splitmix(value):
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def documented_key(value):
    text = "" if label_text(value) in NOT_A_VALUE else label_text(value)
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdigit() and str(int(text)) == text and int(digits) < 2**64:
        return int(text) % 2**64
    data = text.encode()
    words = (int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8))
    return splitmix(len(data) + sum(splitmix(word + splitmix(i)) for i, word in enumerate(words)))


NUMERALS = st.integers(-(2**65), 2**65).map(str) | st.text("0-1. e", max_size=5)


@given(st.lists(st.text(max_size=30) | NUMERALS, min_size=1, max_size=8))
def test_the_key_is_as_documented(texts):
    keys = arrow_keys(pa.array(["before", *texts])[1:], "groups")
    assert keys.tolist() == [documented_key(text) for text in texts]


def test_keys_never_change_and_read_back_as_themselves():
    keys = as_keys(["a", "18446744073709551616", -1], "groups")
    assert keys.tolist() == [12995912399587289357, 12545873148230670470, 2**64 - 1]
    assert documented_key("") == MISSING
    for saved in (keys, keys.astype(str), keys.view(np.int64)):
        np.testing.assert_array_equal(as_keys(saved, "groups"), keys)


def test_a_key_is_the_same_in_any_type():
    spellings = [
        [7, 0.1],
        np.float32([7, 0.1]),
        [" 7.0", "0.1"],
        np.array([b"7", b"0.1"]),
        [7, "0.1"],
    ]
    assert len({tuple(as_keys(each, "groups")) for each in spellings}) == 1


@pytest.mark.parametrize("missing", [None, np.nan, "", " ", "nan"])
def test_a_missing_group_is_refused(missing):
    with pytest.raises(InputError, match="no value in row 1"):
        as_keys(["a", missing], "groups")


def test_there_may_be_a_group_for_each_row(tmp_path):
    count = limits.CLASSES + 50_000
    users = [f"user-{n}" for n in range(count)]
    pd.DataFrame({"x": 0.5, "user": users}).to_csv(tmp_path / "t.csv")
    groups = open_rows(tmp_path / "t.csv", "legacy", columns=Columns(group="user")).groups
    assert len(np.unique(groups)) == count
    np.testing.assert_array_equal(groups, as_keys(users, "groups"))


@pytest.mark.parametrize("name", ["g.txt", "g.npy", "g.npz"])
def test_groups_may_have_a_file_of_their_own(tmp_path, name):
    (tmp_path / "g.txt").write_text("user\na\nb\na\n")
    np.save(tmp_path / "g.npy", list("aba"))
    np.savez(tmp_path / "g.npz", legacy_groups=list("aba"), y=[1, 2, 3])
    groups = open_rows(np.eye(3), "legacy", groups=tmp_path / name).groups
    np.testing.assert_array_equal(groups, as_keys(list("aba"), "groups"))


@pytest.mark.parametrize(("count", "within"), [(5000, 0), (400_000, 0.01)])
def test_the_share_of_repeats(count, within):
    rng = np.random.default_rng(0)
    one_busy_user = np.where(rng.random(count) < 0.3, 0, np.arange(count))
    for keys in (np.arange(count), rng.integers(0, count, count), one_busy_user):
        runs = np.array_split(keys.astype(np.uint64), 7)
        exact = (count - len(np.unique(keys))) / count
        assert repeated_share(runs, count) == pytest.approx(exact, abs=within)


def test_ids_that_repeat_are_found_across_files(tmp_path):
    for at in range(2):
        ids = {"orderId": [1, 2], "id": [at, at + 2], "shop": at, "text": "hi", "blank_id": None}
        pd.DataFrame({"e": list(np.eye(4)[at::2]), **ids}).to_parquet(tmp_path / f"{at}.parquet")
    sample = open_rows(tmp_path, "legacy", columns=Columns(ids=("shop",)))
    assert sample.repeated_ids() == {"orderId": 0.5, "shop": 0.5}


@pytest.mark.parametrize("form", ["csv", "parquet", "npz", "frame"])
def test_a_log_gives_its_columns_without_features(tmp_path, form):
    log = {"id": [5, 6, 7], "Text": [" a, b", "1.0", "c"], "old": [1.0, 2.0, 1.0]}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    pd.DataFrame(log).to_parquet(tmp_path / "log.parquet")
    np.savez(tmp_path / "log.npz", **log)
    cells = open_cells(log if form == "frame" else tmp_path / f"log.{form}", "log")
    assert (cells.count, cells.text_columns, cells.find("t*")) == (3, ("Text",), ("Text",))
    assert next(cells.texts(["old", "Text"])).to_pydict() == {
        "old": ["1", "2", "1"],
        "Text": ["a, b", "1", "c"],
    }
    assert cells.take([1, 0, 1], ["Text", "id"]) == {
        "Text": ["1.0", " a, b", "1.0"],
        "id": list("656"),
    }
    assert np.concatenate(list(cells.keys("id"))).tolist() == [5, 6, 7]
    assert cells.labels("old").codes.tolist() == [0, 1, 0]
    with pytest.raises(InputError, match="no column 'new'"):
        cells.labels("new")


def test_json_keeps_every_digit_of_a_group(tmp_path):
    users = [2**64 - 1, 2**64 - 2, 5]
    (tmp_path / "t.jsonl").write_text("".join(f'{{"e": [1, 2], "user": {n}}}\n' for n in users))
    assert open_rows(tmp_path / "t.jsonl", "legacy").groups.tolist() == users
