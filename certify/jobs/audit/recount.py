"""An audit's certificate against its own outcomes, and against its log and sheets."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from certify.base import limits
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.sheet_answers import as_sheets, raw_lines
from certify.gate.audit import Traffic, judge_audit
from certify.jobs.audit.answers import from_label_column, from_sheets
from certify.jobs.audit.assemble import certify_answers
from certify.jobs.audit.outlook import looks
from certify.jobs.audit.queue import COUNTED_ROWS, open_queue
from certify.jobs.verify.differences import Difference, differences
from certify.jobs.verify.recount import Findings
from certify.models.model import Model
from certify.record.audit import Audit

_TOLERANCE = 1e-9  # each bound starts from a proposal in floats, which depends on the machine


def recomputed(stated: Audit) -> list[Difference]:
    """Where the bounds, the counts and the verdict do not follow from the outcomes."""
    traffic = Traffic.of(stated.observed)
    expected = msgspec.to_builtins(judge_audit(traffic, stated.outcomes, stated.settings))
    expected["looks"] = list(
        msgspec.to_builtins(looks(traffic, stated.outcomes, stated.confidence))
    )
    claims = {key: stated.to_dict()[key] for key in expected}
    return list(differences(claims, expected, "its outcomes give", _TOLERANCE))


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
    if log is None:
        findings.unchecked.append("The counts: give --log and --answers.")
        return
    roles = stated.log.columns
    named = {role: getattr(roles, role) for role in ("prediction", "label", "group")}
    named = {role: name for role, name in named.items() if name is not None}
    queue = open_queue(
        models,
        log,
        replace(columns, **named, ids=(*roles.ids, *columns.ids)),
        workers,
        candidate=roles.candidate,
        texts=roles.texts,
        show=roles.shown or roles.ids,
    )
    if queue.digest != stated.log.digest:
        problem = "is not that of the log given, so its rows or its changed rows differ"
        findings.differences.append(Difference(field="log.digest", problem=problem))
        return
    findings.checked.append("The log's digest, and its changed rows, found afresh.")
    given = from_label_column(queue) if roles.label else from_sheets(queue, raw_lines(answers))
    again = certify_answers(given, stated.settings).to_dict()
    again["log"]["files"] = document["log"]["files"]
    if stated.labels and not (roles.label or as_sheets(answers)):
        findings.unchecked.append("The outcomes: give the sheets as --answers.")
        again["observed"] = document["observed"] | queue.traffic._asdict()
        document["observed"] |= Traffic.of(stated.observed)._asdict()
        keys = ["observed", "log", "patches"]
    else:
        findings.checked.append("The outcome of each counted row, from its answer.")
        prose = [] if again["versions"] == stated.versions else ["warnings", "next_steps"]
        keys = [key for key in again if key not in ("versions", "checksum", *prose)]
    said, found = ({key: each[key] for key in keys} for each in (document, again))
    findings.differences += differences(said, found, "the files give", _TOLERANCE)


def impossible(stated: Audit) -> Iterator[Difference]:
    """No audit gives such numbers, and there is no bound to compute from them."""
    seen, log, outcomes = stated.observed, stated.log, stated.outcomes
    seen_unchanged = seen.seen_rows - seen.seen_changed
    possible = {
        "confidence": 0.5 <= stated.confidence <= 1 - 1e-12,
        "net_gain.required": -1 < stated.net_gain.required < 1,
        "precision.required": 0 <= stated.precision.required < 1,
        "retention.required": 0 <= stated.retention.required < 1,
        "outcomes": set(outcomes.lower()) <= set("fbnwsud")
        and outcomes.isascii()
        and len(outcomes) <= min(seen.changed, COUNTED_ROWS),
        "observed": 0 < seen.rows <= limits.SAMPLE_ROWS
        and sum(map(str.isupper, outcomes)) <= seen.seen_changed <= seen.changed
        and 0 <= seen_unchanged <= seen.rows - seen.changed,
        "log.rows": log.rows == seen.rows + sum(log.left_out.values()),
        "labels": 0 <= stated.labels <= len(outcomes) - outcomes.lower().count("s"),
    }
    for field, holds in possible.items():
        if not holds:
            yield Difference(field=field, problem="is out of range, or at odds with the counts")
