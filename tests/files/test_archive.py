import io
import pickle
import warnings
import zipfile

import numpy as np
import pytest

from certify.base import limits
from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.opening import Archive, open_rows, require_same_columns

ROWS = np.random.default_rng(0).normal(size=(3000, 3))


def written(save, *arrays, **named):
    buffer = io.BytesIO()
    save(buffer, *arrays, **named)
    return buffer.getvalue()


def zipped(*members):
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return buffer.getvalue()


def claiming(shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    return written(np.lib.format.write_array_header_1_0, header) + bytes(8)


NPY, NPZ = written(np.save, ROWS), written(np.savez, legacy=ROWS)
DAMAGED = {
    "is empty": b"",
    "truncated or corrupt": NPZ[:-40],
    "Bad CRC": NPZ[:-500] + bytes([NPZ[-500] ^ 1]) + NPZ[-499:],
    "a text file": b"kernel,linear\n",
    "a single .npy": NPY,
    "a pickle": pickle.dumps({"legacy": 1}),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
    "repeats the key 'legacy'": zipped(("legacy.npy", NPY), ("legacy.npy", NPY)),
    "no numpy array": zipped(("model/data.pkl", b"x")),
    "claims shape": zipped(("legacy.npy", claiming((10**9, 10**4)))),
    "damaged array header": zipped(("legacy.npy", claiming((-1, -1)))),
    "`legacy` .* never unpickled": written(np.savez, legacy={"a": 1}),
    "bfloat16": written(np.savez, legacy=np.zeros((2, 2), "V2")),
    "has no `legacy`": written(np.savez, other=ROWS),
}


@pytest.mark.parametrize("cause", DAMAGED)
@pytest.mark.parametrize("read", [Archive.array, lambda file, key: file.sample(key, 3).load()])
def test_a_bad_archive_is_refused_with_its_cause(tmp_path, cause, read):
    (tmp_path / "model.npz").write_bytes(DAMAGED[cause])
    with pytest.raises(InputError, match=cause):
        read(Archive(tmp_path / "model.npz"), "legacy")


@pytest.mark.parametrize(("content", "cause"), [(NPY[:-8], "truncated"), (NPY * 2, "several")])
def test_an_npy_file_holds_exactly_one_array(tmp_path, content, cause):
    (tmp_path / "x.npy").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_rows(tmp_path / "x.npy", "legacy")


def test_a_path_must_be_a_file(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        Archive(tmp_path / "model.npz")
    with pytest.raises(InputError, match="not a regular file"):
        Archive(tmp_path)


def test_arrays_come_back_as_saved(tmp_path):
    arrays = {"kernel": "rbf", "theta": 0.5, "a": np.asfortranarray(ROWS), "b": ROWS.astype(">f4")}
    np.savez_compressed(tmp_path / "m.npz", **arrays)
    archive = Archive(tmp_path / "m.npz")
    assert archive.keys == tuple(arrays)
    for key, value in arrays.items():
        np.testing.assert_array_equal(archive.array(key), value, strict=True)


def test_what_is_too_large_to_hold_can_still_be_sampled(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "LOADED_BYTES", 1000)
    (tmp_path / "m.npz").write_bytes(NPZ)
    archive = Archive(tmp_path / "m.npz")
    np.testing.assert_array_equal(archive.sample("legacy", 3).take([7]), ROWS[[7]])
    for read in (lambda: archive.array("legacy"), archive.sample("legacy", 3).load):
        with pytest.raises(InputError, match="above the limit"):
            read()


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"legacy": ROWS, "X": -ROWS, "y": np.zeros(3000)}, None),
        ({"legacy": ROWS, "new": -ROWS, "y": np.zeros(5)}, None),
        ({"legacy": ROWS, "legacy_labels": np.ones(3000)}, ("1",)),
        ({"X": ROWS, "Z": -ROWS, "y": np.zeros(3000)}, ("0",)),
        ({"embeddings": ROWS, "y": np.zeros(3000)}, ("0",)),
    ],
)
def test_the_role_picks_the_array(tmp_path, keys, names):
    np.savez(tmp_path / "x.npz", **keys)
    sample = open_rows(tmp_path / "x.npz", "legacy")
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert (sample.labels and sample.labels.names) == names


@pytest.mark.parametrize("keys", [("a", "b"), ("support",)])
def test_the_array_is_not_guessed(tmp_path, keys):
    np.savez(tmp_path / "x.npz", **dict.fromkeys(keys, ROWS))
    with pytest.raises(InputError, match="under the key `new`"):
        open_rows(tmp_path / "x.npz", "new")


def test_damage_inside_a_long_array_is_noticed(tmp_path):
    """From Python 3.12 on, zipfile checks no CRC once it has been asked to seek."""
    content = bytearray(NPZ)
    content[30_000:34_096] = bytes(4096)
    (tmp_path / "m.npz").write_bytes(content)
    with pytest.raises(InputError, match="Bad CRC"):
        open_rows(tmp_path / "m.npz", "legacy").load()


def test_an_array_of_objects_is_refused_only_if_it_is_used(tmp_path):
    texts = np.array(["a"] * len(ROWS), object)
    np.savez(tmp_path / "x.npz", embeddings=ROWS, text=texts, settings={"a": 1})
    sample = open_rows(tmp_path / "x.npz", "legacy")
    np.testing.assert_array_equal(sample.load(), ROWS)
    assert sample.read[0].ignored == ("text", "settings")
    with pytest.raises(InputError, match="never unpickled"):
        open_rows(tmp_path / "x.npz", "legacy", columns=Columns("text"))


@pytest.mark.parametrize("key", ["intent", "y", None])
def test_a_misspelt_key_is_refused(tmp_path, key):
    np.savez(tmp_path / "x.npz", X=ROWS, **({key: np.zeros(len(ROWS))} if key else {}))
    with pytest.raises(InputError, match=r"no column 'intnet'.*--label-column"):
        require_same_columns(open_rows(tmp_path / "x.npz", "legacy", columns=Columns("intnet")))


def test_a_name_may_be_meant_for_another_sample(tmp_path):
    np.savez(tmp_path / "x.npz", X=ROWS, y=np.zeros(len(ROWS)))
    (tmp_path / "s.csv").write_text("a,b,c,Intent\n0.5,0.25,1.5,refund\n")
    named = Columns("intent")
    legacy = open_rows(tmp_path / "x.npz", "legacy", columns=named)
    require_same_columns(legacy, open_rows(tmp_path / "s.csv", "support", columns=named))
    assert legacy.labels.names == ("0",)
    with pytest.raises(InputError, match="--group-column"):
        require_same_columns(
            open_rows(tmp_path / "s.csv", "new", columns=Columns("intent", group="u"))
        )
