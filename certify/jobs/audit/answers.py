"""From the answers that were given to an outcome for each counted row."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace

from certify.base.errors import InputError
from certify.files.sheet import BY_SCORE
from certify.files.sheet_answers import Line, merge, require_this_log, understood
from certify.jobs.audit.queue import ChangedRow, Queue
from certify.record import audit as letters


@dataclass
class Answers:
    """The lines of the sheets by topic, or else the log's own labels by row."""

    queue: Queue
    by_topic: dict[Hashable, Line] = field(default_factory=dict)
    by_row: dict[int, Line] = field(default_factory=dict)

    def of(self, question: ChangedRow) -> Line | None:
        line = self.by_row.get(question.entry.row) or self.by_topic.get(question.topic)
        return line if line and line.answered and not question.unsettled else None

    @property
    def given(self) -> list[Line]:
        return [line for line in (*self.by_topic.values(), *self.by_row.values()) if line.answered]

    def counted(self) -> list[ChangedRow]:
        """The changed rows before the first question that comes after the last answer."""
        questions, asked = self.queue.questions, self.queue.asked
        answered = [asked[topic] for topic, line in self.by_topic.items() if line.answered]
        if self.by_row:
            answered = [at for at, each in enumerate(questions) if self.of(each)]
        if not answered:
            return []
        last = max(answered)
        waiting = (
            at
            for at, each in enumerate(questions[last:], last)
            if not each.unsettled
            and (self.by_row or asked[each.topic] > last)
            and not self.of(each)
        )
        return questions[: next(waiting, len(questions))]

    def outcomes(self) -> str:
        return "".join(
            letter.upper() if question.seen else letter
            for question in self.counted()
            for letter in _outcome(question, self.of(question))
        )

    def unanswered(self) -> tuple[list[ChangedRow], list[ChangedRow]]:
        """The questions that were skipped, and those that have not come up yet."""
        questions, end = self.queue.questions, len(self.counted())
        waiting = [at for at in self.queue.asked.values() if not self.of(questions[at])]
        skipped = [questions[at] for at in waiting if at < end]
        return skipped, [questions[at] for at in waiting[len(skipped) :]]


def from_sheets(queue: Queue, lines: Iterable[Line]) -> Answers:
    lines, answers = list(lines), Answers(queue)
    questions = {each.entry.row: each for each in queue.questions}
    for line in lines:
        if line.change == BY_SCORE:
            raise InputError(
                f"The row on {line.place} was picked by its score, as --suspects does, so it is no "
                "random sample. Teach with it (`fit --answers`), and audit with `certify sample`."
            )
    require_this_log(lines, queue.log, {row: each.entry.tie for row, each in questions.items()})
    for line in lines:
        question = questions.get(line.row)
        if question is None or line.change != queue.mark:
            raise InputError(
                f"The sheet is for another model or change: {line.place} was not drawn for this "
                "one. Give the MODEL or the columns that `certify sample` was given. Each change "
                "needs a sheet of its own, or the choice among them would spoil the error rate."
            )
        if queue.classes.spelt(line.proposed) not in (None, question.proposed):
            raise InputError(
                f"`proposed` on {line.place} was changed from {question.proposed!r} to "
                f"{line.proposed!r}. Put it back, and give the true class under `label`."
            )
        if not question.unsettled:  # as it may be on this machine, and not on the sheet's
            line = replace(line, current=question.current, proposed=question.proposed)
            line, earlier = understood(line, queue.classes), answers.by_topic.get(question.topic)
            answers.by_topic[question.topic] = merge(earlier, line) if earlier else line
    return answers


def from_label_column(queue: Queue) -> Answers:
    answers = Answers(queue)
    for entry, current, proposed, unsettled, _ in queue.questions:
        if entry.label and not unsettled:
            place = f"row {entry.row} of the log"
            line = Line(entry.row, "", "", place, current, proposed, None, entry.label)
            answers.by_row[entry.row] = understood(line, queue.classes)
    return answers


def _outcome(question: ChangedRow, line: Line | None) -> str:
    if line is None:
        return letters.UNSETTLED if question.unsettled else letters.SKIPPED
    if line.correct:
        return letters.FIXED
    if line.label is None or question.current is None:
        return letters.BARE_NO
    return letters.BROKEN if line.label == question.current else letters.NEITHER
