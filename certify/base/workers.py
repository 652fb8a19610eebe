"""Running independent pieces of work on the local cores, or on a Dask cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, islice
from typing import TypeVar

from certify.base import limits, memory
from certify.base.errors import InputError
from certify.base.threads import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")
_DEFAULT_JOBS = 16  # each holds a few blocks, and beyond this they wait for the interpreter
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Workers:
    """`jobs` local threads (by default one per core), or the Dask scheduler at `dask`."""

    jobs: int | None = None
    dask: str | None = None

    def __post_init__(self) -> None:
        if self.jobs is not None:
            if not isinstance(self.jobs, int) or self.jobs < 1:
                raise InputError(f"jobs is {self.jobs!r}. Give a whole number, 1 or more.")
            limits.require_at_most("jobs", self.jobs, limits.JOBS, "Give one per core.")
        if self.dask is not None and not (isinstance(self.dask, str) and self.dask.strip()):
            raise InputError(f"dask is {self.dask!r}. Give an address, as tcp://HOST:8786.")

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` in order, taking only a few items ahead.

        Keep each call short, since an interrupt does not end those under way. BLAS always has one
        thread, so that results do not depend on the number of workers.

        >>> list(Workers(jobs=2).map(abs, [-1, 2, -3]))
        [1, 2, 3]
        """
        if self.dask is not None:
            return _on_cluster(function, items, self.dask)
        jobs = memory.threads_within_cap(self.jobs or min(_cores(), _DEFAULT_JOBS))
        return _on_threads(function, iter(items), jobs)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _on_threads(
    function: Callable[[Item], Result], items: Iterator[Item], jobs: int
) -> Iterator[Result]:
    first = list(islice(items, 2))
    items = chain(first, items)
    with one_blas_thread():
        if jobs == 1 or len(first) < 2:
            yield from map(function, items)
            return
        pool = ThreadPoolExecutor(jobs)
        try:
            yield from _in_order(lambda item: pool.submit(function, item).result, items, 2 * jobs)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _on_cluster(
    function: Callable[[Item], Result], items: Iterable[Item], address: str
) -> Iterator[Result]:
    from certify.base.dask_cluster import connected

    with connected(address, function, _CONNECT_SECONDS) as cluster:
        yield from _in_order(cluster.submit, items, 4 * cluster.threads)


def _in_order(
    submit: Callable[[Item], Callable[[], Result]], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """`submit` starts on an item, and gives a function that waits for its result."""
    pending: deque[Callable[[], Result]] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > ahead:
            yield pending.popleft()()
    while pending:
        yield pending.popleft()()
