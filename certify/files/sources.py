"""The files that a path, a folder or a pattern stands for. None is passed over in silence."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote

from certify.base.errors import InputError
from certify.base.paths import as_path
from certify.files import formats
from certify.files.shards import first_bytes, reading

PathName = str | os.PathLike[str]
# What Spark, Dask and file managers leave beside the data.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|\..*\.crc|\.DS_Store|Thumbs\.db|\.gitkeep")
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(\.txt)?|.*\.(md|rst|html|xml|pdf|png|jpe?g|svg|py|ipynb"
    r"|sh|sql|ya?ml|toml|ini|cfg|log|lock|dvc|md5|sha\d*|onnx)",
    re.IGNORECASE,
)
_LAKES = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Found(NamedTuple):
    path: Path
    shown: str  # its name from the given folder down, which is the same on every machine
    listed: bool = False  # whether a folder or a pattern gave it
    passed_over: str = ""  # the reason, if it is not read

    @property
    def partition(self) -> dict[str, str]:
        """The columns that its folders' names hold, as in intent=refund/part-0.parquet."""
        pairs = (part.partition("=") for part in self.path.parent.parts)
        return {
            unquote(key): "" if value == _NO_VALUE else unquote(value)
            for key, sign, value in pairs
            if key and sign
        }


def expand(path: PathName) -> list[Path]:
    """The files that would be read for this path."""
    return [found.path for found in _find(path) if not found.passed_over]


def passed_over(relative: PurePath) -> bool:
    """Whether a report of this name, saved under a folder of rows, leaves the rows as they are."""
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in relative.parts)
    return hidden or bool(_DOCUMENT.fullmatch(relative.name)) or relative.suffix.lower() == ".json"


def find_files(paths: Sequence[PathName], *, ordered: bool) -> list[Found]:
    """Every file, each once. `ordered` says that labels from elsewhere depend on their order."""
    found, places = [], set()
    for path in paths:
        found += (listed := _find(path))
        files = [each.path for each in listed if not each.passed_over]
        if ordered and files != sorted(files, key=_with_padded_numbers):
            raise InputError(
                f"The files of {path} sort differently by name and by number (10 before 2), so "
                "the labels could meet the wrong rows. Give the files one by one, in order."
            )
        for file in files:
            first_bytes(file)
            if (place := os.path.realpath(file)) in places:
                raise InputError(
                    f"{file} is given twice, so its rows would count twice. Give each file once."
                )
            places.add(place)
    return found


def _with_padded_numbers(path: Path) -> list[str]:
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _find(given: PathName) -> list[Found]:
    path = as_path(given)
    with reading(path):
        if os.path.isdir(path):
            root, entries = path, dict(_walk(path, ()))
        elif os.path.lexists(path) or not _is_pattern(path):
            return [Found(path, path.name)]
        else:
            root, entries = next(up for up in path.parents if not _is_pattern(up)), {}
            for match in map(Path, glob.glob(str(path), recursive=True)):
                if match.is_dir() and not _is_hidden(match):
                    entries.update(_walk(match, ()))
                else:
                    entries[match] = _is_hidden(match) and not formats.by_name(match)
        top = os.path.basename(os.path.abspath(root))
        # By parts, since Windows compares paths without regard to letter case.
        found = [
            Found(file, Path(top, file.relative_to(root)).as_posix(), True, _reason(file, hidden))
            for file, hidden in sorted(entries.items(), key=lambda entry: entry[0].parts)
            if not _MARKER.fullmatch(file.name)
        ]
        _require_no_lake([each.path for each in found if not each.passed_over])
    if all(each.passed_over for each in found):
        raise InputError(f"{path} matches no file of rows ({formats.SUFFIXES}). Check the path.")
    return found


def _is_pattern(path: Path) -> bool:
    return bool(set(str(path)) & set("*?["))


def _is_hidden(path: Path) -> bool:
    return path.name.startswith((".", "_")) and not (path.is_dir() and "=" in path.name)


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[tuple[Path, bool]]:
    """Each file, through links too, and whether it is hidden. A hidden folder is one entry."""
    if (place := os.path.realpath(folder)) in above:
        raise InputError(f"{folder} is a link to a folder that holds it. Remove the link.")
    for entry in folder.iterdir():
        if entry.is_dir() and not _is_hidden(entry):
            yield from _walk(entry, (*above, place))
        else:
            yield entry, _is_hidden(entry)


def _reason(file: Path, hidden: bool) -> str:
    """Why a file that was not named is not read, or else "". One that may be rows is refused."""
    if hidden:
        return f"its name starts with {file.name[0]!r}"
    if _DOCUMENT.fullmatch(file.name):
        return "it is not a file of rows"
    with reading(file):
        if file.is_file() and not file.stat().st_size:
            return "it is empty"
    start = first_bytes(file)
    if file.suffix.lower() == ".json" and _is_one_object(file):
        return "it is one JSON object, not JSON Lines"
    if formats.by_name(file) or (not file.suffix and formats.by_start(start)):
        return ""
    raise InputError(
        f"{file} may hold rows, but is of no known format. Save it as one of: {formats.SUFFIXES}; "
        "or move it away; or give a pattern that matches only the files to read."
    )


def _is_one_object(file: Path) -> bool:
    """As the settings that libraries save beside their data. Spark's part of one row is not."""
    with file.open("rb") as stream:
        first, rest = stream.readline(2**24).strip(), stream.read(64).strip()
    lines = first.endswith(b"}") and (bool(rest) or file.name.startswith("part-"))
    return first.startswith(b"{") and not lines


def _require_no_lake(files: Sequence[Path]) -> None:
    """These formats keep removed rows on disk, and only their log tells which are live."""
    folders = {Path(os.path.abspath(file)).parent for file in files if file.suffix == ".parquet"}
    for folder in sorted({up for each in folders for up in (each, *each.parents)}):
        for sign, lake in _LAKES.items():
            if glob.glob(sign, root_dir=folder):
                raise InputError(
                    f"{folder} is a table of {lake}, whose folder keeps removed rows too. Write "
                    "its live rows to plain Parquet elsewhere, or give its live files one by one."
                )
