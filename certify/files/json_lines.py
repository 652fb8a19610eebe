"""JSON Lines: an object on each line, or a list of numbers."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
from pyarrow import json

from certify.base.errors import InputError
from certify.base.progress import progress
from certify.files.arrow_values import describe_all, translated
from certify.files.columns import Columns
from certify.files.keys import Keys
from certify.files.lines import pieces
from certify.files.table import Table

_BARE_LIST = re.compile(r"^\[[^\[\]{}\n]*\] *$", re.MULTILINE)
_NOT_AN_OBJECT = re.compile(r"\n[ \t]*[^{\s]")
# Python writes these words, which are not JSON. Strings are matched so as to be kept.
_NOT_FINITE = re.compile(r'("(?>(?:[^"\\\n]+|\\.)*)")|NaN|-?Infinity')
_REMEDY = (
    "Save one JSON object on each line, with one type for each key; in pandas, "
    "to_json(path, orient='records', lines=True)."
)


class JsonLinesTable(Table):
    def __init__(self, path: Path, name: str, role: str, columns: Columns) -> None:
        self.name, self._path, self._encoding = name, path.absolute(), columns.encoding
        self.count, self._schema = 0, pa.schema([])
        # A key may first appear, or first hold a fraction, on any line.
        with progress(f"Counting {name}", path.stat().st_size) as advance:
            for table, size in self._read(None):
                self.count += len(table)
                with translated(name, _REMEDY):
                    schemas = [self._schema, pa.schema(map(_dates_as_text, table.schema))]
                    self._schema = pa.unify_schemas(schemas, promote_options="permissive")
                advance(size)
        heads = (batch for table, _ in self._read(self._schema) for batch in table.to_batches())
        self.columns = describe_all(self._schema, next(heads, None))
        if self.count == 1 and path.suffix.lower() == ".json" and any(map(_is_table, self._schema)):
            raise InputError(f"{name} is one JSON object, not JSON Lines. {_REMEDY}")

    def batches(
        self, wanted: Sequence[int], rows: int, start: int = 0, *, numbers: bool = False
    ) -> Iterator[Sequence[pa.Array]]:
        for table, _ in self._read(pa.schema(self._schema[at] for at in wanted)):
            yield from (batch.columns for batch in table.to_batches())

    def keys(self, at: int) -> Keys:
        floats = at < len(self._schema) and pa.types.is_floating(self._schema[at].type)
        if floats and (abs(self.columns[at].head) >= 2**53).any():  # the library has rounded them
            raise InputError(f"{self.column_name(at)} has overlong numbers. Save them as strings.")
        return super().keys(at)

    def _read(self, schema: pa.Schema | None) -> Iterator[tuple[pa.Table, int]]:
        others, line = "infer" if schema is None else "ignore", 1
        parse = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others)
        for piece in pieces(self._path, self.name, self._encoding):
            text = _BARE_LIST.sub(r'{"0":\g<0>}', piece) if piece.lstrip()[:1] == "[" else piece
            if stray := _NOT_AN_OBJECT.search("\n" + text):
                line += text.count("\n", 0, stray.start())
                raise InputError(f"Line {line:,} of {self.name} is not a JSON object. {_REMEDY}")
            if "NaN" in text or "Infinity" in text:
                text = _NOT_FINITE.sub(lambda found: found[1] or "null", text)
            content = text.encode()
            read = json.ReadOptions(use_threads=False, block_size=len(content) + 1)
            with translated(f"{self.name} from line {line:,} on", _REMEDY):
                table = json.read_json(pa.BufferReader(content), read, parse)
                table.validate(full=True)
            yield table, len(content)
            line += text.count("\n")


def _dates_as_text(field: pa.Field) -> pa.Field:
    """The library takes some text for a time, and would respell it."""
    return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field


def _is_table(field: pa.Field) -> bool:
    """Whether one value holds many rows, as in [[...], [...]] or pandas's {"0": ..., "1": ...}."""
    if pa.types.is_struct(field.type):
        return field.type.num_fields > 0 and all(each.name.isdigit() for each in field.type)
    return pa.types.is_nested(getattr(field.type, "value_type", pa.null()))
