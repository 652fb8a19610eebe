"""Writing files whole or not at all, and never over a sheet of answers."""

import os
import re
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from certify.base.errors import InputError

# A sheet's header, a tie, the seal of `discover`, or a workbook, whatever else was done to it.
_SHEET = re.compile(
    rb'\b(proposed"?[,;\t|]"?correct|(correct|label)"?[,;\t|]"?tie|tie"?[,;\t|]"?correct)\b'
    rb"|\bfound-[0-9a-f]{12}\b"
    rb'|(^|[,;\t|])"?r\d+-[0-9a-f]{10}-[0-9a-z]{5,24}"?([,;\t|]|\r?$)',
    re.IGNORECASE | re.MULTILINE,
)
_WORKBOOK = re.compile(rb"\[Content_Types\]\.xml|xl/work|opendocument\.spreadsheet")
_LONGEST_LOCK = 10  # seconds; one save takes a few hundredths, so its holder has died


@contextmanager
def replacing(path: str | os.PathLike[str], *, sheet: bool = False) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block ends without an error.

    It keeps the permissions of the file that it replaces, and is never more open than that.
    Only a caller that has seen what a `sheet` holds may replace one.
    """
    target = Path(os.path.realpath(path))
    exists = os.path.lexists(target)
    if exists and not os.path.isfile(target):
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    draft = target.with_name(f".certify-{secrets.token_hex(8)}.tmp")
    try:
        if exists and not sheet and _is_sheet(target):
            raise InputError(f"{path} is a sheet, whose answers would be lost. Write a new file.")
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if exists else 0o666)) as file:
            if exists:
                _copy_permissions(target, draft)
            yield file
            _persist(file)
        draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_all(contents: Mapping[Path, bytes]) -> None:
    """Write several files; none is replaced until all are on the disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            file = stack.enter_context(replacing(path))
            file.write(content)
            _persist(file)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let one process at a time read this file and replace it."""
    target = Path(os.path.realpath(path))
    lock, deadline = target.with_name(f".{target.name}.lock"), time.monotonic() + _LONGEST_LOCK
    while time.monotonic() < deadline:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            time.sleep(0.01)
        except OSError as error:
            raise _unwritable(path, error) from error
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _is_sheet(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(2**16)
    return bool(
        _WORKBOOK.search(start)
        if start.startswith(b"PK\x03\x04")
        else _SHEET.search(start.replace(b"\0", b""))  # UTF-16 has a NUL beside each letter
    )


def _unwritable(path: object, error: OSError) -> InputError:
    return InputError(f"Cannot write {path}: {error.strerror}. Choose another path.")


def _persist(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _copy_permissions(source: Path, draft: Path) -> None:
    """As far as this user and this file system allow."""
    old = source.stat()
    for owner in ((-1, old.st_gid), (old.st_uid, -1)) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(draft, *owner)
    with suppress(OSError):
        shutil.copystat(source, draft)  # the mode, and on Linux the access control list
        os.utime(draft)
