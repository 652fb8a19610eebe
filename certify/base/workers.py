"""Running independent pieces of work on the local cores or on a Dask cluster, with progress."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from threading import RLock
from typing import Any, TypeVar

from certify.base import limits
from certify.base.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_DEFAULT_JOBS = 16  # each holds a few blocks, and beyond this they wait for the interpreter
_CONNECT_SECONDS = 10
_REJOIN_SECONDS = 120  # for a cluster that lost every worker to start another

# Hold it while a setting of the whole process is changed: Arb's or mpmath's precision, or
# matplotlib's rc. Never wait for another thread meanwhile.
SHARED_STATE = RLock()
_blas_lock, _blas_limit, _blas_users = RLock(), ExitStack(), 0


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
        jobs = self.jobs or min(_cores(), _DEFAULT_JOBS)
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
            futures = _submitted(lambda item: pool.submit(function, item), items, 2 * jobs)
            yield from (future.result() for future in futures)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _on_cluster(
    function: Callable[[Item], Result], items: Iterable[Item], address: str
) -> Iterator[Result]:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--dask needs Dask, which is not installed. Run: pip install 'dask[distributed]'"
        ) from error
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give its address, as "
            "tcp://HOST:8786, or leave --dask out to use this machine."
        ) from error
    try:
        with client:
            client.wait_for_workers(1, _CONNECT_SECONDS)
            # Dask's own executor raises a TypeError if a worker is lost as its result arrives.
            submit = partial(client.submit, partial(_call_alone, function), pure=False)
            for future in _submitted(submit, items, 4 * sum(client.nthreads().values())):
                yield _awaited(future, client)
    except (TimeoutError, distributed.KilledWorker) as error:
        raise InputError(
            f"The Dask cluster at {address} has no workers, or a task killed several. See their "
            "logs, as they may need more memory, and start some with `dask worker`."
        ) from error
    except (CancelledError, distributed.comm.CommClosedError) as error:
        raise InputError(
            f"The Dask scheduler at {address} went away, or cancelled the work. Run again."
        ) from error


def _awaited(future: Any, client: Any) -> Any:
    """Its result, however long that takes, so long as the cluster has a worker."""
    while True:
        try:
            return future.result(_CONNECT_SECONDS)
        except TimeoutError:
            if future.status == "error":
                raise
        client.wait_for_workers(1, _REJOIN_SECONDS)


def _call_alone(function: Callable[[Item], Result], item: Item) -> Result:
    with one_blas_thread():
        return function(item)


def _submitted(submit: Callable[[Item], Any], items: Iterable[Item], ahead: int) -> Iterator[Any]:
    """`Executor.map` would take all the items at once, and they may be blocks of rows."""
    pending: deque[Any] = deque()
    for item in items:
        pending.append(submit(item))
        if len(pending) > ahead:
            yield pending.popleft()
    yield from pending


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The caller's limit comes back when the last such block ends."""
    from threadpoolctl import threadpool_limits

    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(threadpool_limits(1, user_api="blas"))
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a number of steps."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda steps: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Left to itself rich swaps sys.stdout and sys.stderr, which other threads share.
    console = Console(stderr=True)
    with Progress(
        console=console, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)


def give_back_memory() -> None:
    """glibc keeps what workers' small arrays have freed, and cannot use it for a large array."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
