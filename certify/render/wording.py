"""A certificate's claims in plain words, for every output format. Nothing here is escaped."""

from collections.abc import Iterator

from certify.base.text import percent_down, percent_up
from certify.record.certificate import Certificate
from certify.record.claims import Claim
from certify.record.parts import ModelSummary
from certify.record.transfer import ASSUMES
from certify.render.provenance import (
    groups_section,
    monitor_section,
    sources_section,
)
from certify.render.sections import Row, Section, as_percent

MARKS = {"certified": "met", "refuted": "missed", "undecided": "not shown"}
CONDITIONS = {
    "declared": "the parameters that you declared are true",
    "transfer": "the new class is like the legacy classes",
    "estimated": "the estimated parameters are right, for which there is no error rate at all",
}
DOUBTS = {
    "clustered": "the rows may not be independent",
    "copies": "the legacy rows may be copies of one another",
    "uneven": "it falls short when every row has the same weight",
    "picked": "the new rows seem to have been found by the patch itself",
    "map": "the feature map may have seen the counted rows",
    "stale": "the stored rows are out of date",
    "uncovered": "a legacy class has no counted row",
    "scale": "the samples are on different scales",
    "encoder": "the samples seem to come from different encoders",
}
_ESTIMATED_BY = {
    "theorem": "The paper's bound, on estimates",
    "sharp": "A fitted tail, extrapolated",
}


def headline(certificate: Certificate) -> str:
    """The sentences that follow the verdict."""
    if not certificate.model.deployed:
        return "The model has no threshold, so nothing is deployed yet."
    if certificate.verdict_error_rate == 0:
        return "Nothing was required, so nothing is claimed."
    sentences = [_finding(certificate)]
    if certificate.verdict != "undecided" and (rate := certificate.verdict_error_rate):
        mistake = "pass" if certificate.verdict == "certified" else "refutation"
        sentences.append(f"The chance of a wrong {mistake} is at most {as_percent(rate)}.")
    if certificate.doubts:
        signs = " and ".join(DOUBTS[doubt] for doubt in certificate.doubts)
        sentences.append(f"In doubt: {signs}. See the warnings.")
    return " ".join(sentences)


def _finding(certificate: Certificate) -> str:
    confidence = f"{as_percent(certificate.confidence)} confidence"
    if certificate.settings.monitor:  # only a measured bound holds at every look
        one_look = certificate.conditions and certificate.verdict == "certified"
        confidence += " for this one look" if one_look else " over all looks"
    if certificate.verdict == "certified":
        conditions = " and ".join(CONDITIONS[basis] for basis in certificate.conditions)
        if "estimated" in certificate.conditions:
            return f"Each requirement is met only if {conditions}."
        average = " on average" * certificate.settings.monitor
        return (
            f"Each requirement is met{average} at {confidence}{conditions and ', if '}{conditions}."
        )
    names = " and ".join(
        section.title.lower()
        for section in sections(certificate)
        if section.verdict == certificate.verdict
    )
    if certificate.verdict == "undecided" and certificate.doubts:
        return "A doubt never passes."
    if certificate.verdict == "undecided":
        return f"The evidence is too thin to settle {names} at {confidence}."
    if alarmed(certificate):
        return f"Alarm: it falls short on {names}, as the recent rows show at {confidence}."
    return f"It falls short on {names}, as held-out rows show at {confidence}."


def alarmed(certificate: Certificate) -> bool:
    claims = (certificate.retention, certificate.recall, *certificate.recall.by_class.values())
    return any(claim.alarm and claim.alarm.raised for claim in claims)


def description(certificate: Certificate) -> list[str]:
    """A line for each patch, and one for what the user said of the data."""
    lines = [_describe(model) for model in (*certificate.earlier_patches, certificate.model)]
    if certificate.earlier_patches:
        lines = [f"patch {position}: {line}" for position, line in enumerate(lines, 1)]
        lines.append("Where several fire, the later patch wins.")
    about = [f"{key.replace('_', ' ')} {value}" for key, value in certificate.about.items()]
    return [*lines, ", ".join(about)] if about else lines


