"""How delimited text falls into records and cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from certify.base.errors import InputError
from certify.files.columns import Quoting
from certify.files.lines import LONGEST_ROW, too_long

QUOTING = (
    "If its quotes are ordinary text, pass --quoting none; if a backslash escapes them, "
    "--quoting backslash"
)


class TextRecord(NamedTuple):
    cells: list[str]
    line: int  # where it ends, counting from 1


class Span(NamedTuple):
    """A quoted cell that holds a line break, by its place in the text."""

    start: int
    stop: int


@dataclass(frozen=True)
class Syntax:
    separator: str
    quoting: Quoting = "double"
    aligned: bool = False  # whether a run of spaces is one separator

    def records(self, text: str) -> Iterator[TextRecord]:
        """Those that are not blank lines. Arrow's parser finds the same ones."""
        # The process shares this limit, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), 4 * LONGEST_ROW))
        reader = csv.reader(
            io.StringIO(self.tidy(text)),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quoting == "backslash" else None,
        )
        for cells in filter(None, reader):
            yield TextRecord([cell.strip() for cell in cells], reader.line_num)

    def tidy(self, text: str) -> str:
        """Without the spaces that fill a line or align a column. Lines keep their numbers."""
        if self.aligned:
            spare, signs = r"^ +| +$|(?<= ) +", ("  ", "\n ", " \n")
        else:
            blank = " \t".replace(self.separator, "")
            spare, signs = f"^[{blank}]+$", tuple(f"{each}\n" for each in blank)  # type: ignore[assignment]
        if not any(sign in text for sign in signs) and not text.startswith(" "):
            return text
        quoted = "(?!)" if self.quoting == "none" else self._quoted("")
        return re.sub(f"({quoted})|{spare}", r"\1", text, flags=re.MULTILINE | re.DOTALL)

    def whole(
        self, pieces: Iterable[str], name: str, line: int
    ) -> Iterator[tuple[int, str, list[Span]]]:
        """The same text, cut between records: the lines above each piece, it, and its spans."""
        rest = ""
        for piece in pieces:
            text = rest + piece
            end, spans = self._scan(text)
            rest = text[end:]
            if end:
                yield line, text[:end], spans
                line += text.count("\n", 0, end)
            if len(rest) > LONGEST_ROW:
                break
        if '"' in rest:
            raise InputError(
                f"Line {line + 1:,} of {name} opens a quote that is not closed within "
                f"{LONGEST_ROW:,} characters. {QUOTING}; or else mend that line."
            )
        if len(rest) > LONGEST_ROW:
            raise too_long(name)
        if rest:
            yield line, rest, []

    def _scan(self, text: str) -> tuple[int, list[Span]]:
        """Where the last whole record ends, and the spans before that."""
        spans: list[Span] = []
        at = record = 0
        if self.quoting == "backslash" and text.endswith("\\\n"):
            return 0, spans
        if self.quoting == "none" or '"' not in text:
            return len(text), spans
        within_lines, cell = self._patterns
        while (quote := within_lines.match(text, at).end()) < len(text):  # type: ignore[union-attr]
            record = text.rfind("\n", at, quote) + 1 or record
            if not (closed := cell.match(text, quote)):
                return record, [span for span in spans if span.start < record]
            spans.append(Span(quote, at := closed.end()))
        return len(text), spans

    @cached_property
    def _patterns(self) -> tuple[re.Pattern[str], re.Pattern[str]]:
        """All the text up to a quote that its line does not close; and a quoted cell."""
        other = r'[^"\\]+|\\.' if self.quoting == "backslash" else '[^"]+'
        inside_a_cell = f'(?<=[^{re.escape(self.separator)}\n])"'
        on_one_line = self._quoted("\n")
        return (
            re.compile(f"(?>(?:{other}|{on_one_line}|{inside_a_cell})*)", re.DOTALL),
            re.compile(self._quoted(""), re.DOTALL),
        )

    def _quoted(self, without: str) -> str:
        inside = rf'[^"\\{without}]+|\\.' if self.quoting == "backslash" else f'[^"{without}]+'
        return f'(?<![^{re.escape(self.separator)}\n])"(?>(?:{inside}|"")*)"'
