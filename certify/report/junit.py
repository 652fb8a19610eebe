"""The certificate as JUnit XML: a test case for each claim. Undecided fails; it is never a skip."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from certify.base.text import printable
from certify.report import terminal
from certify.report.page import MARKS, Page, Section

_ALWAYS_CLAIMED = ("Recall", "Retention")


def document(page: Page) -> str:
    claims = [each for each in page.sections if each.verdict or each.title in _ALWAYS_CLAIMED]
    totals = {
        "name": "certify",
        "tests": str(len(claims)),
        "failures": str(sum(map(_fails, claims))),
        "errors": "0",
        "time": "0",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0")
    properties = SubElement(suite, "properties")
    for name, value in (("verdict", page.verdict), *page.digests):
        SubElement(properties, "property", name=name, value=printable(value))
    suite.extend([_case(page, claim) for claim in claims])
    warnings = "".join(f"Warning: {printable(warning)}\n" for warning in page.warnings)
    SubElement(suite, "system-out").text = terminal.document(page, verbose=True) + warnings
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fails(claim: Section) -> bool:
    return claim.verdict in ("refuted", "undecided")


def _case(page: Page, claim: Section) -> Element:
    case = Element("testcase", classname="certify", name=claim.title.lower(), time="0")
    summary = f"{claim.title}: {claim.summary}"
    if claim.verdict:
        summary += f": {MARKS[claim.verdict]}"
    lines = [summary, *(f"  {note}" for note in claim.notes)]
    lines += ["", f"{page.verdict.upper()}: {page.headline}"]
    if _fails(claim):
        # Many servers show nothing of a report but its failures.
        lines += [f"Warning: {warning}" for warning in page.warnings]
        lines += [f"Next: {step}" for step in page.next_steps]
        body = SubElement(case, "failure", type=str(claim.verdict), message=printable(summary))
    else:
        body = SubElement(case, "system-out")
    body.text = "\n".join(map(printable, lines))
    return case
