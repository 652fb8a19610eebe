"""A check's certificate against its own counts, and against its models and the rows at hand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import msgspec

from certify.base import limits
from certify.base.arrays import Floats
from certify.base.errors import InputError, as_typed
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.files.rows import Rows, digest_rows, map_blocks, naming_zero_rows
from certify.gate.judge import judge
from certify.jobs.check.assemble import certify_stack, stated_evidence
from certify.jobs.samples import Given, Samples, column_digests, open_samples
from certify.jobs.verify.differences import (
    ABSENT,
    Difference,
    Findings,
    Place,
    differences,
    field_name,
    leaves,
    value_at,
)
from certify.models.model import Model
from certify.record.parts import FORMAT
from certify.report.certificate import Certificate
from certify.transfer.bound import transfer_bound

# D and the estimates come from BLAS, whose last digits depend on the machine.
_TOLERANCE = 1e-6
_TEXT_TOLERANCE = 1e-3  # texts that are embedded again give rows that differ by about 1e-6
_TRANSFER_TOLERANCE = 1e-3  # its episodes run in float32
_KEYS = {
    "legacy": ("legacy", "legacy_labels", "legacy_predictions", "legacy_groups"),
    "new": ("new", "new_labels", "new_groups"),
}
_FROM_NEW = ("new", "new_thresholds_chosen", "new_groups", "new_windows")
_FROM_LEGACY = (
    "legacy",
    "thresholds_chosen",
    "calibration",
    "legacy_class_count",
    "legacy_classes",
    "repairs",
    "uncovered_classes",
    "legacy_groups",
    "legacy_window",
    "theta_raised",
)


def impossible(certificate: Certificate) -> Iterator[Difference]:
    """No check gives such numbers, and a bound on them could take for ever."""
    most: dict[Place, float] = {
        ("observed", "thresholds_chosen"): limits.STACK,
        ("model", "k"): limits.SUPPORT_ROWS,
        ("settings", "episodes"): limits.CHECK_EPISODES,
    }
    for place, value in leaves(msgspec.to_builtins(certificate)):
        limit = most.get(place, limits.SAMPLE_ROWS if place[0] == "observed" else math.inf)
        if (isinstance(value, float) and not math.isfinite(value)) or (
            isinstance(value, int) and not 0 <= value <= limit
        ):
            yield Difference(field=field_name(place), problem="is out of range")
    if not 0.5 <= certificate.settings.confidence <= 1 - 1e-12:
        yield Difference(field="settings.confidence", problem="is out of range")


def judged_again(stated: Certificate) -> dict[str, Any]:
    """The fields that follow from its own counts and parameters."""
    return msgspec.structs.asdict(judge(stated_evidence(stated)))


def recount(
    findings: Findings,
    stated: Certificate,
    models: list[Model],
    legacy: Given,
    new: Given,
    columns: Columns,
    workers: Workers,
) -> None:
    """Add to `findings` what the models and their rows show of the certificate."""
    if not models:
        findings.unchecked.append("The model and the counts: give MODEL.")
        return
    if swapped := list(_swapped(stated, models)):
        findings.differences += swapped
        return
    current = stated.format == FORMAT
    more = ", its summary and its declared parameters" * current
    findings.checked.append(f"The corrector's digest{more}.")
    # Groups are looked for only if the check had some.
    grouped = stated.observed.legacy_groups or stated.observed.new_groups
    columns = replace(columns, independent=stated.settings.independent_rows or not grouped)
    samples = open_samples(models, legacy, new, columns, workers)
    elsewhere = set(stated.replaced) - {*legacy.keys("legacy"), *new.keys("new")}
    same = {
        role for role in _KEYS if _same_rows(findings, stated, samples, role, elsewhere, workers)
    }
    if current:
        _recount(findings, stated, models, samples, same, workers)
    else:
        findings.checked += [f"The digests of the {role} rows." for role in _counted(stated, same)]


def _counted(stated: Certificate, roles: set[str]) -> list[str]:
    return [role for role in sorted(roles) if any(role in each.digests for each in stated.patches)]


def _recount(
    findings: Findings,
    stated: Certificate,
    models: list[Model],
    samples: Samples,
    same: set[str],
    workers: Workers,
) -> None:
    """Check again on the rows that are the `same` as the certificate's, and compare."""
    if "legacy" not in same:
        samples = samples._replace(legacy=None)
        if "new" in same and not (stated.model.deployed and stated.model.when_predicted is None):
            same.clear()  # a trial θ, and an error patch's recall, come from the legacy rows
            findings.unchecked.append("The counts of new rows: they need the legacy rows too.")
    if "new" not in same:
        samples = samples._replace(new=(None,) * len(models))
    stale, found_groups = "stale" in stated.doubts, stated.observed.found_groups
    samples = Samples(  # whether `verify` was told the column of groups makes no difference
        samples.legacy and replace(samples.legacy, found_group=found_groups.get("legacy")),
        tuple(rows and replace(rows, found_group=found_groups.get("new")) for rows in samples.new),
    )
    try:
        with naming_zero_rows(samples.legacy, *samples.new):
            again = certify_stack(
                models, samples, stated.settings, stated.about, workers, stale=stale
            )
    except InputError as error:
        problem = f"do not fit this model: {error}"
        findings.differences.append(Difference(field="settings", problem=problem))
        return
    documents = _comparable(stated, same), _comparable(again, same)
    # The certificate may have been made before `save(evidence=False)` took the origin's rows out.
    summaries = [(*each.get("earlier_patches", ()), each["model"]) for each in documents]
    estimable = same
    for model, before, now in zip(models, *summaries, strict=True):
        if model.stripped and before["origin_rows"] != now["origin_rows"]:
            before["origin_rows"], estimable = now["origin_rows"], set()
    if estimable != same:
        findings.unchecked.append("The estimates and transfer: the model lacks its origin's rows.")
    of_texts = any(rows and rows.encoder for rows in (samples.legacy, *samples.new))
    tolerance = _TEXT_TOLERANCE if of_texts else _TOLERANCE
    for place in _places(stated, again, same, estimable):
        given, found = (value_at(document, place) for document in documents)
        findings.differences += differences(given, found, "the files give", tolerance, place)
    if "legacy" in estimable:
        findings.differences += _transfer(stated, again)
    if estimable == set(_KEYS):
        findings.differences += _lost_warnings(stated, again)
    remade = "counts and estimates" if estimable else "counts"
    findings.checked += [
        f"The digests of the {role} rows, and their {remade}, made afresh."
        for role in _counted(stated, same)
    ]


