"""An audit's certificate against its own outcomes, and against its log and sheets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from certify.base import limits
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.sheet import TIE
from certify.files.sheet_answers import as_sheets, raw_lines
from certify.gate.audit import LETTERS, Part, Traffic, judge_audit
from certify.gate.verdict import TRY_SHARES, confidence_of_try
from certify.jobs.audit.answers import from_label_column, from_sheets
from certify.jobs.audit.assemble import agreement, as_far_as, certify_answers, looks
from certify.jobs.audit.changes import Change
from certify.jobs.audit.lineup import COUNTED_ROWS, GUESSES
from certify.jobs.audit.queue import open_queue
from certify.jobs.verify.differences import Difference, Findings, as_json, differences
from certify.models.model import Model
from certify.models.stack import load_stack
from certify.record.audit import AuditCounts
from certify.record.parts import FORMAT
from certify.report.certificate import Audit

_TOLERANCE = 1e-9  # each bound starts from a proposal in floats, which depends on the machine


def judged_again(stated: Audit) -> dict[str, Any]:
    """The fields that follow from its own outcomes."""
    traffic, outcomes = _traffic(stated), stated.outcomes
    judged = msgspec.structs.asdict(judge_audit(traffic, outcomes, stated.settings, _parts(stated)))
    judge = agreement(traffic, outcomes)
    return judged | {"looks": looks(traffic, outcomes, stated.confidence), "judge": judge}


def _traffic(stated: Audit) -> Traffic:
    seen, doubts = stated.observed, tuple(each for each in stated.doubts if each != "repeats")
    counts = seen.rows, seen.changed, seen.seen_rows, seen.seen_changed
    return Traffic(*counts, stated.groups, stated.repeats, doubts, stated.guesses)


def _parts(stated: Audit) -> list[Part]:
    whole, keys = _traffic(stated), ("changed", "seen_changed", "groups", "repeats", "guesses")
    return [
        Part(
            each.name,
            each.required,
            whole._replace(doubts=(), **{key: getattr(each, key) for key in keys}),
            each.outcomes,
        )
        for each in stated.classes
    ]


def recount(
    findings: Findings,
    stated: Audit,
    models: Sequence[Model],
    log: Any,
    answers: Any,
    baseline: Any,
    judge: str | None,
    columns: Columns,
    workers: Workers,
) -> None:
    """Add to `findings` what the models, the log and the sheets show, as far as they are given."""
    document, roles = stated.to_dict(), stated.log.columns
    change = Change(models, [] if baseline is None else load_stack(baseline), roles.candidate)
    if judge is not None and judge.casefold() != (roles.judge or "").casefold():
        problem = "is not the --judge-column given"
        findings.differences.append(Difference(field="log.columns.judge", problem=problem))
    if (stated.patches or stated.baseline) and not change.patches:
        flags = "MODEL, " * bool(stated.patches) + "--baseline, " * bool(stated.baseline)
        findings.unchecked.append(f"The model and the counts: give {flags}--log and --answers.")
        return
    for field, stack in (("patches", change.models), ("baseline", change.baseline)):
        digests = [patch.digest for patch in getattr(stated, field)]
        if digests and not stack and log is None:
            findings.unchecked.append(f"The digests under `{field}`: give those models too.")
        elif digests != [model.digest for model in stack]:
            problem = "are not the models given: their digests, number or order differ"
            findings.differences.append(Difference(field=field, problem=problem))
            return
    if change.patches:
        findings.checked.append("The digest of each model.")
    if stated.format < FORMAT:
        return
    if log is None:
        findings.unchecked.append("The counts: give --log and --answers.")
        return
    named = {role: getattr(roles, role) for role in ("prediction", "label", "group")}
    named = {role: name for role, name in named.items() if name and role not in roles.found}
    named |= {"classes": roles.classes, "independent": roles.independent}
    named["texts"] = () if "texts" in roles.found else roles.texts
    tie = TIE.fullmatch(stated.log.first_tie)
    queue = open_queue(
        change,
        log,
        replace(columns, **named, ids=(*roles.ids, *columns.ids)),
        workers,
        judge=roles.judge,
        each_class=stated.each_class is not None,
        show=roles.shown or roles.ids,
        tie=(int(tie[1]), tie[2], tie[3]) if tie else None,
    )
    queue = queue.of_one_encoder() if stated.log.same_encoder else queue
    if queue.digest != stated.log.digest or (tie and tie[3] != str(queue.mark)):
        problem = "is not that of the log given, so its rows, its changed rows or its judge differ"
        findings.differences.append(Difference(field="log.digest", problem=problem))
        return
    findings.checked.append("The log's digest, and its changed rows, found afresh.")
    given = from_label_column(queue) if roles.label else from_sheets(queue, raw_lines(answers))
    again = certify_answers(given, stated.settings).to_dict()
    again["log"]["files"] = document["log"]["files"]
    again |= {key: document[key] for key in ("tries", "next_steps") if stated.tries}  # of `patch`
    if stated.labels and not (roles.label or as_sheets(answers)):
        findings.unchecked.append("The outcomes: give the sheets as --answers.")
        own = {part.name: part.outcomes for part in _parts(stated)}
        sides = (
            (again, queue.traffic, [a for a, _ in queue.parts]),
            (document, _traffic(stated), _parts(stated)),
        )
        for each, traffic, parts in sides:
            each |= _unlabelled(traffic, stated.outcomes)
            each["classes"] = [
                {"name": name, "required": required} | _unlabelled(rows, own.get(name, ""))
                for name, required, rows, _ in parts
            ]
        keys = [*_unlabelled(queue.traffic, ""), "classes", "log", "patches", "baseline"]
    else:
        findings.checked.append("The outcome of each counted row, from its answer.")
        prose = [] if again["versions"] == stated.versions else ["warnings", "next_steps"]
        keys = [key for key in again | document if key not in ("versions", "checksum", *prose)]
    said, found = ({key: each.get(key) for key in keys} for each in (document, again))
    findings.differences += differences(said, found, "the files give", _TOLERANCE)


def _unlabelled(traffic: Traffic, outcomes: str) -> dict[str, Any]:
    known = as_far_as(traffic, outcomes)
    fields = {
        key: as_json(getattr(known, key)) for key in ("groups", "repeats", "doubts", "guesses")
    }
    return fields | {"observed": as_json(AuditCounts.of(traffic[:4], ""))}


def impossible(stated: Audit) -> Iterator[Difference]:
    """No audit gives such numbers, and there is no bound to compute from them."""
    seen, log, recall = stated.observed, stated.log, stated.recall
    possible = {
        "confidence": 0.5 <= stated.confidence <= 1 - 1e-12,
        "tries": (tries := stated.tries) is None
        or (
            1 <= tries.number <= len(TRY_SHARES)
            and 0.5 <= tries.confidence < 1
            and stated.confidence == confidence_of_try(tries.confidence, tries.number)
        ),
        "net_gain.required": -1 < stated.net_gain.required < 1,
        "precision.required": 0 <= stated.precision.required < 1,
        "retention.required": 0 <= stated.retention.required < 1,
        **_possible(_traffic(stated), stated.outcomes),
        "log.rows": log.rows == seen.rows + sum(log.left_out.values()),
        "labels": 0 <= stated.labels <= min(seen.changed, COUNTED_ROWS),
        "classes": not stated.classes
        or (
            sum(each.changed for each in stated.classes) == seen.changed
            and sum(len(each.outcomes) for each in stated.classes) <= COUNTED_ROWS
            and all(all(_possible(*part[2:]).values()) for part in _parts(stated))
        ),
        "recall": recall is None or 0 <= recall.low <= recall.estimate <= recall.high <= 1,
    }
    for field, holds in possible.items():
        if not holds:
            yield Difference(field=field, problem="is out of range, or at odds with the counts")


def _possible(traffic: Traffic, outcomes: str) -> dict[str, bool]:
    rows, changed, seen_rows, seen_changed, groups, repeats, _, guesses = traffic
    return {
        "outcomes": set(outcomes.lower()) <= set(LETTERS)
        and outcomes.isascii()
        and len(outcomes) <= min(changed, COUNTED_ROWS),
        "observed": 0 < rows <= limits.SAMPLE_ROWS
        and sum(map(str.isupper, outcomes)) <= seen_changed <= changed
        and 0 <= seen_rows - seen_changed <= rows - changed,
        "repeats": all(0 <= at < len(outcomes) for at in repeats),
        "groups": groups is None
        or (
            0 <= groups.weight <= groups.touched <= min(groups.count, changed)
            and 0 < groups.count <= rows
            and len(groups.by_group) <= groups.touched
            and all(
                len(set(order)) == len(order) and all(0 <= at < len(outcomes) for at in order)
                for order in (groups.by_row, groups.by_group)
            )
        ),
        "guesses": guesses is None
        or (
            {*guesses.drawn, *guesses.by_row, *guesses.by_group} <= {*GUESSES}
            and len(guesses.drawn) == len(outcomes)
            and sum(guesses.by_row.values()) == changed >= guesses.repeated >= 0
            and sum(guesses.by_group.values()) == (groups.touched if groups else 0)
        ),
    }
