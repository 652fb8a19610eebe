"""From the answers that were given to an outcome for each counted row."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from certify.base.errors import InputError
from certify.files.classes import NEITHER, Classes, plain_form
from certify.files.log import TEACH, Mark
from certify.files.sheet import BY_SCORE
from certify.files.sheet_answers import Line, merge, require_this_log, understood
from certify.jobs.audit.queue import ChangedRow, Queue
from certify.record import audit as letters

_FEW = 4  # so many strange labels may be chance


@dataclass
class Answers:
    """The lines of the sheets by topic, or else the log's own labels by row."""

    queue: Queue
    by_topic: dict[Hashable, Line] = field(default_factory=dict)
    by_row: dict[int, Line] = field(default_factory=dict)
    unused: int = 0  # answers for rows that are not in the queue
    _outcomes: str = ""  # those worked out so far, since --ask wants them again after each key

    def of(self, question: ChangedRow) -> Line | None:
        line = self.by_row.get(question.entry.row) or self.by_topic.get(question.topic)
        return line if line and line.answered and not question.unsettled else None

    @property
    def given(self) -> list[Line]:
        return [line for line in (*self.by_topic.values(), *self.by_row.values()) if line.answered]

    def update(self, later: "Answers") -> None:
        self.by_topic |= later.by_topic
        for topic in later.by_topic:
            self._outcomes = self._outcomes[: self.queue.asked[topic]]

    def counted(self) -> list[ChangedRow]:
        """The changed rows before the first question that comes after the last answer."""
        questions = self.queue.questions
        asked = range(len(questions)) if self.by_row else self.queue.asked.values()
        end = len(questions)
        for at in reversed(asked):
            if self.of(questions[at]):
                return questions[:end]
            if not questions[at].unsettled:
                end = at
        return []

    def outcomes(self) -> str:
        counted = self.counted()
        self._outcomes = self._outcomes[: len(counted)] + "".join(
            letter.upper() if question.seen else letter
            for question in counted[len(self._outcomes) :]
            for letter in _outcome(question, self.of(question), self.queue.classes)
        )
        return self._outcomes

    def unanswered(self) -> tuple[list[ChangedRow], list[ChangedRow]]:
        """The questions that were skipped, and those that have not come up yet."""
        questions, asked, seen = self.queue.questions, self.queue.asked, self.outcomes().lower()
        return (
            [questions[a] for a in asked.values() if seen[a : a + 1] == letters.SKIPPED],
            [questions[a] for a in asked.values() if a >= len(seen)],
        )


def from_sheets(queue: Queue, lines: Iterable[Line]) -> Answers:
    lines, answers = list(lines), Answers(queue)
    questions = {each.entry.row: each for each in queue.questions}
    for line in lines:
        if Mark.read(line.change).digest in (BY_SCORE, TEACH):
            raise InputError(
                f"The row on {line.place} was picked by its score, as --teach and --suspects do, "
                "so it is no random sample. Teach with it (`fit --answers`), and audit with a "
                "plain `certify sample`."
            )
    require_this_log(lines, queue.log, {row: each.entry.tie for row, each in questions.items()})
    for line in lines:
        question = questions.get(line.row)
        if line.change != queue.mark:
            raise InputError(
                f"The sheet is for another model or change: {line.place} was not drawn for this "
                "one. Give the MODEL or the columns that `certify sample` was given. Each change "
                "needs a sheet of its own, or the choice among them would spoil the error rate."
            )
        if question is None:  # it was drawn without a column that is used now
            answers.unused += line.answered or bool(line.label)
            continue
        restyled = plain_form(line.proposed) == plain_form(question.proposed)
        if queue.classes.spelt(line.proposed) and not restyled:
            raise InputError(
                f"`proposed` on {line.place} was changed from {question.proposed!r} to "
                f"{line.proposed!r}. Put it back, and give the true class under `label`."
            )
        if not question.unsettled:  # as it may be on this machine, and not on the sheet's
            line = understood(line, queue.classes, question.current, question.proposed)
            earlier = answers.by_topic.get(question.topic)
            answers.by_topic[question.topic] = merge(earlier, line) if earlier else line
    return answers


def from_label_column(queue: Queue) -> Answers:
    answers = Answers(queue)
    for entry, current, proposed, unsettled, *_ in queue.questions:
        if entry.label and not unsettled:
            place = f"row {entry.row} of the log"
            line = Line(entry.row, "", "", place, current, proposed, None, entry.label)
            answers.by_row[entry.row] = understood(line, queue.classes, current, proposed)
    _require_known_labels(answers)
    return answers


def class_steps(answers: Answers) -> Iterator[str]:
    """What the user could say about the classes, so that more rows count for the change."""
    classes = answers.queue.classes
    pairs = [(line.current, line.proposed) for line in answers.given if line.correct]
    for (old, new), _ in Counter(pair for pair in pairs if pair in classes.doubted).most_common(1):
        yield (
            f"Rows that go from {old!r} to {new!r} count as no gain, since the first may only "
            f"stand for the second. If it is a different answer, give --known-class {old!r}."
        )
    if strange := [repr(name) for name, _ in _strange_labels(answers).most_common(5)]:
        yield (
            f"No answer is called {', '.join(strange)}, so such labels count against the change. "
            "Mend them, or give each as --known-class."
        )


def _strange_labels(answers: Answers) -> Counter[str]:
    known = {*answers.queue.classes.names, NEITHER}
    labels = (line.label for line in answers.given if line.current)
    return Counter(label for label in labels if label and label not in known)


def _require_known_labels(answers: Answers) -> None:
    """Counting them against the change is safe for a pass, but would refute a good change."""
    strange = _strange_labels(answers)
    if strange.total() > max(_FEW, len(answers.given) / 2):
        raise InputError(
            f"Most labels match no answer in the log, such as {strange.most_common(1)[0][0]!r}. "
            "Spell them as the answers are, and leave the rows that have no label empty; or give "
            "each true class that is never an answer as --known-class."
        )


def _outcome(question: ChangedRow, line: Line | None, classes: Classes) -> str:
    if line is None:
        return letters.UNSETTLED if question.unsettled else letters.SKIPPED
    current, label = question.current, line.label
    if line.correct:
        return letters.DOUBTED if (current, question.proposed) in classes.doubted else letters.FIXED
    if label is None or current is None:
        return letters.BARE_NO
    if label == current:
        return letters.BROKEN
    # Only two known classes, or the labeller's word, show that the current answer was wrong too.
    known = label == NEITHER or (classes.is_sure(label) and classes.is_sure(current))
    return letters.NEITHER if known else letters.BARE_NO
