"""The sheet that people label: a CSV file, as it goes out and as it comes back."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from certify.base import limits
from certify.base.errors import InputError
from certify.base.paths import as_path
from certify.files.atomic import replacing
from certify.files.log import Entry
from certify.files.shards import first_bytes, reading

OWN_COLUMNS = ("row", "current", "proposed", "correct", "label", "tie")
UNNAMED = "new class"
BY_SCORE = "score"  # in place of the change, on a sheet whose rows are in no random order
NO_LOG = "0" * 10  # in place of the log, where it was not at hand
# The row, the log and the change. It starts with a letter, so no spreadsheet reformats it.
TIE = re.compile(r"r(\d{1,12})-([0-9a-f]{10})-([0-9a-z]{5,8})")
_SEPARATORS = ",;\t|"
_LARGEST_FILE = 2**28
# Where a cell starts, or would start for a spreadsheet that expects another separator.
_FORMULA = re.compile(r"^(?=\s*[=+@-]|[\t\r])|(?<=[;\t\r\n])(?=[\"\s]*(?:=|[+@-]\S))")
_NEGATIVE = re.compile(r"-\d+(\.\d+)?")


@dataclass(frozen=True, repr=False)
class Sheet:
    """What `sample` returns. Each of its `lines` is a dict, whose keys are `header`.

    Fill in each line's "correct" or "label" and give the sheet to `audit`, or `save` it.
    """

    header: tuple[str, ...]
    lines: list[dict[str, Any]]
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.lines)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return iter(self.lines)

    def __repr__(self) -> str:
        return f"<Sheet: {len(self)} lines of {', '.join(self.header)}>"

    def content(self) -> bytes:
        grid = Grid("", [[inert(name) for name in self.header]])
        grid.records += ([inert(line[name]) for name in self.header] for line in self.lines)
        return grid.content()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as CSV, atomically, and never over a file that may hold answers."""
        require_unanswered(path)
        with replacing(path) as file:
            file.write(self.content())


def sheet_header(shown: Iterable[str]) -> tuple[str, ...]:
    return ("row", *map(_apart, shown), *OWN_COLUMNS[1:])


def sheet_line(entry: Entry, current: str | None, proposed: str, change: str) -> dict[str, Any]:
    cells = [entry.row, *entry.cells.values(), current or "", proposed, "", ""]
    tie = f"r{entry.row}-{entry.tie}-{change}"
    return dict(zip(sheet_header(entry.cells), [*cells, tie], strict=True))


def inert(cell: object) -> str:
    """Text that no spreadsheet runs as a formula.

    >>> inert("=1+1"), inert(-1), inert("a;=b")
    ("'=1+1", '-1', "a;'=b")
    """
    text = "" if cell is None else str(cell)
    return text if _NEGATIVE.fullmatch(text) else _FORMULA.sub("'", text)


@dataclass
class Grid:
    """Every cell of a sheet, so that it can be written again with nothing lost."""

    name: str
    records: list[list[str]]
    separator: str = ","
    top: int = 0  # where the header is
    at: dict[str, int] = field(init=False)  # the sheet's own columns

    def __post_init__(self) -> None:
        names = [column_name(cell) for cell in self.records[self.top]]
        if twice := [name for name in OWN_COLUMNS if names.count(name) > 1]:
            raise InputError(f"{self.name} has two columns named {twice[0]!r}. Rename your own.")
        self.at = {name: names.index(name) for name in OWN_COLUMNS if name in names}

    def lines(self) -> Iterator[tuple[int, dict[str, str]]]:
        """The position of each record below the header, and its cells in the sheet's columns."""
        for position, record in enumerate(self.records[self.top + 1 :], self.top + 1):
            cells = dict.fromkeys(OWN_COLUMNS, "")
            cells |= {name: record[at].strip() for name, at in self.at.items() if at < len(record)}
            if any(cells.values()) and not _is_header(record):  # sheets may be pasted together
                yield position, cells

    def put(self, line: Mapping[str, Any], answer: Mapping[str, str]) -> None:
        """Write `answer` on this line, which is added if the sheet lacks it."""
        header = self.records[self.top]
        for name in answer.keys() - self.at.keys():
            self.at[name] = max(map(len, self.records))
            header += [""] * (self.at[name] - len(header)) + [name]
        found = [at for at, cells in self.lines() if cells["tie"].lower() == line["tie"]]
        if not found:
            cells = {column_name(name): inert(cell) for name, cell in line.items()}
            self.records.append([cells.get(column_name(name), "") for name in header])
        record = self.records[found[0] if found else -1]
        record += [""] * (len(header) - len(record))
        for name, text in answer.items():
            record[self.at[name]] = inert(text)

    def content(self) -> bytes:
        file = io.StringIO()
        csv.writer(file, delimiter=self.separator).writerows(self.records)
        text = file.getvalue()
        # Without the mark, Excel takes UTF-8 for the local code page.
        marked = not text.isascii() and not re.search("[\udc80-\udcff]", text)
        return text.encode("utf-8-sig" if marked else "utf-8", "surrogateescape")


