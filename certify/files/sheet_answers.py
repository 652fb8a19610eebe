"""What the lines of a sheet say, checked against each other and against the log."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.log import Log
from certify.files.sheet import NO_LOG, TIE, UNNAMED, Grid, read_grid
from certify.files.sheet_labels import BLANK, NEITHER, WORDS, Classes


@dataclass(frozen=True)
class Line:
    """`correct` is whether `proposed` is right; a `label` settles that too."""

    row: int
    tie: str
    change: str
    place: str  # for messages
    current: str | None
    proposed: str
    correct: bool | None
    label: str | None
    passed: bool = False  # the labeller looked, and could not tell

    @property
    def answered(self) -> bool:
        return self.correct is not None

    @property
    def truth(self) -> str | None:
        """The true class, where the line gives it."""
        return self.proposed if self.correct else None if self.label == NEITHER else self.label


def read_answers(sheets: Any, log: Log, classes: Iterable[str] = ()) -> list[Line]:
    """One line for each row on the sheets, answered or not, whichever change they were made for.

    `classes` are the names that a label may have, besides those on the sheets and in the log.
    """
    raw = list(raw_lines(sheets))
    require_this_log(raw, log, {})
    names = {*classes, *(log.predictions.names if log.predictions else ())}
    names |= {name for line in raw for name in (line.current, line.proposed) if name}
    known = Classes(names)
    merged: dict[int, Line] = {}
    for line in raw:
        line = understood(line, known)
        merged[line.row] = merge(merged[line.row], line) if line.row in merged else line
    return list(merged.values())


def as_sheets(sheets: Any) -> list[Any]:
    """One sheet or several, as a list."""
    several = isinstance(sheets, list | tuple) and not any(isinstance(s, Mapping) for s in sheets)
    return [] if sheets is None else list(sheets) if several else [sheets]


def raw_lines(sheets: Any) -> Iterator[Line]:
    """The lines with their labels as they were typed."""
    for grid in map(read_grid, as_sheets(sheets)):
        yield from grid_lines(grid)


def grid_lines(grid: Grid) -> Iterator[Line]:
    for position, cells in grid.lines():
        place, word = f"line {position + 1} of {grid.name}", _word(cells["correct"])
        row = re.sub(r"[.,]0{1,2}$|[\s,.'’]", "", cells["row"])
        if not (tie := TIE.fullmatch(cells["tie"].lower())):
            if cells["tie"] or row.isdigit() or word in WORDS or cells["label"]:
                raise InputError(
                    f"The `tie` on {place} is {cells['tie'][:40]!r}, so its row is unknown. Copy "
                    "it back from the sheet that `certify sample` wrote, or remove the line."
                )
            continue  # a note, or a total
        if row.isdecimal() and int(row[:20]) != int(tie[1]):  # else a spreadsheet has restyled it
            raise InputError(
                f"On {place}, `row` is {cells['row'][:20]!r} but the `tie` is that of row "
                f"{tie[1]}. Some columns were sorted or edited without the others; undo that."
            )
        if word not in WORDS and word not in BLANK:
            raise InputError(
                f"`correct` is {cells['correct'][:40]!r} on {place}. Write yes or no, or leave it "
                "blank. A class goes under `label`, and a note in a column of your own."
            )
        current, proposed, label = (_text(cells[key]) for key in ("current", "proposed", "label"))
        answer = WORDS.get(word), label or None, word in ("skip", "?")
        yield Line(int(tie[1]), tie[2], tie[3], place, current or None, proposed, *answer)


def require_this_log(lines: Iterable[Line], log: Log, ties: Mapping[int, str]) -> None:
    """`ties` are those of the rows that were read already."""
    lines = list(lines)
    others = sorted({line.row for line in lines if line.row < log.count} - ties.keys())
    if others:
        ties = {**ties, **{entry.row: entry.tie for entry in log.entries(np.array(others))}}
    for line in lines:
        if line.tie == NO_LOG:
            raise InputError(
                f"Nothing ties {line.place} to this log, since `check --suspects` did not have the "
                "file. Run it again with the file as --legacy."
            )
        if ties.get(line.row) != line.tie:
            raise InputError(
                f"The sheet is for another log: {line.place} does not match row {line.row} of this "
                "one. Give the log that the sheet was drawn from, whole and in its order, with the "
                "same --id-column, --group-column and --text-column. A new log needs a new sheet."
            )


def understood(line: Line, classes: Classes) -> Line:
    """The line with its label spelt as the class is, and with `correct` following from that."""
    label = classes.meant(line.label, line.place)
    if label is None:
        return replace(line, label=None)
    right = label == line.proposed
    if line.proposed.startswith(UNNAMED) and label not in classes.names and label != NEITHER:
        if line.correct is None:
            raise InputError(
                f"The model has no name for its class, so the label {label!r} on {line.place} may "
                "be that class or another. Fill in `correct`, or name it with `fit --target`."
            )
        right = line.correct
    if line.correct is not None and line.correct != right:
        raise InputError(
            f"The answers on {line.place} contradict each other: `correct` says that "
            f"{line.proposed!r} is {'right' if line.correct else 'wrong'}, but `label` is "
            f"{label!r}. Mend one of them."
        )
    return replace(line, correct=right, label=None if right else label)


def merge(first: Line, second: Line) -> Line:
    """Two answers about one message, which must agree."""
    if not (first.answered and second.answered):
        return first if first.answered or (first.passed and not second.answered) else second
    if _rules_out(first, second.truth) or _rules_out(second, first.truth):
        raise InputError(
            f"The answers for row {first.row} contradict each other, on {first.place} and on "
            f"{second.place}. Agree on one, and mend or blank the other."
        )
    return second if not first.truth and (second.truth or second.label) else first


def _rules_out(line: Line, truth: str | None) -> bool:
    if truth is None or line.truth is not None:
        return truth not in (None, line.truth)
    return truth == line.proposed or (line.label == NEITHER and truth == line.current)


def _word(cell: str) -> str:
    return cell.strip("'!").casefold().removesuffix(".").removesuffix(".0").removesuffix(",0")


def _text(cell: str) -> str:
    """Without the apostrophe that keeps a formula from running."""
    return re.sub(r"^'(?=[=+@-])", "", cell)
