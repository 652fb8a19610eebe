"""A certificate as one HTML page, with no scripts and nothing to fetch."""

import re
from collections.abc import Iterable, Iterator
from html import escape
from importlib.resources import files

from certify.base.text import printable
from certify.report.markdown import COMMAND
from certify.report.page import MARKS, Page, Plot, Section, TextTable
from certify.report.plots import svg

_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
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


def document(page: Page) -> str:
    return framed(f"{page.title}: {page.verdict}", _body(page))


def framed(title: str, body: Iterable[str]) -> str:
    style = files("certify.report").joinpath("report.css").read_text(encoding="utf-8")
    return _PAGE.format(title=escape(printable(title)), style=style, body="\n".join(body))


def _body(content: Page) -> Iterator[str]:
    yield f'<header class="{content.verdict}">'
    mark = f'<span class="mark">{content.verdict.capitalize()}</span>'
    yield f'<p class="kind">{_text(content.kind)} {mark}</p>'
    yield f"<h1>{_text(content.title)}</h1>"
    yield from (f'<p class="summary">{_text(line)}</p>' for line in content.summary)
    yield f'<p class="headline">{_text(content.headline)}</p>'
    yield "</header>"
    for section in content.sections:
        yield from _section(section)
    yield from (f'<p class="quiet">{_text(line)}</p>' for line in content.description)
    yield from _titled("Warnings", _list(content.warnings, "warnings"))
    yield from _titled("Next", _list(content.next_steps, "next"))
    yield from _titled("Plots", _figures(content.plots))
    yield from (_table(table, "wrapped") for table in content.tables)
    details = "\n".join(_table(table, "grid") for table in content.paper)
    yield from _folded("The paper's parameters and checks", details + _figures(content.paper_plots))
    yield from _folded("Terms", _definitions(content.terms.items(), "terms"))
    yield from _folded("Digests", _definitions(content.digests, "digests"))
    yield (
        '<footer class="quiet">Every bound is rounded against its claim. This page only shows the '
        "certificate: <code>certify verify</code> checks its JSON.</footer>"
    )


def _section(section: Section) -> Iterator[str]:
    mark = f'<span class="mark">{MARKS[section.verdict]}</span>' if section.verdict else ""
    yield f'<section class="card {section.verdict or "informs"}">'
    yield f"<h2>{_text(section.title)}</h2><p>{_text(section.summary)}</p>{mark}"
    yield _list(section.notes, "notes")
    if section.bounds:
        yield '<details><summary>Every bound</summary><table class="bounds">'
        for row in section.bounds:
            used = " <small>used</small>" * row.decisive
            yield (
                f'<tr class="{"decisive" if row.decisive else "other"}">'
                f'<th scope="row">{_text(row.name)}{used}</th>'
                f"<td>{_text(row.value)}</td><td>{_text(row.note)}</td></tr>"
            )
        yield "</table></details>"
    yield "</section>"


def _titled(title: str, content: str) -> Iterator[str]:
    if content:
        yield f"<section>\n<h2>{title}</h2>\n{content}\n</section>"


def _folded(title: str, content: str) -> Iterator[str]:
    if content:
        yield f"<details>\n<summary>{_text(title)}</summary>\n{content}\n</details>"


def _list(lines: Iterable[str], kind: str) -> str:
    items = "".join(f"<li>{_text(line)}</li>" for line in lines)
    return items and f'<ul class="{kind}">{items}</ul>'


def _definitions(pairs: Iterable[tuple[str, str]], kind: str) -> str:
    items = "\n".join(f"<dt>{_text(term)}</dt><dd>{_text(text)}</dd>" for term, text in pairs)
    return items and f'<dl class="{kind}">\n{items}\n</dl>'


def _figures(plots: Iterable[Plot]) -> str:
    figures = "\n".join(map(_figure, plots))
    return figures and f'<div class="plots">\n{figures}\n</div>'


def _figure(plot: Plot) -> str:
    caption = f"<figcaption>{_text(plot.caption)}</figcaption>"
    return f'<figure class="card"><h3>{_text(plot.title)}</h3>\n{svg(plot)}{caption}</figure>'


def _table(table: TextTable, kind: str) -> str:
    header = "".join(f'<th scope="col">{_text(cell)}</th>' for cell in table.header)
    rows = "\n".join(f"<tr>{''.join(map(_cell, row, table.header))}</tr>" for row in table.rows)
    notes = _list(table.notes, "quiet")
    return f'<div class="card {kind}"><table>\n<tr>{header}</tr>\n{rows}\n</table>{notes}</div>'


def _cell(content: str, column: str) -> str:
    """On a phone the rows of a wrapped table are stacked, and each cell names its column."""
    kind = ' class="violated"' if content == "violated" else ""
    return f'<td{kind} data-column="{escape(printable(column))}">{_text(content)}</td>'


def _text(content: str) -> str:
    return re.sub(COMMAND, r"<code>\1</code>", escape(printable(content)))
