"""A check's page."""

from collections.abc import Iterator

from certify.base.errors import error_budget
from certify.base.text import percent_up
from certify.record.check import CheckRecord, RateClaim
from certify.record.paper import ASSUMES
from certify.record.parts import Claim, ModelSummary, Source
from certify.report import plots
from certify.report.page import (
    UNDECIDED,
    BoundRow,
    Page,
    Section,
    as_percent,
    change_name,
    claim_section,
    headline,
    listed,
    so_many,
)
from certify.report.paper import bound_value, paper_tables, why_none
from certify.report.summary import CONDITIONS, alarmed, mends_only, sentences

_TERMS = {
    "corrector": "A patch on a frozen classifier, built from a few examples. It fires on a row "
    "whose score reaches the threshold θ.",
    "recall": "The share of the new class on which the corrector fires.",
    "retention": "The share of legacy (existing) traffic that it leaves alone.",
    "measured": "A bound counted on held-out rows. It needs only that they are independent draws "
    "like those to come.",
    "transfer": "A bound on recall from how such a corrector does on each legacy class.",
    "theorem, sharp": "Bounds from the shape of each class, which the parameters describe.",
    "vacuous": "The bound is 0, so it says nothing either way.",
    "undecided": UNDECIDED,
}
_ESTIMATED_BY = {
    "theorem": "The paper's bound, on estimates",
    "sharp": "A fitted tail, extrapolated",
}


def check_page(record: CheckRecord) -> Page:
    claims = [_WORDED[claim.name](record, claim) for claim in record.claims]
    if mends_only(record):
        claims.sort(key=lambda each: each.title != "Net gain")  # which it answers for first
    if not record.model.deployed:  # a trial θ may meet every requirement
        claims.append(Section("Threshold", "there is none, so nothing is deployed", "undecided"))
    others = (_break_even, _recent_rows, _groups, _worst_hit, _approximation, _sources, _changes)
    digests = [
        (name, digest if isinstance(digest, str) else ", ".join(digest))
        for patch in record.patches
        for name, digest in patch.digests.items()
    ]
    return Page(
        verdict=record.verdict,
        kind="Certificate of a few-shot corrector",
        title=_title(record),
        summary=sentences(record),
        headline=_headline(record),
        sections=[*claims, *(section for each in others for section in each(record))],
        description=_description(record),
        warnings=record.warnings,
        next_steps=record.next_steps,
        plots=plots.measured(record),
        paper=paper_tables(record),
        paper_plots=plots.of_the_paper(record),
        terms=_TERMS,
        digests=(*digests, ("checksum", record.checksum)),
    )


def _title(record: CheckRecord) -> str:
    names = [
        change_name(patch.when_predicted, name)
        for patch in record.patches
        for name in ([patch.target] if patch.target else patch.classes)
    ]
    if unnamed := sum(not (patch.target or patch.classes) for patch in record.patches):
        names.append(f"{unnamed} unnamed class{'es' * (unnamed > 1)}")
    return "An unnamed class" if unnamed == len(record.patches) == 1 else listed(names)


def _headline(record: CheckRecord) -> str:
    if not record.model.deployed:
        return "The model has no threshold, so nothing is deployed yet."
    if record.verdict_error_rate == 0:
        return "Nothing was required, so nothing is claimed."
    conditions = " and ".join(CONDITIONS[basis] for basis in record.conditions)
    average, when = " on average" * record.settings.monitor, ""
    if average:  # only a measured bound holds at every look
        one_look = conditions and record.verdict == "certified"
        when = " for this one look" if one_look else " over all looks"
    passed = f"Each requirement is met{average} at {{}}{conditions and ', if '}{conditions}."
    if "estimated" in record.conditions:
        passed = f"Each requirement is met only if {conditions}."
    alarm = "Alarm on the recent rows. " * alarmed(record)
    return alarm + headline(record, record.verdict_error_rate, passed, when)


