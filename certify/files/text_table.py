"""CSV, TSV and other delimited text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from certify.base.errors import InputError
from certify.base.progress import progress
from certify.files import dialect
from certify.files.columns import HEAD_ROWS, Column, Columns
from certify.files.lines import LONGEST_ROW, pieces
from certify.files.records import QUOTING, Span
from certify.files.spelling import MISSING, is_value
from certify.files.table import LABEL_FILE, Table

_HEAD_LINES = 100 * HEAD_ROWS  # numpy prints a list of 384 numbers on about 100 lines


class DelimitedTable(Table):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path, self._given = name, path.absolute(), columns
        if role == LABEL_FILE:
            self._layout = _label_dialect(self._head(0), columns)
        else:
            self._layout = dialect.read_dialect(self._head(columns.skip_lines or 0), name, columns)
        self.columns = self._layout.columns
        self._survey()

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        left, text, stream = self.count, "", self._text()
        for line, length, is_tidy in self._cuts:
            while len(text) < length and (more := next(stream, "")):
                text += more
            piece, text = text[:length], text[length:]
            piece = piece if is_tidy else self._layout.syntax.tidy(piece)
            table = self._parse(line, piece, wanted, numbers=numbers).slice(0, left)
            left -= len(table)
            yield from (batch.columns for batch in table.to_batches())

    def drop_first_row(self) -> None:
        """Take it for a header after all."""
        first = next(self._layout.syntax.records(self._head(0).text))
        self._layout = self._layout._replace(skip=first.line)
        self._survey()

    def _head(self, skip: int) -> dialect.Head:
        text = ""
        for piece in pieces(self._path, self.name, self._given.encoding, skip):
            if len(text) >= LONGEST_ROW or text.count("\n") >= _HEAD_LINES:
                return dialect.Head(text, False)
            text += piece
        return dialect.Head(text, True)

    def _text(self) -> Iterator[str]:
        return pieces(self._path, self.name, self._given.encoding, self._layout.skip)

    def _survey(self) -> None:
        """Count the rows, and make sure that each line is one row of data, or part of one."""
        layout, empty, blank = self._layout, 0, 0
        self.count, self.left_out = 0, ()
        # Each piece's first line, its length and whether it is tidy, which later passes reuse.
        self._cuts: list[tuple[int, int, bool]] = []
        if layout.titles:
            lines = "line 1" if layout.titles == 1 else f"lines 1 to {layout.titles:,}"
            self.left_out += (f"{lines}, above the table",)
        if not self.columns:
            return
        probes = sorted({0, *(at for header in layout.headers for at in _probes(header))})
        with progress(f"Counting {self.name}", self._path.stat().st_size) as advance:
            for line, text, spans in layout.syntax.whole(self._text(), self.name, layout.skip):
                for span in spans:
                    self._require_one_cell(line, text, span)
                tidied = layout.syntax.tidy(text)
                self._cuts.append((line, len(text), tidied == text))
                table = self._parse(line, tidied, probes)
                for header in layout.headers:
                    if _holds(table, _probes(header)):
                        self._require_no_header(line, text, header)
                last = self._empty_rows_at_the_end(text)
                empty = empty + last if last == len(table) else last
                self.count += len(table)
                if len(self.columns) == 1 and not spans:
                    blank += text.count("\n") - len(table)
                advance(len(text))
        self.count -= empty
        if empty:  # spreadsheets leave these
            self.left_out += (f"{empty:,} row{'s' * (empty > 1)} of empty cells at the end",)
        if blank:  # in a table of one column, each may have been a row without a value
            self.left_out += (f"{blank:,} blank line{'s' * (blank > 1)}",)

    def _parse(
        self, line: int, text: str, wanted: Sequence[int], *, numbers: bool = False
    ) -> pa.Table:
        syntax, names = self._layout.syntax, [str(at) for at in wanted]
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
        record = next(islice(self._layout.syntax.records(text), int(row) - 1, None), None)
        place = f"line {line + (record.line if record else 1):,}"
        remedy = "Mend or remove that line."
        if column:
            place += f", column {self.columns[int(column)].name!r},"
        else:
            remedy += f" The file must hold one table; --separator names its separator. {QUOTING}."
        return InputError(f"Cannot read {place} of {self.name}: {cause[:120]}. {remedy}")

    def _require_one_cell(self, line: int, text: str, span: Span) -> None:
        """A writer that never quotes can leave two quotes that seem to enclose many rows."""
        separator = self._layout.syntax.separator
        start, stop = text.rfind("\n", 0, span.start) + 1, text.find("\n", span.stop)
        if text[span.stop] in (separator, "\n"):
            if self._given.quoting or text.count(separator, *span) < len(self.columns) - 1:
                return
            if sum(map(self._is_row, text[start:stop].split("\n"))) < 2:
                return
        first, last = (line + text.count("\n", 0, at) + 1 for at in span)
        raise InputError(
            f"Lines {first:,} to {last:,} of {self.name} may be rows of their own, or one row with "
            f"a quoted cell. {QUOTING}; if they enclose one cell, --quoting double."
        )

    def _is_row(self, line: str) -> bool:
        cells = line.split(self._layout.syntax.separator)
        return len(cells) == len(self.columns) and all(
            is_value(cell.strip()) or cell in MISSING
            for cell, column in zip(cells, self.columns, strict=True)
            if column.kind in ("number", "list")
        )

    def _require_no_header(self, line: int, text: str, header: dict[int, str]) -> None:
        for cells, at in self._layout.syntax.records(text):
            if all(cells[place].lstrip("\ufeff") == cell for place, cell in header.items()):
                raise InputError(
                    f"Line {line + at:,} of {self.name} looks like a header, as when one table is "
                    "added to another. Remove it; or, if it is data, pass --no-header "
                    f"--skip-lines {self._layout.skip}."
                )

    def _empty_rows_at_the_end(self, text: str) -> int:
        syntax = self._layout.syntax
        end = text.find("\n", len(text.rstrip(f'{syntax.separator}" \t\n')))
        tail = text[end + 1 :] if text.strip(f'{syntax.separator}" \t\n') else text
        if '"' in tail.replace('""', ""):  # the end of a quoted cell
            return 0
        records = list(syntax.records(tail))
        return 0 if any(any(cells) for cells, _ in records) else len(records)


def _probes(header: dict[int, str]) -> dict[int, str]:
    """A few of a header's cells, which spare most pieces a search for the whole of it."""
    return dict([(at, cell) for at, cell in header.items() if cell][-3:])


def _holds(table: pa.Table, cells: dict[int, str]) -> bool:
    from pyarrow import compute

    for at, cell in cells.items():
        bare = compute.utf8_trim(table[str(at)], " \t\ufeff")
        table = table.filter(compute.equal(bare, cell))
    return len(table) > 0


def _label_dialect(head: dialect.Head, given: Columns) -> dialect.Dialect:
    """Several columns need a header. Whether one column has a header shows in its length."""
    own = Columns(quoting=given.quoting)
    syntax, records = dialect.split(head, own, dialect.SEPARATORS.replace(" ", ""))
    if len({len(record.cells) for record in records}) != 1:  # some labels contain a comma
        syntax, records = dialect.split(head, own, "")
    header, skip = records[0] if records and len(records[0].cells) > 1 else (["0"], 0)
    columns = tuple(Column(text, "text" if text else "index") for text in header)
    return dialect.Dialect(syntax, columns, skip)
