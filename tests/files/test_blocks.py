import hashlib
import socket
import sys
import time

import numpy as np
import pandas as pd
import pytest
from blake3 import blake3
from distributed import LocalCluster
from threadpoolctl import threadpool_info, threadpool_limits

from certify.base import workers as parallel
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.opening import open_rows
from certify.files.rows import digest_labels, digest_rows, map_blocks
from certify.files.values import as_labels

ROWS = np.random.default_rng(0).integers(-99, 99, (2200, 1024)).astype("f4")  # blocks of 1,024
LISTS = pd.DataFrame({"e": list(ROWS)})
FORMS = {
    "plain.npy": lambda path: np.save(path, ROWS),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(ROWS.reshape(-1, 16, 64))),
    "big.npy": lambda path: np.save(path, ROWS.astype(">f8")),
    "bytes.npy": lambda path: np.save(path, ROWS.astype("i1")),
    "stored.npz": lambda path: np.savez(path, ROWS),
    "fortran.npz": lambda path: np.savez(path, np.asfortranarray(ROWS.reshape(-1, 16, 64))),
    "compressed.npz": lambda path: np.savez_compressed(path, ROWS.astype("i1")),
    "groups.parquet": lambda path: LISTS.to_parquet(path, row_group_size=300),
    "text.csv": lambda path: np.savetxt(path, ROWS, "%d", ","),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    for name, save in FORMS.items():
        save(folder / name)
    return folder


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0"}  # its status page binds even so
    with LocalCluster(n_workers=2, processes=False, scheduler_kwargs=scheduler, **options) as local:
        yield Workers(dask=local.scheduler_address)


def totals(start, rows):
    return start, rows.sum(dtype=float)


EXPECTED = [totals(start, ROWS[start : start + 1024]) for start in range(0, len(ROWS), 1024)]


@pytest.mark.parametrize("name", FORMS)
def test_blocks_and_digest_depend_on_the_values_alone(folder, name):
    sample = open_rows(folder / name, "legacy")
    for jobs in (1, 3):
        assert map_blocks(sample, totals, Workers(jobs)) == (EXPECTED, (digest_rows(ROWS),))
    indices = [2199, 0, 1024, 1023, 0]
    np.testing.assert_array_equal(sample.take(indices), ROWS[indices])


@pytest.mark.parametrize("name", ["plain.npy", "stored.npz", "groups.parquet", None])
def test_a_cluster_gives_the_same_result(folder, cluster, name):
    sample = open_rows(folder / name if name else ROWS, "legacy")
    assert map_blocks(sample, totals, cluster) == (EXPECTED, (digest_rows(ROWS),))


def test_the_digest_is_as_documented():
    block = blake3(np.array([[1, 2]], "<f4").tobytes()).digest()
    assert digest_rows(np.array([[1.0, 2.0]])) == hashlib.sha256(b"rows 1 2\n" + block).hexdigest()
    parts = b"".join(blake3(ROWS[at : at + 512].tobytes()).digest() for at in range(0, 2200, 512))
    assert digest_rows(ROWS) == hashlib.sha256(b"rows 2200 1024\n" + parts).hexdigest()


def test_any_change_alters_a_digest():
    nudged = ROWS.astype(float)
    nudged[-1, -1] += 1e-12
    assert len({digest_rows(rows) for rows in (ROWS, nudged, ROWS[::-1], ROWS.reshape(-1, 2))}) == 4
    digests = [digest_labels(as_labels(y, "y")) for y in ([1, 2], ["1", 2.0], [2, 1], [1, 3])]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_shards_follow_one_another(tmp_path, folder):
    np.savez(tmp_path / "a.npz", X=ROWS[:2], y=["z", "m"])
    np.savez(tmp_path / "b.npz", X=ROWS[2:5], y=["a", "z", "a"])
    (tmp_path / "_SUCCESS").touch()
    for sources in (tmp_path, str(tmp_path / "*.npz")):
        sample = open_rows(sources, "legacy")
        assert sample.labels.names == ("a", "m", "z")
        assert sample.labels.codes.tolist() == [2, 1, 0, 2, 0]
        np.testing.assert_array_equal(sample.take([4, 1, 2]), ROWS[[4, 1, 2]])
    sample = open_rows([tmp_path, folder / "groups.parquet"], "legacy", labels=np.zeros(2205))
    results, digests = map_blocks(sample, totals, Workers(2))
    assert results[2:] == [(start + 5, total) for start, total in EXPECTED]
    assert digests == tuple(map(digest_rows, (ROWS[:2], ROWS[2:5], ROWS)))
    with pytest.raises(InputError, match="has no labels, but other shards have"):
        open_rows([tmp_path, folder / "plain.npy"], "legacy")
    with pytest.raises(InputError, match="matches no"):
        open_rows(tmp_path / "*.csv", "legacy")


def test_labels_need_shards_in_one_clear_order(tmp_path):
    paths = [tmp_path / "part-2.npy", tmp_path / "part-10.npy"]
    for path, row in zip(paths, ROWS, strict=False):
        np.save(path, row)
    assert open_rows(tmp_path, "legacy").count == 2
    assert open_rows(paths, "legacy", labels=[2, 10]).count == 2
    with pytest.raises(InputError, match="10 before 2"):
        open_rows(tmp_path, "legacy", labels=[2, 10])


def test_the_same_file_twice_is_refused(folder):
    with pytest.raises(InputError, match="given twice"):
        open_rows([folder / "plain.npy", folder / ".." / folder.name / "plain.npy"], "legacy")
    with pytest.raises(InputError, match=r"big\.npy holds the same rows as .*plain\.npy"):
        open_rows([folder / "plain.npy", folder / "big.npy"], "legacy")


def test_the_first_bad_row_is_named(tmp_path, cluster):
    rows = ROWS.copy()
    rows[[2000, 2100], 3] = np.nan
    np.save(tmp_path / "x.npy", rows)
    sample = open_rows(tmp_path / "x.npy", "legacy")
    for workers in (Workers(3), cluster):
        with pytest.raises(InputError, match="row 2000, feature 3"):
            map_blocks(sample, totals, workers)
    with pytest.raises(InputError, match="row 2100, feature 3"):
        sample.take([2100])


def test_workers_keep_order_and_take_few_items_ahead():
    def slow_first(item):
        time.sleep(0.02 * (item == 0))
        return item

    items = iter(range(100))
    results = Workers(2).map(slow_first, items)
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    assert next(items) < 10
    results.close()


def test_blas_has_one_thread_only_while_workers_run():
    def threads(_):
        return max(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")

    with threadpool_limits(2):
        before = threads(None)
        assert list(Workers(2).map(threads, range(3))) == [1, 1, 1]
        assert threads(None) == before


@pytest.mark.parametrize("jobs", [0, 1.5, 10**6])
def test_bad_jobs_are_refused(jobs):
    with pytest.raises(InputError, match="jobs is"):
        Workers(jobs)


def test_a_missing_cluster_is_refused(monkeypatch):
    with pytest.raises(InputError, match="Give an address"):
        Workers(dask="")
    monkeypatch.setattr(parallel, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        workers = Workers(dask=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            list(workers.map(abs, [1]))
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(InputError, match="not installed"):
            list(workers.map(abs, [1]))
