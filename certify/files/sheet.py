"""The sheet that people label: a CSV file, as it goes out and as it comes back."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from certify.base import limits
from certify.base.errors import InputError, as_path
from certify.files.atomic import locked, replacing
from certify.files.log import Entry
from certify.files.table import first_bytes, reading

OWN_COLUMNS = ("row", "current", "proposed", "correct", "label", "tie")
UNNAMED = "new class"
BY_SCORE = "score"  # in place of the change, on a sheet whose rows are in no random order
NO_LOG = "0" * 10  # in place of the log, where it was not at hand
# The row, the log and the change. It starts with a letter, so no spreadsheet reformats it.
TIE = re.compile(r"r(\d{1,12})-([0-9a-f]{10})-([0-9a-z]{5,32})")
_SEPARATORS = ",;\t|"
_LARGEST_FILE = 2**28
_SIGNS = "=＝+＋@＠－-"
# Where a cell starts, or would start for a spreadsheet that expects another separator.
_FORMULA = re.compile(
    rf"^(?=[\s\0]*[{_SIGNS}]|[\t\r\0])|(?<=[;\t\r\n])(?=[\"\s\0]*(?:[=＝]|[{_SIGNS}]\S))"
)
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
        return _encoded(map(grid.text, grid.records))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as CSV, atomically, and never over a file that may hold answers."""
        require_unanswered(path, self)
        with replacing(path, sheet=True) as file:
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


def as_typed(cell: str) -> str:
    """Without the apostrophe that keeps a formula from running."""
    return re.sub(rf"^'(?=[{_SIGNS}])", "", cell)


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

    def lines(self, only: int | None = None) -> Iterator[tuple[int, dict[str, str]]]:
        """The position of each record below the header, and its cells in the sheet's columns."""
        for position in [only] if only else range(self.top + 1, len(self.records)):
            cells = self.cells(record := self.records[position])
            # Sheets may be pasted together, each with its header.
            if any(cells.values()) and (TIE.fullmatch(cells["tie"]) or not _is_header(record)):
                yield position, cells

    def cells(self, record: Sequence[str]) -> dict[str, str]:
        own = {name: record[at].strip() for name, at in self.at.items() if at < len(record)}
        return dict.fromkeys(OWN_COLUMNS, "") | own

    def text(self, record: Sequence[str]) -> str:
        file = io.StringIO()
        csv.writer(file, delimiter=self.separator).writerow(record)
        return file.getvalue()


def _encoded(lines: Iterable[str]) -> bytes:
    text = "".join(lines)
    try:  # without the mark, Excel takes UTF-8 for the local code page
        return text.encode("ascii" if text.isascii() else "utf-8-sig")
    except UnicodeEncodeError:  # it came in a code page, and keeps its bytes
        return text.encode("utf-8", "surrogateescape")


class Answer(NamedTuple):
    """The cells of a line that a labeller fills in."""

    correct: str = ""
    label: str = ""