def sections(certificate: Certificate) -> list[Section]:
    claims = [_recall(certificate), _retention(certificate), _worth(certificate)]
    if _mends_only(certificate):
        claims.reverse()  # an error patch answers for its net gain first
    found = (
        *claims,
        monitor_section(certificate),
        groups_section(certificate),
        _legacy_classes(certificate),
        _approximation(certificate),
        sources_section(certificate),
        _changes(certificate),
    )
    return [section for section in found if section]


def _mends_only(certificate: Certificate) -> bool:
    return all(patch.when_predicted for patch in (*certificate.earlier_patches, certificate.model))


def _when(certificate: Certificate) -> str:
    return ", on average so far" * certificate.settings.monitor


def _describe(model: ModelSummary) -> str:
    parts = [
        f"{model.kernel} kernel {model.formula}",
        *model.steps,
        f"{model.k:,} example{'s' * (model.k > 1)} of {model.n:,} features",
    ]
    if model.theta is not None:
        parts.append(f"{'' if model.deployed else 'trial '}θ = {model.theta:.4g}")
    if model.when_predicted is not None:
        parts.append(f"turns the prediction {model.when_predicted!r} into {model.target!r}")
    return ", ".join(parts)


def _recall(certificate: Certificate) -> Section:
    claim = certificate.recall
    what = "each new class" if claim.by_class else "the new class"
    if _mends_only(certificate):
        what = "these errors"
    summary = f"catches at least {percent_down(claim.lower)} of {what}{_when(certificate)}"
    rows = _bound_rows(certificate, "recall", claim)
    if claim.by_class:
        worst_first = sorted(claim.by_class.items(), key=lambda item: item[1].lower)
        rows = tuple(
            _bound_row(certificate, "recall", own, "measured")._replace(name=name)
            for name, own in worst_first
        )
    return _claim_section("Recall", summary, claim, rows)


def _retention(certificate: Certificate) -> Section:
    claim = certificate.retention
    verb = "fixes or leaves alone" if certificate.observed.repairs else "leaves alone"
    summary = f"{verb} at least {percent_down(claim.lower)} of legacy traffic"
    summary += _when(certificate)
    return _claim_section("Retention", summary, claim, _bound_rows(certificate, "retention", claim))


def _claim_section(title: str, summary: str, claim: Claim, rows: tuple[Row, ...]) -> Section:
    if claim.evidence is None:
        summary = "has no accepted bound above 0"
    if not claim.required:
        return Section(title, summary, None, rows)
    return Section(
        title, f"{summary}; {as_percent(claim.required)} is required", claim.verdict, rows
    )


def _bound_rows(certificate: Certificate, name: str, claim: Claim) -> tuple[Row, ...]:
    """Strongest basis first. Bounds that are missing for one reason share a row."""
    rows: dict[tuple[str, str], Row] = {}
    others = ("transfer", "sharp", "theorem") if certificate.model.when_predicted is None else ()
    for kind in ("measured", *others):
        if kind in claim.bounds:
            row = _bound_row(certificate, name, claim, kind)
            if twin := rows.get((row.value, row.note)):
                decisive = twin.decisive or row.decisive
                row = row._replace(name=f"{twin.name}, {kind}", decisive=decisive)
            rows[row.value, row.note] = row
    return tuple(rows.values())


def _bound_row(certificate: Certificate, name: str, claim: Claim, kind: str) -> Row:
    bound = claim.bounds[kind]
    if bound.status != "ok":
        reason = bound.reason or ""
        return Row(kind, bound.status, reason[:1].upper() + reason[1:].rstrip(".") + ".")
    value = f"≥ {percent_down(bound.lower)}"
    if bound.basis == "estimated":  # it extrapolates, so more nines would mean nothing
        value = f"≈ {percent_down(min(bound.lower, 0.9999))}"
    note = _rests_on(certificate, name, kind, claim)
    if bound.basis not in certificate.settings.accept:
        note += f" Needs --accept {bound.basis}."
    return Row(kind, value, note, kind == claim.evidence)


