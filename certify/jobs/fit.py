"""`fit`: its arguments, read and validated, and its screen."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.errors import InputError, require_probability
from certify.files.columns import Columns
from certify.files.found import Picked, open_found, picked_examples
from certify.files.log import Log, open_log
from certify.files.opening import (
    embedded_like,
    for_several_reads,
    open_cells,
    open_rows,
    require_column_order,
    require_same_columns,
    stated_encoder,
)
from certify.files.rows import Rows, naming_zero_rows
from certify.files.sheet_answers import as_sheets
from certify.jobs.options import DEFAULTS
from certify.jobs.samples import require_not_picked
from certify.jobs.settings import require_count, resolve
from certify.models.model import (
    ABOUT,
    REQUIREMENTS,
    Model,
    ModelSource,
    column_arrays,
    columns_for,
    encoder_arrays,
    read_about,
)
from certify.models.provenance import Provenance
from certify.models.stack import load_stack, require_stackable
from certify.record.fit import FitRecord
from certify.report.page import as_percent
from certify.report.paper import candidate_table
from certify.report.terminal import Part, titled
from certify.training.calibrate import Aims
from certify.training.doubts import with_samples_seen
from certify.training.fit import Trainer, naming_keys
from certify.training.lesson import read_lesson
from certify.training.space import SpaceOptions

_THE_LOGS = ("prediction", "group")  # columns that training rows often lack


def fit(
    support: Any,
    legacy: Any,
    *,
    support_labels: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    kernel: Any = "auto",
    sigma: float | None = None,
    gamma: float | None = None,
    norm: str | None = None,
    degree: int | None = None,
    coef0: float | None = None,
    whiten: bool = False,
    scale: bool = False,
    map: Any = None,
    features: int | None = None,
    min_recall: float | None = None,
    min_retention: float | None = None,
    confidence: float | None = None,
    recheck_rows: int | None = None,
    after: ModelSource | Sequence[ModelSource] = (),
    when_predicted: Any = None,
    target: Any = None,
    seed: int = 0,
    data_date: Any = None,
    encoder: str | None = None,
    classifier: str | None = None,
    columns: Columns | None = None,
    prevalence: float | None = None,
    log: Any = None,
    answers: Any = None,
    text_column: str | Sequence[str] = (),
    support_groups: Any = None,
    legacy_groups: Any = None,
    new_groups: Any = None,
    independent_rows: bool = False,
) -> Model:
    """Build a corrector from `support` (k × n), with θ calibrated on `legacy` (N × n).

    A random part of `legacy` gives the origin and the feature space. θ goes just above an order
    statistic of the other rows' scores, so that retention ≥ `min_retention` with the stated
    confidence. θ is then raised to where the expected gain is greatest, at the `prevalence`, or
    the project's, or the `log`'s, or else a cautious 0.5%. With none of those, a call that gives
    `min_retention` or `min_recall` keeps the calibrated θ.

    `answers` are sheets of that log, best from `sample(teach=True)`: each example and answer then
    gets a weight. `new` is stored for `check`, unseen.
    With `when_predicted` it mends errors; see docs/guides/patch-errors.md.
    Rows, labels and groups are arrays or paths, and each other argument is the flag of the same
    name; see docs/flags.md.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(1000, 8))
    >>> fit(rows[:10] + 3, rows[10:]).fires([[3] * 8, [0] * 8])
    array([ True, False])
    """
    call, sheets = SimpleNamespace(**locals()), as_sheets(answers)
    if sheets and log is None:
        raise InputError("A sheet names rows of a log. Give that log with --log.")
    if log is not None and not sheets and prevalence is not None:
        raise InputError(
            "--log without --answers only estimates the prevalence, which --prevalence gives. "
            "Leave one of them out."
        )
    return Fitting(call).model(sheets)


class Fitting:
    """The arguments of a `call` of `fit`, read once, from which any sheets give a model."""

    def __init__(self, call: SimpleNamespace, show: Sequence[str] = ()) -> None:
        options = SpaceOptions(
            **{each.name: vars(call)[each.name] for each in fields(SpaceOptions)}
        )
        settings = resolve({key: vars(call)[key] for key in DEFAULTS})
        aims, columns = _aims(call, settings), call.columns or Columns()
        columns = columns.given(encoder=call.encoder, texts=call.text_column)
        for role in ("support", "legacy", "new", "log"):
            vars(call)[role] = for_several_reads(vars(call)[role], role)
        earlier = load_stack(call.after)
        stated = stated_encoder(call.support, call.legacy, call.log, call.new)
        columns = embedded_like(stated, columns_for(earlier, columns))
        self._call, self._show = call, show
        self._columns = replace(columns, independent=columns.independent or call.independent_rows)
        found = open_found(call.support, columns)
        self._picked = picked = None if found is None else picked_examples(found, call.target)
        examples, traffic, held_out = self.samples = _open_samples(call, self._columns, picked)
        self._columns = embedded_like(examples.encoder, self._columns)
        require_stackable(earlier, examples.width)
        keys = {
            **{key: settings[key] for key in REQUIREMENTS[1:] if key in settings},
            **({} if call.min_recall is None else {"min_recall": settings["min_recall"]}),
            **read_about({key: vars(call)[key] for key in ABOUT} | {"encoder": columns.encoder}),
            **encoder_arrays(examples, traffic, held_out),
        }
        for role, rows in (("support", examples), ("new", held_out)):
            if rows is not None:
                keys |= {role: rows.load(), **column_arrays(role, replace(rows, predictions=None))}
        keys |= naming_keys(call.when_predicted, call.target, examples, traffic, columns.classes)
        if len(set(names := traffic.features or examples.features) - {""}) == examples.width:
            keys["feature_names"] = np.array(names)
        self.trainer = Trainer(keys, traffic, earlier, options, aims, picked=bool(picked))

    @cached_property
    def log(self) -> Log:
        """The legacy rows' labels and groups need not be in it."""
        traffic = self.trainer.traffic
        optional = ("label",) if traffic.groups is None else ("label", "group")
        source = self._call.log
        columns = _lacking_dropped(self._columns, source, "log", optional)
        log = open_log(source, columns, width=traffic.width, show=self._show)
        assert log.rows is not None
        require_column_order(log.rows.features, "The log", traffic.features, "the legacy rows")
        return log

    def model(self, sheets: list[Any]) -> Model:
        trainer, columns, (_, traffic, held_out) = self.trainer, self._columns, self.samples
        sampled = trainer.aims.prevalence is None  # then the log has to give it
        samples, lesson, notes = [*self.samples], None, []
        if self._call.log is not None and (sheets or sampled):
            patched = [name for each in trainer.earlier for name in each.outputs if name]
            lesson = read_lesson(
                self.log, sheets, trainer.keys, traffic, sampled=sampled, patched=patched
            )
            samples.append(self.log.rows)
        elif self._call.log is not None and self._call.prevalence is None:
            notes.append("The log was not read, since [tool.certify] gives the prevalence.")
        notes += [self._picked.note] if self._picked else []
        if columns.group and traffic.groups is None:
            notes.append(
                f"The legacy rows have no {columns.group!r}, so they count as independent."
            )
        with naming_zero_rows(*samples):
            model = trainer.train(lesson)
            model = with_samples_seen(model, traffic, held_out, independent=columns.independent)
        return replace(model, notes=(*_left_out(*samples), *model.notes, *notes))