def _description(record: CheckRecord) -> list[str]:
    """A line for each patch, and one for what the user said of the data."""
    lines = [_describe(model) for model in record.patches]
    if record.earlier_patches:
        lines = [f"patch {position}: {line}" for position, line in enumerate(lines, 1)]
        lines.append("Where several fire, the later patch wins.")
    about = [f"{key.replace('_', ' ')} {value}" for key, value in record.about.items()]
    return [*lines, ", ".join(about)] if about else lines


def _describe(model: ModelSummary) -> str:
    parts = [
        f"{model.kernel} kernel {model.formula}",
        *model.steps,
        f"{so_many(model.k, 'example')} of {model.n:,} features",
    ]
    if model.theta is not None:
        parts.append(f"{'' if model.deployed else 'trial '}θ = {model.theta:.4g}")
    if model.when_predicted is not None:
        parts.append(f"turns the prediction {model.when_predicted!r} into {model.target!r}")
    return ", ".join(parts)


def _recall(record: CheckRecord, claim: Claim) -> Section:
    what = "each new class" if record.recall.by_class else "the new class"
    return _rate(record, claim, "catches {} of " + ("these errors" if mends_only(record) else what))


def _retention(record: CheckRecord, claim: Claim) -> Section:
    verb = "fixes or leaves alone" if record.observed.repairs else "leaves alone"
    return _rate(record, claim, verb + " {} of legacy traffic")


def _rate(record: CheckRecord, claim: Claim, says: str) -> Section:
    rate: RateClaim = getattr(record, claim.name)
    says += ", on average so far" * record.settings.monitor
    if rate.evidence is None and rate.bounds["measured"].upper is None:
        says = "has no accepted bound above 0"
    if classes := sorted(rate.by_class.items(), key=lambda item: item[1].lower):
        own = ((name, _bound(record, claim.name, each, "measured")) for name, each in classes)
        return claim_section(claim, says, *(f"{n}: {row.value}. {row.note}" for n, row in own))
    kinds = ("measured", "transfer", "sharp", "theorem")  # the strongest basis first
    bounds = [_bound(record, claim.name, rate, kind) for kind in kinds if kind in rate.bounds]
    used = [f"The {row.name} bound is used. {row.note}" for row in bounds[1:] if row.decisive]
    return claim_section(claim, says, bounds[0].note, *used)._replace(bounds=bounds)


def _bound(record: CheckRecord, name: str, rate: RateClaim, kind: str) -> BoundRow:
    bound, observed = rate.bounds[kind], record.observed
    if bound.status != "ok":
        return BoundRow(kind, bound.status, why_none(bound))
    if bound.basis == "iid":
        grouped = observed.new_groups if name == "recall" else observed.legacy_groups
        unit, count = "groups" if grouped else "rows", f"{bound.successes:,} of {bound.trials:,}"
        note = f"{count} held-out {unit}."
        if name == "retention" and observed.calibration:
            note = f"θ was set to spare {'at least ' * observed.theta_raised}{count} {unit}."
        note += f" Rests on independent {'groups' if grouped else 'draws'}."
    elif bound.basis == "estimated":
        note = f"{_ESTIMATED_BY[kind]}: no error rate."
    else:
        note = ASSUMES if kind == "transfer" else "Rests on the parameters that you declared."
    note += f" Needs --accept {bound.basis}." * (bound.basis not in record.settings.accept)
    return BoundRow(kind, bound_value(bound), note, kind == rate.evidence)


def _net_gain(record: CheckRecord, claim: Claim) -> Section:
    if prevalence := record.settings.prevalence:
        share = as_percent(prevalence)
        note = f"What it catches less what it wrongly takes, if {share} of traffic is new."
    elif seen := record.observed.repairs:
        unit, draws = ("groups",) * 2 if record.observed.legacy_groups else ("rows", "draws")
        note = f"{seen.fixed:,} fixed and {seen.broken:,} broken of {seen.rows:,} {unit}. "
        note += f"Rests on independent {draws}."
        note += " It counts the error patches alone." * (not mends_only(record))
    else:
        return claim_section(claim, "has no labelled rows to rest on")
    return claim_section(claim, "{} of traffic", note)


