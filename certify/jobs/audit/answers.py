"""From the answers that were given to an outcome for each counted row."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from certify.base.errors import InputError
from certify.files.classes import NEITHER, Classes, plain_form
from certify.files.log import RECALL, TEACH, Mark
from certify.files.sheet import BY_SCORE
from certify.files.sheet_answers import Line, merge, require_this_log, understood
from certify.gate.audit import Part, audit_verdict
from certify.jobs.audit.queue import ChangedRow, Queue
from certify.record import audit as letters
from certify.record.audit import AuditSettings

_FEW = 4  # so many strange labels may be chance
# A letter for each changed row: it has an answer, was passed over, is blank on a sheet, is on no
# sheet, or is no question of its own.
_ANSWERED, _PASSED, _BLANK, _UNASKED, _FREE = "apbu."
_LONG_GAP = re.compile(r"(?:[bu]\.*){5,}")
_SKIP_COSTS = 3  # about so many answers make up for one


@dataclass
class Answers:
    """The lines of the sheets by topic, or else the log's own labels by row."""

    queue: Queue
    by_topic: dict[Hashable, Line] = field(default_factory=dict)
    by_row: dict[int, Line] = field(default_factory=dict)
    unused: int = 0  # answers for rows that are not in the queue
    recall: list[Line] = field(default_factory=list)  # the lines of `sample --recall`, as typed
    # What was worked out so far, since --ask wants it again after each key.
    _states: str = ""
    _letters: str = ""

    def of(self, question: ChangedRow) -> Line | None:
        line = self.by_row.get(question.entry.row) or self.by_topic.get(question.topic)
        return line if line and line.answered and not question.unsettled else None

    @property
    def given(self) -> list[Line]:
        return [line for line in (*self.by_topic.values(), *self.by_row.values()) if line.answered]

    def update(self, later: "Answers") -> None:
        self.by_topic |= later.by_topic
        for topic in later.by_topic:
            known = self.queue.asked[topic]
            self._states, self._letters = self._states[:known], self._letters[:known]

    def outcomes(self) -> str:
        """Those of the start of the queue that is counted."""
        end = self._counted(self._read())
        return self._letters[:end]

    def parts(self) -> list[Part]:
        """Each class counts its rows in that start. One that is required may have gone further."""
        end, parts = len(self.outcomes()), []
        for part, positions in self.queue.parts:
            count = bisect_left(positions, end)
            if part.required:
                count = max(count, self._counted("".join(self._states[at] for at in positions)))
            parts.append(
                part._replace(outcomes="".join(self._letters[a] for a in positions[:count]))
            )
        return parts

    def counted(self) -> list[tuple[ChangedRow, str]]:
        """Each row that counts for some claim, with its outcome."""
        starts = zip(self.queue.parts, self.parts(), strict=True)
        counted = sorted(chain(*(at[: len(part.outcomes)] for (_, at), part in starts)))
        return [(self.queue.questions[at], self._letters[at]) for at in counted]

    def unanswered(self) -> tuple[list[ChangedRow], list[ChangedRow]]:
        """The questions that were skipped, and those that lie beyond the counted start."""
        end, questions = len(self.outcomes()), self.queue.questions
        waiting = [at for at, state in enumerate(self._states) if state not in _ANSWERED + _FREE]
        skipped = bisect_left(waiting, end)
        return [questions[a] for a in waiting[:skipped]], [questions[a] for a in waiting[skipped:]]

    def upcoming(self, settings: AuditSettings, *, new: bool = False) -> list[ChangedRow]:
        """The questions in the order in which to ask them. The `new` ones are on no sheet yet.

        The audit as a whole, and each class that has yet to show its gain, take turns.
        """
        waiting = [a for a in chain(*self.unanswered()) if not (new and a.topic in self.by_topic)]
        if not self.queue.each_class:
            return waiting
        traffic, lanes = self.queue.traffic._replace(doubts=()), list[list[ChangedRow]]()
        if audit_verdict(traffic, self.outcomes(), settings) == "undecided":
            lanes.append(waiting)
        for name, required, own, outcomes in self.parts():
            if required and audit_verdict(own, outcomes, settings.gain_alone) == "undecided":
                lanes.append([each for each in waiting if each.proposed == name])
        turns = filter(None, chain(*zip_longest(*lanes), waiting))
        return list({each.entry.row: each for each in turns}.values())

    def _read(self) -> str:
        queue, known = self.queue, len(self._states)
        states, outcomes = [], []
        for at, question in enumerate(queue.questions[known:], known):
            line = self.by_row.get(question.entry.row) or self.by_topic.get(question.topic)
            if question.unsettled or not (self.by_row or queue.asked[question.topic] == at):
                states.append(_FREE)
            elif line is None:
                states.append(_BLANK if self.by_row else _UNASKED)
            else:
                states.append(_ANSWERED if line.answered else _PASSED if line.passed else _BLANK)
            letter = _outcome(question, line and self.of(question), queue.classes)
            outcomes.append(letter.upper() if question.seen else letter)
        self._states += "".join(states)
        self._letters += "".join(outcomes)
        return self._states

    def _counted(self, states: str) -> int:
        """How many rows of an order count. The bounds hold for every start, so any rule is sound.

        They end before the first question that follows the last answer; or before a long gap, such
        as another labeller leaves, unless the answers after it make up for it.
        """
        if self.queue.each_class:  # another class's turn may have left rows out
            states = states.partition(_UNASKED)[0]
        if not (last := states.rfind(_ANSWERED) + 1):
            return 0
        end = len(states) - len(states[last:].lstrip(_FREE))

        def worth(end: int) -> int:
            answered, free = (states.count(each, 0, end) for each in (_ANSWERED, _FREE))
            return answered - _SKIP_COSTS * (end - answered - free)

        return max([end, *(gap.start() for gap in _LONG_GAP.finditer(states, 0, end))], key=worth)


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
        _require_mark(line, queue.mark)
        if Mark.read(line.change).kind == RECALL:
            answers.recall.append(line)
            continue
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


def _require_mark(line: Line, mark: Mark) -> None:
    drawn = Mark.read(line.change)
    if drawn[:2] != mark[:2]:
        raise InputError(
            f"The sheet is for another model or change: {line.place} was not drawn for this one. "
            "Give the MODEL, --baseline and columns that `certify sample` was given. Each change "
            "needs a sheet of its own, or the choice among them would spoil the error rate."
        )
    if drawn.kind in (RECALL, mark.kind):
        return
    cause = (
        f"The judge's answers have changed since {line.place} was drawn. Put them back, or draw a "
        "new sheet"
    )
    if not (drawn.kind and mark.kind):
        had, remedy = ("with", "Give that") if drawn.kind else ("without", "Leave out")
        cause = f"The sheet of {line.place} was drawn {had} a judge. {remedy} --judge-column"
    raise InputError(f"{cause}: the bound holds only if the judge was settled before any label.")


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
