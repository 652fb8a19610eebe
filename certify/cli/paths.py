"""No output may replace an input, or be read as one the next time."""

import glob
import os
from collections.abc import Hashable, Iterable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from certify.base.errors import InputError


def require_not_inputs(outputs: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Refuse to write over a file that the command reads, among those, or to one file twice.

    Each argument holds paths, None, or sequences of them. An input may be a folder or a pattern.
    Files are compared by identity, so a link or another spelling of the name changes nothing.
    """
    written = list(_flat(outputs))
    sources = {source: _files(source) for source in _flat(inputs)} if written else {}
    read = {_identity(file): source for source, files in sources.items() for file in files}
    taken = set()
    for output in written:
        target = Path(os.path.realpath(output))
        if not os.path.isdir(target.parent):
            raise InputError(f"Cannot write {output}: its folder does not exist. Create it first.")
        if os.path.lexists(target) and not os.path.isfile(target):
            raise InputError(
                f"Cannot write {output}: it is not a regular file. Give a file's name."
            )
        if (identity := _identity(target)) in taken:
            raise InputError(f"{output} is another output too. Write each to a file of its own.")
        if identity in read:
            raise InputError(f"{output} is an input, given as {read[identity]}. Write a new file.")
        taken.add(identity)
        for source, files in sources.items():
            if any(_would_join(name, source, files) for name in (Path(output), target)):
                raise InputError(
                    f"{output} would lie among the inputs {source}, and the next run would read "
                    "it as rows. Write it elsewhere."
                )


def _flat(paths: Iterable[Any]) -> Iterator[str]:
    for path in paths:
        if isinstance(path, tuple | list):
            yield from _flat(path)
        elif path is not None:
            yield os.fspath(path)


def _files(source: str) -> list[Path]:
    from certify.files.sources import expand

    try:
        return [Path(source), *expand(source)]
    except InputError:  # the reader refuses it too, before anything is written
        return [Path(source)]


def _identity(path: str | Path) -> Hashable:
    try:
        found = os.stat(path)
        if found.st_ino:  # some network drives have no numbers for their files
            return found.st_dev, found.st_ino
    except OSError:
        pass
    return os.path.normcase(os.path.realpath(path))


def _would_join(output: Path, source: str, files: list[Path]) -> bool:
    """Whether `source` would stand for `output` too, once that exists."""
    from certify.files.sources import passed_over

    output = Path(os.path.realpath(output.parent), output.name)
    matches = [source]
    if glob.has_magic(source) and not os.path.lexists(source):
        if _matches(output, Path(source)) and not passed_over(Path(output.name.lstrip("._"))):
            return True
        matches = glob.glob(os.path.join(os.curdir, source), recursive=True)
    roots = {Path(match) for match in matches if os.path.isdir(match)}
    # The folders in between too, since each may be a link to elsewhere.
    below = {up for file in files for up in file.parents if roots.intersection(up.parents)}
    folders = set(map(_identity, roots | below))
    return any(
        _identity(parent) in folders and not passed_over(output.relative_to(parent))
        for parent in output.parents
    )


def _matches(file: Path, pattern: Path) -> bool:
    """Whether `glob` would find this file, whose folder exists."""
    if not fnmatch(file.name, pattern.name) or (file.name[0] == "." != pattern.name[0]):
        return False
    folders = glob.glob(os.path.join(os.curdir, pattern.parent, ""), recursive=True)
    return _identity(file.parent) in map(_identity, folders)
