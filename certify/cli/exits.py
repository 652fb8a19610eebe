"""Exit codes. 0, 1 and 3 are verdicts, and 1 is also what Python, click and rich fail with."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from certify.base import memory
from certify.base.errors import InputError
from certify.base.text import printable

BAD_INPUT, FAULT, INTERRUPTED = 2, 4, 130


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


def claim_native_exits() -> None:
    """Short of memory, OpenBLAS says so and calls C's exit(1). Make that BAD_INPUT.

    Python ends by the same call, so after this the process must leave by `os._exit`.
    """
    import ctypes

    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(BAD_INPUT), None)


def _explained(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return INTERRUPTED, "Interrupted."
    if memory.ran_out(error):
        return BAD_INPUT, f"Error: {memory.advice()}"
    if isinstance(error, InputError | click.ClickException):
        return BAD_INPUT, f"Error: {printable(error)}"
    trace = "".join(traceback.format_exception(error))
    return FAULT, f"{trace}This is a fault in certify, not a verdict. Please report it."
