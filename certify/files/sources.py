"""The files that a path, a folder or a pattern stands for, and the reader of each.

None is passed over in silence. A new format is an entry in `FORMATS` and a subclass of `Table`.
"""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import quote, unquote

from certify.base.errors import InputError, as_path
from certify.files.columns import Columns
from certify.files.lines import COMPRESSIONS
from certify.files.table import Table, first_bytes, reading

PathName = str | os.PathLike[str]
# What Spark, Dask and file managers leave beside the data.
_MARKER = re.compile(r"_SUCCESS|_(common_)?metadata|\..*\.crc|\.DS_Store|Thumbs\.db|\.gitkeep")
_DOCUMENT = re.compile(
    r"(readme|licen[cs]e|notice|changelog)(\.txt)?|.*\.(md|rst|html|xml|pdf|png|jpe?g|svg|py|ipynb"
    r"|sh|sql|ya?ml|toml|ini|cfg|log|lock|dvc|md5|sha\d*|onnx)",
    re.IGNORECASE,
)
_LAKES = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}
_STREAM_LOG = "_spark_metadata"
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    reader: str  # its module and class, imported on first use: pyarrow is slow to load
    magic: tuple[bytes, ...] = ()  # how its files start, if they all start alike
    text: bool = False  # whether it may be compressed as a whole


FORMATS = (
    Format("npy", (".npy",), "array_tables.NpyTable", (b"\x93NUMPY",)),
    Format("npz", (".npz",), "array_tables.NpzTable", (b"PK",)),
    Format("safetensors", (".safetensors",), "array_tables.SafetensorsTable"),
    Format("Parquet", (".parquet", ".pq", ".parq"), "arrow_tables.ParquetTable", (b"PAR1",)),
    Format(
        "Arrow",
        (".arrow", ".arrows", ".feather", ".ipc"),
        "arrow_tables.ArrowTable",
        (b"ARROW1", b"\xff\xff\xff\xff"),
    ),
    Format("JSON Lines", (".jsonl", ".ndjson", ".json"), "json_table.JsonTable", text=True),
    Format("text", (".csv", ".tsv", ".txt", ".tab"), "text_table.DelimitedTable", text=True),
)
SUFFIXES = ", ".join(each.suffixes[0] for each in FORMATS)
_NEVER_TEXT = (b"\x93NUMPY", b"PK\3\4")


def open_table(path: Path, name: str, role: str, columns: Columns) -> Table:
    found = _format_of(path)
    module, _, reader = found.reader.rpartition(".")
    table: Table = getattr(import_module(f"certify.files.{module}"), reader)(
        path, name, role, columns
    )
    table.format = found.name
    return table


def _by_name(path: Path) -> Format | None:
    compressed = path.suffix.lower() in COMPRESSIONS
    suffix = Path(path.stem if compressed else path.name).suffix.lower()
    return next((f for f in FORMATS if suffix in f.suffixes and (f.text or not compressed)), None)


def _by_start(start: bytes) -> Format | None:
    return next((each for each in FORMATS if start.startswith(each.magic)), None)


def _format_of(path: Path) -> Format:
    """What the first bytes say, where they can, and otherwise what the suffix says."""
    start, named = first_bytes(path), _by_name(path)
    if named and not named.magic and not start.startswith(_NEVER_TEXT):
        return named
    if found := _by_start(start):
        return found
    if named:
        raise InputError(
            f"{path} does not start as a {path.suffix} file does: it is corrupt, or of another "
            "kind. Save it again, or give it the suffix of its format."
        )
    raise InputError(f"{path} is of no known format. Save it as one of: {SUFFIXES}.")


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
        found += (listed := _live(_find(path)))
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
    if not places:
        raise InputError(f"{paths[0]} has no rows that Spark has committed. Wait for the stream.")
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
                    entries[match] = _is_hidden(match) and not _by_name(match)
        top = os.path.basename(os.path.abspath(root))
        # By parts, since Windows compares paths without regard to letter case.
        found = [
            Found(file, Path(top, file.relative_to(root)).as_posix(), True, _reason(file, hidden))
            for file, hidden in sorted(entries.items(), key=lambda entry: entry[0].parts)
            if not _MARKER.fullmatch(file.name)
        ]
    if all(each.passed_over for each in found):
        raise InputError(f"{path} matches no file of rows ({SUFFIXES}). Check the path.")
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
    if _by_name(file) or (not file.suffix and _by_start(start)):
        return ""
    raise InputError(
        f"{file} may hold rows, but is of no known format. Save it as one of: {SUFFIXES}; "
        "or move it away; or give a pattern that matches only the files to read."
    )


def _is_one_object(file: Path) -> bool:
    """As the settings that libraries save beside their data. Spark's part of one row is not."""
    with file.open("rb") as stream:
        first, rest = stream.readline(2**24).strip(), stream.read(64).strip()
    lines = first.endswith(b"}") and (bool(rest) or file.name.startswith("part-"))
    return first.startswith(b"{") and not lines


def _live(found: list[Found]) -> list[Found]:
    """Some folders keep removed or unfinished rows on disk, and only a log tells which are live."""
    below, orphans = defaultdict(list), set()
    for each in (each for each in found if not each.passed_over):
        for folder in Path(os.path.abspath(each.path)).parents:
            below[folder].append(each)
    for folder, inside in below.items():
        parts = [each for each in inside if each.path.suffix == ".parquet"]
        for sign, lake in _LAKES.items():
            if parts and glob.glob(sign, root_dir=folder) and not _are_untouched(parts, folder):
                raise InputError(
                    f"{folder} is a table of {lake}, whose files keep removed rows too. Read it "
                    f"with a reader of {lake}, and write its rows to plain Parquet elsewhere."
                )
        if os.path.isdir(folder / _STREAM_LOG):
            committed = _committed(folder / _STREAM_LOG)
            orphans |= {each for each in inside if each.path.name not in committed}
    reason = f"Spark's {_STREAM_LOG} does not list it as committed"
    return [each._replace(passed_over=reason) if each in orphans else each for each in found]


def _are_untouched(parts: list[Found], folder: Path) -> bool:
    """Whether each was named, and Delta's log shows that no row was ever removed from it."""
    if any(each.listed for each in parts) or any(folder.rglob("deletion_vector_*")):
        return False
    with reading(folder):
        commits = b"\n".join(map(Path.read_bytes, folder.glob("_delta_log/*.json")))
    removals = b"".join(re.findall(rb'"remove" *:.*', commits))
    return bool(commits) and not any(quote(each.path.name).encode() in removals for each in parts)


def _committed(log: Path) -> set[str]:
    """The files that a Spark stream has finished. A compacted batch stands for those before it."""
    batches = [file for file in log.iterdir() if re.fullmatch(r"\d+(\.compact)?", file.name)]
    names: set[str] = set()
    for batch in sorted(batches, key=lambda file: int(file.stem)):
        names = set() if batch.suffix else names
        try:
            for entry in map(json.loads, batch.read_text("utf-8").splitlines()[1:]):
                change = names.discard if entry.get("action") == "delete" else names.add
                change(unquote(entry["path"].rpartition("/")[2]))
        except (ValueError, KeyError, AttributeError) as error:
            raise InputError(
                f"{batch} is not a log of Spark's that can be read. Read the stream's folder with "
                "Spark, and write its rows to plain Parquet elsewhere."
            ) from error
    return names
