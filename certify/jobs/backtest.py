"""Each class plays the new one, and its bounds are compared with rows that nothing saw."""

import dataclasses
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np

from certify.base import limits
from certify.base.arrays import Flags, Integers, Labels, occurs_in
from certify.base.errors import InputError, ZeroRowError
from certify.base.text import rounded_down
from certify.base.workers import progress
from certify.files.copies import fingerprints
from certify.files.opening import open_rows
from certify.files.rows import HELD_VALUES, Rows, naming_zero_rows, view
from certify.files.table import HeldTable
from certify.jobs.check.check import check
from certify.jobs.fit import fit
from certify.jobs.options import DEFAULTS
from certify.jobs.settings import resolve
from certify.models.model import Model
from certify.rates.binomial import rate_upper
from certify.record.check import RateClaim
from certify.record.parts import BasisName, ClaimBound, Record
from certify.report.page import TextTable
from certify.report.plots import save_plot
from certify.report.terminal import Part, styled

UNSEEN_ROWS = 20  # the fewest that a class must have left over
_UNSEEN_SHARE, _MOST_UNSEEN = 10, 10_000  # a tenth of the legacy rows judges retention
_SHARED_SHARE = 3  # where groups hold several classes, a third of the class's judge recall
_CLEARLY = Fraction(1, 20)
_MOST_TRIALS = 100_000
_CLAIMS = ("recall", "retention")
_COLUMNS = ("too high", "clearly high", "passed", "wrongly", "clearly wrong")
_KEY = (
    "Too high: above the rate on unseen rows. Passed: met the requirement; wrongly, if the unseen "
    "rows did not. Those rows are a sample too, and often fall just under a tight bound, so "
    "'clearly' counts only gaps that are significant at 5%."
)
_RIGHT, _CLOSE, _WRONG = "#0072b2", "#e69f00", "#b2182b"


class Measured(Record, frozen=True, kw_only=True):
    """One claim in one trial. `upper` bounds the true rate at 95%, from the unseen rows."""

    rate: float
    upper: float
    unseen: int
    bounds: dict[str, float]  # 0 if vacuous or withdrawn; left out if unavailable


class ClassTrial(Record, frozen=True, kw_only=True):
    label: str
    recall: Measured
    retention: Measured


class BoundRecord(Record, frozen=True, kw_only=True):
    """One kind of bound. The counts are of the `trials` in which it was available."""

    claim: str
    bound: str
    basis: BasisName
    trials: int
    median: float | None
    exceeded: int
    exceeded_clearly: int
    passed: int
    passed_wrongly: int
    passed_clearly_wrongly: int
    reason: str | None  # the commonest, where it was unavailable


class Backtest(Record, frozen=True, kw_only=True):
    format: int
    shots: int
    held_out: int
    classes: int
    small_classes: int  # too small to play the new one
    min_recall: float
    min_retention: float
    confidence: float
    seed: int
    median_recall: float
    median_retention: float
    bounds: tuple[BoundRecord, ...]
    trials: tuple[ClassTrial, ...]
    grouped: bool = False  # then every count is of groups, and each has equal weight


class Roles(NamedTuple):
    """Sorted positions. No group has two roles, and only in `legacy` has it several rows."""

    support: Integers
    held_out: Integers
    unseen: Integers
    traffic: Integers
    legacy: Integers


def class_sizes(labels: Labels, groups: Integers | None) -> Integers:
    """How many rows each class has, or in how many groups it occurs."""
    codes = labels.codes
    if groups is not None:
        numbers = np.unique(groups, return_inverse=True)[1]
        codes = np.unique(numbers * len(labels.names) + codes) % len(labels.names)
    return np.bincount(codes, minlength=len(labels.names))


