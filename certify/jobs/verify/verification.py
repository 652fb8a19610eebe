"""`verify`: whether a certificate follows from its own counts, and from its model and rows."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.columns import Columns
from certify.gate.verdict import together, verdict_of
from certify.jobs.export import export_differences
from certify.jobs.samples import Given
from certify.jobs.verify import audits, checks
from certify.jobs.verify.differences import Difference, Findings, as_json, differences
from certify.models.model import ModelSource
from certify.models.stack import load_stack
from certify.record.parts import FORMAT, FORMATS, STRICT, Claim, Record, Verdict, checksum
from certify.report.certificate import Audit, Certificate, read_document
from certify.report.terminal import Part, titled

# Each module has the same three functions: impossible, judged_again and recount.
_KINDS: dict[Any, Any] = {Certificate: checks, Audit: audits}
# Each bound is proved, but starts from a floating-point proposal that depends on the machine.
_TOLERANCE = 1e-9
_DIFFERENCES_SHOWN = 40


class Verification(Record, frozen=True, kw_only=True):
    """What `verify` returns; it is true if `authentic`. Only then is there a `verdict`."""

    authentic: bool
    verdict: Verdict | None
    differences: tuple[Difference, ...]
    checked: tuple[str, ...]
    unchecked: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.authentic

    def to_json(self) -> str:
        return msgspec.json.format(msgspec.json.encode(self)).decode()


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
    baseline: ModelSource | Sequence[ModelSource] | None = None,
    judge_column: str | None = None,
    answers: Any = None,
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> Verification:
    """Recompute a certificate's bounds and verdict; with `model`, also its digests and counts.

    An audit is recounted from its `log`, `baseline` and `answers`.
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
    audited = log, answers, baseline, judge_column
    if any(each is not None for each in ((legacy, new) if is_audit else audited)):
        raise InputError(
            "An audit is recounted from --log and --answers, and a check from --legacy and --new. "
            f"This certificate is {'an audit' if is_audit else 'a check'}."
        )
    models = [] if model is None else load_stack(model)
    found, stated = _well_formed(document, Audit if is_audit else Certificate)
    findings = Findings(found)
    if stated is not None:
        _against_itself(findings, stated)
        if checksum(document) != stated.checksum:
            problem = "does not match the other fields, so one of them was edited"
            findings.differences.append(Difference(field="checksum", problem=problem))
        findings.checked.append("The checksum, which shows an edit but is not a signature.")
        given = audited if is_audit else rows
        options = columns or Columns(), workers or Workers()
        _KINDS[type(stated)].recount(findings, stated, models, *given, *options)
    if export is not None:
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
    if (stated := document.get("format", FORMAT)) not in FORMATS:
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
    found = list(_KINDS[record].impossible(certificate)) or list(
        differences(document, as_json(certificate), "the schema gives")
    )
    return found, None if found else certificate


def _against_itself(findings: Findings, stated: Certificate | Audit) -> None:
    if stated.format == FORMAT:
        findings.differences += _recomputed(stated)
        findings.checked.append("Every bound and the verdict, from the certificate's own counts.")
    else:
        findings.differences += _unsupported_verdicts(stated)
        findings.checked.append("The verdict, from the certificate's stated bounds.")
        findings.unchecked.append(
            f"The counts and the bounds: format {stated.format} made them by rules that are no "
            f"longer in use. Run `{stated.kind or 'check'}` again for a certificate that can be "
            "recounted."
        )


def _recomputed(stated: Certificate | Audit) -> Iterator[Difference]:
    try:
        expected = _KINDS[type(stated)].judged_again(stated)
    except (ArithmeticError, LookupError, ValueError) as error:
        problem = f"and the parameters give no bounds, so certify did not write them: {error}"
        yield Difference(field="observed", problem=problem)
        return
    given = {key: getattr(stated, key) for key in expected}
    yield from differences(as_json(given), as_json(expected), "its own counts give", _TOLERANCE)


def _unsupported_verdicts(stated: Certificate | Audit) -> Iterator[Difference]:
    """Each verdict against the bounds that stand beside it, whatever rules gave those."""
    found, source = [], "its stated bounds give"
    for claim in stated.claims:
        if claim.verdict or claim.required or claim.name in STRICT:
            found.append(_supported(claim))
            yield from differences(claim.verdict, found[-1], source, place=(claim.name, "verdict"))
    trial = isinstance(stated, Certificate) and not stated.model.deployed
    verdict = "undecided" if trial else together(found)
    yield from differences(stated.verdict, verdict, source, place=("verdict",))


def _supported(claim: Claim) -> Verdict:
    own = verdict_of(claim.name, claim.lower, claim.upper, claim.required)
    if (claim.name, claim.verdict, own) == ("worst_class", "refuted", "undecided"):
        return "refuted"  # its upper bounds are not all stated
    return together([own, *map(_supported, claim.parts)])


def screen(result: Verification) -> Iterator[Part]:
    if result.authentic:
        extent = ", as far as it was checked" if result.unchecked else ""
        said = f"Nothing differs{extent}. The certificate's verdict: {result.verdict}."
        yield titled(" AUTHENTIC ", said, colour="reverse green")
    else:
        problem = "The certificate is not authentic."
        if all(each.field.startswith("export.") for each in result.differences):
            problem = "The exported file is not this model's own export."
        yield titled(" FAILED ", problem, colour="reverse red")
    found = [f"{each.field} {each.problem}" for each in result.differences]
    if (hidden := len(found) - _DIFFERENCES_SHOWN) > 0:
        found[_DIFFERENCES_SHOWN:] = [f"and {hidden:,} more; see --format json"]
    groups = {"Differs": found, "Checked": result.checked * result.authentic}
    for title, lines in (groups | {"Not checked": result.unchecked}).items():
        for position, line in enumerate(lines):
            yield titled("" if position else title, line)
