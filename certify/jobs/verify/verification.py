"""`verify`: whether a certificate follows from its own counts, and from its model and rows."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from certify.base import limits
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.gate.judge import judge, together, verdict_of
from certify.jobs.audit import recount as audits
from certify.jobs.check.theory import stated_evidence
from certify.jobs.export import export_differences
from certify.jobs.samples import Given
from certify.jobs.verify.differences import Difference, Place, differences, field_name, leaves
from certify.jobs.verify.recount import Findings, against_models
from certify.models.model import ModelSource
from certify.models.stack import load_stack
from certify.record.audit import Audit
from certify.record.certificate import FORMAT, FORMATS, Certificate, checksum, read_document
from certify.record.claims import Claim
from certify.record.parts import Record, Verdict

# Each bound is proved, but starts from a floating-point proposal that depends on the machine.
_TOLERANCE = 1e-9


class Verification(Record, frozen=True, kw_only=True):
    """What `verify` returns; it is true if `authentic`. Only then is there a `verdict`."""

    authentic: bool
    verdict: Verdict | None
    differences: tuple[Difference, ...]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.authentic


def verify(
    certificate: Certificate | Audit | Mapping[str, Any] | str | os.PathLike[str],
    model: ModelSource | Sequence[ModelSource] | None = None,
    *,
    legacy: Any = None,
    legacy_labels: Any = None,
    legacy_predictions: Any = None,
    new: Any = None,
    new_labels: Any = None,
    legacy_groups: Any = None,
    new_groups: Any = None,
    export: str | os.PathLike[str] | None = None,
    log: Any = None,
    answers: Any = None,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Verification:
    """Recompute a certificate's bounds and verdict; with `model`, also its digests and counts.

    An audit is recounted from its `log` and `answers`.
    The rows are those that `check` was given, if it was given any. `export` is a file that must
    be the model's own export. See docs/formats.md.

    >>> from certify import check
    >>> model = {"support": [[1.0, 2.0]], "kernel": "linear", "theta": 1}
    >>> document = check(model).to_dict()
    >>> verify(document, model).authentic
    True
    >>> verify(document | {"verdict": "certified"}).differences[0].field
    'verdict'
    """
    rows = (
        Given(legacy, legacy_labels, legacy_predictions, legacy_groups),
        Given(new, new_labels, groups=new_groups),
    )
    if model is None and (rows[0].keys("legacy") or rows[1].keys("new")):
        raise InputError("Rows are recounted under their model. Give MODEL too.")
    if model is None and export is not None:
        raise InputError("An export is compared with its model. Give MODEL too.")
    document = _document(certificate)
    is_audit = document.get("kind") == "audit"
    if any(each is not None for each in ((legacy, new) if is_audit else (log, answers))):
        raise InputError(
            "An audit is recounted from --log and --answers, and a check from --legacy and --new. "
            f"This certificate is {'an audit' if is_audit else 'a check'}."
        )
    models = None if model is None else load_stack(model)
    found, stated = _well_formed(document, Audit if is_audit else Certificate)
    findings = Findings(found)
    if stated is not None:
        if stated.format == FORMAT:
            findings.differences += audits.recomputed(stated) if is_audit else _recomputed(stated)
            findings.checked.append(
                "Every bound and the verdict, from the certificate's own counts."
            )
        else:
            findings.differences += (audits.restated if is_audit else _unsupported_verdicts)(stated)
            findings.checked.append("The verdict, from the certificate's stated bounds.")
            findings.unchecked.append(
                f"The counts and the bounds: format {stated.format} made them by rules that are "
                f"no longer in use. Run `{'audit' if is_audit else 'check'}` again for a "
                "certificate that can be recounted."
            )
        if checksum(document) != stated.checksum:
            problem = "does not match the other fields, so one of them was edited"
            findings.differences.append(Difference(field="checksum", problem=problem))
        findings.checked.append("The checksum, which shows an edit but is not a signature.")
        if is_audit:
            given = models or (), log, answers, columns or Columns(), workers or Workers()
            audits.recount(findings, stated, *given)
        elif models is None:
            findings.unchecked.append("The model and the counts: give MODEL.")
        else:
            against_models(findings, stated, models, *rows, columns or Columns(), workers)
    if models is not None and export is not None:
        for place, problem in export_differences(export, models):
            findings.differences.append(Difference(field=f"export.{place}", problem=problem))
        findings.checked.append("The exported file, which is this model's own export.")
    authentic = not findings.differences
    return Verification(
        authentic=authentic,
        verdict=stated.verdict if stated and authentic else None,
        differences=tuple(findings.differences),
        checked=tuple(findings.checked),
        unchecked=tuple(findings.unchecked),
    )


def _document(source: object) -> dict[str, Any]:
    if isinstance(source, Certificate | Audit):
        return source.to_dict()
    if isinstance(source, Mapping):
        return dict(source)
    if isinstance(source, str | os.PathLike):
        return read_document(source)
    raise InputError(
        f"The certificate is a {type(source).__name__}. Give a Certificate, its dict or its path."
    )


def _well_formed(document: dict[str, Any], record: Any) -> tuple[list[Difference], Any]:
    """The certificate, if it has the schema's fields and numbers that are safe to compute with."""
    if record is Certificate and (stated := document.get("format", FORMAT)) not in FORMATS:
        source = "this release reads (upgrade it if the certificate is newer)"
        return list(differences(stated, FORMAT, source, place=("format",))), None
    try:
        # Not strict, so that 5.0 is a count; the comparison below still tells "5" from 5.
        certificate = msgspec.convert(document, record, strict=False)
    except (msgspec.ValidationError, RecursionError, UnicodeError) as error:
        problem, _, place = str(error).partition(" - at `$.")
        lacking = re.findall("missing required field `(.*)`", problem)
        field = ".".join(filter(None, [place.rstrip("`"), *lacking])) or "certificate"
        return [Difference(field=field, problem=f"does not fit the schema: {problem}")], None
    proper = msgspec.json.decode(msgspec.json.encode(certificate))
    found = list((audits.impossible if record is Audit else _out_of_range)(certificate)) or list(
        differences(document, proper, "the schema gives")
    )
    return found, None if found else certificate


