"""Why a pass could be wrong though its counts are right, and the lesser warnings.

A doubt keeps the verdict from a pass. Its message names the one flag that settles it.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import msgspec
import numpy as np

from certify.base.arrays import Floats, repeats_earlier
from certify.files.rows import Rows
from certify.gate.evidence import Evidence
from certify.gate.judge import judge
from certify.gate.ledger import Lineage
from certify.jobs.check.legacy_rows import LegacyRows
from certify.jobs.check.new_rows import NewRows
from certify.models.model import Model
from certify.record.check import Judgement
from certify.record.fit import Calibration, Seen
from certify.record.parts import Doubt
from certify.scoring.episodes import one_class, support_left_out, thinned
from certify.training.doubts import (
    FEW_REPEATS,
    INDEPENDENT,
    clustered_warning,
    cut_at,
    mismatches,
    seen_in,
)

Found = Iterator[tuple[Doubt, str]]
_NAMES_SHOWN = 20
_MOSTLY_COPIES = 1 / 3


class Inspected(NamedTuple):
    """One sample of a check, and what is known of how it was drawn."""

    role: str
    rows: Rows | None
    seen: Seen
    stored: bool  # whether these are the model's own rows
    independent: bool  # whether `fit` was told so of them


def inspected(model: Model, rows: Rows | None, role: str, afresh: Seen | None = None) -> Inspected:
    """`fit` saw the whole of a sample of which the model stores a part, and without its columns."""
    own = getattr(model, role)
    stored = bool(rows and own and rows.shards is own.shards)
    record = model.fit_record if stored else None
    if rows is None or not rows.count:
        seen = Seen()
    elif record and role in record.seen:
        seen = record.seen[role]
    else:
        seen = afresh or seen_in(model, rows, role)
    return Inspected(role, rows, seen, stored, bool(record and record.independent_rows))


@dataclass(frozen=True)
class Case:
    """A check, up to the verdict that its counts alone would give."""

    models: Sequence[Model]
    samples: Sequence[Inspected]  # each patch's new rows, and then the legacy rows
    legacy: LegacyRows
    news: Sequence[NewRows]
    about: Mapping[str, str]
    stale: bool
    evidence: Evidence
    judgement: Judgement

    @property
    def needs_recall(self) -> bool:
        return bool(self.evidence.settings.min_recall or self.evidence.settings.prevalence)

    @property
    def needs_legacy(self) -> bool:
        claims = self.judgement
        return bool(claims.retention.required or claims.net_gain or claims.worst_class)


def find_doubts(case: Case) -> dict[Doubt, str]:
    """The first message of each kind."""
    settings = case.evidence.settings
    finders = (
        (_clusters, settings.independent_rows),
        (_copies, settings.independent_rows or not case.needs_legacy),
        (_uneven, case.judgement.verdict != "certified"),
        (_other_encoder, settings.same_encoder),
        (_picked, settings.random_new or not case.needs_recall),
        (_foreign_map, settings.unseen_by_map),
        (_missing_rows, False),
    )
    doubts: dict[Doubt, str] = {}
    for finder, settled in finders:
        for kind, message in () if settled else finder(case):
            doubts.setdefault(kind, message)
    return doubts


def cautions(case: Case, *, copied: bool) -> Iterator[str]:
    """Warnings of what cannot make a pass wrong."""
    if case.judgement.verdict_error_rate == 0:
        yield "Nothing was required, so the verdict claims nothing. Give a requirement above 0."
    if case.legacy.copies > FEW_REPEATS and not copied:
        yield (
            f"About {case.legacy.copies:.0%} of the legacy rows repeat one another. They count, as "
            "traffic repeats."
        )
    for model in case.models:
        if changed := _renamed(model, case.about, "classifier"):
            yield changed


def _clusters(case: Case) -> Found:
    grouped = any(map(_had_large_groups, case.models, case.legacy.ledger.lineages)) or any(
        each.rows and each.rows.groups is not None and repeats_earlier(each.rows.groups).any()
        for each in case.samples
    )
    for role, rows, seen, _, independent in case.samples:
        needed = case.needs_recall if role == "new" else case.needs_legacy
        if not (needed and rows and rows.count) or rows.groups is not None or independent:
            continue
        if seen.alike:
            yield "clustered", clustered_warning(role, seen.alike)
        if grouped:
            sign = "have no groups, though other rows of this corrector have"
            yield "clustered", clustered_warning(role, sign)


def _had_large_groups(model: Model, lineage: Lineage) -> bool:
    """A column with another value in each row is no sign that anyone sends several."""
    if model.support_groups is not None and repeats_earlier(model.support_groups).any():
        return True
    record = model.fit_record
    if not record or "legacy" not in record.grouped:
        return False
    return len(lineage.groups) < (record.legacy_rows or 0)


def _copies(case: Case) -> Found:
    share, sample = case.legacy.copies, case.samples[-1]
    if share <= FEW_REPEATS or not sample.rows or sample.independent:
        return
    if share > _MOSTLY_COPIES or (sample.rows.groups is None and _rests_on_repeats(case, share)):
        yield (
            "copies",
            f"About {share:.0%} of the legacy rows repeat one another. If they were copied, "
            f"retention is overstated. Remove the copies; or, {INDEPENDENT}",
        )


def _rests_on_repeats(case: Case, share: float) -> bool:
    """Whether a pass would be lost, or be less sure, if that share of the successes were copies."""
    observed, passed = case.evidence.observed, case.judgement
    if passed.verdict != "certified" or observed.legacy is None:
        return False
    if passed.worst_class or observed.repairs:  # the copies might all be of one class
        return True
    tally, plan = observed.legacy, observed.calibration
    copies = min(math.ceil(share * tally.trials), tally.successes)
    fewer = msgspec.structs.replace(
        observed,
        legacy=msgspec.structs.replace(
            tally, successes=tally.successes - copies, trials=tally.trials - copies
        ),
        calibration=plan and Calibration(rank=plan.rank - copies, trials=plan.trials - copies),
    )
    found = judge(replace(case.evidence, observed=fewer))
    return found.verdict != "certified" or found.verdict_error_rate != passed.verdict_error_rate


def _uneven(case: Case) -> Found:
    """Groups weigh alike in a bound, but a pass must not hide what all the rows plainly show."""
    settings, claims = case.evidence.settings, case.judgement
    retention, legacy = settings.min_retention, case.samples[-1].seen
    if prevalence := settings.prevalence:
        retention = max(retention, 1 - prevalence * claims.recall.lower / (1 - prevalence))
    rates = [("recall", settings.min_recall, new.by_rows) for new in case.news]
    rates.append(("retention", retention, legacy.by_rows))
    short = [
        f"{name} is {rate:.2%}, and {least:.2%} is needed"
        for name, least, rate in rates
        if rate is not None and rate < least
    ]
    if legacy.gain_by_rows is not None and legacy.gain_by_rows <= 0:
        short.append("error patch fixes no more than it breaks")
    if short:
        yield (
            "uneven",
            f"The bounds give each group the same weight, but by rows the {short[0]}. Look at what "
            "the patch does to those who send most, and mend it; or, if equal weights are what "
            "you want, give one random row of each group.",
        )


def _other_encoder(case: Case) -> Found:
    flag = " If one encoder did make them all, give --same-encoder."
    *given, legacy = (each.rows for each in case.samples)
    for model, new, own in zip(case.models, case.news, given, strict=True):
        if changed := _renamed(model, case.about, "encoder"):
            yield "encoder", f"{changed} Fit it again on rows of that one.{flag}"
        if model.shares_encoder(legacy, own):
            continue
        corrector = model.corrector
        rows = {"legacy": case.legacy.sampled, "support": corrector.support, "new": new.rows}
        if len(corrector.origin) >= 3:  # fewer are a mean, and no sample
            rows["origin"] = corrector.origin
        for kind, message in mismatches(corrector, rows).items():
            yield kind, message + flag


def _renamed(model: Model, about: Mapping[str, str], key: str) -> str | None:
    if key in about and (own := model.about.get(key, about[key])) != about[key]:
        return f"The corrector was fitted for the {key} {own!r}, not {about[key]!r}."
    return None


def _picked(case: Case) -> Found:
    for model, new in zip(case.models, case.news, strict=True):
        straighten = model.corrector.straighten
        if model.theta is None:
            continue
        for code in range(model.corrector.classes):
            scores = new.scores[(new.classes == code) & ~new.repeats]
            if not len(scores) or scores.min() < model.theta:
                continue
            left_out = _left_out(model, code)
            theta = float(straighten(model.theta))
            if cut_at(theta, straighten(scores), straighten(left_out)):
                yield (
                    "picked",
                    f"All {len(scores):,} new rows clear θ, and their scores stop short at it; "
                    f"{(left_out < model.theta).sum()} of {len(left_out)} examples miss it when "
                    "left out in turn. Rows that the patch found, such as a sheet's yes rows, say "
                    "nothing of recall. If these were found without it, give --random-new.",
                )


def _left_out(model: Model, code: int) -> Floats:
    """The scores of one class's examples, but for those that were found by their score."""
    whole, taught = model.corrector, model.fit_record and model.fit_record.taught
    own = np.flatnonzero(whole.groups == code)
    if whole.taught or len(own) < 2:
        return np.array(taught.left_out if taught else ())
    confirmed = taught.confirmed if taught else 0
    return support_left_out(one_class(whole, code), 256)[
        thinned(own, 256) < whole.shots - confirmed
    ]


