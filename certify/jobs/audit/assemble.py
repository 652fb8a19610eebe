"""An audit's certificate from its answers, with its bounds so far and the labels still needed."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle

import flint
import numpy as np
from msgspec.structs import asdict, replace

from certify import __version__
from certify.base.errors import error_budget
from certify.gate.audit import (
    Part,
    Traffic,
    audit_verdict,
    gain_bounds,
    judge_audit,
    judged_draws,
)
from certify.jobs.audit import advice
from certify.jobs.audit.answers import Answers
from certify.jobs.audit.changes import Change
from certify.jobs.audit.lineup import COUNTED_ROWS, within
from certify.jobs.audit.queue import shown_row
from certify.jobs.audit.recall import recall_of
from certify.models.model import Model
from certify.record.audit import (
    BARE_NO,
    BROKEN,
    DOUBTED,
    FIXED,
    SKIPPED,
    UNSETTLED,
    AuditedPatch,
    AuditSettings,
    JudgeAgreement,
    LabelsNeeded,
    LogColumns,
    LogSummary,
    Look,
    WrongRow,
)
from certify.record.parts import FORMAT
from certify.report.certificate import Audit

_BROKEN_SHOWN, _FIXED_SHOWN = 50, 5
_LOOKS = 40


def certify_answers(answers: Answers, settings: AuditSettings) -> Audit:
    queue, outcomes, labels = answers.queue, answers.outcomes(), len(answers.given)
    log, change, parts, stated = queue.log, queue.change, answers.parts(), queue.columns
    counted = [part._replace(traffic=as_far_as(part.traffic, part.outcomes)) for part in parts]
    judged, traffic = judge_audit(queue.traffic, outcomes, settings, counted), queue.traffic
    roles = log.columns if answers.by_row else log.columns._replace(label=None)
    ahead, recall = None, recall_of(answers, settings.confidence)
    if judged.verdict == "undecided" and not judged.held_back:
        ahead = outlook(traffic, outcomes, min(labels, len(outcomes)), settings, parts)
    traffic = as_far_as(traffic, outcomes)
    certificate = Audit(
        **asdict(judged),
        format=FORMAT,
        kind="audit",
        outcomes=outcomes,
        repeats=traffic.repeats,
        groups=traffic.groups,
        guesses=traffic.guesses,
        judge=agreement(traffic, outcomes),
        recall=recall,
        labels=labels,
        unlabelled=sum(map(len, answers.unanswered())),
        outlook=ahead,
        patches=_described(change, change.models),
        baseline=_described(change, change.baseline),
        log=LogSummary(
            files=tuple(each.name for each in log.cells.read if each.format and each.name),
            rows=log.cells.count,
            left_out=queue.left_out,
            order=queue.order.name,
            columns=LogColumns(
                **roles._asdict(), classes=stated.classes, independent=stated.independent
            ),
            digest=queue.digest,
            encoder=next((str(model.encoder) for model in change.patches if model.encoder), ""),
            same_encoder=queue.same_encoder,
            first_tie=queue.line(queue.questions[0])["tie"] if queue.questions else "",
        ),
        looks=looks(queue.traffic, outcomes, settings.confidence),
        broken_rows=_shown_rows(answers, BROKEN + BARE_NO, _BROKEN_SHOWN),
        fixed_rows=_shown_rows(answers, FIXED, _FIXED_SHOWN),
        next_steps=tuple(advice.next_steps(judged, answers, ahead)),
        warnings=(*advice.queue_warnings(queue), *advice.answer_warnings(answers, judged, recall)),
        versions={
            "certify": __version__,
            "numpy": np.__version__,
            "python-flint": flint.__version__,
        },
    )
    return certificate.sealed()


def as_far_as(traffic: Traffic, outcomes: str) -> Traffic:
    """Without what it knows of the rows that come after these, which a certificate omits."""
    end, groups, guesses = len(outcomes), traffic.groups, traffic.guesses
    if groups:
        by_row, by_group = within(groups.by_row, end), within(groups.by_group, end)
        groups = replace(groups, by_row=by_row, by_group=by_group)
    guesses = guesses and replace(guesses, drawn=guesses.drawn[:end])
    return traffic._replace(repeats=within(traffic.repeats, end), groups=groups, guesses=guesses)


def agreement(traffic: Traffic, outcomes: str) -> JudgeAgreement | None:
    """A bare "no" agrees with any guess but the proposed answer."""
    if traffic.guesses is None:
        return None
    pairs = zip(outcomes.lower().replace(DOUBTED, FIXED), traffic.guesses.drawn, strict=False)
    same = [
        guess != FIXED if outcome == BARE_NO else guess == outcome
        for outcome, guess in pairs
        if not {outcome, guess} & {SKIPPED, UNSETTLED}
    ]
    size = traffic.groups.touched if traffic.groups else traffic.changed
    return JudgeAgreement(
        compared=len(same),
        agreed=sum(same),
        agreement=sum(same) / len(same) if same else None,
        saves_labels=judged_draws(traffic, size) > 0,
    )


def _described(change: Change, models: Sequence[Model]) -> tuple[AuditedPatch, ...]:
    return tuple(
        AuditedPatch(classes=names, when_predicted=model.when_predicted, digest=model.digest)
        for model, names in zip(models, change.names(models), strict=True)
    )


def _shown_rows(answers: Answers, kinds: str, most: int) -> tuple[WrongRow, ...]:
    chosen = [question for question, letter in answers.counted() if letter.lower() in kinds]
    first, rows = {question.topic: question for question in reversed(chosen)}, []
    for topic, copies in Counter(each.topic for each in chosen).most_common(most):
        (entry, current, proposed, *_), line = first[topic], answers.of(first[topic])
        label = (proposed if line.correct else line.label) if line else None
        rows.append(shown_row(entry, current, proposed, label, copies))
    return tuple(rows)


def looks(traffic: Traffic, outcomes: str, confidence: float) -> tuple[Look, ...]:
    """After every outcome, or at evenly spaced ones where there are many."""
    count = _LOOKS // 4 if traffic.guesses else _LOOKS  # bounds with a judge take far longer
    ends = np.unique(np.arange(count + 1) * len(outcomes) // count).tolist()
    bounds = (gain_bounds(traffic, outcomes[:end], error_budget(confidence)) for end in ends)
    return tuple(
        Look(counted=end, lower=lower, upper=upper)
        for end, (lower, upper) in zip(ends, bounds, strict=True)
    )


def outlook(
    traffic: Traffic,
    outcomes: str,
    labels: int,
    settings: AuditSettings,
    parts: Sequence[Part] = (),
) -> LabelsNeeded:
    """Repeated texts are taken to save labels at the rate at which they have so far."""
    traffic, alone = traffic._replace(doubts=()), settings.gain_alone

    def rows(hopeful: bool) -> int | None:
        whole = _rows_to_decide(traffic, outcomes, hopeful, settings)
        own = [_rows_to_decide(a.traffic, a.outcomes, hopeful, alone) for a in parts if a.required]
        return None if whole is None or None in own else max(1, whole, sum(filter(None, own)))

    fewest, likely = rows(hopeful=True), rows(hopeful=False)
    if likely is not None and labels:
        likely = max(1, math.ceil(likely * labels / len(outcomes)))
    if fewest is not None and likely is not None:
        fewest = min(fewest, likely)
    return LabelsNeeded(labels_needed=likely, fewest=fewest)


def _rows_to_decide(
    traffic: Traffic, outcomes: str, hopeful: bool, settings: AuditSettings
) -> int | None:
    """If the rows to come are all fixed, or else are like those so far that had their guess."""
    like, room = FIXED if hopeful else outcomes, COUNTED_ROWS - len(outcomes)
    guesses = traffic.guesses.drawn if traffic.guesses and not hopeful else ""
    after = defaultdict[str, str](str)
    for guess, outcome in zip(guesses, like, strict=False):
        after[guess] += outcome
    turns = {guess: cycle(after[guess] or guess.replace(SKIPPED, FIXED)) for guess in {*guesses}}
    guessed = "".join(next(turns[guess]) for guess in guesses[len(outcomes) :])
    kinds = Counter(like or FIXED).most_common()

    def decides(more: int) -> bool:
        added, more = guessed[:more], max(0, more - len(guessed))
        added += "".join(kind * round(more * count / max(1, len(like))) for kind, count in kinds)
        return audit_verdict(traffic, outcomes + added, settings) != "undecided"

    enough = next(filter(decides, (min(room, 4**power) for power in range(1, 8))), None)
    if not enough:
        return None
    steps = range(0, enough, 1 + enough // 257)  # long bets are slow, and this is an estimate
    return min(enough, steps.step * bisect_left(steps, True, key=decides))