def deal(
    own: Flags, groups: Integers | None, shots: int, held_out: int, rng: np.random.Generator
) -> Roles:
    """A random split by group; without `groups`, each row is one. `own` marks the playing class.

    The caller ensures that the class has `shots` + `held_out` + UNSEEN_ROWS groups.
    """
    groups = np.arange(len(own)) if groups is None else groups
    members, used = _one_of_each(own, groups, rng), shots + held_out
    if np.isin(groups[members], groups[~own]).any():  # leave some groups to give legacy rows
        members = members[: used + max(UNSEEN_ROWS, (len(members) - used) // _SHARED_SHARE)]
    members = members[: used + _MOST_UNSEEN]
    free = ~own & ~np.isin(groups, groups[members])
    others = _one_of_each(free, groups, rng)
    traffic = others[: min(_MOST_UNSEEN, -(-len(others) // _UNSEEN_SHARE))]
    legacy = np.flatnonzero(free & ~np.isin(groups, groups[traffic]))
    if not len(legacy):
        raise InputError(
            "No group is left to give legacy rows once the class has taken its own. "
            "Give more groups, or lower --shots or --held-out."
        )
    return Roles._make(map(np.sort, (*np.split(members, [shots, used]), traffic, legacy)))


def _one_of_each(chosen: Flags, groups: Integers, rng: np.random.Generator) -> Integers:
    """A random one of each group's chosen rows. The order is random, whatever a group's size."""
    rows = rng.permutation(np.flatnonzero(chosen))
    return rng.permutation(rows[np.unique(groups[rows], return_index=True)[1]])


def backtest(
    data: Rows,
    options: Mapping[str, Any],
    *,
    shots: int,
    held_out: int,
    repeats: int,
    seed: int,
    classes: int | None = None,
) -> Backtest:
    """`options` are those of `fit`, which places θ by which of the requirements are given."""
    labels = data.labels
    if labels is None:
        raise InputError("The rows have no classes. Give --labels, or --label-column for a table.")
    rng, required = np.random.default_rng(seed), resolve({k: options.get(k) for k in DEFAULTS})
    large = _large_classes(labels, data.groups, shots, held_out)
    playing = np.sort(rng.permutation(large)[:classes])
    total = len(playing) * repeats
    limits.require_at_most(
        "The number of trials", total, _MOST_TRIALS, "Lower --classes or --repeats."
    )
    played = []
    with _quick_to_read(data) as rows, progress("Backtesting", total) as advance:
        for code in np.repeat(playing, repeats):
            roles = deal(labels.codes == code, rows.groups, shots, held_out, rng)
            with naming_zero_rows(data):
                played.append(_trial(rows, labels.names[code], roles, options, rng))
            advance(1)
    trials, bounds = zip(*played, strict=True)
    summaries = (
        summarise(claim, name, trials, [b[claim][name] for b in bounds], required[f"min_{claim}"])
        for claim in _CLAIMS
        for name in bounds[0][claim]
    )
    return Backtest(
        format=1,
        shots=shots,
        held_out=held_out,
        classes=len(playing),
        small_classes=len(labels.names) - len(large),
        **{key: required[key] for key in DEFAULTS},
        seed=seed,
        median_recall=float(np.median([trial.recall.rate for trial in trials])),
        median_retention=float(np.median([trial.retention.rate for trial in trials])),
        bounds=tuple(summaries),
        trials=trials,
        grouped=data.groups is not None,
    )


def summarise(
    claim: str, name: str, trials: Sequence[ClassTrial], bounds: list[ClaimBound], required: float
) -> BoundRecord:
    """`bounds` has the named bound of each trial."""
    outcomes = (getattr(trial, claim) for trial in trials)
    known = [(each.bounds[name], each.rate, each.upper) for each in outcomes if name in each.bounds]
    lower, rate, upper = np.reshape(known, (-1, 3)).T
    passed = lower >= required
    reasons = [bound.reason for bound in bounds if bound.status == "unavailable"]
    return BoundRecord(
        claim=claim,
        bound=name,
        basis=bounds[-1].basis,
        trials=len(known),
        median=float(np.median(lower)) if known else None,
        exceeded=int((lower > rate).sum()),
        exceeded_clearly=int((lower > upper).sum()),
        passed=int(passed.sum()),
        passed_wrongly=int((passed & (rate < required)).sum()),
        passed_clearly_wrongly=int((passed & (upper < required)).sum()),
        reason=mode(reasons) if reasons else None,
    )


def _large_classes(labels: Labels, groups: Integers | None, shots: int, held_out: int) -> Integers:
    counts = class_sizes(labels, groups)
    if np.count_nonzero(counts) < 2:
        raise InputError("All the rows have one class, so none is legacy. Give two or more.")
    needed = shots + held_out + UNSEEN_ROWS
    if counts.max() < needed:
        unit = "rows" if groups is None else "groups"
        raise InputError(
            f"A class needs {needed:,} {unit} to play the new one ({shots:,} examples, "
            f"{held_out:,} held out and {UNSEEN_ROWS} unseen), and the largest has "
            f"{counts.max():,}. Lower --shots or --held-out."
        )
    return np.flatnonzero(counts >= needed)


def _trial(
    rows: Rows, label: str, roles: Roles, options: Mapping[str, Any], rng: np.random.Generator
) -> tuple[ClassTrial, dict[str, dict[str, ClaimBound]]]:
    """The trial, and its certificate's bounds by claim and name."""
    unnamed, seed = dataclasses.replace(rows, labels=None), int(rng.integers(2**31))
    try:
        new = view(unnamed, roles.held_out) if len(roles.held_out) else None
        support = view(unnamed, roles.support)
        model = fit(support, view(rows, roles.legacy), new=new, seed=seed, **options)
        model = _without_a_copy(model, rows, roles.legacy)
        required: dict[str, Any] = {key: options.get(key) for key in DEFAULTS}
        certificate = check(model, accept=["iid"], seed=seed, **required)  # no two bounds share η
    except InputError as error:
        if isinstance(cause := error.__cause__ or error, ZeroRowError):
            raise cause from None  # to be named by its place in the user's file, not in the view
        raise InputError(f"With {label!r} as the new class: {error}") from error
    unseen = rows.take(roles.unseen)
    fires = model.fires(unseen)
    flattering = fires & occurs_in(fingerprints(unseen), fingerprints(rows.take(roles.support)))
    trial = ClassTrial(
        label=label,
        recall=_outcome(certificate.recall, fires[~flattering]),
        retention=_outcome(certificate.retention, ~model.fires(rows.take(roles.traffic))),
    )
    return trial, {claim: getattr(certificate, claim).bounds for claim in _CLAIMS}


def _without_a_copy(model: Model, rows: Rows, given: Integers) -> Model:
    """The same model, reading its legacy rows from the data, which leaves `check` their memory."""
    assert model.legacy is not None
    assert model.provenance is not None
    stored = view(rows, given[model.provenance.rows[model.provenance.stored]])
    return dataclasses.replace(
        model, legacy=dataclasses.replace(model.legacy, shards=stored.shards)
    )


def _outcome(claim: RateClaim, successes: Flags) -> Measured:
    count, unseen = int(successes.sum()), len(successes)
    return Measured(
        rate=count / unseen if unseen else 1.0,  # every row was a copy of an example, and fired
        upper=rate_upper(count, unseen, _CLEARLY),
        unseen=unseen,
        bounds={
            k: bound.lower for k, bound in claim.bounds.items() if bound.status != "unavailable"
        },
    )


def screen(result: Backtest) -> Iterator[Part]:
    yield styled(_title(result), "bold")
    if result.grouped:
        yield styled("Counts are of groups: each has equal weight, and one role in a trial.", "dim")
    if result.small_classes:
        yield styled(f"Too small to play the new class: {result.small_classes:,} more.", "dim")
    for claim in _CLAIMS:
        required, median = (getattr(result, f"{key}_{claim}") for key in ("min", "median"))
        summaries = [each for each in result.bounds if each.claim == claim]
        notes = (
            f"{required} is required. The median {claim} on unseen rows is {median:.4f}.",
            *(f"{each.bound} was unavailable: {each.reason}" for each in summaries if each.reason),
        )
        header = (claim.capitalize(), "rests on", "trials", "median", *_COLUMNS)
        yield from ("", TextTable(header, [_row(each) for each in summaries], notes))
    yield from ("", styled(_KEY, "dim"))


def write_plot(result: Backtest, path: Path) -> None:
    """One panel for each bound that was available: its value against the unseen rate."""
    from matplotlib.figure import Figure

    shown = [
        [each for each in result.bounds if each.claim == claim and each.trials] for claim in _CLAIMS
    ]
    shown = [row for row in shown if row]
    columns = max(map(len, shown))
    figure = Figure(figsize=(max(7, 3.1 * columns), 3.2 * len(shown) + 0.7), layout="constrained")
    for row, summaries in enumerate(shown):
        for column, summary in enumerate(summaries, 1):
            axes = figure.add_subplot(len(shown), columns, row * columns + column)
            _panel(axes, result, summary)
    figure.suptitle(_title(result), fontsize=11)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
    save_plot(figure, path)


def _panel(axes: Any, result: Backtest, summary: BoundRecord) -> None:
    outcomes = [getattr(trial, summary.claim) for trial in result.trials]
    groups: dict[str, list[tuple[float, float]]] = {_RIGHT: [], _CLOSE: [], _WRONG: []}
    for each in outcomes:
        if (lower := each.bounds.get(summary.bound)) is not None:
            colour = _WRONG if lower > each.upper else _CLOSE if lower > each.rate else _RIGHT
            groups[colour].append((each.rate, lower))
    words = ("held", "too high", "clearly too high")
    for (colour, points), label, marker in zip(groups.items(), words, "o^X", strict=True):
        rates, bounds = [point[0] for point in points], [point[1] for point in points]
        axes.scatter(rates, bounds, 18, colour, marker=marker, alpha=0.7, lw=0, label=label)
    required = getattr(result, f"min_{summary.claim}")
    axes.axhline(required, color="0.5", lw=0.8, ls="--", label="requirement")
    axes.axvline(required, color="0.5", lw=0.8, ls="--")
    axes.axline((required, required), slope=1, color="0.2", lw=0.8, label="bound = rate")
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    axes.set_ylim(min(left, bottom), max(right, top))  # so that the whole diagonal shows
    axes.set_title(f"{summary.bound} ({summary.basis})", fontsize=10)
    axes.set(xlabel=f"{summary.claim} on unseen rows", ylabel="lower bound")
    axes.locator_params(nbins=5)
    axes.ticklabel_format(useOffset=False)
    axes.spines[["top", "right"]].set_visible(False)


def _title(result: Backtest) -> str:
    return (
        f"Classes: {result.classes:,}, trials: {len(result.trials):,}, examples: {result.shots:,}, "
        f"held out: {result.held_out:,}, confidence: {result.confidence}"
    )


def _row(summary: BoundRecord) -> tuple[str, ...]:
    start = (summary.bound, summary.basis, f"{summary.trials:,}")
    if summary.median is None:
        return (*start, *["–"] * 6)
    counts = (
        summary.exceeded,
        summary.exceeded_clearly,
        summary.passed,
        summary.passed_wrongly,
        summary.passed_clearly_wrongly,
    )
    return (*start, rounded_down(summary.median), *(f"{n / summary.trials:.1%}" for n in counts))


@contextmanager
def _quick_to_read(rows: Rows) -> Iterator[Rows]:
    """The same rows, in memory if they are few, and else in a temporary .npy file if need be."""
    if rows.count * rows.width <= HELD_VALUES:
        yield replace(rows, shards=(HeldTable(rows.load(), rows.name),))
    elif all(shard.stride == 1 for shard in rows.shards):
        yield rows
    else:
        with tempfile.TemporaryDirectory() as folder:
            with (path := Path(folder, "rows.npy")).open("wb") as file:
                rows.write_npy(file)
            yield replace(rows, shards=open_rows(str(path), rows.name).shards)
