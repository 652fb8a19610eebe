"""The certificate's JSON schema.

After changing a record: python -m certify.schema > certify/certificate.schema.json
"""

import json

import msgspec

from certify.record.certificate import Certificate


def schema() -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | msgspec.json.schema(Certificate), indent=1)


if __name__ == "__main__":
    print(schema())
