"""The certificate as JUnit XML: a test case for each claim. Undecided fails; it is never a skip."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from certify.base.text import printable
from certify.record.audit import Audit
from certify.record.certificate import Certificate
from certify.render import wording
from certify.render.audit import page_of
from certify.render.formats import render
from certify.render.report_page import Page
from certify.render.wording import Section

_ALWAYS_CLAIMED = ("Recall", "Retention")


def document(certificate: Certificate | Audit) -> str:
    page = page_of(certificate)
    claims = [each for each in page.sections if each.verdict or each.title in _ALWAYS_CLAIMED]
    if isinstance(certificate, Certificate) and not certificate.model.deployed:
        # A trial θ may meet every requirement.
        claims.append(Section("Threshold", "is missing, so nothing is deployed", "undecided"))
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
    SubElement(suite, "system-out").text = render(certificate, "text")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _fails(claim: Section) -> bool:
    return claim.verdict in ("refuted", "undecided")


def _case(page: Page, claim: Section) -> Element:
    case = Element("testcase", classname="certify", name=claim.title.lower(), time="0")
    summary = f"{claim.title}: {claim.summary}"
    if claim.verdict:
        summary += f": {wording.MARKS[claim.verdict]}"
    lines = [summary, *(f"  {' '.join(filter(None, row[:3]))}" for row in claim.rows)]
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
