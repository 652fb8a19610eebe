"""An audit in plain words, for every output format. Nothing here is escaped."""

from collections.abc import Iterator

from certify.base.text import percent_down, percent_up
from certify.record.audit import BARE_NO, Audit, AuditClaim
from certify.record.certificate import Certificate
from certify.render import summary
from certify.render.report_page import Page, check_page
from certify.render.tables import TextTable
from certify.render.wording import Section, as_percent

_TITLES = {
    "net_gain": "Net gain",
    "precision": "Precision",
    "retention": "Retention",
    "typical_group": "Typical group",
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
        sections=[
            *(_section(audit, *claim) for claim in audit.claims.items()),
            *_own_log(audit),
            _evidence(audit),
        ],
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
    which = "messages in this log" if audit.groups else "messages"
    if "same_group" in audit.log.left_out:
        which += f", each from a random {audit.log.columns.group}"
    same = ", equal messages have the same class," if audit.labels < seen.counted else ""
    future = "groups are like those in" if audit.groups else "traffic is like"
    return [
        f"Of every 10,000 {which}, this change {summary.net_effect(gain.lower, gain.upper)}, and "
        f"breaks at most {summary.broken_at_most(audit.retention.lower)} in all.",
        f"This rests on {_count(audit.labels, 'label')} for the {_count(seen.changed, 'message')} "
        f"that it changed among {seen.rows:,} in a log.",
        f"Each figure holds with {as_percent(audit.confidence)} confidence if the labels are right"
        f"{same} and future {future} that log.",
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
    if not names:
        return "Each requirement seems met, but a doubt could make a pass wrong: see the warnings."
    if audit.log_gain and audit.log_gain.lower > max(0, audit.net_gain.required):
        return (
            f"The change helps on this log, but the labels do not settle {names} on traffic to "
            f"come, at {confidence}."
        )
    return f"The labels so far do not settle {names} at {confidence}."


def _section(audit: Audit, name: str, claim: AuditClaim) -> Section:
    rows = "this log's rows" if audit.groups else "traffic"
    of = {
        "precision": "this log's changed rows" if audit.groups else "changed rows",
        "typical_group": f"the changed rows of one {audit.log.columns.group}",
    }
    text = f"{percent_down(claim.lower)} to {percent_up(claim.upper)} of {of.get(name, rows)}"
    if claim.verdict:
        above = "above" if name in ("net_gain", "typical_group") else "≥"
        text += f"; required {above} {as_percent(claim.required)}"
    return Section(_TITLES[name], text, claim.verdict)


def _own_log(audit: Audit) -> Iterator[Section]:
    """With groups, the net gain is this figure already."""
    if (gain := audit.log_gain) and not audit.groups:
        text = f"net gain {percent_down(gain.lower)} to {percent_up(gain.upper)} of its rows"
        yield Section("This log", text)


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
    unit = "groups" if "same_group" in log.left_out else "rows"
    yield f"The change ({_title(audit)}) alters {seen.changed:,} of {seen.rows:,} {unit}."
    roles = {"current answers": log.columns.prediction, "proposed ones": log.columns.candidate}
    roles |= {"labels": log.columns.label, "messages": ", ".join(log.columns.texts)}
    read = "".join(f"; {role} in {name!r}" for role, name in roles.items() if name)
    yield f"Log: {summary.listed(log.files or ['in memory'])}, shuffled by {log.order}{read}."
    if groups := audit.groups:
        yield (
            f"Rows come in groups by {log.columns.group!r}, and the change touches "
            f"{groups.touched:,} of {groups.count:,}. It must help both this log's rows and a "
            "typical group; no figure bounds the rows of groups to come."
        )
    if found := [getattr(log.columns, role) for role in log.columns.found if role != "texts"]:
        yield f"Used without being named: {summary.listed([repr(name) for name in found])}."
    if log.columns.independent:
        yield "Each row is taken for a draw of its own, as --independent-rows states."
    if log.same_encoder:
        yield "One encoder made the log and the examples, as --same-encoder states."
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
