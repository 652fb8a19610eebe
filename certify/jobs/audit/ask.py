"""Labelling in the terminal, one key a row. It talks on standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import click

from certify.base.text import percent_down, percent_up, printable
from certify.files.classes import NEITHER
from certify.files.sheet import OWN_COLUMNS, Answer, OpenSheet, is_started
from certify.files.sheet_answers import WORDS, grid_lines, raw_lines
from certify.gate.audit import judge_audit
from certify.jobs.audit.answers import Answers, from_sheets
from certify.jobs.audit.queue import Queue
from certify.record.audit import AuditJudgement, AuditSettings

SheetLine = Mapping[str, Any]

_KEYS = {
    "y": "proposed is right",
    "c": "current is right",
    "w": "both are wrong",
    "n": "no",
    "s": "skip",
    "u": "undo",
    "q": "quit",
}
# Typed in full, a word means what it means on a sheet: `correct` is a yes.
_SPELT_OUT = {word: "yn"[not right] for word, right in WORDS.items() if len(word) > 1}
_SPELT_OUT |= {"current": "c", "neither": "w", "skip": "s", "unsure": "s", "undo": "u", "quit": "q"}
_TAKE_BACK = "<"  # in place of a key: the one before it was only a letter of a word
_WITHIN_A_WORD = 0.7  # seconds between two letters


class Question(NamedTuple):
    line: SheetLine
    status: str  # shown above it


class _Edit(NamedTuple):
    line: SheetLine
    before: Answer
    after: Answer


def ask(sheet: OpenSheet, upcoming: Callable[[set[str]], Question | None]) -> bool:
    """Ask until `upcoming` has no question, and return False if the user stops before that.

    `upcoming` is given the ties of the lines that were answered or skipped in this run.
    """
    _say(f"Each answer is saved at once in {printable(sheet.path)}.", dim=True)
    keys = _key_presses()
    given: list[_Edit] = []
    steps: list[tuple[_Edit | None, bool]] = []  # what each key did, and whether it was an undo
    while question := upcoming({edit.line["tie"] for edit in given}):
        line, held = question.line, sheet.answer(question.line)
        offered = "ycwnsuq" if line["current"] else "ynsuq"
        _show(question, offered)
        while (key := next(keys, "q")) not in offered + _TAKE_BACK:
            steps.append((None, False))
        if key == "q":
            _say("Stopped. Run the same command to go on.\n")
            return False
        if key == _TAKE_BACK:
            edit, undid = steps.pop()
            if edit and undid and _saved(sheet, edit):
                given.append(edit)
            elif edit and not undid:
                _undo(sheet, given)
        elif key == "u":
            steps.append((_undo(sheet, given), True))
        else:
            correct = {"y": "yes", "s": "skip"}.get(key, "no")
            label = {"c": line["current"], "w": NEITHER}.get(key, "")
            edit = _Edit(line, held, Answer(correct, label))
            steps.append((edit if _saved(sheet, edit) else None, False))
            if steps[-1][0]:
                given.append(edit)
                _say(f"> {_KEYS[key]}", bold=True)
    _say("")
    return True


def ask_each(path: str | os.PathLike[str], lines: Iterable[SheetLine]) -> bool:
    """Ask about those of `lines` that have no answer yet on the sheet at `path`."""
    lines = list(lines)
    sheet = OpenSheet(path, list(lines[0]) if lines else OWN_COLUMNS)

    def upcoming(_: set[str]) -> Question | None:
        waiting = [line for line in lines if not any(sheet.answer(line))]
        status = f"{len(lines) - len(waiting) + 1} of {len(lines)}."
        return Question(waiting[0], status) if waiting else None

    return ask(sheet, upcoming)


def ask_until_decided(queue: Queue, sheets: Sequence[Any], settings: AuditSettings) -> Answers:
    """Each answer goes on the last sheet at once. The sheets are the only state."""
    sheet, others = OpenSheet(sheets[-1], queue.header), list(raw_lines(sheets[:-1]))
    answers, read, count = Answers(queue), 0, 0

    def upcoming(done: set[str]) -> Question | None:
        nonlocal answers, read, count
        if read == sheet.readings and len(done) > count and sheet.written:
            answers.by_topic |= from_sheets(queue, grid_lines(sheet.grid, sheet.written)).by_topic
        else:  # someone else has written, or an answer was taken back
            answers = from_sheets(queue, [*others, *grid_lines(sheet.grid)])
        read, count = sheet.readings, len(done)
        judged = judge_audit(queue.traffic, answers.outcomes(), settings)
        line = (
            _next(answers, done) if judged.verdict == "undecided" and not judged.held_back else None
        )
        return Question(line, _status(judged, len(answers.given))) if line else None

    ask(sheet, upcoming)
    return from_sheets(queue, raw_lines(sheets if is_started(sheet.path) else sheets[:-1]))


def _next(answers: Answers, done: set[str]) -> SheetLine | None:
    """Gaps come first, since each counts against the bounds; those marked "skip" come last."""
    skipped, later = answers.unanswered()
    passed = {topic for topic, line in answers.by_topic.items() if line.passed}
    waiting = sorted((*skipped, *later), key=lambda each: each.topic in passed)
    return next((a for a in map(answers.queue.line, waiting) if a["tie"] not in done), None)


def _saved(sheet: OpenSheet, edit: _Edit) -> bool:
    if not (saved := sheet.put(edit.line, edit.after, over=edit.before)):
        _say("> Someone else has answered this row meanwhile, and their answer stays.", bold=True)
    return saved


def _undo(sheet: OpenSheet, given: list[_Edit]) -> _Edit | None:
    if not given:
        _say("> Nothing to undo. Mend earlier answers on the sheet.", bold=True)
        return None
    edit = given.pop()
    if _saved(sheet, _Edit(edit.line, edit.after, edit.before)):
        _say("> undone", bold=True)
    return edit


def _status(judged: AuditJudgement, labels: int) -> str:
    seen, gain = judged.observed, judged.net_gain
    counts = {"fixed": seen.fixed, "broken": seen.broken}
    counts |= {name: n for name, n in (("neither", seen.neither), ("skipped", seen.skipped)) if n}
    return (
        f"{labels} labelled: {', '.join(f'{n} {name}' for name, n in counts.items())}. "
        f"Net gain from {percent_down(gain.lower)} to {percent_up(gain.upper)} of traffic."
    )


def _show(question: Question, offered: str) -> None:
    _say(f"\n{question.status}", dim=True)
    cells = {name: str(text) for name, text in question.line.items() if name not in OWN_COLUMNS[3:]}
    width = min(20, max(map(len, cells)))
    for name, text in cells.items():
        if text:
            shown = click.style(printable(text), fg="cyan" if name == "proposed" else None)
            _say(f"  {click.style(printable(name).ljust(width), dim=True)}  {shown}")
    _say("  ".join(f"{click.style(f'[{key}]', bold=True)} {_KEYS[key]}" for key in offered))


def _key_presses() -> Iterator[str]:
    """From the terminal as they are typed, or else from standard input until it ends."""
    if sys.stdin is None:  # closed from the start
        return
    if sys.stdin.isatty():
        yield from _keys_typed(_characters())
        return
    for line in iter(sys.stdin.readline, ""):
        for word in line.lower().split():  # "yes" is one key, "yyn" is three, and "maybe" is none
            keys = [letter for letter in word if letter in _KEYS]
            yield from _SPELT_OUT.get(word) or (keys if len(word) - len(keys) < 2 else ())


def _keys_typed(characters: Iterator[str]) -> Iterator[str]:
    """Each key acts at once. A letter that is no key shows that a word is being typed.

    The word's first letters are then taken back, and it is read whole, up to Enter.
    """
    typed, last = "", 0.0
    for letter in characters:
        if letter in _KEYS:
            typed, last = typed[-8:] + letter, time.monotonic()
            yield letter
            continue
        if letter.isalpha():
            endings = (typed[at:] + letter for at in range(len(typed)))
            begun = (each for each in endings if any(a.startswith(each) for a in _SPELT_OUT))
            word = next(begun, typed[-1:] * (time.monotonic() - last < _WITHIN_A_WORD) + letter)
            yield from _TAKE_BACK * (len(word) - 1)
            _say(f"Type a word, and then Enter: {printable(word)}", nl=False)
            for more in takewhile(lambda each: each not in "\r\n", characters):
                erases = more in "\b\x7f"
                _say("\b \b" * bool(word) if erases else printable(more), nl=False)
                word = word[:-1] if erases else word + more
            key = _SPELT_OUT.get(word.strip(), "")
            _say("" if key else "\n> That is no answer. Press one of the keys.")
            yield from key
        typed = ""


def _characters() -> Iterator[str]:
    """Without special keys, whose codes end in a letter: after ESC, or on Windows NUL or 0xE0."""
    with suppress(EOFError):
        while typed := click.getchar():
            if typed in ("\x00", "\xe0"):
                click.getchar()
            elif typed[0] not in "\x00\xe0":
                yield from typed.partition("\x1b")[0].lower()


def _say(text: str, **style: Any) -> None:
    click.secho(text, err=True, **style)