def _out_of_range(certificate: Certificate) -> Iterator[Difference]:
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


def _unsupported_verdicts(stated: Certificate) -> Iterator[Difference]:
    """Each verdict against the bounds that stand beside it, whatever rules gave those."""
    settings, found = stated.settings, {}
    for name in ("recall", "retention"):
        claim, required = getattr(stated, name), getattr(settings, f"min_{name}")
        each = claim.by_class.values() or [claim]
        found[name] = together(_supported(own, required, settings.accept) for own in each)
    if gain := stated.net_gain:
        found["net_gain"] = verdict_of(gain.lower > 0, gain.upper <= 0)
    if worst := stated.worst_class:  # its upper bounds are not all stated
        met = worst.lower >= (settings.min_class_retention or 0) and worst.label is not None
        found["worst_class"] = verdict_of(met, not met and worst.verdict == "refuted")
    source = "its stated bounds give"
    for name, verdict in found.items():
        given = getattr(stated, name).verdict
        yield from differences(given, verdict, source, place=(name, "verdict"))
    verdict = together(found.values()) if stated.model.deployed else "undecided"
    yield from differences(stated.verdict, verdict, source, place=("verdict",))


def _supported(claim: Claim, required: float, accept: Sequence[str]) -> Verdict:
    bounds = claim.bounds.values()
    lower = max((each.lower for each in bounds if each.basis in accept), default=0.0)
    missed = any(each.upper is not None and each.upper < required for each in bounds)
    alarmed = claim.alarm is not None and claim.alarm.upper < required
    return verdict_of(min(lower, claim.lower) >= required, missed or alarmed)


def _recomputed(stated: Certificate) -> list[Difference]:
    try:
        judgement = judge(stated_evidence(stated))
    except (ArithmeticError, LookupError, ValueError) as error:
        problem = f"and the parameters give no bounds, so no check wrote them: {error}"
        return [Difference(field="observed", problem=problem)]
    expected, document = msgspec.json.decode(msgspec.json.encode(judgement)), stated.to_dict()
    claims = {key: document[key] for key in judgement.__struct_fields__ if key in document}
    return list(differences(claims, expected, "its counts and parameters give", _TOLERANCE))
