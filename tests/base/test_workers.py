"""Work on threads, and on a cluster that loses its workers."""

import asyncio
import time
from functools import partial
from operator import mul

import dask
import pytest
from distributed import LocalCluster

from certify import InputError, Workers


def test_threads_take_only_a_few_items_ahead():
    taken = []
    results = Workers(2).map(abs, (taken.append(item) or -item for item in range(1000)))
    assert [next(results) for _ in range(3)] == [0, 1, 2]
    assert len(taken) <= 8
    results.close()


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setattr("certify.base.workers._CONNECT_SECONDS", 2)
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),  # to a worker that is gone
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as local,
    ):
        yield local


def lose(cluster, names):
    """Without the notice that would let them hand over their data."""

    async def close():
        await asyncio.gather(*(cluster.workers[name].close() for name in names))

    cluster.sync(close)


@pytest.mark.parametrize("lost", [0, 1])
def test_a_run_survives_the_loss_of_either_worker(cluster, lost):
    def items():
        lose(cluster, [lost])
        yield from range(30)

    results = Workers(dask=cluster.scheduler_address).map(partial(mul, 2), items())
    assert list(results) == list(range(0, 60, 2))


def test_a_run_goes_on_when_every_worker_is_replaced(cluster):
    results = Workers(dask=cluster.scheduler_address).map(partial(mul, 2), range(30))
    assert next(results) == 0
    lose(cluster, [0, 1])
    cluster.scale(3)
    assert list(results) == list(range(2, 60, 2))


def test_a_cluster_that_stays_without_workers_ends_the_run(cluster, monkeypatch):
    monkeypatch.setattr("certify.base.workers._REJOIN_SECONDS", 0.1)
    results = Workers(dask=cluster.scheduler_address).map(time.sleep, [0] * 30)
    next(results)
    lose(cluster, [0, 1])
    with pytest.raises(InputError, match="has no workers"):
        list(results)


def test_a_lost_scheduler_ends_the_run(cluster):
    results = Workers(dask=cluster.scheduler_address).map(time.sleep, [0] * 30)
    next(results)
    cluster.close()
    with pytest.raises(InputError, match="went away"):
        list(results)