class OpenSheet:
    """A sheet's file while it is answered line by line. Others may write to it meanwhile."""

    def __init__(self, path: str | os.PathLike[str], header: Sequence[str]) -> None:
        self.path, self._header = as_path(path), header
        self.readings = 0  # it is read again only when someone else has written
        self.written: int | None = None  # the position of the line that was last saved here
        self._content: bytes | None = None
        self.refresh()

    def refresh(self) -> None:
        content = _content(self.path) if is_started(self.path) else b""
        if content != self._content:
            blank = Grid(str(self.path), [[inert(name) for name in self._header]])
            self.grid = _parsed(content, self.path) if content else blank
            lines = reversed(list(self.grid.lines()))
            self._place = {cells["tie"].lower(): position for position, cells in lines}
            self._texts = dict(enumerate(map(self.grid.text, self.grid.records)))
            self._content, self.readings = content, self.readings + 1

    def answer(self, line: Mapping[str, Any]) -> Answer:
        at = self._place.get(line["tie"])
        cells = self.grid.cells([] if at is None else self.grid.records[at])
        return Answer(cells["correct"], as_typed(cells["label"]))

    def put(self, line: Mapping[str, Any], answer: Answer, over: Answer) -> bool:
        """Save `answer` on this line, which is added if need be, if it still holds `over`."""
        with locked(self.path):
            self.refresh()
            if self.answer(line) != over:
                return False
            grid, header = self.grid, self.grid.records[self.grid.top]
            for name in [name for name in Answer._fields if name not in grid.at]:
                grid.at[name] = max(map(len, grid.records))
                header += [""] * (grid.at[name] - len(header)) + [name]
            if line["tie"] not in self._place:
                cells = {column_name(name): inert(cell) for name, cell in line.items()}
                self._place[line["tie"]] = len(grid.records)
                grid.records.append([cells.get(column_name(name), "") for name in header])
            self.written = self._place[line["tie"]]
            record = grid.records[self.written]
            record += [""] * (len(header) - len(record))
            for name, text in answer._asdict().items():
                record[grid.at[name]] = inert(text)
            self._texts |= {at: grid.text(grid.records[at]) for at in (grid.top, self.written)}
            self._content = _encoded(self._texts.values())
            with replacing(self.path, sheet=True) as file:
                file.write(self._content)
        return True


def read_grid(source: Any) -> Grid:
    """A sheet's file, or its lines as a `Sheet`, a frame or a list of dicts."""
    if isinstance(source, str | os.PathLike):
        return _parsed(_content(as_path(source)), as_path(source))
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


def require_unanswered(path: str | os.PathLike[str], sheet: Sheet | None = None) -> None:
    """Only nothing, or a sheet that is as it was written, may be written over.

    The new `sheet` shows which columns and cells came from the log, and so which were typed.
    """
    if not is_started(path):
        return
    try:
        found = "" if _is_untouched(read_grid(path), sheet) else "answers or notes"
    except InputError:
        found = "something other than a blank sheet"
    if found:
        raise InputError(
            f"{path} already holds {found}, which would be lost. Write to a new file; to go on "
            "from a sheet, give it as --answers."
        )


def _is_untouched(grid: Grid, sheet: Sheet | None) -> bool:
    header, *records = filter(any, grid.records)
    if (header[0], *header[-5:]) != OWN_COLUMNS:
        return False
    if any(len(a) != len(header) or any(a[-3:-1]) or not TIE.fullmatch(a[-1]) for a in records):
        return False
    if sheet is None:
        return True
    own = {inert(name): name for name in sheet.header}
    lines = {line["tie"].rpartition("-")[0]: line for line in sheet}
    for record in records:
        line = lines.get(record[-1].rpartition("-")[0])
        # Another change gives the same row another `proposed`.
        end = None if line and line["tie"] == record[-1] else -5
        for name, cell in zip(header[:end], record[:end], strict=True):
            if cell and (name not in own or (line and cell != inert(line[own[name]]))):
                return False
    return True


def column_name(cell: str) -> str:
    return cell.strip(" \ufeff\xa0'?:*").casefold()


def _apart(name: str) -> str:
    return f"log_{name}" if column_name(name) in OWN_COLUMNS else name


def _is_header(record: Sequence[str]) -> bool:
    names = set(map(column_name, record))
    return "tie" in names and bool(names & {"correct", "label"})


def _content(path: Path) -> bytes:
    first_bytes(path)
    with reading(path):
        size = path.stat().st_size
        limits.require_at_most(f"The size of {path}", size, _LARGEST_FILE, "Give the sheet.")
        return path.read_bytes()


def _parsed(content: bytes, path: Path) -> Grid:
    # Only ties and answers are read, so a message in another encoding does no harm.
    text = content.decode("utf-8-sig", "surrogateescape")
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
    changes = {tie[3] for tie in map(TIE.fullmatch, read) if tie}  # an id may look like a tie
    for match in re.finditer(rf"(?<![\w-]){TIE.pattern}(?![\w-])", text):
        if match[0] not in read and (match[3] in changes or not changes):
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
