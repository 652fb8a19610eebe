"""The text of a file, in pieces of whole lines, and how delimited text falls into records."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from certify.base.errors import InputError
from certify.files.columns import Quoting

LONGEST_ROW = 2**22  # characters: room for the widest row of features
QUOTING = (
    "If its quotes are ordinary text, pass --quoting none; if a backslash escapes them, "
    "--quoting backslash"
)
_PIECE = 2**20
_ENCODINGS = (
    "Name its encoding, as in --encoding utf-16 or --encoding cp1252, or save it as UTF-8 text."
)


def _zstandard(path: Path) -> Any:
    import pyarrow as pa

    return pa.input_stream(pa.OSFile(bytes(path)), "zstd")


COMPRESSIONS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _zstandard,
}


def pieces(
    path: Path, name: str, encoding: str | None, skip: int = 0, longest: int = -1
) -> Iterator[str]:
    """About 1 MB at a time, after `skip` lines. Every line ends in a plain newline."""
    opener = COMPRESSIONS.get(path.suffix.lower(), lambda path: path.open("rb"))
    try:
        with io.TextIOWrapper(opener(path), encoding or "utf-8") as stream:
            first = True
            while text := stream.read(_PIECE):
                end = stream.readline(longest)
                if len(end) == longest:
                    raise too_long(name)
                if "\0" in text:
                    raise InputError(f"{name} is binary, or is not UTF-8. {_ENCODINGS}")
                text = (text.removeprefix("\ufeff") if first else text) + end
                text, first = text if text.endswith("\n") else text + "\n", False
                if skip:
                    *skipped, text = text.split("\n", min(skip, len(text)))
                    skip -= len(skipped)
                if text:
                    yield text
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding or 'UTF-8'} text. {_ENCODINGS}") from error
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {name}: {error}. Save or copy it again.") from error


def too_long(name: str) -> InputError:
    return InputError(
        f"{name} has a row of over {LONGEST_ROW:,} characters, which is the limit. "
        "Save one row per line."
    )


class TextRecord(NamedTuple):
    cells: list[str]
    line: int  # where it ends, counting from 1


Span = tuple[int, int]  # where a quoted cell that holds a line break opens and ends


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
            io.StringIO(self.tidy(text)[0]),
            delimiter=self.separator,
            quoting=csv.QUOTE_NONE if self.quoting == "none" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.quoting == "backslash" else None,
        )
        for cells in filter(None, reader):
            yield TextRecord([cell.strip() for cell in cells], reader.line_num)

    def tidy(self, text: str) -> tuple[str, list[int]]:
        """Without aligning spaces and rows of empty cells; and where those rows were."""
        mark, blank = self.separator, " \t".replace(self.separator, "")
        spare, empty = (
            f"^[{blank}]+$",
            f'^(?:""|[{blank}])*(?:{re.escape(mark)}(?:""|[{blank}])*)+$',
        )
        signs = [*(f"{each}\n" for each in blank), f"{mark}\n", f'{mark}""\n']
        if self.aligned:
            spare, empty, signs = r"^ +| +$|(?<= ) +", "(?!)", ["  ", "\n ", " \n"]
        emptied: list[int] = []
        if not any(sign in text for sign in signs) and not text.startswith(" "):
            return text, emptied
        if not self.aligned and not re.search(f'\n[{re.escape(mark)}" \t]+\n', f"\n{text}"):
            return text, emptied

        def kept(found: re.Match[str]) -> str:
            emptied.extend([found.start()] if found[1] else [])
            return found[2] or ""

        quoted = "(?!)" if self.quoting == "none" else self._quoted("")
        return re.sub(f"(?ms)({empty})|({quoted})|{spare}", kept, text), emptied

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
                return record, [span for span in spans if span[0] < record]
            spans.append((quote, at := closed.end()))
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
