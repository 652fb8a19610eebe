"""Writing files whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from certify.base.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` only if the block ends without an error.

    It keeps the permissions of the file that it replaces, and is never more open than that.
    """
    target = Path(os.path.realpath(path))
    exists = os.path.lexists(target)
    if exists and not os.path.isfile(target):
        raise InputError(f"Cannot write {path}: it is not a regular file. Give a file's name.")
    draft = target.with_name(f".certify-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=0o600 if exists else 0o666)) as file:
            if exists:
                _copy_permissions(target, draft)
            yield file
            _persist(file)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another path.") from error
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
