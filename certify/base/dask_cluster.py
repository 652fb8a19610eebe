"""A connection to a Dask cluster, which outlives the loss of any of its workers."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from certify.base.errors import InputError
from certify.base.threads import SHARED_STATE

_REJOIN_SECONDS = 120  # for a cluster that lost every worker to start another


class DaskCluster:
    """Runs one function on items."""

    def __init__(
        self, client: Any, address: str, function: Callable[[Any], Any], patience: float
    ) -> None:
        import dask

        self._client, self._address, self._patience = client, address, patience
        self._require_workers(patience)
        self.threads = max(1, sum(client.nthreads().values()))
        # Sent once, and as a task: the scheduler can repeat that, but cannot scatter data again.
        quiet = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
        with SHARED_STATE, dask.config.set(quiet):
            self._function = client.submit(partial(_same, function), pure=False)

    def submit(self, item: Any) -> Callable[[], Any]:
        """Start on the item, and give a function that waits for its result."""
        future = self._client.submit(partial(_call_alone, item), self._function, pure=False)
        return partial(self._result, future)

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=self._patience)
            except TimeoutError:
                if future.status == "error":  # the task's own
                    raise
                self._require_workers(_REJOIN_SECONDS)

    def _require_workers(self, seconds: float) -> None:
        try:
            self._client.wait_for_workers(1, timeout=seconds)
        except TimeoutError as error:
            raise InputError(
                f"The Dask cluster at {self._address} has no workers. "
                "Start some with `dask worker`."
            ) from error


@contextmanager
def connected(
    address: str, function: Callable[[Any], Any], patience: float
) -> Iterator[DaskCluster]:
    """Wait `patience` seconds for the scheduler, and as long for its first worker."""
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            "--dask needs Dask, which is not installed. Run: pip install 'dask[distributed]'"
        ) from error
    try:
        client = distributed.Client(address, timeout=patience, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). Give its address, as "
            "tcp://HOST:8786, or leave --dask out to use this machine."
        ) from error
    with client:
        try:
            yield DaskCluster(client, address, function, patience)
        except distributed.KilledWorker as error:
            raise InputError(
                f"Several workers of the Dask cluster at {address} died on the same task. "
                "See their logs; they may need more memory."
            ) from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise InputError(
                f"The Dask scheduler at {address} went away, or cancelled the work. Run again."
            ) from error


def _same(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


def _call_alone(item: Any, function: Callable[[Any], Any]) -> Any:
    threadpool_limits(1)  # not restored: the worker's other threads may be in the same call
    return function(item)
