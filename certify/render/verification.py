"""What `certify verify` prints."""

from collections.abc import Iterator

import msgspec

from certify.jobs.verify.verification import Verification
from certify.report.terminal import Part, titled

_DIFFERENCES_SHOWN = 40


def as_json(result: Verification) -> str:
    return msgspec.json.format(msgspec.json.encode(result)).decode()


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
