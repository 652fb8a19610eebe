"""How a text file is laid out, judged from its first rows. In doubt, it is refused.

The separator is the one under which most lines have equally many cells, and the table starts at
the first such line. A line of words is the header, unless it is like the lines below it. A line of
numbers is data, unless it stands out from them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.files.columns import (
    HEAD_ROWS,
    Column,
    Columns,
    Quoting,
    is_sentence,
    no_table,
    of_texts,
)
from certify.files.lines import QUOTING, Syntax, TextRecord
from certify.files.values import MISSING, is_list, is_number, is_value

Cells = Sequence[str]
_SEPARATORS = "\t;,| "  # a later one may well occur inside the cells of an earlier one
_NO_SEPARATOR = "\x1f"
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_CUT_LIST = re.compile(r'(.*")?[\[{]([-+.,\de\s\[()]|np\.\w++|nan)*')
_ESCAPED = re.compile(r'(?m)(^|[\t;,|])"[^"\n]*\\"[^"\n\t;,|]')  # no doubled quotes give this
_MOST_COLUMNS = limits.FEATURES + 1_000
_MANY = 8  # so many numbers are in order by chance once in 20,000 times


class Head(NamedTuple):
    text: str  # from below the lines that the user skips
    is_all: bool  # or else its last record may be cut short


class Layout(NamedTuple):
    syntax: Syntax
    columns: tuple[Column, ...]
    skip: int = 0  # the lines above the first row of data
    titles: int = 0  # those of them that are above the header too
    decimal: str = "."
    headers: Sequence[dict[int, str]] = ()  # no row of data may have these cells


def is_messages(head: Head, given: Columns) -> bool:
    """Whether a .txt is mostly words, and its lines do not fall into named columns."""
    if given.separator or _is_mostly_numbers(head):
        return False
    syntax, records = _split(head, given, _SEPARATORS)
    length = _usual_length(records)
    rows = [cells for cells, _ in records if len(cells) == length]
    if 2 * len(rows) <= len(records):
        return True
    plain = length > 1 and syntax.separator != " " and " " not in "".join(rows[0])
    headed = _has_named(rows[0], given) or (plain and len(rows) == len(records))
    return not headed and syntax.separator != "\t"


def _is_mostly_numbers(head: Head) -> bool:
    words = re.findall(r'[^\s,;|"\[\]()]+', re.sub(r"(?m)^# .*", "", head.text)[-100_000:])
    return 2 * sum(map(is_number, words)) >= len(words)


def of_messages(head: Head, given: Columns) -> Layout:
    column = of_texts("text", head.text.split("\n", HEAD_ROWS)[:-1])
    skip = given.skip_lines or 0
    return Layout(Syntax(_NO_SEPARATOR, "none"), (column,), skip, skip)


def of_labels(head: Head, given: Columns) -> Layout:
    """Several columns need a header. Whether one column has a header is for the caller to say."""
    syntax, records = _split(head, given, _SEPARATORS.strip(" "))
    if len({len(record.cells) for record in records}) != 1:  # some labels contain a comma
        syntax, records = _split(head, given, "")
    named = records and (given.header or len(records[0].cells) > 1)
    names, skip = records[0] if named else (["0"], 0)
    columns = (Column(name, "text" if name or len(names) == 1 else "index") for name in names)
    return Layout(syntax, tuple(columns), skip)


def of_table(head: Head, name: str, given: Columns) -> Layout:
    # numpy.savetxt writes its header as comments.
    comments = re.match(r"(# .*\n| *\n)*", head.text)[0] if given.skip_lines is None else ""  # type: ignore[index]
    above = (given.skip_lines or 0) + comments.count("\n")
    head = head._replace(text=head.text[len(comments) :])
    syntax, records = _split(head, given, given.separator or _SEPARATORS)
    if not records:
        if not head.is_all or head.text.strip(' \t\n"'):
            raise no_table(name)  # rows of empty cells, below which there may be anything
        return Layout(syntax, (), above, above)
    length = _usual_length(records)
    limits.require_at_most(
        f"The number of columns in {name}", length, _MOST_COLUMNS, "Save one row per line."
    )
    remarks = list(syntax.records(re.sub(r"(?m)^# ", "", comments)))
    for cells, line in remarks:
        if len(cells) == length and _may_be_data(cells[1:]) and not is_value(cells[0]):
            raise InputError(
                f"Line {line} of {name} may be a comment or data. Pass --skip-lines with the "
                "number of lines above the table, which may be 0."
            )
    records = [TextRecord(cells, line + above) for cells, line in records]
    titles, (first, *rest) = _below_titles(records, length, name, given)
    rows, header = [first.cells, *(each.cells for each in rest)], None
    skip = titles[-1].line if titles else above
    names = [str(at) for at in range(length)]
    if titles and given.header is not False and (short := _short_header(titles[-1].cells, rows)):
        names, titles = short, titles[:-1]
    elif _is_header(first, rest, name, given) if given.header is None else given.header:
        names, header, skip, rows = first.cells, first.cells, first.line, rows[1:]
    elif titles and len(titles[-1].cells) == length:
        raise _ragged(titles[-1], length, name)
    elif not titles and remarks and len(remarks[-1].cells) == length:
        names, above = remarks[-1].cells, remarks[-1].line - 1
    columns = tuple(_column(names, at, [cells[at] for cells in rows]) for at in range(length))
    numbers = [cells[at] for at, c in enumerate(columns) if c.kind == "number" for cells in rows]
    headers = () if given.header is False else _later_headers(header, columns)
    top = titles[-1].line if titles else above if remarks or given.skip_lines else 0
    return Layout(syntax, columns, skip, top, given.decimal or _decimal(numbers, name), headers)


def _split(head: Head, given: Columns, separators: str) -> tuple[Syntax, list[TextRecord]]:
    """The syntax under which most lines fall into rows of one length, and the first rows."""
    quotings: list[Quoting] = [given.quoting or "double"]
    if not given.quoting and '\\"' in head.text:
        quotings.insert(0 if _ESCAPED.search(head.text) else 1, "backslash")
    best, most = Syntax(given.separator or _NO_SEPARATOR, quotings[0]), 0.0
    for separator, quoting, aligned in product(separators, quotings, (True, False)):
        if most < 1 and separator in head.text and (separator == " " or not aligned):
            records = _records(head, syntax := Syntax(separator, quoting, aligned))
            length = _usual_length(records)
            agreeing = [record for record in records if len(record.cells) == length]
            ends = (cell for record in records[:5] + agreeing[-1:] for cell in record.cells)
            if length < 2 or any(len(cell) > 1 and _CUT_LIST.fullmatch(cell) for cell in ends):
                continue
            share = len(agreeing) / len(records)
            if separator == " " != given.separator and share < 1 and not _is_mostly_numbers(head):
                continue  # it is the space between words
            if share > most:
                best, most = syntax, share
    return best, _records(head, best)


def _records(head: Head, syntax: Syntax) -> list[TextRecord]:
    records = list(islice(syntax.records(head.text), HEAD_ROWS + 1))
    if len(records) > (HEAD_ROWS if head.is_all else 1):
        records.pop()
    return [record for record in records if any(record.cells)]


def _usual_length(records: Sequence[TextRecord]) -> int:
    lengths = Counter(len(record.cells) for record in reversed(records))
    return lengths.most_common(1)[0][0] if records else 0


def _may_be_data(cells: Cells) -> bool:
    return any(is_list(cell) or (is_number(cell) and not cell.isdigit()) for cell in cells)


def _below_titles(
    records: list[TextRecord], length: int, name: str, given: Columns
) -> tuple[list[TextRecord], list[TextRecord]]:
    """The lines above the table, and its rows. A line that might be data is never skipped."""
    filled = any(any(cells[1:]) for cells, _ in records)
    for at, (cells, _) in enumerate(records):
        padded = filled and not any(cells[1:]) and not is_value(cells[0])
        if len(cells) == length and not (padded and given.skip_lines is None):
            return records[:at], [each for each in records[at:] if len(each.cells) == length]
        numbers = sum(map(is_value, cells)) > len(cells) // 2 or _may_be_data(cells)
        names = len(cells) not in (1, length - 1) and not padded and _has_named(cells, given)
        if numbers or names or given.skip_lines is not None:
            raise _ragged(records[at], length, name)
    raise no_table(name)


def _has_named(cells: Cells, given: Columns) -> bool:
    words = {cell.casefold() for cell in cells if not is_value(cell)}
    return any(name.casefold() in words for name in given.named)


def _ragged(record: TextRecord, length: int, name: str) -> InputError:
    return InputError(
        f"Line {record.line} of {name} has {sum(map(bool, record.cells))} values, but the other "
        f"rows have {length}. Mend it, or skip the lines above the table with --skip-lines, or "
        f"name the separator with --separator. {QUOTING}."
    )


def _short_header(cells: list[str], rows: Sequence[Cells]) -> list[str]:
    """The names, if this line is a header that lacks one, and otherwise none."""
    if len(cells) != len(rows[0]) - 1:
        return []
    if not any(row[-1] for row in rows):
        return [*cells, ""]  # only the rows end in a separator
    numbers = [cell for cell in rows[0] if is_value(cell)]
    indexed = rows[0][0] and not _may_be_data([row[0] for row in rows])
    # R's write.table does not name its index.
    return ["", *cells] if indexed and numbers and numbers[:2] != ["0", "1"] else []


def _is_header(first: TextRecord, rest: Sequence[TextRecord], name: str, given: Columns) -> bool:
    cells, rows = first.cells, [record.cells for record in rest]
    numbers = [at for at, cell in enumerate(cells) if is_value(cell)]
    if any(map(is_list, cells)) or set(cells) <= set(MISSING):
        return False
    # pandas names unnamed columns 0, 1, 2, …, which could be a row of data as well.
    counted = [cells[at] for at in numbers] == [str(at) for at in range(len(numbers) or 1)]
    below = [row[at] for row in rows for at in numbers]
    unlike = len(below) >= _MANY and not any(cell.lstrip("-").isdigit() for cell in below)
    indexed = not cells[0] and all(cells[at].isdigit() for at in numbers)
    plain = (counted and (unlike or indexed or _word_above(cells, rows))) or (indexed and unlike)
    if not plain and not _has_named(cells, given):
        if not numbers:
            cause = _like_data(cells, rows)
        elif not (cause := "counts up from 0" if counted else _stands_out(cells, rows)):
            return False
        if cause:
            raise InputError(
                f"Line {first.line} of {name} {cause}, so it may be a header or data. Pass "
                "--header or --no-header."
            )
    # pandas writes columns of two levels as two rows, and the second may be all numbers.
    second = [at for at, cell in enumerate(rows[0] if rows else ()) if is_number(cell)]
    repeats = len({cells[at] for at in second}) < len(second)
    if second and (repeats or not cells[0] + rows[0][0]) and _stands_out(rows[0], rows[1:]):
        raise InputError(
            f"Line {rest[0].line} of {name} may be a second row of the header, or data. If it is "
            f"data, pass --header; if not, --header --skip-lines {first.line}."
        )
    return True


def _like_data(cells: Cells, rows: Sequence[Cells]) -> str:
    """How a row of words is like the rows below it, or else ""."""
    again = any("".join(row).lstrip("\ufeff") == "".join(cells) for row in rows)
    if again or _word_above(cells, rows):  # a header that comes again is refused where it does
        return ""
    for at, cell in enumerate(cells):
        if is_sentence(cell):
            return f"holds the sentence {cell[:40]!r}"
        if cell and any(row[at] == cell for row in rows):
            return f"has {cell[:40]!r}, as a row below does"
    return ""


def _word_above(cells: Cells, rows: Sequence[Cells]) -> str:
    """A word of this row in a column that otherwise holds numbers."""
    for at, cell in enumerate(cells):
        if not is_value(cell) and cell not in MISSING:
            below = [row[at] for row in rows if row[at] not in MISSING]
            if below and all(map(is_value, below)):
                return cell
    return ""


def _stands_out(cells: Cells, rows: Sequence[Cells]) -> str:
    """How a row that holds numbers is unlike the rows below it, or else ""."""
    if word := _word_above(cells, rows):
        return f"has {word[:40]!r} above numbers"
    if not cells[0] and rows and all(row[0] for row in rows):
        return "alone starts with an empty cell"
    table = [cells, *rows]
    shared = [at for at in range(len(cells)) if all(is_number(row[at]) for row in table)]
    if not rows or len({cells[at] for at in shared}) < 2:
        return ""
    texts = np.strings.replace([[row[at] for at in shared] for row in table], ",", ".")
    point = np.strings.find(texts, ".")
    digits = np.where(point < 0, 0, np.strings.str_len(texts) - point - 1).max(axis=1)
    if 2 * digits[0] < np.quantile(digits[1:], 0.25) and (len(shared) > 2 or not digits[0]):
        return "has far fewer decimals than the rows below"
    with np.errstate(all="ignore"):
        numbers = texts.astype(float)
        ordered = _are_ordered(numbers[:, 1:-1] if len(shared) >= _MANY + 2 else numbers)
    alone = ordered[0] and 2 * ordered[1:].sum() < len(rows)
    return "alone holds numbers in order" if alone else ""


def _are_ordered(rows: np.ndarray) -> np.ndarray:
    """As wavelengths or times are, when they name the columns. A few must be evenly spaced."""
    steps = np.diff(rows, axis=1)
    even = np.ptp(steps, axis=1) <= 1e-6 * abs(steps[:, 0])
    enough = rows.shape[1] >= _MANY or (even if rows.shape[1] > 2 else (rows == [1, 2]).all(1))
    return np.asarray(((steps > 0).all(axis=1) | (steps < 0).all(axis=1)) & enough)


def _later_headers(header: Cells | None, columns: Sequence[Column]) -> list[dict[int, str]]:
    """The cells by which a header is known further down, where one table was added to another."""
    known = [] if header is None else [dict(enumerate(header))]
    numbers = [at for at, column in enumerate(columns) if column.kind == "number"]
    fractions = [at for at in numbers if not columns[at].is_whole]
    if len(fractions) > 2:
        starts = [fractions]
    else:  # the first column may be an index
        starts = [each for each in (numbers, numbers[1:]) if len(each) >= _MANY]
    for features, first in product(starts, (0, 1)):
        known.append({at: str(n) for n, at in enumerate(features[:_MANY], first)})
    return known


def _column(names: Cells, at: int, cells: Cells) -> Column:
    filled = [cell for cell in cells if cell not in MISSING]
    trailing = at == len(names) - 1 and names[at] == str(at) and cells and not any(cells)
    if trailing or (not names[at] and (not any(names[:at]) or not filled)):
        return Column(names[at], "index")  # or a separator at the end of each line
    if 2 * sum(map(is_list, filled)) > len(filled):
        return Column(names[at], "list")
    numbers = [float(cell.replace(",", ".")) for cell in filled if is_number(cell)]
    if 2 * len(numbers) < len(filled):
        return of_texts(names[at], [cell for cell in filled if not is_number(cell)])
    return Column(names[at], "number", np.array(numbers))


def _decimal(cells: Cells, name: str) -> str:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if commas and all(map(_THOUSANDS.fullmatch, commas)):
        raise InputError(
            f"{name} has {commas[0]!r}, in which the comma may mark decimals or thousands. Pass "
            "--decimal , if it marks decimals, or save it without thousands separators."
        )
    return "," if commas else "."
