"""The certificate as JUnit XML: a test case for each claim. Undecided fails; it is never a skip."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from certify.base.text import printable
from certify.record.certificate import Certificate
from certify.render import wording
from certify.render.formats import render
from certify.render.wording import Section

_ALWAYS_CLAIMED = ("Recall", "Retention")


def document(certificate: Certificate) -> str:
    claims = list(_claims(certificate))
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
    for name, value in (("verdict", certificate.verdict), *wording.details(certificate)):
        SubElement(properties, "property", name=name, value=printable(value))
    suite.extend([_case(certificate, claim) for claim in claims])
    SubElement(suite, "system-out").text = render(certificate, "text")
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _claims(certificate: Certificate) -> Iterator[Section]:
    for section in wording.sections(certificate):
        if section.verdict or section.title in _ALWAYS_CLAIMED:
            yield section
    if not certificate.model.deployed:  # a trial θ may meet every requirement
        yield Section("Threshold", "is missing, so nothing is deployed", "undecided")


def _fails(claim: Section) -> bool:
    return claim.verdict in ("refuted", "undecided")


def _case(certificate: Certificate, claim: Section) -> Element:
    case = Element("testcase", classname="certify", name=claim.title.lower(), time="0")
    summary = f"{claim.title}: {claim.summary}"
    if claim.verdict:
        summary += f": {wording.MARKS[claim.verdict]}"
    lines = [summary, *(f"  {' '.join(filter(None, row[:3]))}" for row in claim.rows)]
    lines += ["", f"{certificate.verdict.upper()}: {wording.headline(certificate)}"]
    if _fails(claim):
        # Many servers show nothing of a report but its failures.
        lines += [f"Warning: {warning}" for warning in certificate.warnings]
        lines += [f"Next: {step}" for step in certificate.next_steps]
        body = SubElement(case, "failure", type=str(claim.verdict), message=printable(summary))
    else:
        body = SubElement(case, "system-out")
    body.text = "\n".join(map(printable, lines))
    return case
