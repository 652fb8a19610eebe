"""JSON Lines, with an object or a list of numbers on each line; or a JSON array of objects."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from certify.base.errors import InputError
from certify.base.workers import progress
from certify.files.arrow_values import as_arrow, describe
from certify.files.columns import HEAD_ROWS, Column, Columns
from certify.files.lines import pieces
from certify.files.table import Table
from certify.files.values import require_loadable

# A value is parsed only if its column is read, so it may be anything.
Record = dict[str, msgspec.Raw]
_RECORD, _ARRAY = msgspec.json.Decoder(Record), msgspec.json.Decoder(list[msgspec.Raw])
_BARE_LIST = re.compile(r'^\[[^\[\]{}"\n]*\] *$', re.MULTILINE)
# Python writes these, which are not JSON. A string, and a whole emoji, is matched so as to be kept.
_NOT_FINITE = re.compile(r'("(?>(?:[^"\\\n]+|\\.)*)")|NaN|-?Infinity')
_CUT_EMOJI = re.compile(r"(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..", re.IGNORECASE)
_REMEDY = (
    "Save one JSON object on each line; in pandas, to_json(path, orient='records', lines=True)."
)
_AT_ONCE = 1024


class JsonTable(Table):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path, self._encoding = name, path.absolute(), columns.encoding
        self.count, found = 0, dict[str, list[Column]]()
        with progress(f"Counting {name}", path.stat().st_size) as advance:
            for records, size in self._records():  # a key may first appear on any line
                self.count += len(records)
                for key in dict.fromkeys(chain.from_iterable(records)):
                    if key not in found:
                        holding = [each for each in records if key in each][:HEAD_ROWS]
                        found[key] = _describe(self._values(holding, key), (key,))
                advance(size)
        self.columns = tuple(chain.from_iterable(found.values()))
        if self.count == 1 and path.suffix.lower() == ".json":
            (only,) = next(records for records, _ in self._records() if records)
            if any(_holds_rows(self._values([only], key)[0]) for key in only):
                raise InputError(f"{name} is one JSON object, not JSON Lines. {_REMEDY}")

    def stored(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        for records, _ in self._records():
            yield [as_arrow(self._values(records, *self.columns[at].path)) for at in wanted]

    def _values(self, records: list[Record], key: str, *inner: str) -> list[Any]:
        try:
            parts = b",".join([each.get(key, b"null") for each in records])
            return _inside(msgspec.json.decode(b"[%b]" % parts), inner)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"Cannot read {key!r} in {self.name}: {error}. {_REMEDY}") from error

    def _records(self) -> Iterator[tuple[list[Record], int]]:
        """Some records at a time, and the length of their text."""
        texts, line = map(_as_strict_json, pieces(self._path, self.name, self._encoding)), 1
        for text in texts:
            if line == 1 and re.match(r"\s*\[\s*[{\]]", text):
                yield from self._array(chain([text], texts))
                return
            text = _BARE_LIST.sub(r'{"0":\g<0>}', text) if text.lstrip()[:1] == "[" else text
            try:
                yield _RECORD.decode_lines(text), len(text)
            except (msgspec.DecodeError, RecursionError) as error:
                line += _first_bad(text.split("\n"))
                raise InputError(
                    f"Line {line:,} of {self.name} is not a JSON object ({error}). {_REMEDY}"
                ) from error
            line += text.count("\n")

    def _array(self, texts: Iterator[str]) -> Iterator[tuple[list[Record], int]]:
        content = bytearray()
        for text in texts:
            content += text.encode()
            require_loadable(f"{self.name} (a JSON array, and not JSON Lines)", len(content))
        try:
            items = _ARRAY.decode(content)
            for start in range(0, len(items), _AT_ONCE):
                some = items[start : start + _AT_ONCE]
                yield [_RECORD.decode(item) for item in some], sum(map(len, some))
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"Cannot read {self.name}: {error}. {_REMEDY}") from error


def _as_strict_json(text: str) -> str:
    if "NaN" in text or "Infinity" in text:
        text = _NOT_FINITE.sub(lambda found: found[1] or "null", text)
    return _CUT_EMOJI.sub(lambda found: found[1] or "\ufffd", text) if "\\u" in text else text


def _first_bad(lines: list[str]) -> int:
    for at, line in enumerate(lines):
        try:
            _RECORD.decode_lines(line)
        except (msgspec.DecodeError, RecursionError):
            return at
    return 0


def _describe(head: list[Any], path: tuple[str, ...]) -> list[Column]:
    """A key's column, and then one such as `old.name` for each key of the objects under it."""
    columns = [describe(".".join(path), as_arrow(head), path)[0]]
    inner = dict.fromkeys(key for each in head if isinstance(each, dict) for key in each)
    for key in inner if len(path) < 8 and columns[0].kind != "list" else ():
        columns += _describe(_inside(head, [key]), (*path, key))
    return columns


def _inside(items: list[Any], keys: Sequence[str]) -> list[Any]:
    for key in keys:
        items = [item.get(key) if isinstance(item, dict) else None for item in items]
    return items


def _holds_rows(value: object) -> bool:
    """As [[...], [...]] and pandas's {"0": ..., "1": ...} do."""
    if isinstance(value, dict):
        return bool(value) and all(key.isdigit() for key in value)
    return isinstance(value, list) and any(isinstance(item, list | dict) for item in value)
