"""What `fit` built, what that rests on, and the command that comes next."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from certify.models.model import Model
from certify.models.provenance import Provenance
from certify.record.fit import FitRecord
from certify.report.page import as_percent
from certify.report.paper import candidate_table
from certify.report.terminal import Part, titled


def screen(model: Model, path: str, given: Mapping[str, Any]) -> Iterator[Part]:
    """`given` are the options of the command."""
    assert model.provenance is not None
    record, space = model.provenance.record, model.corrector.space
    does = f"adds {', '.join(model.classes) or 'a new class'}"
    if model.when_predicted is not None:
        does = f"changes {model.when_predicted} to {model.target}"
    yield titled("Wrote", f"{path}, which {does}")
    if record.expected:
        yield titled("Expected", _expected(record))
    if record.break_even is not None:
        share = f"{100 * record.break_even:g}%"
        yield titled("Break-even", f"it should gain if the class is over ≈ {share} of traffic")
    shots = model.corrector.shots
    sources = f"{shots:,} example{'s' * (shots > 1)}"
    if taught := record.taught:
        sources += (
            f", {taught.confirmed:,} confirmed and {taught.rejected:,} rejected rows of the log"
        )
        sources += f", and {taught.guessed:,} that clearly belong" * bool(taught.guessed)
    yield from ("", titled("Built from", sources))
    yield titled("Legacy rows", _legacy_rows(model, model.provenance))
    kernel = ", ".join([space.kernel.name, *space.notes])
    if model.encoder:
        yield titled("Encoder", str(model.encoder))
    yield titled("Kernel", f"{kernel}; θ = {record.theta:.4g}")
    if record.candidates and "kernel" in given:  # whoever asks for `auto` wants the comparison
        yield from ("", candidate_table(record.candidates))
    yield from ("", *_next(model, record, [*given.get("after", ()), path], given))


def _expected(record: FitRecord) -> str:
    assert record.expected is not None
    assert record.prevalence is not None
    expected, share = record.expected, as_percent(record.prevalence)
    if record.prevalence_estimated:
        share = f"about {100 * record.prevalence:.2g}%"
    if record.prevalence_assumed:
        share = f"a cautious {share}"
    gain = 10_000 * expected.gain
    return (
        f"recall {expected.recall:.0%}, precision {expected.precision:.0%} and a net gain of "
        f"{gain:,.{int(abs(gain) < 10)}f} rows in 10,000, if the patch is for {share} of traffic. "
        "These are estimates, not bounds."
        + " Give --prevalence or --log for its true share."
        * record.prevalence_assumed
    )


def _legacy_rows(model: Model, source: Provenance) -> str:
    record, stored = source.record, int(source.stored.sum())
    parts = [f"{len(source.roles) - stored:,} shaped the patch"]
    grouped = model.legacy is not None and model.legacy.groups is not None
    rows = f"{stored:,}" + ", one from each other group," * grouped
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


def _next(
    model: Model, record: FitRecord, stack: list[str], given: Mapping[str, Any]
) -> Iterator[Part]:
    """The commands repeat the flags that decide how the log is ordered."""
    words = [word for file in given.get("log", ["LOG"]) for word in ("--log", file)]
    columns = given["columns"]
    prediction = columns.prediction or (model.when_predicted and "NAME")
    named = [("prediction", prediction), ("group", columns.group)]
    named += [("id", name) for name in columns.ids]
    named += [("text", name) for name in columns.texts]
    words += [word for role, name in named if name for word in (f"--{role}-column", name)]
    words += ["--independent-rows"] * ("independent_rows" in given)
    sample = shlex.join(["certify", "sample", *stack, *words])
    asked = "".join(f" --answers {shlex.quote(sheet)}" for sheet in given.get("answers", ()))
    # The earlier patches would carry a harmful one, so it is audited against them.
    live = "".join(f" --baseline {shlex.quote(path)}" for path in stack[:-1])
    commands = [f"{sample}{live} -o SHEET.csv", f"{sample} --teach{asked} -o TEACH.csv"]
    if model.legacy is not None:
        needs_rows = model.new is None and model.when_predicted is None
        check = (
            shlex.join(["certify", "check", *stack])
            + " --new HELD_OUT_ROWS" * len(stack) * needs_rows
        )
        commands.insert(
            int(bool(live) or (record.expected is not None and model.new is None)), check
        )
    yield titled("Next", commands[0])
    yield from (titled("or", command) for command in commands[1:-1])
    yield titled("To improve", commands[-1])
