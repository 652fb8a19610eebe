"""No output may replace an input, or be read as one the next time."""

import glob
import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatch
from pathlib import Path

from certify.base.errors import InputError


def require_not_inputs(outputs: Sequence[str], inputs: Iterable[str]) -> None:
    """Refuse to write over a file that the command reads, among those, or to one file twice.

    An input may be a folder or a pattern. A link or another spelling of a name changes nothing.
    """
    sources = {source: _files(source) for source in inputs} if outputs else {}
    for at, output in enumerate(outputs):
        target = Path(os.path.realpath(output))
        if not os.path.isdir(target.parent):
            raise InputError(f"Cannot write {output}: its folder does not exist. Create it first.")
        if os.path.lexists(target) and not os.path.isfile(target):
            raise InputError(
                f"Cannot write {output}: it is not a regular file. Give a file's name."
            )
        if _is_among(target, outputs[:at]):
            raise InputError(f"{output} is another output too. Write each to a file of its own.")
        for source, files in sources.items():
            if _is_among(target, files):
                raise InputError(f"{output} is an input, given as {source}. Write a new file.")
            if any(_would_join(name, source, files) for name in (Path(output), target)):
                raise InputError(
                    f"{output} would lie among the inputs {source}, and the next run would read "
                    "it as rows. Write it elsewhere."
                )


def _files(source: str) -> list[Path]:
    from certify.files.sources import expand

    try:
        return [Path(source), *expand(source)]
    except InputError:  # the reader refuses it too, before anything is written
        return [Path(source)]


def _is_among(path: Path, others: Iterable[str | Path]) -> bool:
    if os.path.exists(path):
        return any(os.path.exists(other) and os.path.samefile(path, other) for other in others)
    return any(Path(os.path.realpath(other)) == path for other in others)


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
    return any(
        _is_among(parent, roots | below) and not passed_over(output.relative_to(parent))
        for parent in output.parents
    )


def _matches(file: Path, pattern: Path) -> bool:
    """Whether `glob` would find this file, whose folder exists."""
    if not fnmatch(file.name, pattern.name) or (file.name[0] == "." != pattern.name[0]):
        return False
    folders = glob.glob(os.path.join(os.curdir, pattern.parent, ""), recursive=True)
    return _is_among(file.parent, folders)
