"""What `check` and `audit` return: a record that can be sealed, shown, pickled and read back."""

import json
import os
from typing import Any, Self

import msgspec

from certify.base.errors import InputError, as_path
from certify.migrations import restore_certificate
from certify.record.audit import AuditRecord
from certify.record.check import CheckRecord
from certify.record.parts import FORMAT, FORMATS, checksum, without_repeats
from certify.report.formats import page_of
from certify.report.terminal import document

_EXIT_CODES = {"certified": 0, "refuted": 1, "undecided": 3}
_LARGEST_FILE = 2**27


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
        return document(page_of(self))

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