def _patches(certificate: Certificate) -> list[tuple[Place, dict[str, Any]]]:
    """Where each patch's digests stand, and what they are."""
    places: list[Place] = [("earlier_patches", i) for i in range(len(certificate.earlier_patches))]
    return [
        ((*place, "digests"), summary.digests)
        for place, summary in zip([*places, ("model",)], certificate.patches, strict=True)
    ]


def _swapped(stated: Certificate, models: Sequence[Model]) -> Iterator[Difference]:
    patches = _patches(stated)
    if len(patches) != len(models):
        problem = f"is a stack of {len(patches)}, but the number of models given is {len(models)}"
        yield Difference(field="model", problem=problem)
        return
    for (place, digests), model in zip(patches, models, strict=True):
        yield from differences(
            digests.get("corrector"), model.digest, "the model has", place=(*place, "corrector")
        )


def _same_rows(
    findings: Findings,
    stated: Certificate,
    samples: Samples,
    role: str,
    elsewhere: set[str],
    workers: Workers,
) -> bool:
    """Whether the rows at hand are the certificate's. If not, they differ or are just absent.

    `elsewhere` names what `check` was given and `verify` was not: the stored rows need not match.
    """
    patches = _patches(stated)
    pairs = (
        zip(patches, samples.new, strict=True) if role == "new" else [(patches[-1], samples.legacy)]
    )
    wrong: list[Difference] = []
    absent = []
    for (place, digests), sample in pairs:
        at_hand = _digests(sample, role, workers)
        for key in _KEYS[role]:
            if digests.get(key) == at_hand.get(key):
                continue
            if key not in at_hand or {key, role} & elsewhere:
                absent.append(key)
            else:
                pair = digests.get(key), at_hand[key]
                wrong += differences(*pair, "the rows at hand have", place=(*place, key))
    findings.differences += wrong
    if absent and not wrong:
        needed = [key for key in _KEYS[role] if key in elsewhere] or absent[:1]
        flags = " and ".join(f"--{key.replace('_', '-')}" for key in needed)
        why = "`check` was given other files" if needed[0] in elsewhere else "the model lacks them"
        findings.unchecked.append(f"The {role} rows and their counts: {why}. Give {flags}.")
    return not (wrong or absent)


