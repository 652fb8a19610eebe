"""The certificate on one screen."""

import io
from collections.abc import Iterable, Iterator

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from certify.base.text import printable
from certify.record.audit import Audit
from certify.record.certificate import Certificate
from certify.render import wording
from certify.render.audit import page_of
from certify.render.tables import TextTable, monte_carlo_table, parameter_table

WIDTH = 100
_COLOURS = {"certified": "green", "refuted": "red", "undecided": "yellow"}
_STATUS_STYLES = {"respected": "green", "violated": "bold red", "withdrawn": "red"}
_ROWS_SHOWN = 8
_TITLE_WIDTH = 12


def show(parts: Iterable[RenderableType], file: io.StringIO | None = None) -> None:
    console = Console(file=file, highlight=False, force_terminal=False if file else None)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    for part in parts:
        for line in console.render_lines(part, pad=False):
            text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
            text.rstrip()
            console.print(text)


def as_plain_text(certificate: Certificate | Audit) -> str:
    file = io.StringIO()
    show(screen(certificate), file)
    return file.getvalue()


def screen(certificate: Certificate | Audit) -> Iterator[RenderableType]:
    page = page_of(certificate)
    verdict = _text(f" {page.verdict.upper()} ", f"bold reverse {_COLOURS[page.verdict]}")
    tables, apart = tuple(map(_shortened, page.tables)), 0
    if isinstance(certificate, Certificate):
        tables, apart = (parameter_table(certificate), monte_carlo_table(certificate)), 2
    yield titled(verdict, _text(page.headline, "bold"))
    for line in page.description:
        yield titled("", _text(line, "dim"))
    yield ""
    for position, section in enumerate(page.sections):
        yield from _section(section)
        if position < apart:  # recall and retention stand apart
            yield ""
    for table in tables:
        if table.rows:
            yield from ("", *grid(table))
    yield from [""] * bool(page.next_steps)
    for position, step in enumerate(page.next_steps):
        yield titled("" if position else "Next", step)


def grid(table: TextTable) -> Iterator[RenderableType]:
    cells = Table.grid(padding=(0, 2))
    for position in range(len(table.header)):
        cells.add_column(overflow="fold", no_wrap=not position)
    cells.add_row(_text(table.header[0], "bold"), *(_text(c, "dim") for c in table.header[1:]))
    for first, *rest in table.rows:
        cells.add_row(_text(f"  {first}"), *(_text(c, _STATUS_STYLES.get(c, "")) for c in rest))
    yield cells
    for note in table.notes:
        yield Padding(_text(note, "dim"), (0, 0, 0, 2))


def _shortened(table: TextTable) -> TextTable:
    if len(table.rows) <= _ROWS_SHOWN:
        return table
    return TextTable(table.header, table.rows[:_ROWS_SHOWN], ("and more; see --format html",))


def _section(section: wording.Section) -> Iterator[RenderableType]:
    summary = _text(section.summary)
    if section.verdict:
        summary.append(": ").append(
            wording.MARKS[section.verdict], f"bold {_COLOURS[section.verdict]}"
        )
    yield titled(section.title, summary)
    rows = Table.grid(padding=(0, 1))
    rows.add_column(width=1)
    rows.add_column(min_width=_TITLE_WIDTH - 3, max_width=24, overflow="fold")
    rows.add_column(min_width=11 if any(row.value for row in section.rows) else 0, no_wrap=True)
    rows.add_column(overflow="fold")
    for row in section.rows[:_ROWS_SHOWN]:
        style = "bold" if row.decisive else _STATUS_STYLES.get(row.value, "")
        note = _text(row.note, "dim" if row.value and not row.decisive else "")
        rows.add_row(_text(">" * row.decisive), _text(row.name), _text(row.value, style), note)
    if section.rows:
        yield rows
    if (hidden := len(section.rows) - _ROWS_SHOWN) > 0:
        yield _text(f"  and {hidden} more; see --format json", "dim")


def titled(title: Text | str, body: Text | str) -> Table:
    line = Table.grid()
    line.add_column(width=_TITLE_WIDTH)
    line.add_column(overflow="fold")
    line.add_row(
        _text(title, "bold") if isinstance(title, str) else title,
        _text(body) if isinstance(body, str) else body,
    )
    return line


def _text(content: str, style: str = "") -> Text:
    return Text.assemble((printable(content), style))
