"""How a CSV or TSV file is laid out, judged from its first rows. In doubt, it is refused."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.files.columns import HEAD_ROWS, Column, Columns, no_table
from certify.files.header import is_header, later_headers, require_one_level
from certify.files.records import QUOTING, Syntax, TextRecord
from certify.files.spelling import MISSING, is_list, is_number, is_value

SEPARATORS = "\t;,| "  # a later one may well occur inside the cells of an earlier one
_NO_SEPARATOR = "\x1f"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_CUT_LIST = re.compile(r"[\[{]([-+.,\de\s\[()]|np\.\w++|nan)*")
_MOST_COLUMNS = limits.FEATURES + 1_000


class Head(NamedTuple):
    text: str
    is_all: bool  # or else its last record may be cut short


class Dialect(NamedTuple):
    syntax: Syntax
    columns: tuple[Column, ...]
    skip: int = 0  # the lines above the first row of data
    titles: int = 0  # those of them that are above the header too
    decimal: str = "."
    headers: Sequence[dict[int, str]] = ()  # no row of data may have these cells


def split(
    head: Head, given: Columns, separators: str = SEPARATORS
) -> tuple[Syntax, list[TextRecord]]:
    """The separator under which most lines fall into rows of one length, and the first rows."""
    quoting = given.quoting or "double"
    fallback = Syntax(given.separator or _NO_SEPARATOR, quoting)
    best, most = (fallback, _records(head, fallback)), 0.0
    for separator in (each for each in given.separator or separators if each in head.text):
        for aligned in (True, False) if separator == " " else (False,):
            records = _records(head, syntax := Syntax(separator, quoting, aligned))
            if (share := _agreement(records)) > most:
                best, most = (syntax, records), share
            if most == 1:
                return best
    return best


def read_dialect(head: Head, name: str, given: Columns) -> Dialect:
    """`head` starts below the lines that the user skips, and line numbers here include those."""
    # numpy.savetxt writes its header as comments.
    comments = re.match(r"(# .*\n| *\n)*", head.text)[0] if given.skip_lines is None else ""  # type: ignore[index]
    above = (given.skip_lines or 0) + comments.count("\n")
    syntax, records = split(head._replace(text=head.text[len(comments) :]), given)
    if not records:
        if not head.is_all or head.text[len(comments) :].strip(' \t\n"'):
            raise no_table(name)  # rows of empty cells, below which there may be anything
        return Dialect(syntax, (), above, above)
    records = [TextRecord(cells, line + above) for cells, line in records]
    length = _usual_length(records)
    limits.require_at_most(
        f"The number of columns in {name}", length, _MOST_COLUMNS, "Save one row per line."
    )
    remarks = list(syntax.records(comments.replace("\n# ", "\n").removeprefix("# ")))
    _require_no_data(remarks, length, name)
    titles = _count_titles(records, length, name) if given.skip_lines is None else 0
    if len(records[titles].cells) != length:
        raise _ragged(records[titles], length, name)
    first, *rest = (record for record in records[titles:] if len(record.cells) == length)
    rows, header = [record.cells for record in rest], None
    top = skip = records[titles - 1].line if titles else above
    names = [str(at) for at in range(length)]
    if titles and (short := _short_header(records[titles - 1].cells, [first.cells, *rows], given)):
        names, rows = short, [first.cells, *rows]
        top = records[titles - 2].line if titles > 1 else above
    elif is_header(first, rows, name, given.named) if given.header is None else given.header:
        names, header, skip = first.cells, first.cells, first.line
        if rest and given.header is None:
            require_one_level(first, rest[0], rows[1:], name)
    else:
        rows = [first.cells, *rows]
        if titles and len(records[titles - 1].cells) == length:
            raise _ragged(records[titles - 1], length, name)
        if not titles and remarks and len(remarks[-1].cells) == length:
            names, top = remarks[-1].cells, remarks[-1].line - 1
    columns = tuple(_column(names, at, [cells[at] for cells in rows]) for at in range(length))
    numbers = [cells[at] for at, c in enumerate(columns) if c.kind == "number" for cells in rows]
    headers = () if given.header is False else later_headers(header, columns)
    top = top if remarks or titles or given.skip_lines else 0  # blank lines need no mention
    return Dialect(syntax, columns, skip, top, given.decimal or _decimal(numbers, name), headers)


def _records(head: Head, syntax: Syntax) -> list[TextRecord]:
    records = list(islice(syntax.records(head.text), HEAD_ROWS + 1))
    if len(records) > (HEAD_ROWS if head.is_all else 1):
        records.pop()
    return [record for record in records if any(record.cells)]


def _usual_length(records: Sequence[TextRecord]) -> int:
    lengths = Counter(len(record.cells) for record in reversed(records))
    return lengths.most_common(1)[0][0] if records else 0


def _agreement(records: Sequence[TextRecord]) -> float:
    """A share, not a count: a wrong separator makes many records of a list that spans lines."""
    length = _usual_length(records)
    agreeing = [record for record in records if len(record.cells) == length]
    if length < 2 or any(map(_is_cut_list, agreeing[-1].cells)):
        return 0
    # Nor may the many inner lines of such lists outvote the lines that open them.
    if any(_is_cut_list(cell.rpartition('"')[2]) for each in records[:5] for cell in each.cells):
        return len(agreeing) / len(records) / HEAD_ROWS
    return len(agreeing) / len(records)


def _is_cut_list(cell: str) -> bool:
    return bool(_CUT_LIST.fullmatch(cell))


def _may_be_data(cells: Sequence[str]) -> bool:
    return any(is_list(cell) or (is_number(cell) and not cell.isdigit()) for cell in cells)


def _require_no_data(remarks: Sequence[TextRecord], length: int, name: str) -> None:
    """A row whose text starts with # is no comment."""
    for cells, line in remarks:
        if len(cells) == length and _may_be_data(cells[1:]) and not is_value(cells[0]):
            raise InputError(
                f"Line {line} of {name} may be a comment or data. Pass --skip-lines with the "
                "number of lines above the table, which may be 0."
            )


