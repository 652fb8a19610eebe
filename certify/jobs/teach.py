"""`sample --teach`, and rounds of teaching that keep their work in memory."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from certify.base.arrays import (
    Floats,
    Integers,
    Labels,
    has_label,
    occurs_in,
    repeats_earlier,
    select_labels,
)
from certify.base.errors import InputError
from certify.files.copies import fingerprints
from certify.files.log import TEACH, Log, Mark
from certify.files.opening import require_column_order
from certify.files.rows import naming_zero_rows
from certify.files.sheet import UNNAMED, Sheet, sheet_header, sheet_line
from certify.files.sheet_answers import as_sheets, raw_lines, read_answers
from certify.jobs.fit import Fitting, fit
from certify.jobs.settings import with_project_columns
from certify.models.model import Model
from certify.training.calibrate import answers_after
from certify.training.lesson import are_to_teach, teaching_part
from certify.training.teaching import asking_order

ROUND_ROWS = 10
_SETTLED = 0.03  # of the rows that fire: two rounds that each change no more end the teaching


@dataclass(frozen=True, eq=False)
class Questions:
    """The teaching part of a log, as the last of these patches sees it."""

    models: Sequence[Model]
    log: Log
    scored: Floats | None = None  # the whole part's scores, if they are at hand

    def __post_init__(self) -> None:
        model = self.models[-1]
        assert self.log.rows is not None
        require_column_order(self.log.rows.features, "The log", model.feature_names, "the model")
        if model.when_predicted is not None and self.log.predictions is None:
            raise InputError(
                f"The patch fires only where the classifier predicts {model.when_predicted!r}. "
                "Name the log's column of the classifier's answers with --prediction-column."
            )

    @cached_property
    def _part(self) -> tuple[Integers, Floats, Labels | None]:
        """The numbers, embeddings and current answers of the rows on which the patch could fire."""
        assert self.log.rows is not None
        numbers, (*earlier, model) = teaching_part(self.log), self.models
        rows, current = self.log.rows.take(numbers), select_labels(self.log.predictions, numbers)
        current = current and answers_after(earlier, rows, current)
        if current is None or model.when_predicted is None:
            return numbers, rows, current
        gate = has_label(current, model.when_predicted)
        return numbers[gate], rows[gate], select_labels(current, gate)

    @cached_property
    def _scores(self) -> Floats:
        if self.scored is not None and self.models[-1].when_predicted is None:
            return self.scored
        with naming_zero_rows(self.log.rows):
            return self.models[-1].corrector.enclose(self._part[1])[0]

    @property
    def decisions(self) -> Integers:
        """For each row, the class that the patch gives it, or −1."""
        fires = self._scores.max(axis=1) >= self.models[-1].decider.theta
        return np.where(fires, self._scores.argmax(axis=1), -1)

    def sheet(self, count: int, sheets: Any = None) -> Sheet:
        """The rows that would teach most. No message is asked twice, here or on the `sheets`."""
        log, model, (numbers, rows, current) = self.log, self.models[-1], self._part
        assert log.rows is not None
        patch, straighten = model.decider, model.corrector.straighten
        margins = straighten(self._scores.max(axis=1)) - straighten(patch.theta)
        patched = [name for each in self.models[:-1] for name in each.outputs if name]
        asked = np.array([a.row for a in read_answers(sheets, log, patched=patched)], np.int64)
        known = [fingerprints(model.corrector.support), fingerprints(log.rows.take(asked))]
        if (source := model.provenance) and (taught := source.record.taught):
            known.append(source.taught_prints[: taught.confirmed + taught.rejected])
        prints = fingerprints(rows)
        new = np.flatnonzero(~occurs_in(prints, np.concatenate(known)) & ~repeats_earlier(prints))
        chosen = new[asking_order(margins[new])[:count]]
        names, mark = patch.outputs, str(Mark(TEACH, log.count))
        lines = [
            sheet_line(
                entry,
                None if current is None else current.at(at),
                names[self._scores[at].argmax()] or UNNAMED,
                mark,
            )
            for entry, at in zip(log.entries(numbers[chosen], prints[chosen]), chosen, strict=True)
        ]
        header = sheet_header([*log.columns.ids, *log.columns.shown])
        return Sheet(header, lines, tuple(self._notes(len(lines) < count)))

    def _notes(self, exhausted: bool) -> Iterator[str]:
        part = len(teaching_part(self.log))
        yield (
            f"They come from {part:,} rows that are set aside for teaching, of which the patch "
            f"fires on {np.sum(self.decisions >= 0):,}. The other {self.log.count - part:,} rows "
            "are kept for the audit."
        )
        if exhausted:
            yield "That part of the log has no more rows to ask about."
        if not self.log.columns.shown:
            yield "The log has no text to show: look each row up, or give --show COLUMN."


class Round(NamedTuple):
    """`fires` and `changed`, since the round before, count rows of the teaching part."""

    model: Model
    fires: int
    changed: int | None
    helps: bool  # whether more answers are likely to improve the patch


class Teacher:
    """`fit`, with its arguments, for round after round. It reads the rows only once.

    >>> rows = np.random.default_rng(0).normal(size=(3000, 8))
    >>> rows[::50, 0] += 4
    >>> teacher = Teacher(rows[:500:50], rows[1::2], log=rows[500::2], target="far")
    >>> sheet = teacher.sheet()
    >>> for line in sheet:
    ...     line["correct"] = "no" if line["row"] % 25 else "yes"
    >>> teacher.learn([sheet]).helps
    True
    """

    def __init__(
        self, support: Any, legacy: Any, *, log: Any, show: Sequence[str] = (), **options: Any
    ) -> None:
        signature = inspect.signature(fit)
        options = with_project_columns(options, signature.parameters)
        call = signature.bind(support, legacy, log=log, **options)
        call.apply_defaults()
        self._fitting = Fitting(SimpleNamespace(**call.arguments), show)
        self.log, self.samples = self._fitting.log, self._fitting.samples
        self._questions: Questions | None = None
        self._sheets: list[Any] = []
        self._moves: list[bool] = []  # for each round, whether it changed much

    def learn(self, answers: Any = None) -> Round:
        """The model that `fit` gives from these sheets, which are all of them so far."""
        self._sheets, before = as_sheets(answers), self._questions
        lines, trainer = list(raw_lines(self._sheets)), self._fitting.trainer
        model = self._fitting.model(self._sheets * any(a.answered or a.label for a in lines))
        scored = trainer.weighed.served if trainer.weighed and are_to_teach(lines) else None
        self._questions = Questions([*trainer.earlier, model], self.log, scored)
        decisions, changed = self._questions.decisions, None
        fires = int(np.sum(decisions >= 0))
        if before is not None:
            changed = int(np.sum(decisions != before.decisions))
            self._moves.append(changed > _SETTLED * fires)
        return Round(model, fires, changed, len(self._moves) < 2 or any(self._moves[-2:]))

    def sheet(self, rows: int = ROUND_ROWS) -> Sheet:
        """What `sample(teach=True)` gives for the last model. It is empty when no row is left."""
        if self._questions is None:
            self.learn()
        assert self._questions is not None
        return self._questions.sheet(rows, self._sheets)