def _worst_class(record: CheckRecord, claim: Claim) -> Section:
    uncovered = [f"Not covered: {name!r}." for name in record.observed.uncovered_classes]
    return claim_section(claim, "every class with counted rows keeps {}", *uncovered)


_WORDED = {
    "recall": _recall,
    "retention": _retention,
    "net_gain": _net_gain,
    "worst_class": _worst_class,
}


def _break_even(record: CheckRecord) -> Iterator[Section]:
    if (even := record.break_even_prevalence) is not None and even < 1:
        pays = f"it helps more than it harms if the new class is over {percent_up(even)} of traffic"
        yield Section("Break-even", pays)
    elif record.net_gain is None:
        yield Section("Break-even", "needs stronger bounds on both rates")


def _recent_rows(record: CheckRecord) -> Iterator[Section]:
    observed, recall = record.observed, record.recall
    watched = [("Retention", record.retention.alarm, observed.legacy_window)]
    for name, own in observed.new_windows.items():
        title = f"Recall of {name}" if recall.by_class else "Recall"
        watched.append((title, recall.by_class.get(name, recall).alarm, own))
    notes = [
        f"{title}: {'ALARM' if alarm.raised else 'no alarm'}. The worst stretch is the last "
        f"{window.trials:,} rows, of which {window.trials - window.successes:,} failed"
        + (f", so at most {percent_up(alarm.upper)} there." if alarm.raised else ".")
        for title, alarm, window in watched
        if alarm and window
    ]
    if notes:
        rate = as_percent(float(error_budget(record.confidence)))
        summary = f"the chance of ever raising a false alarm is at most {rate}"
        yield Section("Recent rows", summary, None, notes)


def _groups(record: CheckRecord) -> Iterator[Section]:
    observed = record.observed
    notes = [
        f"{name}: {seen.rows:,} rows in {seen.groups:,} groups"
        + f"; {seen.left_out:,} made the corrector and are left out, taken to be like the rest"
        * bool(seen.left_out)
        + "."
        for name, seen in (*observed.new_groups.items(), ("legacy", observed.legacy_groups))
        if seen
    ]
    if found := dict.fromkeys(observed.found_groups.values()):
        note = "It was used unasked. --independent-rows says that each row is a draw of its own."
        notes.insert(0, f"The column is {' and '.join(map(repr, found))}. {note}")
    if notes:
        which = "its first row" if record.settings.monitor else "one of its rows, picked at random"
        summary = f"groups, not rows, have equal weight: each counts once, by {which}"
        yield Section("Groups", summary, None, notes)


def _worst_hit(record: CheckRecord) -> Iterator[Section]:
    hit = ", ".join(f"'{c.label}' loses {c.fired:,} of {c.rows:,}" for c in record.worst_hit[:3])
    if hit and record.model.when_predicted is not None:
        hit += ", counting rows that were already wrong"
    if record.observed.legacy_class_count:
        yield Section("Worst hit", hit or "no legacy class loses a row")


def _approximation(record: CheckRecord) -> Iterator[Section]:
    if shares := [
        f"{percent_up(each.upper)} of {side} rows ({each.rows:,} of {each.trials:,} seen)"
        for side, each in record.approximation.items()
    ]:
        yield Section("Map", f"disagrees with the exact kernel on at most {' and '.join(shares)}")


def _sources(record: CheckRecord) -> Iterator[Section]:
    """The files that were read in place of the model's own rows. One passed over comes first."""
    if read := [(role, source) for role, each in record.sources.items() for source in each]:
        read.sort(key=lambda pair: not pair[1].left_out)
        files = so_many(sum(bool(source.format) for _, source in read), "source")
        yield Section("Read", files, None, [f"{r}, {_describe_source(s)}." for r, s in read])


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


def _changes(record: CheckRecord) -> Iterator[Section]:
    if record.changes is not None:
        notes = [f"{each.what}: {each.before} → {each.after}." for each in record.changes]
        summary = f"{len(notes) or 'none'} since the earlier certificate"
        yield Section("Changes", summary, None, notes)
