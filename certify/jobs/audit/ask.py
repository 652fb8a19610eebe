"""Labelling in the terminal, one key a row. It talks on standard error."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import click

from certify.base.text import percent_down, percent_up, printable
from certify.files.classes import NEITHER
from certify.files.sheet import OWN_COLUMNS, Answer, OpenSheet, is_started
from certify.files.sheet_answers import grid_lines, raw_lines
from certify.gate.audit import judge_audit
from certify.jobs.audit.answers import Answers, from_sheets
from certify.jobs.audit.keyboard import KEYS, TAKE_BACK, Keyboard, say
from certify.jobs.audit.queue import Queue
from certify.record.audit import AuditJudgement, AuditSettings

SheetLine = Mapping[str, Any]


class Prompt(NamedTuple):
    line: SheetLine
    status: str  # shown above it


Upcoming = Callable[[set[str]], Prompt | None]


class _Edit(NamedTuple):
    line: SheetLine
    before: Answer
    after: Answer


def ask(sheet: OpenSheet, upcoming: Upcoming) -> bool:
    """Ask until `upcoming` has no question, and return False if the user stops before that.

    `upcoming` is given the ties of the lines that were answered or skipped in this run.
    """
    say(f"Each answer is saved at once in {printable(sheet.path)}.", dim=True)
    keyboard = Keyboard()
    with keyboard.listening() as keys:
        return _converse(sheet, upcoming, keyboard, keys)


def _converse(
    sheet: OpenSheet, upcoming: Upcoming, keyboard: Keyboard, keys: Iterator[str]
) -> bool:
    given: list[_Edit] = []
    steps: list[tuple[str, _Edit | None]] = []  # each key, and the answer that it saved or undid
    while (question := upcoming({a.line["tie"] for a in given})) or keyboard.begins_a_word():
        offered = _show(question) if question else ""
        while (key := next(keys, "q")) not in offered + TAKE_BACK + "q":
            steps.append((key, None))
        if key == "q":
            say("Stopped. Run the same command to go on.\n")
            return False
        if key == TAKE_BACK:
            key, edit = steps.pop()
            if edit and key != "u":
                _undo(sheet, given)
            elif edit and _saved(sheet, edit):
                given.append(edit)
        elif key == "u":
            steps.append((key, _undo(sheet, given)))
        elif question:
            correct = {"y": "yes", "s": "skip"}.get(key, "no")
            label = {"c": question.line["current"], "w": NEITHER}.get(key, "")
            edit = _Edit(question.line, sheet.answer(question.line), Answer(correct, label))
            if saved := _saved(sheet, edit):
                given.append(edit)
                say(f"> {KEYS[key]}", bold=True)
            steps.append((key, edit if saved else None))
    say("")
    return True


def ask_each(path: str | os.PathLike[str], lines: Iterable[SheetLine]) -> bool:
    """Ask about those of `lines` that have no answer yet on the sheet at `path`."""
    lines = list(lines)
    sheet = OpenSheet(path, list(lines[0]) if lines else OWN_COLUMNS)

    def upcoming(_: set[str]) -> Prompt | None:
        waiting = [line for line in lines if not any(sheet.answer(line))]
        status = f"{len(lines) - len(waiting) + 1} of {len(lines)}."
        return Prompt(waiting[0], status) if waiting else None

    return ask(sheet, upcoming)


def ask_until_decided(queue: Queue, sheets: Sequence[Any], settings: AuditSettings) -> Answers:
    """Each answer goes on the last sheet at once. The sheets are the only state."""
    sheet, others = OpenSheet(sheets[-1], queue.header), list(raw_lines(sheets[:-1]))
    answers, read, count = Answers(queue), 0, 0

    def upcoming(done: set[str]) -> Prompt | None:
        nonlocal answers, read, count
        if read == sheet.readings and len(done) > count and sheet.written:
            answers.update(from_sheets(queue, grid_lines(sheet.grid, sheet.written)))
        else:  # someone else has written, or an answer was taken back
            answers = from_sheets(queue, [*others, *grid_lines(sheet.grid)])
        read, count = sheet.readings, len(done)
        required = [part for part in answers.parts() if part.required] if queue.each_class else []
        judged = judge_audit(queue.traffic, answers.outcomes(), settings, required)
        is_open = judged.verdict == "undecided" and not judged.held_back
        line = _next(answers, settings, done) if is_open else None
        return Prompt(line, _status(judged, len(answers.given))) if line else None

    ask(sheet, upcoming)
    return from_sheets(queue, raw_lines(sheets if is_started(sheet.path) else sheets[:-1]))


def _next(answers: Answers, settings: AuditSettings, done: set[str]) -> SheetLine | None:
    """Gaps come first, since each counts against the bounds; those marked "skip" come last."""
    lines, waiting = answers.by_topic, answers.upcoming(settings)
    waiting.sort(key=lambda a: a.topic in lines and lines[a.topic].passed)
    return next((a for a in map(answers.queue.line, waiting) if a["tie"] not in done), None)


def _saved(sheet: OpenSheet, edit: _Edit) -> bool:
    if not (saved := sheet.put(edit.line, edit.after, over=edit.before)):
        say("> Someone else has answered this row meanwhile, and their answer stays.", bold=True)
    return saved


def _undo(sheet: OpenSheet, given: list[_Edit]) -> _Edit | None:
    if not given:
        say("> Nothing to undo. Mend earlier answers on the sheet.", bold=True)
        return None
    edit = given.pop()
    if _saved(sheet, _Edit(edit.line, edit.after, edit.before)):
        say("> undone", bold=True)
    return edit


def _status(judged: AuditJudgement, labels: int) -> str:
    seen, gain = judged.observed, judged.net_gain
    counts = {"fixed": seen.fixed, "broken": seen.broken}
    counts |= {name: n for name, n in (("neither", seen.neither), ("skipped", seen.skipped)) if n}
    return (
        f"{labels} labelled: {', '.join(f'{n} {name}' for name, n in counts.items())}. "
        f"Net gain from {percent_down(gain.lower)} to {percent_up(gain.upper)} of traffic."
    )


def _show(question: Prompt) -> str:
    """Return the keys that it offers."""
    offered = "ycwnsuq" if question.line["current"] else "ynsuq"
    say(f"\n{question.status}", dim=True)
    cells = {name: str(text) for name, text in question.line.items() if name not in OWN_COLUMNS[3:]}
    width = min(20, max(map(len, cells)))
    for name, text in cells.items():
        if text:
            shown = click.style(printable(text), fg="cyan" if name == "proposed" else None)
            say(f"  {click.style(printable(name).ljust(width), dim=True)}  {shown}")
    say("  ".join(f"{click.style(f'[{key}]', bold=True)} {KEYS[key]}" for key in offered))
    return offered