def _count_titles(records: Sequence[TextRecord], length: int, name: str) -> int:
    """The rows above the table. One that might be data is refused, never skipped."""
    for at, record in enumerate(records):
        padded = length > 2 and not any(record.cells[1:]) and not is_value(record.cells[0])
        if len(record.cells) == length and not padded:
            return at
        if sum(map(is_value, record.cells)) > len(record.cells) // 2 or _may_be_data(record.cells):
            raise _ragged(record, length, name)
    raise no_table(name)


def _short_header(cells: list[str], rows: Sequence[list[str]], given: Columns) -> list[str]:
    """The names, if this line is a header that lacks one, and otherwise none."""
    if len(cells) != len(rows[0]) - 1 or given.header is False or not any(map(is_value, rows[0])):
        return []
    if not any(row[-1] for row in rows):
        return [*cells, ""]  # only the rows end in a separator
    if not rows[0][0] or _may_be_data([row[0] for row in rows]):
        return []
    counted = [cell for cell in rows[0] if is_value(cell)][:2] == ["0", "1"]
    return [] if counted else ["", *cells]  # R's write.table does not name its index


def _ragged(record: TextRecord, length: int, name: str) -> InputError:
    return InputError(
        f"Line {record.line} of {name} has {sum(map(bool, record.cells))} values, but the other "
        f"rows have {length}. Mend it, or skip the lines above the table with --skip-lines, or "
        f"name the separator with --separator. {QUOTING}."
    )


def _column(names: Sequence[str], at: int, cells: Sequence[str]) -> Column:
    filled = [cell for cell in cells if cell not in MISSING]
    if not names[at] and (not any(names[:at]) or not filled):
        return Column(names[at], "index")
    if not filled and cells and at == len(names) - 1 and names[at] == str(at) and not any(cells):
        return Column(names[at], "index")  # a separator at the end of each line
    if 2 * sum(map(is_list, filled)) > len(filled):
        return Column(names[at], "list")
    numbers = [float(cell.replace(",", ".")) for cell in filled if is_number(cell)]
    if 2 * len(numbers) < len(filled):
        return Column(names[at], "text", np.array([c for c in filled if not is_number(c)][:1]))
    return Column(names[at], "number", np.array(numbers))


def _decimal(cells: Sequence[str], name: str) -> str:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{name} has {commas[0]!r}, in which the comma may mark decimals or thousands. Pass "
            "--decimal , if it marks decimals, or save it without thousands separators."
        )
    return "," if commas else "."
