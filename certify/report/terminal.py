"""The screen that every command prints on, and a certificate's page on it."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple
from unicodedata import east_asian_width

import click

from certify.base.text import printable
from certify.report.page import MARKS, Page, TextTable

WIDTH = 100
_COLOURS = {"certified": "green", "refuted": "red", "undecided": "yellow"}
_STATUS_STYLES = {"respected": "green", "violated": "bold red", "withdrawn": "red"}
_ROWS_SHOWN = 5
_TITLE_WIDTH, _LONGEST_WORD = 12, 32


class Paragraph(NamedTuple):
    """Raw text, wrapped beside its title. A style is words such as "bold red"."""

    title: str
    body: str
    style: str
    title_style: str
    indent: int


Part = str | Paragraph | TextTable


def titled(
    title: str, body: str, style: str = "", colour: str = "", indent: int = _TITLE_WIDTH
) -> Paragraph:
    return Paragraph(title, body, style, f"bold {colour}", max(indent, len(title) + 1))


def styled(body: str, style: str = "") -> Paragraph:
    return Paragraph("", body, style, "", 0)


def show(parts: Iterable[Part]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    width = min(shutil.get_terminal_size().columns, WIDTH) if sys.stdout.isatty() else WIDTH
    click.echo(_laid_out(parts, width), nl=False, color=coloured)


def document(page: Page, verbose: bool = False) -> str:
    return click.unstyle(_laid_out(screen(page, verbose), WIDTH))


def screen(page: Page, verbose: bool = False) -> Iterator[Part]:
    """The verdict, each claim with its count, and the next step; below them, the rest."""
    indent = max(_TITLE_WIDTH, *(len(section.title) + 1 for section in page.sections))
    mark, colour = f" {page.verdict.upper()} ", f"reverse {_COLOURS[page.verdict]}"
    yield from (titled(mark, page.headline, "bold", colour, indent), "")
    for section in page.sections:
        summary, colour = section.summary, ""
        if section.verdict:
            summary, colour = f"{MARKS[section.verdict]}: {summary}", _COLOURS[section.verdict]
        yield titled(section.title, summary, "", colour, indent)
        for note in section.notes if verbose else section.first_notes:
            yield titled("", note, "dim", indent=indent)
    for position, step in enumerate(page.next_steps):
        yield titled("" if position else "Next", step, indent=indent)
    tables = [*page.tables, *page.paper]
    shown = [*page.bound_tables, *tables]
    if not verbose:
        shown = [*map(_shortened, page.tables), *page.paper[:1]]
    for table in shown:
        yield from ("", table)
    yield ""
    yield from (styled(line, "dim") for line in page.description)
    if not verbose and (shown != tables or any(section.bounds for section in page.sections)):
        yield styled("For the rest, give --verbose or -o report.html.", "dim")


def _shortened(table: TextTable) -> TextTable:
    if len(table.rows) <= _ROWS_SHOWN + 1:
        return table
    return TextTable(table.header, table.rows[:_ROWS_SHOWN], ("And more.",))


def _laid_out(parts: Iterable[Part], width: int) -> str:
    lines: list[str] = []
    for part in parts:
        if isinstance(part, TextTable):
            lines += _table(part, width)
        else:
            lines += _paragraph(styled(part) if isinstance(part, str) else part, width)
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _paragraph(part: Paragraph, width: int) -> Iterator[str]:
    for position, line in enumerate(_wrapped(part.body, width - part.indent)):
        title = _cell("" if position else printable(part.title), part.title_style, part.indent)
        yield title + _cell(line, part.style)


def _table(table: TextTable, width: int) -> Iterator[str]:
    rows = [table.header, *table.rows]
    widths = [max(_columns(printable(c)) for c in column) for column in zip(*rows, strict=True)]
    words = [max(map(len, [" ", *" ".join(column).split()])) for column in zip(*rows, strict=True)]
    while sum(widths) + 2 * len(widths) > width and max(widths) > 1:
        # A name or a number is cut in two only when no sentence can wrap any further.
        roomy = [at for at, word in enumerate(words) if widths[at] > min(word, _LONGEST_WORD)]
        widths[max(roomy or range(len(widths)), key=widths.__getitem__)] -= 1
    for number, row in enumerate(rows):
        styles, margins = [_STATUS_STYLES.get(cell, "") for cell in row], ("  ", "")
        if not number:
            styles, margins = ["bold", *["dim"] * len(row[1:])], ("", "  ")
        for line in zip_longest(*map(_wrapped, row, widths), fillvalue=""):
            first, *rest = map(_cell, line, styles, widths)
            yield "  ".join([first.join(margins), *rest])
    for note in table.notes:
        yield from _paragraph(titled("", note, "dim", indent=2), width)


def _wrapped(text: str, width: int) -> list[str]:
    text = printable(text)
    room = max(1, width * len(text) // max(1, _columns(text)))
    return textwrap.wrap(text, room, break_on_hyphens=False) or [""]


def _columns(text: str) -> int:
    return sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _cell(text: str, style: str, width: int = 0) -> str:
    padding, words = " " * (width - _columns(text)), style.split()
    if text and words:
        bold, dim, reverse = (word in words or None for word in ("bold", "dim", "reverse"))
        colour = next((word for word in words if word not in ("bold", "dim", "reverse")), None)
        text = click.style(text, colour, bold=bold, dim=dim, reverse=reverse)
    return text + padding
