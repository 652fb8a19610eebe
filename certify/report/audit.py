"""An audit's page."""

from collections.abc import Iterator, Sequence

from certify.base.text import percent_down, percent_up
from certify.gate.audit import JUDGE_PAYS
from certify.record.audit import BARE_NO, AuditedPatch, AuditRecord, WrongRow
from certify.record.parts import Claim
from certify.report.page import (
    MARKS,
    UNDECIDED,
    Page,
    Section,
    TextTable,
    as_percent,
    change_name,
    claim_section,
    headline,
    listed,
    so_many,
)
from certify.report.plots import audit_plots
from certify.report.summary import broken_at_most, net_effect

_SAYS = {  # for each claim; {} stands for its bounds
    "net_gain": "{} of {rows}",
    "precision": "{} of {changed} end up right",
    "retention": "fixes or leaves alone {} of {rows}",
    "typical_group": "{} of the changed rows of one {group}, fixed less broken",
    "each_class": "the added class that gains least gains {} of {rows}",
}
_LEFT_OUT = {
    "taught_the_model": "taught the model or placed θ",
    "group_made_the_model": "are from groups that made the model",
    "same_group": "share a group with the row that was drawn, so that groups have equal weight",
    "added_after_the_sheet": "were added after the sheets were drawn",
}
_TERMS = {
    "changed row": "A row of the log whose answer the change alters. Only these need labels.",
    "fixed, broken, neither": "The new answer is right; the old one was right; both are wrong. "
    "A wrong new answer is listed as broken unless the old one is known to be wrong too.",
    "net gain": "The rise in accuracy on all traffic: the share fixed, less the share broken.",
    "this log": "The net gain on the log's own rows. It holds even if they are not independent.",
    "typical group": "Fixed less broken, on a random changed row of a group that has one.",
    "precision": "The share of changed rows that end up right.",
    "retention": "The share of traffic that is fixed or left alone.",
    "bounds": "Each end of a range holds with the stated confidence, however often the audit was "
    "run while labels came in.",
    "≈": "An estimate. Nothing guarantees it, and it has no say in the verdict.",
    "class": "The changed rows that are given that class. Each is judged on its own.",
    "undecided": UNDECIDED,
}


def audit_page(audit: AuditRecord) -> Page:
    return Page(
        verdict=audit.verdict,
        kind="Audit of a change",
        title=_title(audit),
        summary=_sentences(audit),
        headline=_headline(audit),
        sections=[
            *(_section(audit, claim) for claim in audit.claims),
            *_own_log(audit),
            _labels(audit),
            *_judge(audit),
            *_recall(audit),
        ],
        description=list(_description(audit)),
        warnings=audit.warnings,
        next_steps=audit.next_steps,
        tables=list(_tables(audit)),
        plots=audit_plots(audit),
        terms=_TERMS,
        digests=[
            *((f"patch {at}", patch.digest) for at, patch in enumerate(audit.patches, 1)),
            *((f"baseline {at}", patch.digest) for at, patch in enumerate(audit.baseline, 1)),
            ("log", audit.log.digest),
            *audit.versions.items(),
            ("checksum", audit.checksum),
        ],
    )


def _title(audit: AuditRecord) -> str:
    columns = audit.log.columns
    if audit.patches and not (audit.baseline or columns.candidate):
        return _stack(audit.patches)
    old = _system(columns.prediction, audit.baseline)
    return f"{old} → {_system(columns.candidate or columns.prediction, audit.patches)}"


def _system(column: str | None, patches: Sequence[AuditedPatch]) -> str:
    return (column or "the classifier") + (f" with {_stack(patches)}" if patches else "")


def _stack(patches: Sequence[AuditedPatch]) -> str:
    return listed(
        [change_name(patch.when_predicted, a) for patch in patches for a in patch.classes]
    )


