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
from certify.gate.audit import LETTERS, Traffic, judge_audit
from certify.gate.verdict import TRY_SHARES, confidence_of_try
from certify.jobs.audit.answers import from_label_column, from_sheets
from certify.jobs.audit.assemble import certify_answers, groups_within, looks
from certify.jobs.audit.queue import COUNTED_ROWS, open_queue, within
from certify.jobs.verify.differences import Difference, Findings, as_json, differences
from certify.models.model import Model
from certify.record.parts import FORMAT
from certify.report.certificate import Audit

_TOLERANCE = 1e-9  # each bound starts from a proposal in floats, which depends on the machine


def judged_again(stated: Audit) -> dict[str, Any]:
    """The fields that follow from its own outcomes."""
    traffic = _traffic(stated)
    judged = msgspec.structs.asdict(judge_audit(traffic, stated.outcomes, stated.settings))
    return judged | {"looks": looks(traffic, stated.outcomes, stated.confidence)}


def _traffic(stated: Audit) -> Traffic:
    seen, doubts = stated.observed, tuple(each for each in stated.doubts if each != "repeats")
    counts = seen.rows, seen.changed, seen.seen_rows, seen.seen_changed
    return Traffic(*counts, stated.groups, stated.repeats, doubts)


def recount(
    findings: Findings,
    stated: Audit,
    models: Sequence[Model],
    log: Any,
    answers: Any,
    columns: Columns,
    workers: Workers,
) -> None:
    """Add to `findings` what the models, the log and the sheets show, as far as they are given."""
    document, digests = stated.to_dict(), [patch.digest for patch in stated.patches]
    if digests and not models:
        findings.unchecked.append("The model and the counts: give MODEL, --log and --answers.")
        return
    if digests != [model.digest for model in models]:
        problem = "are not the models given: their digests, number or order differ"
        findings.differences.append(Difference(field="patches", problem=problem))
        return
    if models:
        findings.checked.append("The digest of each model.")
    if stated.format < FORMAT:
        return
    if log is None:
        findings.unchecked.append("The counts: give --log and --answers.")
        return
    roles = stated.log.columns
    named = {role: getattr(roles, role) for role in ("prediction", "label", "group")}
    named = {role: name for role, name in named.items() if name and role not in roles.found}
    named |= {"classes": roles.classes, "independent": roles.independent, "texts": ()}
    tie = TIE.fullmatch(stated.log.first_tie)
    queue = open_queue(
        models,
        log,
        replace(columns, **named, ids=(*roles.ids, *columns.ids)),
        workers,
        candidate=roles.candidate,
        texts=() if "texts" in roles.found else roles.texts,
        show=roles.shown or roles.ids,
        tie=(int(tie[1]), tie[2], tie[3]) if tie else None,
    )
    queue = queue.of_one_encoder() if stated.log.same_encoder else queue
    if queue.digest != stated.log.digest:
        problem = "is not that of the log given, so its rows or its changed rows differ"
        findings.differences.append(Difference(field="log.digest", problem=problem))
        return
    findings.checked.append("The log's digest, and its changed rows, found afresh.")
    given = from_label_column(queue) if roles.label else from_sheets(queue, raw_lines(answers))
    again = certify_answers(given, stated.settings).to_dict()
    again["log"]["files"] = document["log"]["files"]
    again |= {key: document[key] for key in ("tries", "next_steps") if stated.tries}  # of `patch`
    if stated.labels and not (roles.label or as_sheets(answers)):
        findings.unchecked.append("The outcomes: give the sheets as --answers.")
        for each, traffic in ((again, queue.traffic), (document, _traffic(stated))):
            groups = traffic.groups and groups_within(traffic.groups, len(stated.outcomes))
            each["observed"], each["groups"] = traffic.counts, as_json(groups)
            each["repeats"] = list(within(traffic.repeats, len(stated.outcomes)))
            each["doubts"] = list(traffic.doubts)
        keys = ["observed", "groups", "repeats", "doubts", "log", "patches"]
    else:
        findings.checked.append("The outcome of each counted row, from its answer.")
        prose = [] if again["versions"] == stated.versions else ["warnings", "next_steps"]
        keys = [key for key in again | document if key not in ("versions", "checksum", *prose)]
    said, found = ({key: each.get(key) for key in keys} for each in (document, again))
    findings.differences += differences(said, found, "the files give", _TOLERANCE)


def impossible(stated: Audit) -> Iterator[Difference]:
    """No audit gives such numbers, and there is no bound to compute from them."""
    seen, log, outcomes = stated.observed, stated.log, stated.outcomes
    seen_unchanged, groups = seen.seen_rows - seen.seen_changed, stated.groups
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
        "outcomes": set(outcomes.lower()) <= set(LETTERS)
        and outcomes.isascii()
        and len(outcomes) <= min(seen.changed, COUNTED_ROWS),
        "observed": 0 < seen.rows <= limits.SAMPLE_ROWS
        and sum(map(str.isupper, outcomes)) <= seen.seen_changed <= seen.changed
        and 0 <= seen_unchanged <= seen.rows - seen.changed,
        "log.rows": log.rows == seen.rows + sum(log.left_out.values()),
        "labels": 0 <= stated.labels <= len(outcomes) - outcomes.lower().count("s"),
        "repeats": all(0 <= at < len(outcomes) for at in stated.repeats),
        "groups": groups is None
        or (
            0 <= groups.weight <= groups.touched <= min(groups.count, seen.changed)
            and 0 < groups.count <= seen.rows
            and len(groups.by_group) <= groups.touched
            and all(
                len(set(order)) == len(order) and all(0 <= at < len(outcomes) for at in order)
                for order in (groups.by_row, groups.by_group)
            )
        ),
    }
    for field, holds in possible.items():
        if not holds:
            yield Difference(field=field, problem="is out of range, or at odds with the counts")
