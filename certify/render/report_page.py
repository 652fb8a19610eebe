"""What a certificate's page holds, whether it is shown as HTML or as Markdown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from certify.record.certificate import Certificate
from certify.record.parts import Verdict
from certify.render import summary, wording
from certify.render.tables import TextTable, tables

_TERMS = {
    "corrector": "A patch on a frozen classifier, built from a few examples. It fires on a row "
    "whose score reaches the threshold θ.",
    "recall": "The share of the new class on which the corrector fires.",
    "retention": "The share of legacy (existing) traffic that it leaves alone.",
    "measured": "A bound counted on held-out rows. It needs only that they are independent draws "
    "like those to come.",
    "transfer": "A bound on recall from how such a corrector does on each legacy class.",
    "theorem, sharp": "Bounds from the shape of each class, which the parameters describe.",
    "vacuous": "The bound is 0, so it says nothing either way.",
    "undecided": "The evidence shows neither that a requirement is met nor that it is missed.",
}


@dataclass(frozen=True, kw_only=True)
class Page:
    """Raw text, in the order in which it is read. Each format escapes it."""

    verdict: Verdict
    kind: str  # of certificate
    title: str
    summary: Sequence[str]  # for a reader who stops here
    headline: str
    sections: Sequence[wording.Section] = ()
    description: Sequence[str] = ()
    warnings: Sequence[str] = ()
    next_steps: Sequence[str] = ()
    tables: Sequence[TextTable] = ()
    details_title: str = "Details"
    details: Sequence[TextTable] = ()  # folded away, as are the terms and digests
    terms: Mapping[str, str] = field(default_factory=dict)
    digests: Sequence[tuple[str, str]] = ()


def check_page(certificate: Certificate) -> Page:
    return Page(
        verdict=certificate.verdict,
        kind="Certificate of a few-shot corrector",
        title=summary.title(certificate),
        summary=summary.sentences(certificate),
        headline=wording.headline(certificate),
        sections=wording.sections(certificate),
        description=wording.description(certificate),
        warnings=certificate.warnings,
        next_steps=certificate.next_steps,
        details_title="The paper's parameters and checks",
        details=tables(certificate),
        terms=_TERMS,
        digests=(*wording.details(certificate), ("checksum", certificate.checksum)),
    )
