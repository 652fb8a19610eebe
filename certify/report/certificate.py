"""What `check` and `audit` return: a record that can be sealed, rendered, pickled and read back."""

import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from certify.base.errors import InputError, as_path, as_typed, error_budget
from certify.base.text import printable
from certify.migrations import restore_certificate
from certify.record.audit import AuditRecord
from certify.record.check import CheckRecord
from certify.record.parts import FORMAT, FORMATS, checksum, without_repeats
from certify.report import terminal
from certify.report.audit import audit_page
from certify.report.check import check_page
from certify.report.page import Page

_EXIT_CODES = {"certified": 0, "refuted": 1, "undecided": 3}
_LARGEST_FILE = 2**27
SUFFIXES = {".json": "json", ".md": "markdown", ".xml": "junit", ".html": "html", ".txt": "text"}


class _Issued:
    __slots__ = ()

    @property
    def exit_code(self: Any) -> int:
        return _EXIT_CODES[self.verdict]

    def sealed(self) -> Self:
        """With the checksum of its fields."""
        record: Any = self
        return msgspec.structs.replace(record, checksum=checksum(record.to_dict()))

    def __str__(self: Any) -> str:
        return terminal.document(page_of(self))

    def __repr__(self: Any) -> str:
        bounds = (f"{claim.title.lower()} ≥ {claim.lower}" for claim in self.claims)
        return f"<{type(self).__name__}: {', '.join([self.verdict, *bounds])}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_certificate, (type(self).__name__, msgspec.json.encode(self))


class Certificate(_Issued, CheckRecord, frozen=True, kw_only=True):
    """What `check` returns. Its attributes are the JSON's fields, listed in docs/fields.md."""


class Audit(_Issued, AuditRecord, frozen=True, kw_only=True):
    """What `audit` returns. Its attributes are the JSON's fields, listed in docs/fields.md."""


def read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A certificate's JSON, not yet validated."""
    remedy = "Give the JSON that `certify check --format json` wrote."
    try:
        with as_path(path).open("rb") as file:
            document = json.loads(file.read(_LARGEST_FILE), object_pairs_hook=without_repeats)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). {remedy}") from error
    if not isinstance(document, dict) or not {"checksum", "verdict"} & set(document):
        raise InputError(f"{path} is not a certificate. {remedy}")
    return document


def read_certificate(path: str | os.PathLike[str]) -> Certificate:
    document = read_document(path)
    if (version := document.get("format")) not in FORMATS:
        raise InputError(
            f"{path} has format {version!r}, and this release reads up to format {FORMAT}. "
            "Upgrade certify."
        )
    if document.get("kind", "check") != "check":
        raise InputError(f"{path} was not written by `check`. Give a certificate that was.")
    try:
        return msgspec.convert(document, Certificate)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} is a damaged certificate: {error}. Run `check` again.") from error


def format_of(path: Path) -> str:
    if (name := SUFFIXES.get(path.suffix.lower())) is None:
        raise InputError(f"{path} names no format. End it in one of: {', '.join(SUFFIXES)}.")
    return name


def page_of(record: CheckRecord | AuditRecord) -> Page:
    if isinstance(record, AuditRecord) and (tries := record.tries):
        # A reader needs the error rate of all the tries, and not this one's share of it.
        scale = error_budget(tries.confidence) / error_budget(record.confidence)
        rates = {key: min(1.0, float(as_typed(a) * scale)) for key, a in record.error_rates.items()}
        record = replace(record, confidence=tries.confidence, error_rates=rates)
    return audit_page(record) if isinstance(record, AuditRecord) else check_page(record)


def render(record: CheckRecord | AuditRecord, name: str, verbose: bool = False) -> str:
    """`name` is one of the values of SUFFIXES. The same certificate gives the same text."""
    if name == "json":
        return json.dumps(record.to_dict(), indent=1, allow_nan=False) + "\n"
    if name == "text":
        warnings = (f"Warning: {printable(warning)}\n" for warning in record.warnings)
        return terminal.document(page_of(record), verbose) + "".join(warnings)
    return import_module(f"certify.report.{name}").document(page_of(record))