def _sentences(audit: AuditRecord) -> list[str]:
    gain, seen = audit.net_gain, audit.observed
    which = "messages in this log" if audit.groups else "messages"
    if "same_group" in audit.log.left_out:
        which += f", each from a random {audit.log.columns.group}"
    same = ", equal messages have the same class," if audit.labels < seen.counted else ""
    future = "groups are like those in" if audit.groups else "traffic is like"
    return [
        f"Of every 10,000 {which}, this change {net_effect(gain.lower, gain.upper)}, and "
        f"breaks at most {broken_at_most(audit.retention.lower)} in all.",
        f"This rests on {so_many(audit.labels, 'label')} for the "
        f"{so_many(seen.changed, 'message')} that it changed among {seen.rows:,} in a log.",
        f"Each figure holds with {as_percent(audit.confidence)} confidence if the labels are right"
        f"{same} and future {future} that log.",
    ]


def _headline(audit: AuditRecord) -> str:
    passed = "The change helps, and each" if audit.net_gain.lower > 0 else "Each"
    said = headline(
        audit, audit.error_rates.get(audit.verdict), passed + " requirement is met at {}."
    )
    worst_first = sorted(audit.classes, key=lambda each: each.fixed - each.broken)
    if harmful := [repr(each.name) for each in worst_first if each.broken > each.fixed]:
        said += f" Of the rows changed to {listed(harmful)}, more broke than were fixed."
    gains = audit.log_gain and audit.log_gain.lower > max(0, audit.net_gain.required)
    if gains and not audit.groups and audit.verdict == "undecided" == audit.net_gain.verdict:
        return f"The change helps on this log, but a pass is about traffic to come. {said}"
    return said


def _section(audit: AuditRecord, claim: Claim) -> Section:
    own = "this log's " * bool(audit.groups)
    of = {"rows": f"{own}rows" if own else "traffic", "changed": f"{own}changed rows"}
    says, notes = _SAYS[claim.name].format("{}", **of, group=audit.log.columns.group), []
    if claim.name == "net_gain" and audit.log_gain and audit.observed.counted:
        says += f" ({_about(audit.log_gain.estimate)})"
    if claim.name == "each_class":
        short = (each for each in audit.classes if each.required and each.verdict != "certified")
        notes = [f"{each.name}: {MARKS[each.verdict]}" for each in short]
    return claim_section(claim, says, *notes)


def _about(gain: float | None) -> str:
    return "" if gain is None else f"≈ {float(f'{100 * gain:.2g}'):g}%"


def _own_log(audit: AuditRecord) -> Iterator[Section]:
    """With groups, the net gain is this figure already."""
    if (gain := audit.log_gain) and not audit.groups:
        text = f"net gain {percent_down(gain.lower)} to {percent_up(gain.upper)} of its rows"
        yield Section("This log", f"{text}, even if they are not independent")


def _labels(audit: AuditRecord) -> Section:
    seen, bare = audit.observed, audit.outcomes.lower().count(BARE_NO)
    changed = f"the {seen.changed:,} changed rows among {seen.rows:,}"
    if not seen.counted:
        return Section("Labels", f"none yet, for {changed}")
    parts = [f"{seen.fixed:,} fixed", f"{seen.broken:,} broken"]
    parts[1] += f" ({bare:,} of them perhaps wrong before too)" if bare else ""
    parts += [f"{seen.neither:,} wrong before and after"] * bool(seen.neither)
    parts += [f"{seen.skipped:,} skipped"] * bool(seen.skipped)
    covered = f", which cover {seen.counted:,}" if seen.counted != audit.labels else ""
    if audit.labels > seen.counted - seen.skipped:  # some are out of turn
        covered = f", which cover the first {seen.counted:,}"
    return Section("Labels", f"{audit.labels:,}{covered} of {changed}: {', '.join(parts)}")


def _judge(audit: AuditRecord) -> Iterator[Section]:
    if not (judge := audit.judge):
        return
    said = "has no label to be compared with yet"
    if judge.agreement is not None:
        said = f"agrees with {judge.agreed:,} of {judge.compared:,} labels ({judge.agreement:.0%})"
    units = "groups that it touches" if audit.groups else "changed rows"
    few = (
        f"It speeds up only the claims on this log: the verdict takes {JUDGE_PAYS} {units} or more."
    )
    summary = f"{audit.log.columns.judge!r} {said}; no bound trusts it"
    yield Section("Judge", summary, notes=[few] * (not judge.saves_labels))


