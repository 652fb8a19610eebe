"""How a CSV or TSV file is laid out, judged from its first rows. In doubt, it is refused."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from certify.base.errors import InputError
from certify.files.columns import HEAD_ROWS, Column

HEAD_CHARACTERS = 2**22
SEPARATORS = "\t;,| "  # a later one may well occur inside the cells of an earlier one
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>")
_NO_SEPARATOR = "\x1f"
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
_LIST = re.compile(r"\s*[\[({][\s\[]*([-+]?\.?\d|np\.|nan)")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Record(NamedTuple):
    cells: list[str]
    line: int  # where it ends, counting from 1


class Dialect(NamedTuple):
    separator: str
    decimal: str
    skip: int  # the lines above the first row of data
    columns: tuple[Column, ...]
    row_length: int  # of a typical row, in characters


def split(head: str, separators: str = SEPARATORS) -> tuple[str, list[Record]]:
    """The separator that gives most rows the same number of cells, and those rows."""
    best, most = (_NO_SEPARATOR, _records(head, _NO_SEPARATOR)), 0
    for separator in (each for each in separators if each in head):
        records = _records(head, separator)
        cells = usual_length(records)
        agreeing = [record for record in records if len(record.cells) == cells]
        if cells > 1 and len(agreeing) > most and not any(map(_is_cut_list, agreeing[-1].cells)):
            best, most = (separator, records), len(agreeing)
    return best


def usual_length(records: Sequence[Record]) -> int:
    lengths = Counter(len(record.cells) for record in reversed(records))
    return lengths.most_common(1)[0][0] if records else 0


def read_dialect(head: str, name: str, named: Sequence[str]) -> Dialect:
    """`named` are the columns that the user has named: a row that has one is the header."""
    comments = re.match(r"(# .*\n|\n)*", head)[0]  # type: ignore[index]  # numpy.savetxt's header
    above = comments.count("\n")
    separator, records = split(head[len(comments) :])
    length = usual_length(records)
    titles = _count_titles(records, length, name)
    first, rest = records[titles].cells, [record.cells for record in records[titles + 1 :]]
    rest = [cells for cells in rest if len(cells) == length]
    names = [str(at) for at in range(length)]
    if _is_header(first, rest, name, named):
        names, skip = first, records[titles].line
    else:
        rest, skip = [first, *rest], records[titles - 1].line if titles else 0
        if titles and len(records[titles - 1].cells) == length - 1:
            names = ["", *records[titles - 1].cells]  # R's write.table does not name its index
        elif titles and len(records[titles - 1].cells) == length:
            raise _ragged(records[titles - 1], length, name)
        elif not titles and comments.strip():
            last = next(csv.reader([comments.strip().split("\n")[-1][2:]], delimiter=separator))
            names = [text.strip() for text in last] if len(last) == length else names
    columns = tuple(_column(names, at, [cells[at] for cells in rest]) for at in range(length))
    numbers = [cells[at] for at, c in enumerate(columns) if c.kind == "number" for cells in rest]
    row_length = max(sum(map(len, cells)) + length for cells in [first, *rest])
    return Dialect(separator, _decimal_mark(numbers, name), above + skip, columns, row_length)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_list(cell: str) -> bool:
    """Two or more numbers in brackets: accountants write a negative number as (0.5)."""
    inside = cell.strip("[](){} ")
    return bool(_LIST.match(cell) and cell.rstrip()[-1] in "])}" and re.search(r"[\s,]", inside))


def _records(head: str, separator: str) -> list[Record]:
    reader = csv.reader(io.StringIO(head), delimiter=separator)
    records = []
    try:
        for cells in islice(filter(None, reader), HEAD_ROWS):
            records.append(Record([cell.strip() for cell in cells], reader.line_num))
    except csv.Error:  # a huge cell: not this separator
        return []
    if len(head) >= HEAD_CHARACTERS and len(records) > 1:
        records.pop()  # it may be cut short
    return [record for record in records if any(record.cells)]


def _is_cut_list(cell: str) -> bool:
    return bool(_LIST.match(cell)) and cell[0] in "[{" and cell[-1] not in "]}"


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_list(cell)


def _count_titles(records: Sequence[Record], length: int, name: str) -> int:
    """The rows above the table. One that might be data is refused, never skipped."""
    for at, record in enumerate(records):
        padded = length > 2 and not any(record.cells[1:]) and not _is_value(record.cells[0])
        if len(record.cells) == length and not padded:
            return at
        if sum(map(_is_value, record.cells)) > len(record.cells) // 2 or any(
            is_list(cell) or (is_number(cell) and not cell.isdigit()) for cell in record.cells
        ):
            raise _ragged(record, length, name)
    raise InputError(
        f"{name} holds no table that can be read. Save rows of numbers, separated by commas or "
        "tabs, with no cell over 128 kB."
    )


def _ragged(record: Record, length: int, name: str) -> InputError:
    return InputError(
        f"Line {record.line} of {name} has {sum(map(bool, record.cells))} values, but the other "
        f"rows have {length}. Mend it or remove it, and put one separator between values."
    )


def _is_header(first: list[str], rest: list[list[str]], name: str, named: Sequence[str]) -> bool:
    numbers = [at for at, cell in enumerate(first) if _is_value(cell)]
    words = [at for at, cell in enumerate(first) if not _is_value(cell) and cell not in MISSING]
    if not numbers:
        return bool(words)
    if not all(first[at].isdigit() and len(first[at]) < 10 for at in numbers):
        return False
    counted = [int(first[at]) for at in numbers]
    if any(low >= high for low, high in pairwise(counted)):
        return False
    if {first[at].casefold() for at in words} & {text.casefold() for text in named}:
        return True
    # pandas names unnamed columns 0, 1, 2, …, which could be a row of data as well.
    below = [cells[at] for cells in rest for at in numbers]
    unlike = len(below) >= 8 and not any(cell.lstrip("-").isdigit() for cell in below)
    if counted == list(range(len(counted))):
        if unlike or not first[0] or (rest and any(_is_value(rest[0][at]) for at in words)):
            return True
    elif not unlike or len(counted) < 3:
        return False
    elif not first[0]:
        return True
    raise InputError(
        f"The first row of {name} counts up from {counted[0]}, so it may be a header or data. Give "
        "the columns names that are not numbers (in pandas, add_prefix('x')), or save it as .npy."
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


def _decimal_mark(cells: Sequence[str], name: str) -> str:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{name} has {commas[0]!r}, in which the comma may mark decimals or thousands. Save "
            "it with decimal points and without thousands separators."
        )
    return "," if commas else "."
