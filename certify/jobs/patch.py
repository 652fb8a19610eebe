"""`patch`: discover, teach, freeze, audit and export, as one job (docs/proofs/tries.md)."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import msgspec

from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.log import short_digest
from certify.files.opening import for_several_reads
from certify.files.rows import Rows, digest_groups, digest_labels, map_blocks
from certify.files.sheet import Sheet
from certify.files.sheet_answers import raw_lines
from certify.gate.audit import Traffic
from certify.gate.verdict import TRY_SHARES, confidence_of_try
from certify.jobs.audit.advice import queue_warnings
from certify.jobs.audit.assemble import outlook
from certify.jobs.audit.audit import audit, sample
from certify.jobs.audit.changes import Change
from certify.jobs.audit.lineup import COUNTED_ROWS
from certify.jobs.audit.queue import open_queue
from certify.jobs.discover import discover
from certify.jobs.export import Export, write_export
from certify.jobs.patch_dialogue import Ask, Dialogue, Waiting, blank_lines, written_lines
from certify.jobs.patch_folder import CERTIFICATES, EXPORTS, FOUND, MODEL, SCRIPT, Folder, Try
from certify.jobs.settings import require_count, resolve_audit
from certify.jobs.teach import ROUND_ROWS, Teacher
from certify.models.model import Model
from certify.record.audit import AuditSettings, Tries
from certify.record.parts import Verdict
from certify.report import terminal
from certify.report.certificate import Audit, page_of
from certify.report.terminal import Part, titled
from certify.training.lesson import teaching_part

_AUDITED, _TAUGHT_AGAIN = 20, 30  # answers: the least kept for an audit, and those of a new try
_SHORT_LOG = (
    "The audit will need {fewest} changed rows or more, and may find only about {changed}. If you "
    "can, give a longer log and a new folder."
)
_NO_ONNX = "To export it, install the `onnx` extra (pip install '.[onnx]') and run this again."


@dataclass(frozen=True)
class Patched:
    """What `patch` returns. While it is `waiting` for a file to be filled in, it is undecided."""

    folder: Path
    next_steps: tuple[str, ...]
    waiting: Path | None = None
    model: Model | None = None
    certificate: Audit | None = None
    export: Export | None = None

    @property
    def verdict(self) -> Verdict:
        return self.certificate.verdict if self.certificate else "undecided"

    @property
    def exit_code(self) -> int:
        return self.certificate.exit_code if self.certificate else 3


def patch(
    support: Any = None,
    legacy: Any = None,
    *,
    log: Any,
    output: str | os.PathLike[str],
    target: Any = None,
    labels: int = 60,
    ask: Ask = None,
    support_labels: Any = None,
    legacy_labels: Any = None,
    legacy_groups: Any = None,
    kernel: str = "auto",
    min_gain: float | None = None,
    min_precision: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    independent_rows: bool = False,
    same_encoder: bool = False,
    show: str | Sequence[str] = (),
    seed: int = 0,
    text_column: str | Sequence[str] = (),
    encoder: str | None = None,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Patched:
    """Teach a patch on half of `log`, audit it on the rest, and export it if it is certified.

    Everything is kept in the folder `output`, and the same call goes on from there. Without
    `support`, it starts from `discover`. `ask` may be a function of a sheet's line that returns
    whether its "proposed" class is right, or the true class, or None to skip it.

    >>> import numpy as np, tempfile
    >>> rows = np.random.default_rng(0).normal(size=(6000, 8))
    >>> rows[::50, 0] += 8
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     given = {"log": rows[500::2], "ask": lambda line: int(line["row"]) % 25 == 0}
    ...     patch(rows[:500:50], rows[1::2], **given, output=folder).verdict
    'certified'
    """
    if legacy is None:
        raise InputError("There are no legacy rows. Give `legacy` rows of the known classes.")
    labels, folder = require_count("labels", labels, ROUND_ROWS), Folder(output)
    talk, show = Dialogue(ask), [show] if isinstance(show, str) else show
    stated = {"encoder": encoder, "texts": text_column, "independent": independent_rows}
    columns = (columns or Columns()).given(**stated)
    rows = {"log": for_several_reads(log, "log"), "legacy": for_several_reads(legacy, "legacy")}
    rows |= {"legacy_labels": legacy_labels, "legacy_groups": legacy_groups, "columns": columns}
    rows |= {"show": show, "seed": seed}
    shared: dict[str, Any] = {"min_retention": min_retention, "confidence": confidence}
    required = shared | {"min_gain": min_gain, "min_precision": min_precision}
    resolve_audit(required, [])  # a bad one is refused before any work
    if not _has_onnx():
        talk.warn([f"The patch cannot yet be written as ONNX. {_NO_ONNX}"])
    with folder.held():
        try:
            folder.require_same(source := {"--support or its absence": support is not None})
            if support is None:
                support = folder.path / FOUND
                talk.pick(support, lambda: discover(**rows, set_aside=True), target)
            own = {"target": target, "support_labels": support_labels, "kernel": kernel}
            teacher = Teacher(support, **rows, **own, **shared)
            columns = replace(columns, optional=columns.optional | {columns.label or ""})
            reading = {"log": rows["log"], "show": show, "workers": workers or Workers()}
            reading["columns"] = columns.held_by(teacher.log.cells.columns)
            job = _Job(folder, talk, teacher, labels, reading, same_encoder)
            job.begin(required, source | {"--kernel": kernel, "--seed": seed})
            return job.run()
        except Waiting as stop:
            return Patched(folder.path, (str(stop),), stop.path)


@dataclass
class _Job:
    folder: Folder
    talk: Dialogue
    teacher: Teacher
    labels: int
    reading: dict[str, Any]  # how `sample` and `audit` read the log
    same_encoder: bool

    def begin(self, required: dict[str, Any], given: dict[str, Any]) -> None:
        """Whatever can be refused is refused before the first question."""
        folder, log, (examples, legacy, _) = self.folder, self.teacher.log, self.teacher.samples
        for name, each in (("--support", examples), ("--legacy", legacy), ("--log", log.rows)):
            given[name] = each and _digest(each, self.reading["workers"])
        given["the log's columns"] = [log.columns.group, log.columns.prediction]
        given["the log's predictions"] = log.predictions and digest_labels(log.predictions)
        self.untaught = model = self.teacher.learn()
        self.settings = resolve_audit(required, [model.model])
        given["--target"] = list(model.model.outputs)
        given["--encoder"] = model.model.encoder and model.model.encoder.name
        for key, value in msgspec.structs.asdict(self.settings).items():
            given["--" + key.replace("_", "-")] = value
        folder.require_same(given)
        if not folder.given:
            self.talk.warn([*model.model.notes, *self._log_warnings(model.model)])
            folder.given = given
            folder.save()

    def _log_warnings(self, model: Model) -> Iterator[str]:
        """No answer can settle a doubt about the files, so it is refused before any is given."""
        reading = dict(self.reading)
        queue = open_queue(Change([model]), reading.pop("log"), **reading)
        queue = queue.of_one_encoder() if self.same_encoder else queue
        if queue.traffic.doubts:
            raise InputError(f"No audit could pass. {queue.warnings[0]}")
        return queue_warnings(queue)

    def run(self) -> Patched:
        folder = self.folder
        while True:
            if not folder.tries[-1].model:
                folder.freeze(self._teach(), self._teaching_answers())
            elif folder.tries[-1].answers != self._teaching_answers():
                self.talk.warn(["The patch is frozen, so changed answers teach only a later try."])
            certificate = self._audit(model := folder.frozen())
            again = _has_failed(certificate) and len(folder.tries) < len(TRY_SHARES)
            if not again or self._labels_left() < _TAUGHT_AGAIN + _AUDITED:
                return self._finish(model, certificate, again)
            self.talk.tell("Again", f"Try {len(folder.tries)} failed, so the teaching goes on.")
            folder.withdraw()
            folder.tries.append(Try(len(written_lines(folder.sheets("teach"))) + _TAUGHT_AGAIN))
            folder.save()

    def _teach(self) -> Model:
        """No audit has a say in the model of any try: a later one has a fixed number of lines."""
        folder, sheets, fixed = self.folder, list[Path](), self.folder.tries[-1].lines
        part, learned = len(teaching_part(self.teacher.log)), self.untaught
        most = fixed or self.labels - self._kept_for_audit(learned.fires, part)
        for number in count(1):
            path = folder.sheet("teach", number)
            if sheets and not (path.exists() and folder.sheet("teach", number + 2).exists()):
                learned = self.teacher.learn(sheets)  # `helps` needs only the last three rounds
            if not path.exists():
                self.talk.report(learned, sheets, part)
                room = min(ROUND_ROWS, most - len(written_lines(sheets)))
                is_over = room <= 0 or not (fixed or learned.helps)
                if is_over or not (sheet := self.teacher.sheet(room)):
                    break
                sheet.save(path)
            self.talk.fill(path)
            sheets.append(path)
        if not any(line.answered or line.label for line in raw_lines(sheets)):
            raise InputError(f"Every question was skipped. Answer some in {folder.path}.")
        self.talk.warn(learned.model.notes)
        why = "The rest of --labels is for the audit" if learned.helps else "It has settled"
        self.talk.tell("Frozen", f"{why}. The audit asks about other rows, at random.")
        return learned.model

    def _kept_for_audit(self, fires: int, part: int) -> int:
        """Judged by the teaching part alone. A common class needs more to show its retention."""
        rest = self.teacher.log.count - part
        changed = fires * rest // part
        fewest = outlook(Traffic(rest, changed), "", 0, self._settings()).fewest or 0
        if fewest > changed:
            self.talk.warn([_SHORT_LOG.format(changed=changed, fewest=fewest)])
        return min(max(_AUDITED, 3 * fewest // 2), 2 * self.labels // 3)

    def _audit(self, model: Model) -> Audit:
        folder, (*failed, kind) = self.folder, self._audits()
        options = msgspec.structs.asdict(self._settings()) | self.reading
        earlier = {(a["row"], a["proposed"]): a for a in written_lines(folder.sheets(*failed))}
        queue = sample(model, rows=COUNTED_ROWS, **self.reading)
        while True:
            for path in filter(blank_lines, sheets := folder.sheets(kind)):
                folder.withdraw()
                self.talk.fill(path)
            asked = {line["tie"].lower() for line in written_lines(sheets)}
            room = max(0, min(ROUND_ROWS, self._labels_left()))
            lines = [line for line in queue if line["tie"] not in asked][:room]
            if sheets or not lines:
                found = audit(model, answers=sheets, same_encoder=self.same_encoder, **options)
                if not (lines and found.outlook) or _has_failed(found):
                    return found
                seen = found.observed
                self.talk.tell("Audit", f"{seen.fixed} of {seen.counted} fixed. It needs more.")
            for line in lines:  # nobody is asked twice
                known = earlier.get((str(line["row"]), line["proposed"]), line)
                line.update(correct=known["correct"], label=known["label"])
            Sheet(queue.header, lines).save(folder.sheet(kind, len(sheets) + 1))

    def _finish(self, model: Model, certificate: Audit, again: bool) -> Patched:
        folder, export = self.folder, None
        steps = [step for step in certificate.next_steps if "`certify " not in step]
        spent = self.labels - self._labels_left()
        if again:
            more = spent + _TAUGHT_AGAIN + _AUDITED
            steps.append(f"To teach it further and audit again, run this with --labels {more}.")
        elif _has_failed(certificate):
            steps.append("That was the last try. Start a new folder, with a fresh log.")
        elif certificate.outlook and certificate.unlabelled:
            more = spent + max(ROUND_ROWS, certificate.outlook.labels_needed or 0)
            steps.append(f"To go on with the audit, run this with --labels {more}.")
        self.talk.warn(certificate.warnings)
        tries = Tries(number=len(folder.tries), confidence=self.settings.confidence)
        certificate = msgspec.structs.replace(certificate, tries=tries, next_steps=tuple(steps))
        folder.publish(certificate := certificate.sealed())
        if certificate.verdict == "certified":
            try:
                export = write_export(model, folder.path / EXPORTS[not _has_onnx()])
            except InputError as error:
                steps.append(f"It was not exported. {error if _has_onnx() else _NO_ONNX}")
            log, sheets = self.reading["log"], folder.sheets(self._audits()[-1])
            name = Path(export.path).name if export else ""
            folder.write_script(certificate, log, sheets, self.reading["columns"], name)
        return Patched(folder.path, tuple(steps), None, model, certificate, export)

    def _settings(self) -> AuditSettings:
        own = confidence_of_try(self.settings.confidence, len(self.folder.tries))
        return msgspec.structs.replace(self.settings, confidence=own)

    def _audits(self) -> list[str]:
        return [f"audit-{number}" for number, _ in enumerate(self.folder.tries, 1)]

    def _labels_left(self) -> int:
        sheets = self.folder.sheets("teach", *self._audits())
        return self.labels - len({line.row for line in raw_lines(sheets)})

    def _teaching_answers(self) -> str:
        lines = raw_lines(self.folder.sheets("teach"))
        return short_digest(sorted(str((a.row, a.correct, a.label)) for a in lines), 16)


def _has_failed(certificate: Audit) -> bool:
    """Whether a better patch is a shorter way to a pass than more of this audit."""
    if (ahead := certificate.outlook) is None:
        return certificate.verdict == "refuted"
    if not certificate.unlabelled:
        return certificate.observed.fixed < certificate.observed.counted
    spare = (ahead.fewest or 0) + _TAUGHT_AGAIN + _AUDITED
    return certificate.labels >= _AUDITED and (ahead.labels_needed or sys.maxsize) > spare


def _digest(rows: Rows, workers: Workers) -> str:
    """The same however the rows are stored, and wherever."""
    values = rows.text_digest or map_blocks(rows, lambda *_: None, workers)[1]
    groups = rows.groups is not None and digest_groups(rows.groups)
    return short_digest([values, rows.labels and digest_labels(rows.labels), groups], 16)


def _has_onnx() -> bool:
    return all(map(find_spec, ("onnx", "onnxruntime")))


def screen(result: Patched) -> Iterator[Part]:
    yield ""
    if result.certificate is None:
        yield titled(" WAITING ", " ".join(result.next_steps), "", "reverse yellow")
        return
    page = page_of(result.certificate)  # its tables hold rows that the user has just answered
    yield from terminal.screen(replace(page, next_steps=result.next_steps, tables=[]))
    yield from ("", titled("Folder", f"{result.folder}: {', '.join([MODEL, *CERTIFICATES])}"))
    if export := result.export:
        yield titled("Export", f"{export.path}. {export.privacy}")
    if result.verdict == "certified":
        yield titled("In CI", shlex.join(["sh", str(result.folder / SCRIPT)]))
