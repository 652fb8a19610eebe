"""What the lines of a sheet say, checked against each other and against the log."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from certify.base.errors import InputError
from certify.files.classes import BLANK, NEITHER, NO_ANSWER, Classes, plain_form
from certify.files.log import Log
from certify.files.sheet import NO_LOG, TIE, UNNAMED, Grid, as_typed, read_grid

_YES = "y yes true t 1 correct right ok ✓ ✔ ✅ ☑ 👍 ja wahr oui vrai sí si verdadero"
_NO = "n no false f 0 incorrect wrong ✗ ✘ ✖ ❌ 👎 nein falsch non faux falso"
WORDS = dict.fromkeys(_YES.split(), True) | dict.fromkeys(_NO.split(), False)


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


def read_answers(
    sheets: Any,
    log: Log,
    classes: Iterable[str] = (),
    outputs: Sequence[str] = (),
    patched: Iterable[str] = (),
) -> list[Line]:
    """One line for each row on the sheets, answered or not, whichever change they were made for.

    `outputs` are the classes of the patch that they teach, and `classes` the other known ones.
    The `patched` ones are those of earlier patches, which a line may have as its current answer.
    Where an answer may be about an output under another name, the line proposes "".
    """
    raw, old = list(raw_lines(sheets)), log.predictions
    for change in dict.fromkeys(line.change for line in raw):
        drawn = [line for line in raw if line.change == change]
        require_this_log(drawn, log.as_drawn(drawn[0].row, drawn[0].tie, change), {})
    earlier = Classes(patched)
    own, others = Classes(outputs), {*classes, *earlier.names, *(old.names if old else ())}
    others = {name for name in others if not own.spelt(name)}
    proposals = {own.spelt(line.proposed) or line.proposed for line in raw} - {""}
    known = Classes({*outputs, *others, *proposals})
    merged: dict[int, Line] = {}
    for line in raw:
        current = old.at(line.row) if old else line.current
        current = earlier.spelt(line.current or "") or current
        proposed = known.spelt(line.proposed) or _only_output(line, outputs)
        read = understood(line, known, current, proposed)
        if outputs and read.truth not in (None, *outputs, *others, UNNAMED):
            # A yes to a strange name, or a strange label, is no sign that the patch was wrong.
            alike = any(plain_form(name) in plain_form(read.truth or "") for name in outputs)
            if line.correct is not False and (read.correct or others or alike):
                read = replace(read, proposed="", label=None)
        merged[line.row] = merge(merged[line.row], read) if line.row in merged else read
    return list(merged.values())


def _only_output(line: Line, outputs: Sequence[str]) -> str:
    """What a line proposes when its sheet has lost that column."""
    if len(outputs) > 1 and line.answered and not line.label:
        raise InputError(
            f"`proposed` is missing on {line.place}, so its yes or no may be about any of the "
            "patch's classes. Put that column back, or give the true class under `label`."
        )
    return "" if len(outputs) > 1 else [*outputs, UNNAMED][0]


def as_sheets(sheets: Any) -> list[Any]:
    """One sheet or several, as a list."""
    several = isinstance(sheets, list | tuple) and not any(isinstance(s, Mapping) for s in sheets)
    return [] if sheets is None else list(sheets) if several else [sheets]


def raw_lines(sheets: Any) -> Iterator[Line]:
    """The lines with their labels as they were typed."""
    for grid in map(read_grid, as_sheets(sheets)):
        yield from grid_lines(grid)


def grid_lines(grid: Grid, only: int | None = None) -> Iterator[Line]:
    for position, cells in grid.lines(only):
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
        current, proposed, label = (
            as_typed(cells[key]) for key in ("current", "proposed", "label")
        )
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


def understood(line: Line, classes: Classes, current: str | None, proposed: str) -> Line:
    """The line about these answers, with its label spelt as its class, and `correct` to match."""
    label = classes.meant(line.label, line.place)
    for cell, name in ((line.current, current), (line.proposed, proposed)):
        # What turned 1.10 into 1.1, or 1-2 into 02-Jan, did so to the label too.
        if name and cell and cell == line.label and label not in (name, classes.spelt(name)):
            raise InputError(
                f"On {line.place}, the class {name!r} has become {cell!r}, so its label is in "
                "doubt. Put the classes back, with those columns formatted as text, in UTF-8."
            )
    line = replace(line, current=current, proposed=proposed)
    if proposed == NO_ANSWER and line.correct:
        return replace(line, correct=False, label=None)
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
    word = cell.strip("'!\ufe0e\ufe0f").casefold()  # the last two choose how ✔ is drawn
    return word.removesuffix(".").removesuffix(".0").removesuffix(",0")
