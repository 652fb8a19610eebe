"""The process's memory, and running under a cap on it as `ulimit -v` or `ulimit -d` sets."""

import errno
import mmap
import os
import re
import sys

from certify.base.errors import InputError

_LIBRARIES_BYTES = 250 * 10**6  # numpy and scipy, each with its own OpenBLAS and one buffer
_THREAD_BYTES = 2**30  # a thread reserves far more than it uses: a stack, a heap, BLAS's buffers
_SHORTAGE = re.compile(r"map segment|zero-fill pages|alloc\b|allocate|(new|worker) thread")


def give_back() -> None:
    """Return freed memory to the system. glibc keeps it, and cannot use it for a large array."""
    import ctypes

    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def cap() -> int | None:
    """In bytes, or None if there is none."""
    if sys.platform != "linux":  # elsewhere it is absent, or hardly enforced
        return None
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((each for each in caps if each != resource.RLIM_INFINITY), default=None)


def threads_within_cap(wanted: int) -> int:
    limit = cap()
    return wanted if limit is None else max(1, min(wanted, limit // _THREAD_BYTES))


def load_blas_within_cap() -> None:
    """Let OpenBLAS take its memory while there is room. Without any, it spins for ever."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    mmap.mmap(-1, _LIBRARIES_BYTES, mmap.MAP_PRIVATE).close()
    import numpy as np
    from scipy.linalg.blas import dgemm

    square = np.ones((300, 300))
    dgemm(1, square @ square, square)


def ran_out(error: BaseException) -> bool:
    """Under a cap, loading a library or starting a thread fails too, each in its own way."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    if cap() is None:
        return False
    if not isinstance(error, InputError) and _SHORTAGE.search(str(error)):
        return True
    return isinstance(error, SystemError) or bool(error.__context__ and ran_out(error.__context__))


def advice() -> str:
    limit = cap()
    where = "" if limit is None else f" under this process's cap of {limit // 10**6:,} MB (ulimit)"
    return f"The memory ran out{where}. Allow more, or give fewer rows."
