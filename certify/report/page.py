"""A page, which every format lays out, and the wording that both kinds of certificate share.

All text here is raw. Each format escapes it.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple

from certify.base.text import percent_down, percent_up
from certify.gate.verdict import verdict_of
from certify.record.audit import AuditRecord
from certify.record.check import CheckRecord
from certify.record.parts import STRICT, Claim, Verdict

MARKS = {"certified": "met", "refuted": "missed", "undecided": "not shown"}
UNDECIDED = "The evidence shows neither that a requirement is met nor that it is missed."
_DOUBTS = {
    "clustered": "the rows may not be independent",
    "copies": "the legacy rows may be copies of one another",
    "repeats": "the counted rows may be copies of one another",
    "groups": "the log's rows may come in groups",
    "weights": "the sheet gave very uneven groups the same weight",
    "uneven": "it falls short when every row has the same weight",
    "picked": "the new rows seem to have been found by the patch itself",
    "taught": "the log's rows may have taught the patch",
    "map": "the feature map may have seen the counted rows",
    "stale": "the stored rows are out of date",
    "uncovered": "a legacy class has no counted row",
    "scale": "the samples are on different scales",
    "encoder": "the samples seem to come from different encoders",
}
_NAMES_SHOWN, _NOTES_SHOWN = 4, 8


class BoundRow(NamedTuple):
    name: str
    value: str
    note: str
    decisive: bool = False


class Section(NamedTuple):
    """`verdict` is None where it only informs. `notes` are always shown, and `bounds` on demand."""

    title: str
    summary: str
    verdict: Verdict | None = None
    notes: Sequence[str] = ()
    bounds: Sequence[BoundRow] = ()

    @property
    def first_notes(self) -> Sequence[str]:
        if (hidden := len(self.notes) - _NOTES_SHOWN) <= 1:
            return self.notes
        return [*self.notes[:_NOTES_SHOWN], f"And {hidden:,} more."]


class TextTable(NamedTuple):
    """The header's first cell is the title."""

    header: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: tuple[str, ...] = ()


class Plot(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Any], None]  # on matplotlib's axes, and only if a format has room for it


@dataclass(frozen=True, kw_only=True)
class Page:
    verdict: Verdict
    kind: str  # of certificate
    title: str
    summary: Sequence[str]  # for a reader who stops here
    headline: str
    sections: Sequence[Section]
    description: Sequence[str]
    warnings: Sequence[str]
    next_steps: Sequence[str]
    plots: Sequence[Plot]
    terms: Mapping[str, str]
    digests: Sequence[tuple[str, str]]
    tables: Sequence[TextTable] = ()
    paper: Sequence[TextTable] = ()  # the first is a brief of the rest
    paper_plots: Sequence[Plot] = ()

    @property
    def bound_tables(self) -> Iterator[TextTable]:
        for section in self.sections:
            if section.bounds:
                rows = [(r.name + " (used)" * r.decisive, r.value, r.note) for r in section.bounds]
                yield TextTable((section.title, "", ""), list(rows))


def claim_section(claim: Claim, says: str, *notes: str) -> Section:
    """`says` has {} where the bounds go. The upper one is shown where it tells a reader something.

    >>> claim_section(Claim("recall", "refuted", 0.8, 0.3656, 0.5021), "catches {}").summary
    'catches 36.5% to 50.3%; 80% is required'
    """
    required, strict = as_percent(claim.required), claim.name in STRICT
    places = len(required.rstrip("%").partition(".")[2])  # or a bound could seem to cross it
    lower = percent_down(claim.lower, places)
    bounds = f"at least {lower}"
    if claim.upper is not None and (strict or (claim.lower < claim.required and claim.upper < 1)):
        bounds = f"{lower} to {percent_up(claim.upper, places)}"
    summary = says.replace("{}", bounds, 1)
    if claim.verdict:
        summary += f"; it must be above {required}" if strict else f"; {required} is required"
    return Section(claim.title, summary, claim.verdict, notes)


def headline(
    judged: CheckRecord | AuditRecord, error_rate: float | None, passed: str, when: str = ""
) -> str:
    """What follows the verdict. `passed` words a pass, with {} where the confidence goes."""
    confidence = f"{as_percent(judged.confidence)} confidence{when}"
    if judged.verdict == "certified":
        sentences = [passed.replace("{}", confidence)]
    elif judged.verdict == "refuted":
        missed = _titles(claim for claim in judged.claims if claim.verdict == "refuted")
        sentences = [f"It falls short on {missed}, at {confidence}."]
    elif (names := unsettled(judged)) or not judged.doubts:
        sentences = [f"The evidence is too thin to settle {names or 'it'} at {confidence}."]
    else:
        sentences = ["A doubt never passes."]
    if judged.verdict != "undecided" and error_rate:
        mistake = "pass" if judged.verdict == "certified" else "refutation"
        sentences.append(f"The chance of a wrong {mistake} is at most {as_percent(error_rate)}.")
    if judged.doubts:
        sentences.append(f"In doubt: {doubted(judged.doubts)}. See the warnings.")
    return " ".join(sentences)


def unsettled(judged: CheckRecord | AuditRecord) -> str:
    """The claims that would be undecided even without a doubt."""
    return _titles(
        claim
        for claim in judged.claims
        if claim.verdict == "undecided"
        and verdict_of(claim.name, claim.lower, None, claim.required) == "undecided"
    )


def _titles(claims: Iterable[Claim]) -> str:
    return " and ".join(claim.title.lower() for claim in claims)


def doubted(doubts: Iterable[str]) -> str:
    return " and ".join(_DOUBTS[doubt] for doubt in doubts)


def as_percent(share: float) -> str:
    """A requirement or a setting, exactly as it was given."""
    return f"{(Decimal(repr(share)) * 100).normalize():f}%"


def change_name(when_predicted: str | None, target: str) -> str:
    return target if when_predicted is None else f"{when_predicted} → {target}"


def listed(names: Sequence[str]) -> str:
    if len(names) > _NAMES_SHOWN + 1:
        names = [*names[:_NAMES_SHOWN], f"{len(names) - _NAMES_SHOWN} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def so_many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
