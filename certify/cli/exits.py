"""Exit codes, and the streams whose failure could spoil one.

0, 1 and 3 are verdicts, and 1 is also what Python, click and rich fail with.
"""

import errno
import io
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import click

from certify.base.errors import InputError
from certify.base.text import printable

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130
_READER_LEFT = (errno.EPIPE, errno.EINVAL) if os.name == "nt" else (errno.EPIPE,)


@contextmanager
def no_false_verdict() -> Iterator[None]:
    """Let a command's own exit through, once its output is written. Report anything else."""
    try:
        try:
            yield
        except click.exceptions.Exit:
            sys.stdout.flush()
            raise
        sys.stdout.flush()
    except click.exceptions.Exit:
        raise
    except BaseException as error:
        code, message = _explained(error)
        with suppress(OSError, ValueError):
            if isinstance(error, click.ClickException):
                error.show()
            else:
                click.echo(message, err=True)
        raise click.exceptions.Exit(code) from error


def _explained(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return INTERRUPTED, "Interrupted."
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return BAD_INPUT, "Error: The memory ran out. Allow more, or give fewer rows."
    if isinstance(error, InputError | click.ClickException):
        return BAD_INPUT, f"Error: {printable(error)}"
    trace = "".join(traceback.format_exception(error))
    return FAULT, f"{trace}This is a fault in certify, not a verdict. Please report it."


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


def protect_streams() -> None:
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
