"""A certificate as the text of a file, in each format."""

import json
from importlib import import_module
from pathlib import Path

from certify.base.errors import InputError
from certify.base.text import printable
from certify.record.audit import Audit
from certify.record.certificate import Certificate

SUFFIXES = {".json": "json", ".md": "markdown", ".xml": "junit", ".html": "html", ".txt": "text"}


def format_of(path: Path) -> str:
    if (name := SUFFIXES.get(path.suffix.lower())) is None:
        raise InputError(f"{path} names no format. End it in one of: {', '.join(SUFFIXES)}.")
    return name


def render(certificate: Certificate | Audit, name: str) -> str:
    """`name` is one of the values of SUFFIXES. The same certificate gives the same text."""
    if name == "json":
        return json.dumps(certificate.to_dict(), indent=1, allow_nan=False) + "\n"
    if name == "text":
        warnings = (f"Warning: {printable(warning)}\n" for warning in certificate.warnings)
        return str(certificate) + "".join(warnings)
    writer = import_module(f"certify.render.{name}")
    if isinstance(certificate, Certificate) or name == "junit":
        return writer.document(certificate)
    from certify.render.audit import audit_page
    from certify.render.report_plots import audit_plots

    plots = [audit_plots(certificate)] if name == "html" else []
    return writer.page(audit_page(certificate), *plots)