def _aims(call: SimpleNamespace, settings: dict[str, Any]) -> Aims:
    share, recheck = call.prevalence, call.recheck_rows
    if call.when_predicted is None and share is None:
        share = settings.get("prevalence")  # it is that of new classes, not of a family of errors
    if call.when_predicted is not None and recheck is not None:
        raise InputError(
            "An error patch's θ is chosen for net gain, not for a retention budget. "
            "Leave out --recheck-rows."
        )
    unstated = call.min_recall is None and call.min_retention is None
    return Aims(
        settings["min_retention"],
        settings["confidence"],
        None if recheck is None else require_count("recheck_rows", recheck, 1),
        None if share is None else require_probability("prevalence", share),
        require_count("seed", call.seed),
        for_gain=share is not None or call.log is not None or unstated,
    )


def _left_out(*samples: Rows | None) -> list[str]:
    notes = [note for sample in samples if sample for note in sample.notes]
    return notes + [
        f"Left out of the {sample.name} rows{f', in {source.name}' * bool(source.name)}: {what}."
        for sample in samples
        if sample
        for source in sample.read
        for what in source.left_out
    ]


def _open_samples(
    call: SimpleNamespace, columns: Columns, picked: Picked | None
) -> tuple[Rows, Rows, Rows | None]:
    legacy, new = call.legacy, call.new
    if call.log is not None:
        columns = _lacking_dropped(columns, legacy, "legacy", _THE_LOGS)

    def opened(source: Any, role: str, **more: Any) -> Rows:
        beside = {name: vars(call)[f"{role}_{name}"] for name in ("labels", "groups")}
        given: dict[str, Any] = {"columns": columns, **beside, **more}
        return open_rows(source, role, **given)

    if picked is None:
        examples = opened(call.support, "support")
    else:
        own = replace(columns, features=None)
        examples = opened(picked.examples, "support", labels=picked.labels, columns=own)
    limits.require_at_most(
        "The number of support rows", examples.count, limits.SUPPORT_ROWS, "Hold the rest out."
    )
    is_guess = examples.encoder and not (columns.encoder or columns.embedding)
    columns = embedded_like(examples.encoder, columns)
    traffic = opened(legacy, "legacy", width=examples.width, predictions=call.legacy_predictions)
    if is_guess and (call.after or not traffic.encoder):
        raise InputError(
            "The examples are texts, but the legacy rows or an earlier patch come from an encoder "
            "that is not known. Name that sentence-transformers model with --encoder."
        )
    held_out = None
    if new is not None:
        require_not_picked(new, columns)
        held_out = opened(new, "new", width=examples.width)
    elif call.new_groups is not None:
        raise InputError("There are groups for new rows, but no such rows. Give `new` too.")
    require_same_columns(examples, traffic, held_out)
    return examples, traffic, held_out


def _lacking_dropped(columns: Columns, source: Any, role: str, optional: Sequence[str]) -> Columns:
    """One set of flags names the columns of both the legacy rows and the log."""
    named = {what: name for what in optional if (name := getattr(columns, what))}
    cells = open_cells(source, role, columns) if named else None
    lacking = {what: name for what, name in named.items() if cells and not cells.find(name)}
    dropped: dict[str, Any] = dict.fromkeys(lacking)
    return replace(columns, **dropped, ids=(*columns.ids, *lacking.values()))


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
