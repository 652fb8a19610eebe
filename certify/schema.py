"""The certificates' JSON schemas. After changing a record, run: python -m certify.schema"""

import json
from pathlib import Path

import msgspec

from certify.report.certificate import Audit, Certificate

FILES = {"certificate.schema.json": Certificate, "audit.schema.json": Audit}


def schema(record: type = Certificate) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | msgspec.json.schema(record), indent=1)


if __name__ == "__main__":
    for name, record in FILES.items():
        Path(__file__).with_name(name).write_text(f"{schema(record)}\n", encoding="utf-8")
