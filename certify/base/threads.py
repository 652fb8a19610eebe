"""Settings that belong to the whole process, and how several threads share them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock

# Hold it while such a setting is changed: Arb's or mpmath's precision, or matplotlib's rc.
# Never wait for another thread meanwhile.
SHARED_STATE = RLock()

_blas_lock, _blas_limit, _blas_users = RLock(), ExitStack(), 0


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