def _digests(sample: Rows | None, role: str, workers: Workers) -> dict[str, Any]:
    if sample is None or not sample.count:
        return {}
    rows: str | list[str]
    if role == "legacy":
        rows = list(map_blocks(sample, _nothing, workers)[1])
    else:
        rows = sample.text_digest or digest_rows(sample.load())
    return {role: rows} | column_digests(sample, role)


def _nothing(start: int, rows: Floats) -> None:
    """The pass is for the digests alone."""


def _comparable(certificate: Certificate, same: set[str]) -> dict[str, Any]:
    document = certificate.to_dict()
    for summary in (*document.get("earlier_patches", ()), document["model"]):
        del summary["digests"]  # compared already
        summary.pop("steps", None)  # wording
        if not summary["deployed"] and "legacy" not in same:
            del summary["theta"]
    if isinstance(episodes := document["observed"]["transfer"], dict):
        for key in ("prediction", "errors"):
            episodes.pop(key, None)
    return document


def _transfer(stated: Certificate, again: Certificate) -> Iterator[Difference]:
    """One episode's error may differ between machines, so compare the bounds that they give."""
    before, now = stated.observed.transfer, again.observed.transfer
    eta = value_at(stated.to_dict(), ("recall", "bounds", "transfer", "eta"))
    if isinstance(before, str) or isinstance(now, str) or eta is ABSENT or not 0 < eta < 1:
        return
    for share in (as_typed(eta), as_typed(eta) / 2):  # the net gain rests on the second
        given, found = (transfer_bound(each, share).lower for each in (before, now))
        if abs(given - found) > _TRANSFER_TOLERANCE:
            problem = f"gives a recall of {given:.4f}, but the files give {found:.4f}"
            yield Difference(field="observed.transfer", problem=problem)
            return


def _lost_warnings(stated: Certificate, again: Certificate) -> Iterator[Difference]:
    """Each must be there in about these words, as another release may have put it otherwise."""
    for warning in again.warnings:
        if not get_close_matches(warning, stated.warnings, cutoff=0.5):
            yield Difference(field="warnings", problem=f"lacks one that the files give: {warning}")
    if lost := set(again.doubts) - set(stated.doubts):
        yield Difference(field="doubts", problem=f"lacks {min(lost)!r}, which the files give")


def _places(
    stated: Certificate, again: Certificate, same: set[str], estimable: set[str]
) -> Iterator[Place]:
    """The fields that the model and the `same` rows decide."""
    yield from [("model",), ("earlier_patches",)]
    if again.fit:
        yield ("fit",)
    if estimable == set(_KEYS):
        yield from [("observed",), ("parameters",), ("volume",), ("monte_carlo",), ("verdict",)]
        return
    yield from (("observed", "assumptions", k) for k in ("space_saw_support", "support_repeats"))
    if "legacy" in same:
        yield from (("observed", key) for key in _FROM_LEGACY)
    if "legacy" in estimable:
        yield ("observed", "transfer")
    if "new" in same:
        yield from (("observed", key) for key in _FROM_NEW)
    for side in _KEYS:
        bases = {getattr(each.observed.assumptions, side).basis for each in (stated, again)}
        if side in estimable or "declared" in bases:
            yield from (("parameters", side, key) for key in ("C", "alpha", "A", "r"))
            for key in ("basis", "reading", "exact_caps"):
                yield ("observed", "assumptions", side, key)
            if side == "legacy":
                yield ("observed", "assumptions", "b")
