"""Whether the first rows of a text table are names or data. In doubt, it is refused."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from certify.base.errors import InputError
from certify.files.columns import Column
from certify.files.records import TextRecord
from certify.files.spelling import MISSING, is_list, is_number, is_value

Cells = Sequence[str]
_LEVELS = 3  # the most rows that a header is suspected to have
_MANY = 8  # so many numbers are in order by chance once in 20,000 times


def is_header(first: TextRecord, rest: Sequence[Cells], name: str, named: Sequence[str]) -> bool:
    """`named` are the columns that the user has named: a row that has one is the header."""
    cells = first.cells
    numbers = [at for at, cell in enumerate(cells) if is_value(cell)]
    words = [at for at, cell in enumerate(cells) if not is_value(cell) and cell not in MISSING]
    if not numbers:
        return bool(words)
    if any(is_list(cells[at]) for at in numbers):
        return False
    if {cells[at].casefold() for at in words} & {text.casefold() for text in named}:
        return True
    # pandas names unnamed columns 0, 1, 2, …, which could be a row of data as well.
    counted = [cells[at] for at in numbers] == [str(at) for at in range(len(numbers))]
    below = [row[at] for row in rest for at in numbers]
    unlike = len(below) >= _MANY and not any(cell.lstrip("-").isdigit() for cell in below)
    over_numbers = [cells[at] for at in words if rest and _holds_values(rest, at)]
    if counted and (unlike or not cells[0] or over_numbers):
        return True
    if unlike and not cells[0] and all(cells[at].isdigit() for at in numbers):
        return True
    numbers = [at for at in numbers if _holds_values(rest, at)]
    if counted:
        cause = "counts up from 0"
    elif over_numbers:
        cause = f"has {over_numbers[0][:40]!r} above numbers"
    elif not cells[0] and rest and all(row[0] for row in rest):
        cause = "alone starts with an empty cell"
    elif _alone_is_whole(cells, rest, numbers):
        cause = "holds whole numbers above fractions"
    elif _alone_is_ordered(cells, rest, numbers):
        cause = "alone holds numbers in order"
    else:
        return False
    raise InputError(
        f"Line {first.line} of {name} {cause}, so it may be a header or data. Pass --header or "
        "--no-header."
    )


def require_one_level(
    header: TextRecord, second: TextRecord, rest: Sequence[Cells], name: str
) -> None:
    """pandas writes columns of two levels as two rows, and the second may be all numbers."""
    cells = second.cells
    numbers = [at for at, cell in enumerate(cells) if is_number(cell) and _holds_values(rest, at)]
    names = [header.cells[at] for at in numbers]
    whole = bool(numbers) and all(cells[at].isdigit() for at in numbers)
    if len(set(names)) < len(names):
        doubt = whole or _alone_is_ordered(cells, rest, numbers) or not cells[0]
    else:
        unnamed_index = not cells[0] and not header.cells[0] and all(row[0] for row in rest)
        doubt = (bool(numbers) and unnamed_index) or (
            len(numbers) > 2 and _alone_is_whole(cells, rest, numbers)
        )
    if doubt:
        raise InputError(
            f"Line {second.line} of {name} may be a second row of the header, or data. If it is "
            f"data, pass --header; if not, --header --skip-lines {header.line}."
        )


def later_headers(header: Cells | None, columns: Sequence[Column]) -> list[dict[int, str]]:
    """The cells by which a header is known further down, where one table was added to another."""
    known = [] if header is None else [dict(enumerate(header))]
    numbers = [at for at, column in enumerate(columns) if column.kind == "number"]
    fractions = [at for at in numbers if np.any(columns[at].head != np.round(columns[at].head))]
    if len(fractions) > 2:
        starts = [fractions]
    else:  # the first column may be an index
        starts = [each for each in (numbers, numbers[1:]) if len(each) >= _MANY]
    for features, first in product(starts, (0, 1)):
        known.append({at: str(n) for n, at in enumerate(features[:_MANY], first)})
    return known


def _holds_values(rows: Sequence[Cells], at: int) -> bool:
    return all(is_value(row[at]) or row[at] in MISSING for row in rows) and (
        not rows or any(row[at] for row in rows)
    )


def _alone_is_whole(cells: Cells, rest: Sequence[Cells], numbers: Sequence[int]) -> bool:
    def is_whole(row: Cells) -> bool:
        return all(row[at].lstrip("-").isdigit() for at in numbers)

    if not all(cells[at].isdigit() for at in numbers) or len({cells[at] for at in numbers}) < 2:
        return False
    levels = next((at for at, row in enumerate(rest) if not is_whole(row)), _LEVELS)
    return levels < _LEVELS and not any(map(is_whole, rest[levels:]))


def _alone_is_ordered(cells: Cells, rest: Sequence[Cells], numbers: Sequence[int]) -> bool:
    """As wavelengths or times are, when they name the columns. An id may stand at either end."""

    def is_ordered(row: Cells, among: Sequence[int]) -> bool:
        if not all(is_number(row[at]) for at in among):
            return False
        values = [float(row[at].replace(",", ".")) for at in among]
        steps = [high - low for low, high in pairwise(values)]
        if not steps or not (min(steps) > 0 or max(steps) < 0):
            return False
        even = len(steps) > 1 and max(steps) - min(steps) <= 1e-6 * abs(steps[0])
        return even or len(values) >= _MANY or values == [1, 2]

    parts = [numbers, numbers[1:-1]] if len(numbers) >= _MANY + 2 else [numbers]
    return any(
        is_ordered(cells, among) and 2 * sum(is_ordered(row, among) for row in rest) < len(rest)
        for among in parts
    )
