"""What `fit` did, and the command that comes next."""

import shlex
from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from certify.models.model import Model
from certify.models.provenance import Provenance
from certify.record.fit import FitRecord
from certify.render.tables import candidate_table
from certify.render.terminal import grid, titled
from certify.render.wording import as_percent


def screen(
    model: Model, path: str, after: Sequence[str], log: Sequence[str] = ()
) -> Iterator[RenderableType]:
    assert model.provenance is not None
    record, space = model.provenance.record, model.corrector.space
    kernel = f"{space.kernel.name} kernel {space.kernel.formula}"
    yield titled("Wrote", f"{path}: {', '.join([kernel, *space.notes])}, θ = {record.theta:.4g}")
    if model.when_predicted is not None:
        yield titled("Changes", f"{model.when_predicted} to {model.target}")
    elif model.classes:
        yield titled("Adds", ", ".join(model.classes))
    yield titled("Legacy rows", _legacy_rows(model, model.provenance))
    if record.taught:
        counts = f"{record.taught.confirmed:,} confirmed and {record.taught.rejected:,} rejected"
        yield titled("Taught by", f"{counts} rows of the log, which `audit` will leave out")
    if record.expected:
        yield titled("Expected", _expected(record))
    if record.break_even is not None:
        yield titled(
            "Break-even",
            f"it should gain if the class is over ≈ {100 * record.break_even:g}% of traffic",
        )
    if record.candidates:
        yield from ("", *grid(candidate_table(record.candidates)), "")
    yield from _next(model, record, [*after, path], log)


def _legacy_rows(model: Model, source: Provenance) -> str:
    record, stored = source.record, int(source.stored.sum())
    parts = [f"{len(source.roles) - stored:,} shaped the patch"]
    if len(model.corrector.origin):
        parts[0] += f" ({source.in_origin:,} as the origin)"
    rows = f"{stored:,}" + ", one from each other group," * bool(
        model.legacy and model.legacy.groups is not None
    )
    if record.calibration:
        retention = f"{as_percent(record.retention)} {'joint ' * bool(record.after)}retention"
        if record.recheck_rows:
            retention += f", with headroom for a recheck on {record.recheck_rows:,} rows"
        parts.append(f"{rows} set {'the least θ' if record.expected else 'θ'} for {retention}")
    elif stored:
        parts.append(f"{rows} are held out to measure the net gain")
    if unused := (record.legacy_rows or 0) - len(source.roles):
        parts.append(f"{unused:,} are not used")
    return "; ".join(parts)


def _expected(record: FitRecord) -> str:
    assert record.expected is not None
    assert record.prevalence is not None
    expected, share = record.expected, as_percent(record.prevalence)
    if record.prevalence_estimated:
        share = f"about {100 * record.prevalence:.2g}%"
    if record.prevalence_assumed:
        share = f"a cautious {share}"
    return (
        f"recall {expected.recall:.0%}, precision {expected.precision:.0%} and a net gain of "
        f"{10_000 * expected.gain:,.1f} rows in 10,000, if the patch is for {share} of traffic. "
        "These are estimates, not bounds."
        + " Give --prevalence or --log for its true share."
        * record.prevalence_assumed
    )


def _next(
    model: Model, record: FitRecord, stack: list[str], log: Sequence[str]
) -> Iterator[RenderableType]:
    logs = [word for file in log or ["LOG"] for word in ("--log", file)]
    column = ["--prediction-column", "NAME"] * (model.when_predicted is not None)
    commands = [shlex.join(["certify", "sample", *stack, *logs, *column, "-o", "SHEET.csv"])]
    if model.legacy is not None:
        needs_rows = model.new is None and model.when_predicted is None
        held_out = " --new HELD_OUT_ROWS" * len(stack) * needs_rows
        check = shlex.join(["certify", "check", *stack]) + held_out
        commands = [*commands, check] if record.expected else [check, *commands]
    for title, command in zip(("Next", "or"), commands, strict=False):
        yield titled(title, command)
