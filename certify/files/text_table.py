"""CSV, TSV and other delimited text, and a .txt of messages."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from certify.base.errors import InputError
from certify.base.workers import progress
from certify.files import layout
from certify.files.columns import HEAD_ROWS, Columns
from certify.files.lines import LONGEST_ROW, QUOTING, pieces
from certify.files.table import LABEL_FILE, Table
from certify.files.values import MISSING, is_value

_HEAD_LINES = 100 * HEAD_ROWS  # numpy prints a list of 384 numbers on about 100 lines
_QUOTED_COMMA = re.compile(r'^"[^"\n]*,[^"\n]*"$', re.MULTILINE)  # shows a writer that quotes


class DelimitedTable(Table):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path, self._given = name, path.absolute(), columns
        head = self._head(columns.skip_lines or 0)
        if role == LABEL_FILE:
            self._layout = layout.of_labels(head, columns)
        elif ".txt" in map(str.lower, path.suffixes[-2:]) and layout.is_messages(head, columns):
            self._layout = layout.of_messages(head, columns)
        else:
            self._layout = layout.of_table(head, name, columns)
        self.columns, self.count, self._syntax = self._layout.columns, 0, self._layout.syntax
        # Each piece's first line, its length and whether it is tidy, which later passes reuse.
        self._cuts: list[tuple[int, int, bool]] = []
        titles = self._layout.titles
        if titles:
            self.left_out = (
                f"{f'lines 1 to {titles:,}' if titles > 1 else 'line 1'}, above the table",
            )
        if self.columns:
            self._survey()

    def stored(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        text, stream = "", self._text(self._layout.skip)
        for line, length, is_tidy in self._cuts:
            while len(text) < length and (more := next(stream, "")):
                text += more
            piece, text = text[:length], text[length:]
            piece = piece if is_tidy else self._syntax.tidy(piece)[0]
            table = self._parse(line, piece, wanted, numbers=numbers)
            yield from (batch.columns for batch in table.to_batches())

    def _text(self, skip: int) -> Iterator[str]:
        return pieces(self._path, self.name, self._given.encoding, skip, LONGEST_ROW)

    def _head(self, skip: int) -> layout.Head:
        text = ""
        for piece in self._text(skip):
            if len(text) >= LONGEST_ROW or text.count("\n") >= _HEAD_LINES:
                return layout.Head(text, False)
            text += piece
        return layout.Head(text, True)

    def _survey(self) -> None:
        """Count the rows, and make sure that each line is one row of data, or part of one."""
        skip, headers, empty, blank = self._layout.skip, self._layout.headers, 0, 0
        probes = sorted({0, *(at for header in headers for at in _probes(header))})
        with progress(f"Counting {self.name}", self._path.stat().st_size) as advance:
            for line, text, spans in self._syntax.whole(self._text(skip), self.name, skip):
                for span in spans:
                    self._require_one_cell(line, text, *span)
                tidied, emptied = self._syntax.tidy(text)
                self._cuts.append((line, len(text), tidied == text))
                table = self._parse(line, tidied, probes)
                for header in headers:
                    if _holds(table, _probes(header)):
                        self._require_no_header(line, text, header)
                if empty or emptied:
                    self._require_no_hole(line, text, 0 if empty else emptied[0])
                self.count, empty = self.count + len(table), empty + len(emptied)
                if len(self.columns) == 1 and not spans:  # each may be a row without a value
                    blank += text.count("\n") - len(table)
                advance(len(text))
        if empty:  # spreadsheets leave these
            self.left_out += (f"{empty:,} row{'s' * (empty > 1)} of empty cells",)
        if blank:
            self.left_out += (f"{blank:,} blank line{'s' * (blank > 1)}",)

    def _parse(
        self, line: int, text: str, wanted: Sequence[int], *, numbers: bool = False
    ) -> pa.Table:
        syntax, names = self._syntax, [str(at) for at in wanted]
        content = b"\n" + text.encode()  # or else a first U+FEFF would be dropped
        read = csv.ReadOptions(
            use_threads=False,
            block_size=len(content) + 1,
            column_names=[str(at) for at in range(len(self.columns))],
        )
        parse = csv.ParseOptions(
            delimiter=syntax.separator,
            quote_char=syntax.quoting != "none" and '"',
            escape_char=syntax.quoting == "backslash" and "\\",
            newlines_in_values=True,
        )
        convert = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.float64() if numbers else pa.string()),
            include_columns=names,
            null_values=MISSING,
            decimal_point=self._layout.decimal,
        )
        try:
            return csv.read_csv(pa.BufferReader(content), read, parse, convert)
        except pa.ArrowInvalid as error:
            raise self._located(str(error), line, text) from error

    def _located(self, message: str, line: int, text: str) -> InputError:
        """The library's error, with the file's own line and column in place of its numbers."""
        found = re.match(r"(?:In CSV column #(\d+))?.*?Row #(\d+): (.*)", message)
        column, row, cause = found.groups() if found else (None, "1", message)
        record = next(islice(self._syntax.records(text), int(row) - 1, None), None)
        place = f"line {line + (record.line if record else 1):,}"
        remedy = "Mend or remove that line."
        if column:
            place += f", column {self.columns[int(column)].name!r},"
        else:
            remedy += f" The file must hold one table; --separator names its separator. {QUOTING}."
        return InputError(f"Cannot read {place} of {self.name}: {cause[:120]}. {remedy}")

    def _require_one_cell(self, line: int, text: str, opens: int, ends: int) -> None:
        """A writer that never quotes can leave two quotes that seem to enclose many rows."""
        separator = self._syntax.separator
        lines = text[text.rfind("\n", 0, opens) + 1 : text.find("\n", ends)].split("\n")
        if text[ends] in (separator, "\n") and (
            self._given.quoting
            or (len(self.columns) == 1 and _QUOTED_COMMA.search(text))
            or text.count(separator, opens, ends) < len(self.columns) - 1
            or sum(map(self._is_row, lines)) < 2
        ):
            return
        first = line + text.count("\n", 0, opens) + 1
        raise InputError(
            f"Lines {first:,} to {first + len(lines) - 1:,} of {self.name} may be rows of their "
            f"own, or one row with a quoted cell. {QUOTING}; if they enclose one cell, "
            "--quoting double."
        )

    def _is_row(self, line: str) -> bool:
        cells = line.split(self._syntax.separator)
        return len(cells) == len(self.columns) and all(
            is_value(cell.strip()) or cell in MISSING
            for cell, column in zip(cells, self.columns, strict=True)
            if column.kind in ("number", "list")
        )

    def _require_no_header(self, line: int, text: str, header: dict[int, str]) -> None:
        for cells, at in self._syntax.records(text):
            if all(cells[place].lstrip("\ufeff") == cell for place, cell in header.items()):
                raise InputError(
                    f"Line {line + at:,} of {self.name} looks like a header, as when one table is "
                    "added to another. Remove it; or, if it is data, pass --no-header "
                    f"--skip-lines {self._layout.skip}."
                )

    def _require_no_hole(self, line: int, text: str, start: int) -> None:
        """Among numbers alone, a row of empty cells is how pandas writes a row of NaN."""
        if not self.text_columns and (below := re.compile(r"\d").search(text, start)):
            line += text.count("\n", 0, below.start()) + 1
            raise InputError(
                f"{self.name} has a row of empty cells above line {line:,}, which may be a row of "
                "missing values. Mend or remove such rows."
            )


def _probes(header: dict[int, str]) -> dict[int, str]:
    """A few of a header's cells, which spare most pieces a search for the whole of it."""
    return dict([(at, cell) for at, cell in header.items() if cell][-3:])


def _holds(table: pa.Table, cells: dict[int, str]) -> bool:
    from pyarrow import compute

    for at, cell in cells.items():
        bare = compute.utf8_trim(table[str(at)], " \t\ufeff")
        table = table.filter(compute.equal(bare, cell))
    return len(table) > 0