def _rests_on(certificate: Certificate, name: str, kind: str, claim: Claim) -> str:
    bound = claim.bounds[kind]
    if bound.basis == "transfer":
        return ASSUMES
    if bound.basis == "declared":
        return "Rests on the parameters that you declared."
    if bound.basis == "estimated":
        return f"{_ESTIMATED_BY[kind]}: no error rate."
    observed = certificate.observed
    grouped = observed.new_groups if name == "recall" else observed.legacy_groups
    unit = "groups" if grouped else "rows"
    rows = f"{bound.successes:,} of {bound.trials:,} held-out {unit}"
    if name == "retention" and observed.calibration:
        least = "at least " * observed.theta_raised
        rows = f"θ was set to spare {least}{bound.successes:,} of {bound.trials:,} {unit}"
    if bound.upper is not None and bound.upper < 1 and bound.lower < claim.required:
        rows += f", so at most {percent_up(bound.upper)}"
    return f"{rows}. Rests on independent {'groups' if grouped else 'draws'}."


def _worth(certificate: Certificate) -> Section | None:
    gain, even = certificate.net_gain, certificate.break_even_prevalence
    pays = "needs a bound on both rates"
    if even is not None and even < 1:
        pays = f"it helps more than it harms if the new class is over {percent_up(even)} of traffic"
    if gain is None:
        return Section("Break-even", pays)
    summary = (
        f"{percent_down(gain.lower)} to {percent_up(gain.upper)} of traffic; it must be above 0"
    )
    if gain.prevalence is not None:
        note = "The gain is what it catches less what it wrongly takes."
        rows = (
            Row("prevalence", as_percent(gain.prevalence), note),
            Row("break-even", "", f"{pays[0].upper()}{pays[1:]}."),
        )
        return Section("Net gain", summary, gain.verdict, rows)
    if (seen := certificate.observed.repairs) is None:
        return Section("Net gain", "has no labelled rows to rest on", gain.verdict)
    unit, draws = ("groups",) * 2 if certificate.observed.legacy_groups else ("rows", "draws")
    note = (
        f"{seen.fixed:,} fixed and {seen.broken:,} broken of {seen.rows:,} {unit}. "
        f"Rests on independent {draws}."
    )
    if not _mends_only(certificate):
        note += " It counts the error patches alone."
    row = Row("measured", f"≥ {percent_down(gain.lower)}", note, decisive=True)
    return Section("Net gain", summary, gain.verdict, (row,))


def _legacy_classes(certificate: Certificate) -> Section | None:
    if not certificate.observed.legacy_class_count:
        return None
    hit = ", ".join(
        f"'{each.label}' loses {each.fired:,} of {each.rows:,}"
        for each in certificate.worst_hit[:3]
    )
    if hit and certificate.model.when_predicted is not None:
        hit += ", counting rows that were already wrong"
    hit = hit or "no legacy class loses a row"
    if (worst := certificate.worst_class) is None:
        return Section("Worst hit", hit)
    summary = (
        f"every class with counted rows keeps at least {percent_down(worst.lower)}; "
        f"{as_percent(worst.required)} is required"
    )
    rows = [Row("worst hit", "", hit)]
    if uncovered := certificate.observed.uncovered_classes:
        rows.append(Row("not covered", "", ", ".join(map(repr, uncovered[:20]))))
    return Section("Worst class", summary, worst.verdict, tuple(rows))


def _approximation(certificate: Certificate) -> Section | None:
    shares = [
        f"{percent_up(each.upper)} of {side} rows ({each.rows:,} of {each.trials:,} seen)"
        for side, each in certificate.approximation.items()
    ]
    if not shares:
        return None
    return Section("Map", f"disagrees with the exact kernel on at most {' and '.join(shares)}")


def _changes(certificate: Certificate) -> Section | None:
    if certificate.changes is None:
        return None
    rows = tuple(Row(c.what, "", f"{c.before} → {c.after}") for c in certificate.changes)
    return Section("Changes", f"{len(rows) or 'none'} since the earlier certificate", None, rows)


def details(certificate: Certificate) -> Iterator[tuple[str, str]]:
    """The digests, for formats that have room for them."""
    for model in (*certificate.earlier_patches, certificate.model):
        for name, digest in model.digests.items():
            yield name, digest if isinstance(digest, str) else ", ".join(digest)