def _recall(audit: AuditRecord) -> Iterator[Section]:
    if not (recall := audit.recall):
        return
    found, notes = f"{recall.missed:,} missed among {recall.labels:,} labelled rows", []
    if recall.basis == "estimated":
        share = f"≈ {recall.estimate:.0%} (likely {recall.low:.0%} to {recall.high:.0%})"
        notes = ["This is an estimate. A part of the class that scores far too low may go unseen."]
    else:
        share = f"{percent_down(recall.low)} to {percent_up(recall.high)}"
        found += " of this log, and about it alone" * (recall.basis == "log")
    yield Section(
        "Log recall", f"catches {share} of {listed(recall.classes)}: {found}", notes=notes
    )


def _description(audit: AuditRecord) -> Iterator[str]:
    log = audit.log
    roles = {"current answers": log.columns.prediction, "proposed ones": log.columns.candidate}
    roles |= {"labels": log.columns.label, "messages": ", ".join(log.columns.texts)}
    read = "".join(f"; {role} in {name!r}" for role, name in roles.items() if name)
    yield f"Change: {_title(audit)}. Log: {listed(log.files or ['in memory'])}{read}."
    if groups := audit.groups:
        yield (
            f"Rows come in groups by {log.columns.group!r}, and the change touches "
            f"{groups.touched:,} of {groups.count:,}. It must help both this log's rows and a "
            "typical group; no figure bounds the rows of groups to come."
        )
    if found := [getattr(log.columns, role) for role in log.columns.found if role != "texts"]:
        yield f"Used without being named: {listed([repr(name) for name in found])}."
    if log.columns.independent:
        yield "Each row is taken for a draw of its own, as --independent-rows states."
    if log.encoder:
        yield f"The encoder is {log.encoder}."
    if log.same_encoder:
        yield "One encoder made the log and the examples, as --same-encoder states."
    if tries := audit.tries:
        yield (
            f"This is try {tries.number} of `certify patch`. Each try has a fixed share of the "
            f"error rate, so that a pass on any of them holds at {as_percent(tries.confidence)}."
        )
    for reason, count in log.left_out.items():
        yield f"Left out: {count:,} rows that {_LEFT_OUT.get(reason, reason)}."


def _tables(audit: AuditRecord) -> Iterator[TextTable]:
    if len(audit.classes) > 1:
        lines = [
            (
                each.name,
                *(f"{count:,}" for count in (each.changed, each.fixed, each.broken)),
                _about(each.estimate),
                f"{percent_down(each.lower)} to {percent_up(each.upper)}",
                each.verdict + " (required)" * each.required,
            )
            for each in sorted(audit.classes, key=lambda a: (a.fixed >= a.broken, -a.changed))
        ]
        header = ("Changed to", "rows", "fixed", "broken", "gain", "its bounds", "on its own")
        yield TextTable(header, lines)
    yield from _rows("Rows that broke", audit.broken_rows, audit.observed.broken)
    yield from _rows("Some that were fixed", audit.fixed_rows, 0)
    if audit.recall:
        yield from _rows("Rows that it missed", audit.recall.missed_rows, audit.recall.missed)


def _rows(title: str, rows: Sequence[WrongRow], total: int) -> Iterator[TextTable]:
    if not rows:
        return
    names = list(rows[0].cells)
    known = ["current"] * any(row.current for row in rows)
    told = ["label"] * any(row.label != row.proposed for row in rows)
    lines = [
        (
            f"row {row.row}" + f" ×{row.copies}" * (row.copies > 1),
            *(row.cells.get(name, "") for name in names),
            *(row.current or "" for _ in known),
            row.proposed,
            *(row.label or "not given" for _ in told),
        )
        for row in rows
    ]
    hidden = total - sum(row.copies for row in rows)
    notes = (f"And {hidden:,} more, which are on the sheets.",) if hidden > 0 else ()
    yield TextTable((title, *names, *known, "proposed", *told), lines, notes)
