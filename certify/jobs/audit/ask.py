"""`audit --ask`: labelling in the terminal, one key a row. It talks on standard error."""

import sys
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import click

from certify.base.text import percent_down, percent_up, printable
from certify.files.atomic import replacing
from certify.files.sheet import Grid, inert, is_started, read_grid
from certify.files.sheet_answers import raw_lines
from certify.files.sheet_labels import NEITHER
from certify.gate.audit import judge_audit
from certify.jobs.audit.answers import Answers, from_sheets
from certify.jobs.audit.queue import ChangedRow, Queue
from certify.record.audit import AuditJudgement, AuditSettings

_KEYS = {
    "y": "proposed is right",
    "c": "current is right",
    "w": "both are wrong",
    "n": "no",
    "s": "skip",
    "u": "undo",
    "q": "quit",
}


def ask_until_decided(queue: Queue, sheets: Sequence[Any], settings: AuditSettings) -> Answers:
    """Each answer goes on the last sheet at once. The sheets are the only state."""
    path, keys = sheets[-1], _key_presses()
    given: list[ChangedRow] = []
    _say(f"Each answer is saved at once in {printable(path)}.", dim=True)
    while True:
        answers = from_sheets(queue, raw_lines(sheets if is_started(path) else sheets[:-1]))
        judged = judge_audit(queue.traffic, answers.outcomes(), settings)
        question = _next(answers, {each.topic for each in given})
        if judged.verdict != "undecided" or question is None:
            _say("")
            return answers
        _show(question, judged, len(answers.given))
        offered = "ynsuq" if question.current is None else "ycwnsuq"
        _say("  ".join(f"{click.style(f'[{k}]', bold=True)} {_KEYS[k]}" for k in offered))
        key = next((key for key in keys if key in offered), "q")
        if key == "q":
            _say("Stopped. Run the same command to go on.\n")
            return answers
        if key != "u":
            _write(queue, path, question, _answer(key, question))
            given.append(question)
            _say(f"> {_KEYS[key]}", bold=True)
        elif given:
            _write(queue, path, given.pop(), _answer(key, question))
            _say("> undone", bold=True)
        else:
            _say("> Nothing to undo. Mend earlier answers on the sheet.", bold=True)


def _next(answers: Answers, done: set[Hashable]) -> ChangedRow | None:
    """Gaps come first, since each counts against the bounds; those marked "skip" come last."""
    skipped, later = answers.unanswered()
    passed = {topic for topic, line in answers.by_topic.items() if line.passed}
    waiting = [each for each in (*skipped, *later) if each.topic not in done]
    return min(waiting, key=lambda each: each.topic in passed, default=None)


def _answer(key: str, question: ChangedRow) -> dict[str, str]:
    correct = {"y": "yes", "s": "skip", "u": ""}.get(key, "no")
    return {"correct": correct, "label": {"c": question.current, "w": NEITHER}.get(key) or ""}


def _write(queue: Queue, path: Any, question: ChangedRow, answer: dict[str, str]) -> None:
    """The sheet is read again, so that notes made on it meanwhile are kept."""
    blank = Grid(str(path), [[inert(name) for name in queue.header]])
    grid = read_grid(path) if is_started(path) else blank
    grid.put(queue.line(question), answer)
    with replacing(path) as file:
        file.write(grid.content())


def _show(question: ChangedRow, judged: AuditJudgement, labels: int) -> None:
    seen, gain = judged.observed, judged.net_gain
    counts = {"fixed": seen.fixed, "broken": seen.broken}
    counts |= {name: n for name, n in (("neither", seen.neither), ("skipped", seen.skipped)) if n}
    _say(
        f"\n{labels} labelled: {', '.join(f'{n} {name}' for name, n in counts.items())}. "
        f"Net gain from {percent_down(gain.lower)} to {percent_up(gain.upper)} of traffic.",
        dim=True,
    )
    cells = [("row", str(question.entry.row)), *question.entry.cells.items()]
    cells += [("current", question.current or ""), ("proposed", question.proposed)]
    width = min(20, max(len(name) for name, _ in cells))
    for name, text in cells:
        if text:
            shown = click.style(printable(text), fg="cyan" if name == "proposed" else None)
            _say(f"  {click.style(printable(name).ljust(width), dim=True)}  {shown}")


def _key_presses() -> Iterator[str]:
    """From the terminal as they are typed, or else from standard input until it ends."""
    if sys.stdin is None:  # closed from the start
        return
    while not sys.stdin.isatty():
        if not (line := sys.stdin.readline()):
            return
        for word in line.lower().split():  # "yes" is one key, and "yyn" is three
            yield from word[0] if word in ("yes", "no", "skip", "undo", "quit") else word
    with suppress(EOFError):
        while typed := click.getchar():
            if not typed.startswith("\x1b"):  # an arrow key's code ends in a letter
                yield from typed.lower()


def _say(text: str, **style: Any) -> None:
    click.secho(text, err=True, **style)
