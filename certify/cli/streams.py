"""Standard output and error that are closed, full, or no longer read."""

import errno
import io
import os
import sys
from typing import Any, TextIO

from certify.base.errors import InputError

_READER_LEFT = (errno.EPIPE, errno.EINVAL) if os.name == "nt" else (errno.EPIPE,)


class _Outlet(io.FileIO):
    """Discards everything after a failed write, so that the failure is met once at most."""

    essential = failed = False

    def write(self, data: Any) -> int:
        if not self.failed:
            try:
                return super().write(data)
            except OSError as error:
                self.failed = True
                # A reader such as `head` has what it wanted, and the verdict stands.
                if self.essential and error.errno not in _READER_LEFT:
                    raise InputError(
                        f"Cannot write to standard output: {error.strerror}. Send it elsewhere."
                    ) from error
        return len(data)


def protect() -> None:
    """Make lost output an InputError, and let a lost warning or a closed pipe pass."""
    sys.stdout = _protected(sys.stdout, essential=True)
    sys.stderr = _protected(sys.stderr, essential=False)


def _protected(stream: Any, *, essential: bool) -> TextIO:
    if stream is None:  # closed at the start; writing to this one fails in the same way
        stream = os.fdopen(os.open(os.devnull, os.O_RDONLY), closefd=False)
    elif stream not in (sys.__stdout__, sys.__stderr__):  # a caller's own
        return stream
    elif stream.isatty():
        stream.reconfigure(errors="replace")
        return stream
    outlet = _Outlet(stream.fileno(), "w", closefd=False)
    outlet.essential = essential
    return io.TextIOWrapper(
        io.BufferedWriter(outlet), stream.encoding, "replace", line_buffering=not essential
    )
