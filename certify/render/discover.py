"""The candidates of `discover`, on a screen and as a page."""

import json
from collections.abc import Iterator, Sequence
from html import escape

from certify.base.text import printable
from certify.jobs.discover import CandidateClass, Discovery
from certify.report.html import framed
from certify.report.page import as_percent
from certify.report.terminal import Part, titled

_ON_SCREEN, _MESSAGES, _TYPICAL = 5, 3, 5
_EDIT = (
    "delete a candidate's wrong lines, and write its class's name under `label`: on one line for "
    "all of them, or on each line to keep. Then give the file to `certify fit` as --support."
)


def screen(found: Discovery, files: Sequence[str]) -> Iterator[Part]:
    standing = sum(each.stands_out for each in found.candidates)
    mark, colour = " FOUND " if standing else " NONE ", f"reverse {_colour(standing > 0)}"
    yield titled(mark, _headline(found), "bold", colour)
    yield titled("", _basis(found), "dim")
    shown = found.candidates[: max(_ON_SCREEN, standing)]
    for number, each in enumerate(shown, 1):
        summary = f"{_status(each)}: {_summary(each)}"
        yield from ("", titled(f"{number:>2}", summary, colour=_colour(each.stands_out)))
        for message in each.messages[:_MESSAGES]:
            line = " ".join(message.split())
            yield titled("", line[:85] + "…" * (len(line) > 85), indent=14)
    yield ""
    if more := len(found.candidates) - len(shown):
        yield titled("More", f"{more} weaker: see {' or '.join(files) or '-o found.html'}.")
    if found.candidates:
        table = next((name for name in files if name.lower().endswith(".csv")), None)
        yield titled("Next", f"In {table or 'the file that -o found.csv writes'}, {_EDIT}")


def as_json(found: Discovery) -> str:
    return json.dumps(found.to_dict(), allow_nan=False) + "\n"


def page(found: Discovery) -> str:
    standing = any(each.stands_out for each in found.candidates)
    parts = [
        f'<header class="{"certified" if standing else "undecided"}"><p class="kind">Discovery</p>',
        f'<h1>What is the classifier missing?</h1><p class="headline">{_headline(found)}</p>',
        f'<p class="summary quiet">{_text(" ".join([_basis(found), *found.notes]))}</p></header>',
    ]
    for number, each in enumerate(found.candidates, 1):
        items = [f"<li>{_text(message)}</li>" for message in each.messages]
        rest = "".join(items[_TYPICAL:])
        parts += [
            f'<section class="card candidate {"certified" * each.stands_out}">',
            f"<h2>Candidate {number}</h2><p>{_text(_summary(each))}</p>",
            f'<span class="{"mark" if each.stands_out else "quiet"}">{_status(each)}</span>',
            f"<ul>{''.join(items[:_TYPICAL])}</ul>",
            rest and f"<details><summary>Less typical rows</summary><ul>{rest}</ul></details>",
            "</section>",
        ]
    advice = f"In the CSV file that discover writes, {_EDIT}".replace("`", "")
    return framed("Candidates for missing classes", [*parts, f"<footer>{advice}</footer>"])


FORMATS = {".html": page, ".json": as_json}


def _headline(found: Discovery) -> str:
    count = sum(each.stands_out for each in found.candidates)
    level = f"beyond chance, at {as_percent(found.confidence)} confidence."
    if count:
        return f"{count} candidate{'s stand' if count > 1 else ' stands'} out {level}"
    unproved = " A small class may still be among those below." * bool(found.candidates)
    return f"Nothing stands out {level}{unproved}"


def _basis(found: Discovery) -> str:
    return f"{found.log_rows:,} log rows against {found.legacy_rows:,} legacy. {found.rests_on}"


def _summary(candidate: CandidateClass) -> str:
    nearest = f", nearest to {candidate.nearest_class}" * (candidate.nearest_class is not None)
    return f"{100 * candidate.share:.2g}% of the log ({len(candidate.rows):,} rows){nearest}"


def _status(candidate: CandidateClass) -> str:
    return "Stands out" if candidate.stands_out else "May be chance"


def _colour(stands_out: bool) -> str:
    return "green" if stands_out else "yellow"


def _text(content: str) -> str:
    return escape(printable(content))
