"""An audit in plain words, for every output format. Nothing here is escaped."""

from collections.abc import Iterator

from certify.base.text import percent_down, percent_up
from certify.record.audit import BARE_NO, Audit, AuditClaim
from certify.record.certificate import Certificate
from certify.render import summary
from certify.render.report_page import Page, check_page
from certify.render.tables import TextTable
from certify.render.wording import Section, as_percent

_TITLES = {"net_gain": "Net gain", "precision": "Precision", "retention": "Retention"}
_OF = {"net_gain": "traffic", "precision": "changed rows", "retention": "traffic"}
_LEFT_OUT = {
    "taught_the_model": "taught the model or placed θ",
    "group_made_the_model": "are from groups that made the model",
    "same_group": "share a group with the row that was drawn",
}
_TERMS = {
    "changed row": "A row of the log whose answer the change alters. Only these need labels.",
    "fixed, broken, neither": "The new answer is right; the old one was right; both are wrong. "
    "A wrong new answer is listed as broken unless the old one is known to be wrong too.",
    "net gain": "The rise in accuracy on all traffic: the share fixed, less the share broken.",
    "precision": "The share of changed rows that end up right.",
    "retention": "The share of traffic that is fixed or left alone.",
    "bounds": "Each end of a range holds with the stated confidence, however often the audit was "
    "run while labels came in. An audit says nothing of recall.",
    "undecided": "The evidence shows neither that a requirement is met nor that it is missed.",
}


def page_of(certificate: Certificate | Audit) -> Page:
    return audit_page(certificate) if isinstance(certificate, Audit) else check_page(certificate)


def audit_page(audit: Audit) -> Page:
    return Page(
        verdict=audit.verdict,
        kind="Audit of a change",
        title=_title(audit),
        summary=_sentences(audit),
        headline=_headline(audit),
        sections=[*(_section(*claim) for claim in audit.claims.items()), _evidence(audit)],
        description=list(_description(audit)),
        warnings=audit.warnings,
        next_steps=audit.next_steps,
        tables=list(_broken_rows(audit)),
        terms=_TERMS,
        digests=[
            *((f"patch {at}", patch.digest) for at, patch in enumerate(audit.patches, 1)),
            ("log", audit.log.digest),
            *audit.versions.items(),
            ("checksum", audit.checksum),
        ],
    )


def _title(audit: Audit) -> str:
    columns = audit.log.columns
    names = [summary.change_name(p.when_predicted, c) for p in audit.patches for c in p.classes]
    return summary.listed(names) if names else f"{columns.prediction} → {columns.candidate}"


def _sentences(audit: Audit) -> list[str]:
    gain, seen = audit.net_gain, audit.observed
    group = audit.log.columns.group
    whose = f" each from a random {group}," if group else ""
    same = ", equal messages have the same class," if audit.labels < seen.counted else ""
    return [
        f"Of every 10,000 messages,{whose} this change "
        f"{summary.net_effect(gain.lower, gain.upper)}, and breaks at most "
        f"{summary.broken_at_most(audit.retention.lower)} in all.",
        f"This rests on {_count(audit.labels, 'label')} for the {_count(seen.changed, 'message')} "
        f"that it changed among {seen.rows:,} in a log.",
        f"Each figure holds with {as_percent(audit.confidence)} confidence if the labels are right"
        f"{same} and future traffic is like that log.",
    ]


def _headline(audit: Audit) -> str:
    confidence = f"{as_percent(audit.confidence)} confidence"
    claims = audit.claims.items()
    names = " and ".join(_TITLES[n].lower() for n, c in claims if c.verdict == audit.verdict)
    if audit.verdict == "certified":
        helps = "The change helps, and each" if audit.net_gain.lower > 0 else "Each"
        return f"{helps} requirement is met at {confidence}."
    if audit.verdict == "refuted":
        wrong = as_percent(audit.error_rates["refuted"])
        return (
            f"The change falls short on {names}, at {confidence}. The chance of a wrong refutation "
            f"is at most {wrong}."
        )
    return f"The labels so far do not settle {names} at {confidence}."


def _section(name: str, claim: AuditClaim) -> Section:
    text = f"{percent_down(claim.lower)} to {percent_up(claim.upper)} of {_OF[name]}"
    if claim.verdict:
        text += f"; required {'above' if name == 'net_gain' else '≥'} {as_percent(claim.required)}"
    return Section(_TITLES[name], text, claim.verdict)


def _evidence(audit: Audit) -> Section:
    seen, bare = audit.observed, audit.outcomes.lower().count(BARE_NO)
    if not seen.counted:
        return Section("Labels", "none yet")
    parts = [f"{seen.fixed:,} fixed", f"{seen.broken:,} broken"]
    parts[1] += f" ({bare:,} of them perhaps wrong before too)" if bare else ""
    parts += [f"{seen.neither:,} wrong before and after"] * bool(seen.neither)
    parts += [f"{seen.skipped:,} skipped"] * bool(seen.skipped)
    covered = f" for {seen.counted:,} changed rows" if seen.counted != audit.labels else ""
    return Section("Labels", f"{audit.labels:,}{covered}: {', '.join(parts)}")


def _description(audit: Audit) -> Iterator[str]:
    log, seen = audit.log, audit.observed
    unit = "groups" if log.columns.group else "rows"
    yield f"The change ({_title(audit)}) alters {seen.changed:,} of {seen.rows:,} {unit}."
    roles = {"current answers": log.columns.prediction, "proposed ones": log.columns.candidate}
    roles |= {"labels": log.columns.label, "messages": ", ".join(log.columns.texts)}
    read = "".join(f"; {role} in {name!r}" for role, name in roles.items() if name)
    yield f"Log: {summary.listed(log.files or ['in memory'])}, shuffled by {log.order}{read}."
    if log.columns.group:
        yield (
            f"One random row stands for each {log.columns.group}: groups, not rows, have equal "
            "weight."
        )
    for reason, count in log.left_out.items():
        yield f"Left out: {count:,} rows that {_LEFT_OUT.get(reason, reason)}."


def _broken_rows(audit: Audit) -> Iterator[TextTable]:
    if not (rows := audit.broken_rows):
        return
    names = list(rows[0].cells)
    known = ["current"] * (rows[0].current is not None)
    lines = [
        (
            f"row {row.row}" + f" ×{row.copies}" * (row.copies > 1),
            *(row.cells.get(name, "") for name in names),
            *(row.current or "" for _ in known),
            row.proposed,
            row.label or "not given",
        )
        for row in rows
    ]
    hidden = audit.observed.broken - sum(row.copies for row in rows)
    notes = (f"And {hidden:,} more, which are on the sheets.",) if hidden > 0 else ()
    yield TextTable(("Rows that broke", *names, *known, "proposed", "label"), lines, notes)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