def read_grid(source: Any) -> Grid:
    """A sheet's file, or its lines as a `Sheet`, a frame or a list of dicts."""
    if isinstance(source, str | os.PathLike):
        return _read_file(as_path(source))
    if hasattr(source, "to_dicts") or hasattr(source, "to_pylist"):
        source = source.to_dicts() if hasattr(source, "to_dicts") else source.to_pylist()
    lines = source.to_dict("records") if hasattr(source, "iloc") else source
    if not isinstance(lines, Sheet | Sequence) or not all(isinstance(a, Mapping) for a in lines):
        raise InputError(f"The answers are a {type(source).__name__}. Give a sheet or its path.")
    header = list(dict.fromkeys(name for line in lines for name in line)) or list(OWN_COLUMNS)
    if not _is_header(names := [str(name) for name in header]):
        raise _no_sheet("The table of answers")
    cells = [["" if line.get(key) is None else str(line[key]) for key in header] for line in lines]
    return Grid("the answers", [names, *cells])


def is_started(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def require_unanswered(path: str | os.PathLike[str]) -> None:
    """Only nothing, or a sheet on which no one has answered, may be written over."""
    if not is_started(path):
        return
    with reading(path), open(path, "rb") as file:
        if re.fullmatch(rb"row[\d\s]*", file.read(2**16)):
            return  # a bare list of rows, as older releases wrote for --suspects
    try:
        lines = _read_file(Path(path)).lines()
        found = "answers" * any(cells["correct"] or cells["label"] for _, cells in lines)
    except InputError:
        found = "something other than a blank sheet"
    if found:
        raise InputError(
            f"{path} already holds {found}, which would be lost. Write to a new file; to go on "
            "from a sheet, give it as --answers."
        )


def column_name(cell: str) -> str:
    return cell.strip(" \ufeff\xa0'?:*").casefold()


def _apart(name: str) -> str:
    return f"log_{name}" if column_name(name) in OWN_COLUMNS else name


def _is_header(record: Sequence[str]) -> bool:
    names = set(map(column_name, record))
    return "tie" in names and bool(names & {"correct", "label"})


def _read_file(path: Path) -> Grid:
    first_bytes(path)
    with reading(path):
        size = path.stat().st_size
        limits.require_at_most(f"The size of {path}", size, _LARGEST_FILE, "Give the sheet.")
        # Only ties and answers are read, so a message in another encoding does no harm.
        text = path.read_bytes().decode("utf-8-sig", "surrogateescape")
    for separator in _SEPARATORS:
        try:
            records = list(csv.reader(io.StringIO(text, newline=""), delimiter=separator))
        except csv.Error:
            continue
        for top, record in enumerate(records):
            if _is_header(record):
                return _whole(Grid(str(path), records, separator, top), text)
    raise _no_sheet(str(path))


def _whole(grid: Grid, text: str) -> Grid:
    """A stray quotation mark or separator moves lines, and their answers, out of sight."""
    read = {cells["tie"].lower() for _, cells in grid.lines()}
    for match in TIE.finditer(text):
        if match[0] not in read:
            raise InputError(
                f"In {grid.name}, the line of row {match[1]} does not fit the columns: it has a "
                "separator too many or too few, or a quotation mark is left open. Mend that line."
            )
    return grid


def _no_sheet(name: str) -> InputError:
    return InputError(
        f"{name} is not a sheet: it has no header with the columns `tie` and `correct` or `label`. "
        "Keep the columns that `certify sample` wrote, and save it as CSV in UTF-8."
    )
