"""The table of readers. A new format is one entry here, and one subclass of `Table`."""

from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from certify.base.errors import InputError
from certify.files.columns import Columns
from certify.files.lines import COMPRESSIONS
from certify.files.shards import first_bytes
from certify.files.table import Table


class Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    reader: str  # its module and class, imported on first use: pyarrow is slow to load
    magic: tuple[bytes, ...] = ()  # how its files start, if they all start alike
    text: bool = False  # whether it may be compressed as a whole

    def open(self, path: Path, name: str, role: str, columns: Columns) -> Table:
        module, _, reader = self.reader.rpartition(".")
        table: Table = getattr(import_module(f"certify.files.{module}"), reader)(
            path, name, role, columns
        )
        table.format = self.name
        return table


FORMATS = (
    Format("npy", (".npy",), "array_tables.NpyTable", (b"\x93NUMPY",)),
    Format("npz", (".npz",), "array_tables.NpzTable", (b"PK",)),
    Format("safetensors", (".safetensors",), "safetensors_table.SafetensorsTable"),
    Format("Parquet", (".parquet", ".pq", ".parq"), "arrow_tables.ParquetTable", (b"PAR1",)),
    Format(
        "Arrow",
        (".arrow", ".arrows", ".feather", ".ipc"),
        "arrow_tables.ArrowTable",
        (b"ARROW1", b"\xff\xff\xff\xff"),
    ),
    Format("JSON Lines", (".jsonl", ".ndjson", ".json"), "json_lines.JsonLinesTable", text=True),
    Format("text", (".csv", ".tsv", ".txt", ".tab"), "text_table.DelimitedTable", text=True),
)
SUFFIXES = ", ".join(each.suffixes[0] for each in FORMATS)
_NEVER_TEXT = (b"\x93NUMPY", b"PK\3\4")


def by_name(path: Path) -> Format | None:
    compressed = path.suffix.lower() in COMPRESSIONS
    suffix = Path(path.stem if compressed else path.name).suffix.lower()
    return next((f for f in FORMATS if suffix in f.suffixes and (f.text or not compressed)), None)


def by_start(start: bytes) -> Format | None:
    return next((each for each in FORMATS if start.startswith(each.magic)), None)


def format_of(path: Path) -> Format:
    """What the first bytes say, where they can, and otherwise what the suffix says."""
    start, named = first_bytes(path), by_name(path)
    if named and not named.magic and not start.startswith(_NEVER_TEXT):
        return named
    if found := by_start(start):
        return found
    if named:
        raise InputError(
            f"{path} does not start as a {path.suffix} file does: it is corrupt, or of another "
            "kind. Save it again, or give it the suffix of its format."
        )
    raise InputError(f"{path} is of no known format. Save it as one of: {SUFFIXES}.")
