"""Where a certificate's rows came from, in plain words: their files, groups and order."""

from certify.base.errors import error_budget
from certify.base.text import percent_up
from certify.record.certificate import Certificate
from certify.record.parts import Source
from certify.render.sections import Row, Section, as_percent


def monitor_section(certificate: Certificate) -> Section | None:
    observed, recall = certificate.observed, certificate.recall
    watched = [("retention", certificate.retention.alarm, observed.legacy_window)]
    for name, own in observed.new_windows.items():
        title = f"recall of {name}" if recall.by_class else "recall"
        watched.append((title, recall.by_class.get(name, recall).alarm, own))
    rows = []
    for title, alarm, window in watched:
        if alarm and window:
            note = f"The worst stretch is the last {window.trials:,} rows, of which "
            note += f"{window.trials - window.successes:,} failed"
            note += f", so at most {percent_up(alarm.upper)} there." if alarm.raised else "."
            rows.append(Row(title, "ALARM" if alarm.raised else "no alarm", note, alarm.raised))
    rate = as_percent(float(error_budget(certificate.confidence)))
    summary = f"the chance of ever raising a false alarm is at most {rate}"
    return Section("Recent rows", summary, None, tuple(rows)) if rows else None


def groups_section(certificate: Certificate) -> Section | None:
    observed = certificate.observed
    rows = tuple(
        Row(
            name,
            "",
            f"{seen.rows:,} rows in {seen.groups:,} groups"
            + f"; {seen.left_out:,} made the corrector and are left out, taken to be like the rest"
            * bool(seen.left_out),
        )
        for name, seen in (*observed.new_groups.items(), ("legacy", observed.legacy_groups))
        if seen
    )
    which = "its first row" if certificate.settings.monitor else "one of its rows, picked at random"
    summary = f"groups, not rows, have equal weight: each counts once, by {which}"
    if found := dict.fromkeys(observed.found_groups.values()):
        note = "It was used unasked. --independent-rows says that each row is a draw of its own."
        rows = (Row("column", "", f"{' and '.join(map(repr, found))}. {note}"), *rows)
    return Section("Groups", summary, None, rows) if rows else None


def sources_section(certificate: Certificate) -> Section | None:
    """The files that were read in place of the model's own rows. One passed over comes first."""
    read = [(role, s) for role, each in certificate.sources.items() for s in each]
    if not read:
        return None
    read.sort(key=lambda pair: not pair[1].left_out)
    files = sum(bool(source.format) for _, source in read)
    rows = tuple(Row(role, "", _describe_source(source)) for role, source in read)
    return Section("Read", f"{files:,} source{'s' * (files != 1)}", None, rows)


def _describe_source(source: Source) -> str:
    features = source.features
    if len(features) > 3:
        features = (f"{features[0]} to {features[-1]}",)
    roles = {
        "features": ", ".join(features),
        "labels": source.label,
        "predictions": source.prediction,
        "groups": source.group,
        "ignored": ", ".join((*source.ids, *source.ignored)),
        "left out": ", ".join(source.left_out),
    }
    parts = [f"{source.rows:,} rows"] if source.format else []
    parts += [f"{role} {names}" for role, names in roles.items() if names]
    return f"{source.name or 'a frame'}: {'; '.join(parts)}"
