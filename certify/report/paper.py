"""The paper's part of a check: its parameters, its bounds and their Monte-Carlo results."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from certify.base.text import percent_down
from certify.record.check import CheckRecord
from certify.record.fit import Candidate
from certify.record.paper import VolumeReading
from certify.record.parts import ClaimBound, ClassParameters, Parameter, Simulation
from certify.report.page import TextTable

_CANDIDATES_SHOWN = 8
_BASES = {
    "declared": "Figures with ≥ rest on the parameters that you declared",
    "estimated": "Figures with ≈ rest on estimates, so they have no error rate",
}
_LEGEND = (
    "A class is taken as an α-dimensional ball of radius r, with tails up to C·A times as heavy."
)


def paper_tables(certificate: CheckRecord) -> list[TextTable]:
    """The first has all of it in brief."""
    candidates = certificate.fit.candidates if certificate.fit else ()
    found = (
        parameter_table(certificate),
        monte_carlo_table(certificate),
        candidate_table(candidates),
    )
    return [_brief(certificate), *(table for table in found if table.rows)]


def bound_value(bound: ClaimBound) -> str:
    if bound.status != "ok":
        return bound.status
    if bound.basis == "estimated":  # it extrapolates, so more nines would mean nothing
        return f"≈ {percent_down(min(bound.lower, 0.9999))}"
    return f"≥ {percent_down(bound.lower)}"


def why_none(bound: ClaimBound) -> str:
    reason = bound.reason or ""
    return f"{reason[:1].upper()}{reason[1:].rstrip('.')}."


def _brief(certificate: CheckRecord) -> TextTable:
    rows: list[tuple[str, ...]] = []
    notes, bases = [], set()
    for side, name in (("new", "recall"), ("legacy", "retention")):
        values = _in_order(getattr(certificate.parameters, side))
        bounds = [getattr(certificate, name).bounds[kind] for kind in ("theorem", "sharp")]
        notes += [why_none(b) for b in bounds if b.status in ("unavailable", "withdrawn")][:1]
        bases |= {bound.basis for bound in bounds if bound.status == "ok"}
        if any(each.value is not None for each in values):
            basis = getattr(certificate.observed.assumptions, side).basis
            cells = (*map(_short, values), name, *map(bound_value, bounds))
            rows.append((f"{side}, {basis}", *cells))
    if statuses := Counter(each.status for each in certificate.monte_carlo):
        found = [f"{statuses[s] or 'none'} {s}" for s in ("respected", "violated", "vacuous")]
        notes.insert(0, f"Monte Carlo, on {statuses.total()} of its bounds: {', '.join(found)}.")
    for basis in sorted(bases):
        needs = f", and need --accept {basis}" * (basis not in certificate.settings.accept)
        notes.append(f"{_BASES[basis]}{needs}.")
    header = ("The paper", "C", "α", "A", "r", "c", "bound on", "Theorem 2", "its sharp form")
    return TextTable(
        header if rows else ("The paper's theorem",), rows, tuple(dict.fromkeys(notes))
    )


def _short(parameter: Parameter) -> str:
    if parameter.value is None:
        return "?"
    return _number(parameter.value, 2 if parameter.source == "estimated" else 4)


def parameter_table(certificate: CheckRecord) -> TextTable:
    header = (
        "Parameters",
        "C, tails",
        "α, dimension",
        "A, density",
        "r, radius",
        "c, centre",
    )
    rows, notes = [], []
    for side in ("legacy", "new"):
        values = _in_order(getattr(certificate.parameters, side))
        if all(value.value is None for value in values):
            continue
        how = getattr(certificate.observed.assumptions, side)
        rows.append((f"{side}, {how.basis}", *map(_cell, values)))
        notes += [value.note for value in values if value.value is None and value.note]
        if along := how.deployed:
            cells = (along.C, along.alpha, 1, along.r, along.centre)
            rows.append(("  along the score", *(_number(cell) for cell in cells)))
        if how.reading == "mass" and side in certificate.volume:
            rows.append(("  by volume", *_volume_cells(certificate.volume[side])))
    if rows:
        notes.insert(0, _LEGEND)
    if certificate.settings.reading == "volume":
        notes += [f"The domain is {each.domain}." for each in certificate.volume.values()]
        notes += [each.reason for each in certificate.volume.values() if each.reason]
    return TextTable(header, rows, tuple(dict.fromkeys(notes)))


def monte_carlo_table(certificate: CheckRecord) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            each.statement,
            percent_down(each.bound),
            percent_down(each.rate),
            f"{each.trials:,}" + (" synthetic" if each.source == "synthetic" else ""),
            "respected, within chance" if _is_short(each) else each.status,
        )
        for each in certificate.monte_carlo
    ]
    return TextTable(("Monte Carlo", "bound", "observed", "trials", "result"), rows)


def candidate_table(candidates: Sequence[Candidate]) -> TextTable:
    header = ("Spaces compared", "recall", "quasi-orthogonality", "separability", "dimension", "")
    rows: list[tuple[str, ...]] = [
        (
            each.name,
            f"{each.recall:.3f}",
            f"{each.quasi_orthogonality:.3f}",
            f"{each.separability:.3f}",
            _number(each.effective_dimension),
            "chosen" if each.chosen else "",
        )
        for each in sorted(candidates, key=lambda c: (not c.chosen, -c.recall))[:_CANDIDATES_SHOWN]
    ]
    note = f"The best {len(rows)} of {len(candidates)}, estimated on rows that vouch for nothing."
    return TextTable(header, rows, (note,))


def _is_short(check: Simulation) -> bool:
    return check.status == "respected" and check.rate < check.bound


def _in_order(values: ClassParameters) -> tuple[Parameter, ...]:
    return values.C, values.alpha, values.A, values.r, values.c


def _volume_cells(reading: VolumeReading) -> Iterator[str]:
    yield from (_cell(reading.C), _cell(reading.alpha))
    log_a = reading.log10_A
    if log_a.value is not None:
        yield f"10^{_number(log_a.value)}"
    else:
        yield "unknown" if log_a.low is None else f"over 10^{int(log_a.low)}"
    yield from ("", "")


def _cell(parameter: Parameter) -> str:
    """The value, and the range that the rows leave open."""
    value, low, high = parameter.value, parameter.low, parameter.high
    if value is None:
        if low is None:
            return "unknown" if high is None else f"under {_number(high)}"
        return f"over {_number(low)}"
    if parameter.source in ("fixed", "exact"):
        return f"{_number(value)} {parameter.source}"
    if low is None or high is None or _number(low) == _number(high):
        return _number(value) + (" or more" if low is not None and high is None else "")
    if high == value:
        return f"{_number(value)} (from {_number(low, 2)})"
    if max(high - value, value - low) <= 2 * min(high - value, value - low):
        return f"{_number(value)} ±{_number(max(high - value, value - low), 2)}"
    return f"{_number(value)} ({_number(low, 2)}–{_number(high, 2)})"


def _number(value: float, digits: int = 3) -> str:
    if 10**digits <= abs(value) < 1e5:
        return f"{value:,.0f}"
    return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:.{digits}g}")
