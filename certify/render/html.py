"""The certificate as one HTML page, with no scripts and nothing to fetch."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from certify.base.text import printable
from certify.record.certificate import Certificate
from certify.render import wording
from certify.render.markdown import COMMAND
from certify.render.report_plots import Plot, plots
from certify.render.tables import TextTable, tables

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>certify: {verdict}</title>
<style>
{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
"""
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


def document(certificate: Certificate) -> str:
    style = files("certify.render").joinpath("report.css").read_text(encoding="utf-8")
    body = "\n".join(_body(certificate))
    return _PAGE.format(verdict=certificate.verdict, style=style, body=body)


def _body(certificate: Certificate) -> Iterator[str]:
    yield f'<header class="{certificate.verdict}">'
    yield '<p class="kind">Certificate of a few-shot corrector</p>'
    yield f"<h1>{certificate.verdict.capitalize()}</h1>"
    yield f'<p class="headline">{_text(wording.headline(certificate))}</p>'
    yield from (f'<p class="quiet">{_text(line)}</p>' for line in wording.description(certificate))
    yield "</header>"
    for section in wording.sections(certificate):
        yield from _section(section)
    yield from _titled("Warnings", _list(certificate.warnings, "warnings"))
    yield from _titled("Next", _list(certificate.next_steps, "next"))
    figures = "\n".join(map(_figure, plots(certificate)))
    yield from _titled("Plots", figures and f'<div class="plots">\n{figures}\n</div>')
    yield from _titled("Parameters and checks", "\n".join(map(_table, tables(certificate))))
    yield from _titled("Terms", _definitions(_TERMS.items(), "terms"))
    digests = (*wording.details(certificate), ("checksum", certificate.checksum))
    yield from _titled("Digests", _definitions(digests, "digests"))
    yield (
        '<p class="quiet">Every bound is rounded against its claim. This page only shows the '
        "certificate: <code>certify verify</code> checks its JSON.</p>"
    )


def _section(section: wording.Section) -> Iterator[str]:
    mark = f'<span class="mark">{wording.MARKS[section.verdict]}</span>' if section.verdict else ""
    yield f'<section class="card {section.verdict or "informs"}">'
    yield f"<h2>{_text(section.title)}</h2><p>{_text(section.summary)}</p>{mark}"
    if section.rows:
        yield '<table class="bounds">'
        for row in section.rows:
            used = " <small>used</small>" * row.decisive
            yield (
                f'<tr class="{"decisive" if row.decisive else "other"}">'
                f'<th scope="row">{_text(row.name)}{used}</th>'
                f"<td>{_text(row.value)}</td><td>{_text(row.note)}</td></tr>"
            )
        yield "</table>"
    yield "</section>"


def _titled(title: str, content: str) -> Iterator[str]:
    if content:
        yield f"<section>\n<h2>{title}</h2>\n{content}\n</section>"


def _list(lines: Iterable[str], kind: str) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return items and f'<ul class="{kind}">{items}</ul>'


def _definitions(pairs: Iterable[tuple[str, str]], kind: str) -> str:
    items = "\n".join(f"<dt>{_text(term)}</dt><dd>{_text(text)}</dd>" for term, text in pairs)
    return f'<dl class="{kind}">\n{items}\n</dl>'


def _figure(plot: Plot) -> str:
    caption = f"<figcaption>{_text(plot.caption)}</figcaption>"
    return f'<figure class="card"><h3>{_text(plot.title)}</h3>\n{plot.svg}{caption}</figure>'


def _table(table: TextTable) -> str:
    header = "".join(f'<th scope="col">{_text(cell)}</th>' for cell in table.header)
    rows = "\n".join(f"<tr>{''.join(map(_cell, row))}</tr>" for row in table.rows)
    notes = _list(table.notes, "quiet")
    return f'<div class="card grid"><table>\n<tr>{header}</tr>\n{rows}\n</table>{notes}</div>'


def _cell(content: str) -> str:
    kind = ' class="violated"' if content == "violated" else ""
    return f"<td{kind}>{_text(content)}</td>"


def _text(content: str) -> str:
    return re.sub(COMMAND, r"<code>\1</code>", escape(printable(content)))