def _foreign_map(case: Case) -> Found:
    if any(each.fit_record and each.fit_record.space_saw_legacy for each in case.models):
        yield (
            "map",
            "The feature map was fitted elsewhere, and the bounds hold only if it saw none of the "
            "rows that are counted. If it saw none, give --unseen-by-map.",
        )


def _missing_rows(case: Case) -> Found:
    """These are settled by rows, and not by a statement."""
    if case.stale and case.needs_recall:
        yield (
            "stale",
            "Recall was not rechecked: it rests on the rows stored in the model. Give fresh ones "
            "as --new, or recheck retention alone with --min-recall 0.",
        )
    if case.evidence.mends_errors and case.samples[-1].stored:
        for changed in filter(None, (_renamed(m, case.about, "classifier") for m in case.models)):
            yield "stale", f"{changed} Give rows with that one's predictions as --legacy."
    if uncovered := case.evidence.observed.uncovered_classes:
        names = ", ".join(map(repr, uncovered[:_NAMES_SHOWN]))
        if (more := len(uncovered) - _NAMES_SHOWN) > 0:
            names += f" and {more:,} more (`observed.uncovered_classes` in the JSON has all)"
        yield (
            "uncovered",
            f"No counted row has the legacy class{'es' * (len(uncovered) > 1)} {names}, so "
            "--min-class-retention is not shown there. Give fresh rows of every class as --legacy.",
        )
