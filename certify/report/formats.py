"""A certificate of either kind as the text of a file, in each format."""

import json
from importlib import import_module
from pathlib import Path

from msgspec.structs import replace

from certify.base.errors import InputError, as_typed, error_budget
from certify.base.text import printable
from certify.record.audit import AuditRecord
from certify.record.check import CheckRecord
from certify.report import terminal
from certify.report.audit import audit_page
from certify.report.check import check_page
from certify.report.page import Page

SUFFIXES = {".json": "json", ".md": "markdown", ".xml": "junit", ".html": "html", ".txt": "text"}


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
