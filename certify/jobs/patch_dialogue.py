"""How `patch` gets its answers: in a terminal, from a function, or on files that it waits for."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from certify.base.errors import InputError
from certify.base.text import printable
from certify.files.atomic import replacing
from certify.files.found import require_unedited
from certify.files.log import shortened
from certify.files.sheet import Answer, OpenSheet, Sheet, as_typed, read_grid
from certify.files.sheet_answers import WORDS, raw_lines
from certify.jobs.audit.ask import ask_each
from certify.jobs.audit.keyboard import say
from certify.jobs.discover import Discovery
from certify.jobs.teach import Round

Ask = Callable[[dict[str, str]], Any] | bool | None
_TO_PICK = "delete a candidate's wrong lines, and name its class under `label` on a good one."


class Waiting(Exception):
    """The job cannot go on until a person has filled in `path`."""

    def __init__(self, path: Path, step: str) -> None:
        super().__init__(f"{step} Then run the same command again.")
        self.path = path


def written_lines(sheets: Iterable[Path]) -> list[dict[str, str]]:
    """Each line of these files, with all its cells."""
    return [
        dict(zip(grid.records[grid.top], map(as_typed, grid.records[at]), strict=False))
        | {name: as_typed(cell) for name, cell in cells.items()}
        for grid in map(read_grid, sheets)
        for at, cells in grid.lines()
        if cells["tie"]
    ]


class Dialogue:
    def __init__(self, ask: Ask) -> None:
        self._ask = bool(sys.stdin and sys.stdin.isatty()) if ask is None else ask
        self._warned = set[str]()

    def tell(self, title: str, text: str) -> None:
        say(click.style(title.ljust(12), bold=True) + printable(text))

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                say(f"Warning: {printable(warning)}")

    def report(self, learned: Round, sheets: Sequence[Path], part: int) -> None:
        fires = f"It fires on {learned.fires:,} of the {part:,} rows for teaching"
        if not sheets:
            return self.tell("Fitted", f"{fires}. The rest are kept for the audit.")
        right = [a.correct or a.label == a.proposed for a in raw_lines(sheets[-1]) if not a.passed]
        said = f"{sum(right)} yes, {len(right) - sum(right)} no"
        return self.tell(f"Round {len(sheets)}", f"{said}. {fires}; {learned.changed:,} changed.")

    def fill(self, path: Path) -> None:
        """Return once each line has an answer or a skip. Each is on the disk as it is given."""
        list(raw_lines(path))  # a mistyped answer is refused at once
        lines = written_lines([path])
        if callable(self._ask):
            sheet = OpenSheet(path, ())
            for line in (line for line in lines if not any(sheet.answer(line))):
                sheet.put(line, _as_answer(self._ask(dict(line)), line), over=Answer())
        elif self._ask and blank_lines(path):
            ask_each(path, lines)
        if blank := blank_lines(path):
            raise Waiting(
                path,
                f"In {path}, {blank} of {len(lines)} lines need yes, no or skip under `correct`, "
                "or the true class under `label`.",
            )

    def pick(self, path: Path, search: Callable[[], Discovery], target: Any) -> None:
        """Return once `path` is a file from `discover` in which the user has chosen examples."""
        try:
            require_unedited(path)
        except InputError:
            return
        (found := search()).save(path)
        self.warn(found.notes)
        if not found.candidates:
            raise InputError("The log has no candidate for a class. Give examples as --support.")
        for number, each in enumerate(found.candidates, 1):
            status = "Stands out" if each.stands_out else "May be chance"
            near = f", nearest to {each.nearest_class}" * (each.nearest_class is not None)
            self.tell(f"Candidate {number}", f" {status}: {100 * each.share:.2g}% of the log{near}")
            for message in each.messages[: 3 if each.stands_out or number <= 3 else 1]:
                self.tell("", "   " + shortened(" ".join(message.split()), 80))
        if self._ask is not True or not (lines := _chosen(found, target)):
            raise Waiting(path, f"In {path}, {_TO_PICK}")
        require_unedited(path)
        with replacing(path, sheet=True) as file:
            file.write(Sheet(tuple(lines[0]), lines).content())


def _chosen(found: Discovery, target: Any) -> list[dict[str, Any]]:
    """The lines of the candidate that the user takes, each with its label."""
    prompt: Callable[..., Any] = partial(click.prompt, err=True)
    choices = click.IntRange(0, len(found.candidates))
    if not (number := prompt("\nWhich is a missing class? 0 if none", 1, type=choices)):
        return []
    chosen = found.candidates[number - 1]
    for at, message in enumerate(chosen.messages, 1):
        say(f"{at:>4}  {printable(shortened(' '.join(message.split()), 90))}")
    question = "Which of these do not belong? Numbers such as 3 7-9, or Enter"
    read = partial(_numbers, count=len(chosen.lines))
    wrong = prompt(question, "", show_default=False, value_proc=read)
    name = prompt("Name the class", value_proc=_name) if target is None else "yes"
    return [a | {"label": "no" if at in wrong else name} for at, a in enumerate(chosen.lines, 1)]


def blank_lines(path: Path) -> int:
    return sum(not (line["correct"] or line["label"]) for line in written_lines([path]))


def _as_answer(given: Any, line: dict[str, str]) -> Answer:
    if isinstance(given, str) and not (given.isdigit() or given in line.values()):
        given = (WORDS | {"skip": None}).get(given.casefold(), given)
    if isinstance(given, bool | np.bool_):
        return Answer("yes" if given else "no")
    return Answer("skip") if given is None else Answer(label=str(given))


def _numbers(typed: str, count: int) -> set[int]:
    spans = [re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", a) for a in re.findall(r"[^\s,;]+", typed)]
    ranges = [range(int(a[1]), int(a[2] or a[1]) + 1) if a else range(0) for a in spans]
    numbers = {number for each in ranges for number in each}
    if not (all(ranges) and numbers < {*range(1, count + 1)}):
        raise click.UsageError(f"Give numbers from 1 to {count}, and leave some lines.")
    return numbers


def _name(typed: str) -> str:
    if typed.strip().casefold() in (*WORDS, "x") or not re.search(r"\w", typed):
        raise click.UsageError("Give a name such as lost_card.")
    return typed.strip()
