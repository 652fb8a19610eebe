"""A certificate as the text of a file, in each format."""

import json
from pathlib import Path

from certify.certificate import Certificate
from certify.errors import InputError

SUFFIXES = {".json": "json", ".txt": "text"}


def format_of(path: Path) -> str:
    if (name := SUFFIXES.get(path.suffix.lower())) is None:
        raise InputError(f"{path} names no format. End it in one of: {', '.join(SUFFIXES)}.")
    return name


def render(certificate: Certificate, name: str) -> str:
    if name == "json":
        return json.dumps(certificate.to_dict(), indent=1, allow_nan=False) + "\n"
    return str(certificate)
