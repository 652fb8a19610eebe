"""Each class plays the new one, and its bounds are compared with rows that nothing saw."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from certify.base import limits
from certify.base.arrays import Flags, Integers, occurs_in
from certify.base.errors import InputError, ZeroRowError
from certify.base.labels import Labels
from certify.base.workers import progress
from certify.files.fingerprints import fingerprints
from certify.files.rows import Rows, naming_zero_rows
from certify.jobs.check.check import check
from certify.jobs.fit import fit
from certify.jobs.settings import resolve
from certify.jobs.views import quick_to_read, view
from certify.models.model import Model
from certify.rates.binomial import rate_upper
from certify.record.check import RateClaim
from certify.record.parts import BasisName, Record
from certify.report.certificate import Certificate

UNSEEN_ROWS = 20  # the fewest that a class must have left over
_UNSEEN_SHARE, _MOST_UNSEEN = 10, 10_000  # a tenth of the legacy rows judges retention
_SHARED_SHARE = 3  # where groups hold several classes, a third of the class's judge recall
_CLEARLY = Fraction(1, 20)
_MOST_TRIALS = 100_000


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


@dataclass(frozen=True)
class BacktestOptions:
    shots: int
    held_out: int
    classes: int | None  # None for all that are large enough
    repeats: int
    seed: int
    space: Mapping[str, Any]  # arguments of `fit`
    # min_recall, min_retention and confidence, or None: `fit` places θ by which ones are given.
    requirements: Mapping[str, float | None]


def backtest(data: Rows, design: BacktestOptions) -> Backtest:
    labels = data.labels
    if labels is None:
        raise InputError("The rows have no classes. Give --labels, or --label-column for a table.")
    rng, settings = np.random.default_rng(design.seed), resolve(design.requirements)
    large = _large_classes(labels, data.groups, design)
    playing = np.sort(rng.permutation(large)[: design.classes])
    total = len(playing) * design.repeats
    limits.require_at_most(
        "The number of trials", total, _MOST_TRIALS, "Lower --classes or --repeats."
    )
    trials = []
    bases: dict[tuple[str, str], BasisName] = {}
    reasons: Counter[tuple[str, str, str]] = Counter()
    with quick_to_read(data) as rows, progress("Backtesting", total) as advance:
        for code in np.repeat(playing, design.repeats):
            with naming_zero_rows(data):
                trial, certificate = _trial(rows, labels, code, design, rng)
            trials.append(trial)
            for claim in ("recall", "retention"):
                for name, bound in getattr(certificate, claim).bounds.items():
                    bases[claim, name] = bound.basis
                    if bound.status == "unavailable":
                        reasons[claim, name, bound.reason] += 1
            advance(1)
    return Backtest(
        format=1,
        shots=design.shots,
        held_out=design.held_out,
        classes=len(playing),
        small_classes=len(labels.names) - len(large),
        **{key: settings[key] for key in ("min_recall", "min_retention", "confidence")},
        seed=design.seed,
        median_recall=float(np.median([trial.recall.rate for trial in trials])),
        median_retention=float(np.median([trial.retention.rate for trial in trials])),
        bounds=tuple(_summaries(trials, bases, reasons, settings)),
        trials=tuple(trials),
        grouped=data.groups is not None,
    )


def summarise(
    claim: str, name: str, basis: BasisName, outcomes: list[Measured], required: float
) -> BoundRecord:
    known = [(each.bounds[name], each.rate, each.upper) for each in outcomes if name in each.bounds]
    lower, rate, upper = np.reshape(known, (-1, 3)).T
    passed = lower >= required
    return BoundRecord(
        claim=claim,
        bound=name,
        basis=basis,
        trials=len(known),
        median=float(np.median(lower)) if known else None,
        exceeded=int((lower > rate).sum()),
        exceeded_clearly=int((lower > upper).sum()),
        passed=int(passed.sum()),
        passed_wrongly=int((passed & (rate < required)).sum()),
        passed_clearly_wrongly=int((passed & (upper < required)).sum()),
        reason=None,
    )


def _summaries(
    trials: list[ClassTrial],
    bases: Mapping[tuple[str, str], BasisName],
    reasons: Counter[tuple[str, str, str]],
    settings: Mapping[str, float],
) -> Iterator[BoundRecord]:
    commonest = {key[:2]: key[2] for key, _ in reversed(reasons.most_common())}
    for (claim, name), basis in bases.items():
        outcomes = [getattr(trial, claim) for trial in trials]
        summary = summarise(claim, name, basis, outcomes, settings[f"min_{claim}"])
        yield replace(summary, reason=commonest.get((claim, name)))


def _large_classes(labels: Labels, groups: Integers | None, design: BacktestOptions) -> Integers:
    counts = class_sizes(labels, groups)
    if np.count_nonzero(counts) < 2:
        raise InputError("All the rows have one class, so none is legacy. Give two or more.")
    needed = design.shots + design.held_out + UNSEEN_ROWS
    if counts.max() < needed:
        unit = "rows" if groups is None else "groups"
        raise InputError(
            f"A class needs {needed:,} {unit} to play the new one ({design.shots:,} examples, "
            f"{design.held_out:,} held out and {UNSEEN_ROWS} unseen), and the largest has "
            f"{counts.max():,}. Lower --shots or --held-out."
        )
    return np.flatnonzero(counts >= needed)


def _trial(
    rows: Rows, labels: Labels, code: int, design: BacktestOptions, rng: np.random.Generator
) -> tuple[ClassTrial, Certificate]:
    roles = deal(labels.codes == code, rows.groups, design.shots, design.held_out, rng)
    unnamed = dataclasses.replace(rows, labels=None)
    shared: dict[str, Any] = {**design.requirements, "seed": int(rng.integers(2**31))}
    try:
        model = fit(
            view(unnamed, roles.support),
            view(rows, roles.legacy),
            new=view(unnamed, roles.held_out) if design.held_out else None,
            **design.space,
            **shared,
        )
        model = _without_a_copy(model, rows, roles.legacy)
        certificate = check(model, accept=["iid"], **shared)  # so no two bounds share η
    except InputError as error:
        if isinstance(cause := error.__cause__ or error, ZeroRowError):
            raise cause from None  # to be named by its place in the user's file, not in the view
        raise InputError(f"With {labels.names[code]!r} as the new class: {error}") from error
    unseen = rows.take(roles.unseen)
    fires = model.fires(unseen)
    flattering = fires & occurs_in(fingerprints(unseen), fingerprints(rows.take(roles.support)))
    trial = ClassTrial(
        label=labels.names[code],
        recall=_outcome(certificate.recall, fires[~flattering]),
        retention=_outcome(certificate.retention, ~model.fires(rows.take(roles.traffic))),
    )
    return trial, certificate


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
