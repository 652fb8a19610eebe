"""An audit's certificate from its answers, with its bounds so far and the labels still needed."""

import math
from bisect import bisect_left
from collections import Counter

import flint
import numpy as np
from msgspec.structs import asdict, replace

from certify import __version__
from certify.base.errors import error_budget
from certify.files.log import shortened
from certify.gate.audit import Traffic, audit_verdict, gain_bounds, judge_audit
from certify.jobs.audit import advice
from certify.jobs.audit.answers import Answers
from certify.jobs.audit.changes import class_names
from certify.jobs.audit.queue import COUNTED_ROWS, within
from certify.record.audit import (
    BARE_NO,
    BROKEN,
    FIXED,
    AuditedPatch,
    AuditGroups,
    AuditSettings,
    LabelsNeeded,
    LogColumns,
    LogSummary,
    Look,
    WrongRow,
)
from certify.record.parts import FORMAT
from certify.report.certificate import Audit

_BROKEN_SHOWN, _CELL_SHOWN = 50, 300
_LOOKS = 40


def certify_answers(answers: Answers, settings: AuditSettings) -> Audit:
    queue, outcomes, labels = answers.queue, answers.outcomes(), len(answers.given)
    log, judged = queue.log, judge_audit(queue.traffic, outcomes, settings)
    roles = log.columns if answers.by_row else log.columns._replace(label=None)
    stated, groups, end = queue.columns, queue.traffic.groups, len(outcomes)
    ahead = None
    if judged.verdict == "undecided" and not judged.held_back:
        ahead = outlook(queue.traffic, outcomes, labels, settings)
    certificate = Audit(
        **asdict(judged),
        format=FORMAT,
        kind="audit",
        outcomes=outcomes,
        repeats=within(queue.traffic.repeats, end),
        groups=groups and groups_within(groups, end),
        labels=labels,
        unlabelled=sum(map(len, answers.unanswered())),
        outlook=ahead,
        patches=tuple(
            AuditedPatch(classes=names, when_predicted=model.when_predicted, digest=model.digest)
            for model, names in zip(queue.models, class_names(queue.models), strict=True)
        ),
        log=LogSummary(
            files=tuple(each.name for each in log.cells.read if each.format and each.name),
            rows=log.cells.count,
            left_out=queue.left_out,
            order=queue.order,
            columns=LogColumns(
                **roles._asdict(), classes=stated.classes, independent=stated.independent
            ),
            digest=queue.digest,
            encoder=next((str(model.encoder) for model in queue.models if model.encoder), ""),
            same_encoder=queue.same_encoder,
            first_tie=queue.line(queue.questions[0])["tie"] if queue.questions else "",
        ),
        looks=looks(queue.traffic, outcomes, settings.confidence),
        broken_rows=_broken_rows(answers, outcomes),
        next_steps=tuple(advice.next_steps(judged, answers, ahead)),
        warnings=(*advice.queue_warnings(queue), *advice.answer_warnings(answers, judged)),
        versions={
            "certify": __version__,
            "numpy": np.__version__,
            "python-flint": flint.__version__,
        },
    )
    return certificate.sealed()


def groups_within(groups: AuditGroups, end: int) -> AuditGroups:
    return replace(groups, by_row=within(groups.by_row, end), by_group=within(groups.by_group, end))


def _broken_rows(answers: Answers, outcomes: str) -> tuple[WrongRow, ...]:
    pairs = zip(answers.counted(), outcomes.lower(), strict=True)
    broken = [question for question, letter in pairs if letter in (BROKEN, BARE_NO)]
    first = {question.topic: question for question in reversed(broken)}
    rows = []
    for topic, copies in Counter(each.topic for each in broken).most_common(_BROKEN_SHOWN):
        question = first[topic]
        line, cells = answers.of(question), question.entry.cells
        rows.append(
            WrongRow(
                row=question.entry.row,
                cells={name: shortened(text, _CELL_SHOWN) for name, text in cells.items()},
                current=question.current,
                proposed=question.proposed,
                label=line.label if line else None,
                copies=copies,
            )
        )
    return tuple(rows)


def looks(traffic: Traffic, outcomes: str, confidence: float) -> tuple[Look, ...]:
    """After every outcome, or at evenly spaced ones where there are many."""
    ends = np.unique(np.arange(_LOOKS + 1) * len(outcomes) // _LOOKS).tolist()
    bounds = (gain_bounds(traffic, outcomes[:end], error_budget(confidence)) for end in ends)
    return tuple(
        Look(counted=end, lower=lower, upper=upper)
        for end, (lower, upper) in zip(ends, bounds, strict=True)
    )


def outlook(traffic: Traffic, outcomes: str, labels: int, settings: AuditSettings) -> LabelsNeeded:
    """Repeated texts are taken to save labels at the rate at which they have so far."""
    traffic = traffic._replace(doubts=())
    fewest = _rows_to_decide(traffic, outcomes, FIXED, settings)
    likely = _rows_to_decide(traffic, outcomes, outcomes or FIXED, settings)
    if likely is not None and labels:
        likely = max(1, math.ceil(likely * labels / len(outcomes)))
    if fewest is not None and likely is not None:
        fewest = min(fewest, likely)
    return LabelsNeeded(labels_needed=likely, fewest=fewest)


def _rows_to_decide(
    traffic: Traffic, outcomes: str, like: str, settings: AuditSettings
) -> int | None:
    kinds = Counter(like).most_common()

    def decides(more: int) -> bool:
        added = "".join(kind * round(more * count / len(like)) for kind, count in kinds)
        return audit_verdict(traffic, outcomes + added, settings) != "undecided"

    room = COUNTED_ROWS - len(outcomes)
    enough = next(filter(decides, (min(room, 4**power) for power in range(1, 8))), None)
    return enough and bisect_left(range(enough), True, 1, key=decides)
