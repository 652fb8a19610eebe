"""`check`: its arguments, what changed since an earlier one, and the sheet of its suspects."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from certify.base import limits
from certify.base.errors import InputError
from certify.base.text import rounded_down, rounded_up
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.log import Entry, open_log
from certify.files.rows import Rows, naming_zero_rows
from certify.files.sheet import BY_SCORE, NO_LOG, Sheet, sheet_header, sheet_line
from certify.jobs.check.assemble import certify_stack
from certify.jobs.samples import (
    Given,
    open_samples,
    replaced_keys,
    require_not_suspects,
    sources_read,
)
from certify.jobs.settings import require_count, resolve
from certify.models.model import Model, ModelSource, columns_for, read_about
from certify.models.stack import class_names, load_stack
from certify.paper.domain import parse_domain
from certify.paper.study import EPISODES
from certify.record.check import ChangedFact, RateClaim, Settings
from certify.report.certificate import Certificate, read_certificate


def check(
    path_or_model: ModelSource | Sequence[ModelSource],
    *,
    legacy: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    legacy_groups: Any = None,
    new_groups: Any = None,
    min_recall: float | None = None,
    min_retention: float | None = None,
    min_class_retention: float | None = None,
    confidence: float | None = None,
    accept: Iterable[str] | None = None,
    prevalence: float | None = None,
    independent_rows: bool = False,
    same_encoder: bool = False,
    random_new: bool = False,
    unseen_by_map: bool = False,
    monitor: bool = False,
    since: Certificate | str | os.PathLike[str] | None = None,
    reading: str = "mass",
    domain: str | None = None,
    episodes: int = EPISODES,
    seed: int = 0,
    data_date: Any = None,
    encoder: str | None = None,
    classifier: str | None = None,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Certificate:
    """Bound a corrector's recall and retention from below, and judge them against requirements.

    A list of models is a stack, in which a later patch overrides an earlier one. Rows (N × n)
    and labels are arrays or paths, and replace those stored in the model. The caller ensures
    that they, or their groups, are independent draws which played no part in the corrector. Each
    argument is the flag of the same name; see docs/flags.md.

    >>> import numpy as np
    >>> rows = np.random.default_rng(0).normal(size=(500, 8))
    >>> model = {"support": rows[:10] + 3, "kernel": "linear", "theta": 4}
    >>> check(model, new=rows[10:100] + 3, legacy=rows[100:]).verdict
    'certified'
    """
    columns, workers = (columns or Columns()).given(encoder=encoder), workers or Workers()
    columns = replace(columns, independent=columns.independent or bool(independent_rows))
    models = load_stack(path_or_model)
    given = (
        Given(legacy, legacy_labels, legacy_predictions, legacy_groups),
        Given(new, new_labels, groups=new_groups),
    )
    samples = open_samples(models, *given, columns, workers)
    flags = {
        "min_recall": min_recall,
        "min_retention": min_retention,
        "min_class_retention": min_class_retention,
        "confidence": confidence,
        "accept": accept,
        "prevalence": prevalence,
    }
    settings = Settings(
        **resolve(flags, models),
        independent_rows=columns.independent,
        same_encoder=bool(same_encoder),
        random_new=bool(random_new),
        unseen_by_map=bool(unseen_by_map),
        monitor=bool(monitor),
        reading=reading,  # type: ignore[arg-type]
        domain=domain,
        episodes=require_count("episodes", episodes, 1),
        seed=require_count("seed", seed),
    )
    _require_coherent(models, samples.legacy, settings)
    label = None if models[-1].encoder else columns.encoder  # or else it is that one, by any name
    about = read_about({"data_date": data_date, "encoder": label, "classifier": classifier})
    if since is not None and not isinstance(since, Certificate):
        since = read_certificate(since)

    stale = legacy is not None and new is None and _is_recheck(models, about, since)
    with naming_zero_rows(samples.legacy, *samples.new):
        about = _about(models[-1], about, legacy is None)
        certificate = certify_stack(models, samples, settings, about, workers, stale=stale)
    if new is not None:
        require_not_suspects(models[-1], samples.new[-1], samples.legacy, certificate.suspects)
    return msgspec.structs.replace(
        certificate,
        replaced=replaced_keys(models, *given),
        sources=sources_read(samples, *given),
        changes=None if since is None else _changes_since(since, certificate),
    ).sealed()


def _require_coherent(models: Sequence[Model], legacy: Rows | None, settings: Settings) -> None:
    limits.require_at_most("episodes", settings.episodes, limits.CHECK_EPISODES, "Use `simulate`.")
    if settings.reading not in ("mass", "volume"):
        raise InputError(f"reading is {settings.reading!r}. Give 'mass' or 'volume'.")
    parse_domain(settings.domain)
    if settings.min_class_retention is not None and not (legacy and legacy.labels):
        raise InputError(
            "min_class_retention is about each legacy class, but the legacy rows have no labels. "
            "Give --legacy-labels."
        )
    mends = any(model.when_predicted is not None for model in models)
    if mends and (settings.prevalence is not None or settings.monitor):
        raise InputError(
            "An error patch's net gain is measured on the labelled rows, at one look. "
            "Leave out --prevalence and --monitor, or use `certify audit`."
        )


def _is_recheck(models: Sequence[Model], about: dict[str, str], since: Certificate | None) -> bool:
    """Whether this check is said to be of a later time than the new rows that a model stores."""
    date = about.get("data_date")
    return any(
        model.new and (since or (date and model.about.get("data_date", date) != date))
        for model in models
    )


def _about(model: Model, given: dict[str, str], own_rows: bool) -> dict[str, str]:
    """The stored date describes the stored rows only."""
    return {k: v for k, v in model.about.items() if own_rows or k != "data_date"} | given


def _changes_since(earlier: Certificate, current: Certificate) -> tuple[ChangedFact, ...]:
    before, after = _facts(earlier), _facts(current)
    return tuple(
        ChangedFact(what=what, before=before.get(what, "none"), after=after.get(what, "none"))
        for what in after | before
        if before.get(what) != after.get(what)
    )


def _facts(certificate: Certificate) -> dict[str, str]:
    facts = {
        "verdict": certificate.verdict,
        "corrector": " ".join(str(patch.digests["corrector"])[:8] for patch in certificate.patches),
        "confidence": str(certificate.confidence),
        **_claim_facts("recall", certificate.recall),
        **_claim_facts("retention", certificate.retention),
        **{key.replace("_", " "): value for key, value in certificate.about.items()},
    }
    if certificate.net_gain:
        facts["net gain"] = f"≥ {rounded_down(certificate.net_gain.lower, 6)}"
    if certificate.worst_hit:
        worst = certificate.worst_hit[0]
        facts["worst-hit class"] = f"{worst.label} ({worst.fired:,} of {worst.rows:,} taken)"
    return facts


def _claim_facts(name: str, claim: RateClaim) -> dict[str, str]:
    text, measured = f"≥ {rounded_down(claim.lower)}", claim.bounds["measured"]
    if measured.upper is not None:
        text = f"{rounded_down(claim.lower)} to {rounded_up(measured.upper)}"
        text += f" on {measured.trials:,} rows"
    return {name: text, f"required {name}": str(claim.required)}


def suspects_sheet(model: Model, legacy: Any, rows: Sequence[int], columns: Columns) -> Sheet:
    """Without the `legacy` file that `rows` are numbered in, the sheet has no text to show."""
    entries = [Entry(row, {}, None, NO_LOG, "") for row in rows]
    names, winners, header = class_names([model])[0], np.zeros(len(rows), int), sheet_header(())
    columns = columns_for([model], columns)
    log = None if legacy is None else open_log(legacy, columns, width=model.corrector.width)
    source = model.provenance
    if log and log.rows and not (source and log.count == source.stored.sum()):
        at = np.array(rows, np.int64)
        entries, header = log.entries(at), sheet_header([*log.columns.ids, *log.columns.shown])
        winners = model.corrector.enclose(log.rows.take(at))[0].argmax(axis=1)
    elif len(names) > 1:
        names = (" or ".join(names),)
    pairs = zip(entries, winners, strict=True)
    return Sheet(header, [sheet_line(entry, None, names[at], BY_SCORE) for entry, at in pairs])
