"""`embed` and `apply`: the user's table again, with one more column."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from certify.base.arrays import Floats, Integers, Labels
from certify.base.errors import InputError
from certify.base.workers import Workers
from certify.files.array_tables import ArrayTable
from certify.files.arrow_tables import EMBEDDED, EMBEDDING, ENCODER, Embedded, FrameTable
from certify.files.arrow_values import as_shown, translated
from certify.files.atomic import replacing
from certify.files.columns import Columns, listed
from certify.files.log import open_log
from certify.files.opening import embedded_like, open_rows, require_column_order
from certify.files.rows import Rows, map_blocks
from certify.files.table import Table
from certify.jobs.audit.vocabulary import reconciled
from certify.models.model import ModelSource, columns_for
from certify.models.stack import class_names, load_stack
from certify.scoring.decider import Batch, Stack

_ROWS_AT_ONCE = 4_096  # and in one group of a Parquet file
_TYPED = ("parquet", "arrow", "frame")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON = msgspec.json.Encoder(enc_hook=str)
Output = str | os.PathLike[str] | None


class Written(NamedTuple):
    table: pa.Table | None  # if there was no file to write it to
    summary: str
    notes: list[str]


def embed(
    table: Any,
    output: Output = None,
    *,
    encoder: str | None = None,
    text_column: str | Sequence[str] = (),
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> pa.Table | None:
    """`table` with an `embedding` column, written to a Parquet `output` or else returned.

    It is a file, a frame or a list of messages. The result names its encoder, and takes the place
    of the texts in any job, on a machine that has no encoder.
    """
    columns = (columns or Columns()).given(encoder=encoder, texts=text_column)
    return _returned(write_embedded(table, output, columns, workers or Workers()))


def apply(
    model: ModelSource | Sequence[ModelSource],
    log: Any,
    output: Output = None,
    *,
    prediction_column: str | None = None,
    encoder: str | None = None,
    text_column: str | Sequence[str] = (),
    columns: Columns | None = None,
    workers: Workers | None = None,
) -> pa.Table | None:
    """`log` with an `answer` column, written to `output` or else returned as an Arrow table.

    The answer is the patch's class, or else the classifier's answer, or else empty.

    >>> model = {"support": [[1, 0]], "kernel": "linear", "theta": 0.5, "support_labels": ["new"]}
    >>> log = {"embedding": [[1, 0], [0, 1]], "predicted": ["old", "old"]}
    >>> apply(model, log)["answer"].to_pylist()
    ['new', 'old']
    """
    columns = columns or Columns()
    columns = columns.given(encoder=encoder, texts=text_column, prediction=prediction_column)
    return _returned(write_answers(model, log, output, columns, workers or Workers()))


def write_embedded(source: Any, output: Output, columns: Columns, workers: Workers) -> Written:
    _require_format(output, ".parquet")
    ids = (*columns.ids, *filter(None, (columns.label, columns.prediction, columns.group)))
    plain = replace(columns, label=None, prediction=None, group=None, ids=ids, features=None)
    plain = embedded_like(None, replace(plain, independent=True), workers=workers)
    rows = open_rows(source, "input", columns=plain)
    first = rows.shards[0]
    if not (first.encoder and all(each.messages == first.messages for each in rows.shards)):
        raise InputError(
            f"{first.name} holds rows of numbers, or not every file has its messages in one "
            "column. Give tables of messages, and name their column with --text-column."
        )
    tables = _tables(rows, EMBEDDING)
    for name in set(columns.texts) - columns.optional:
        if not tables[0].find(name):
            raise InputError(
                f"{tables[0].name} has no column {name!r} for --text-column. It has "
                f"{listed(tables[0].columns)}."
            )
    typed = [c.name for c in tables[0].columns if c.kind == "number"]
    numbers = () if tables[0].format in _TYPED else tuple(typed)
    made = Embedded(rows.count, sum(s.truncated for s in rows.shards), first.messages, numbers)
    metadata = {ENCODER: first.encoder.to_json().encode(), EMBEDDED: msgspec.json.encode(made)}

    def batches() -> Iterator[pa.RecordBatch]:
        for table, shard in zip(tables, rows.shards, strict=True):
            start = 0
            for batch in _batches(table, output):
                block = np.concatenate(list(shard.blocks(start, start := start + len(batch))))
                lists = pa.FixedSizeListArray.from_arrays(block.ravel(), shard.width)
                yield batch.append_column(EMBEDDING, lists)

    summary = f"{rows.count:,} rows, embedded by {first.encoder}"
    return Written(_write(batches(), output, metadata), summary, _notes(rows))


def write_answers(
    model: Any, source: Any, output: Output, columns: Columns, workers: Workers
) -> Written:
    _require_format(output, ".csv", ".tsv", ".jsonl", ".parquet")
    models = load_stack(model)
    stack = Stack(tuple(each.decider for each in models))
    columns = columns_for(models, replace(columns, independent=True), workers)
    log = open_log(source, columns, width=models[0].corrector.width)
    rows = log.rows
    assert rows is not None
    tables, current = _tables(rows, "answer"), log.columns.prediction
    for each in models:
        require_column_order(rows.features, "The log", each.feature_names, "the model")
    predictions = None
    if any(each.when_predicted for each in models):
        if current is None:
            raise InputError(
                "An error patch needs the classifier's answers. Name their column with "
                "--prediction-column."
            )
        predictions = reconciled(log, models, columns.classes)[0].predictions
    winners = np.concatenate(map_blocks(rows, _Answers(stack, predictions), workers)[0])
    names, stored = [*chain(*class_names(models))], log.cells.batches([current]) if current else ()
    spelt = (text for batch in stored for text in as_shown(batch[0]))
    pairs = zip(winners, spelt if current else repeat(""), strict=False)
    answers = (old if winner < 0 else names[winner] for winner, old in pairs)

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in chain.from_iterable(_batches(table, output) for table in tables):
            yield batch.append_column("answer", pa.array(islice(answers, len(batch)), pa.string()))

    rest = f"keep their {current!r}" if current else "are empty, for want of a --prediction-column"
    fired = np.count_nonzero(winners >= 0)
    summary = f"{rows.count:,} rows. The patch answers {fired:,}, and the others {rest}"
    return Written(_write(batches(), output, {}), summary, _notes(rows))


@dataclass(frozen=True)
class _Answers:
    stack: Stack
    predictions: Labels | None

    def __call__(self, start: int, rows: Floats) -> Integers:
        if (old := self.predictions) is not None:
            old = Labels(old.codes[start : start + len(rows)].astype(np.int32), old.names)
        return self.stack.decide(Batch(rows, old)).answers.astype(np.int32)


def _returned(written: Written) -> pa.Table | None:
    for note in written.notes:
        warnings.warn(note, stacklevel=4)
    return written.table


def _notes(rows: Rows) -> list[str]:
    return [*(f"Left out: {what}." for each in rows.read for what in each.left_out), *rows.notes]


def _require_format(output: Output, *suffixes: str) -> None:
    if output is not None and Path(output).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {output}. End its name in {' or '.join(suffixes)}.")


def _tables(rows: Rows, added: str) -> Sequence[Table]:
    """Each file with all its columns. An array has none, so its rows get their numbers."""
    tables = rows.cells.parts if rows.cells else ()
    if not rows.count:
        raise InputError(f"{rows.shards[0].name} has no rows. Give a table that has some.")
    if not tables or any(isinstance(table, ArrayTable) for table in tables):
        cells = rows.cells.take(np.arange(rows.count), rows.cells.names) if rows.cells else {}
        tables = (FrameTable({"row": np.arange(rows.count)} | cells, rows.name),)
    for table in tables:
        if table.find(added):
            raise InputError(f"{table.name} has a column {added!r} already. Rename or remove it.")
        if set(table.names) != set(tables[0].names):
            raise InputError(
                f"{table.name} has the columns {listed(table.columns)}, and {tables[0].name} has "
                "others. Give these files one at a time."
            )
    return tables


def _batches(table: Table, output: Output) -> Iterator[pa.RecordBatch]:
    """As they are stored. Where the output could not hold that, each value is text."""
    suffix = Path(output or "-.parquet").suffix.lower()
    typed = suffix == ".jsonl" or (suffix == ".parquet" and table.format in _TYPED)

    def as_stored(kind: pa.DataType) -> bool:
        return typed and not (suffix == ".jsonl" and pa.types.is_temporal(kind))

    # A record's keys are columns too. As text they stand alone, and else inside it.
    records = {each.path[:-1] for each in table.columns if each.is_nested}
    names = [c.name for c in table.columns if not (c.is_nested if typed else c.path in records)]
    for whole in table.batches(names):
        for batch in (whole.slice(at, _ROWS_AT_ONCE) for at in range(0, len(whole), _ROWS_AT_ONCE)):
            arrays = [each if as_stored(each.type) else _as_text(each) for each in batch.columns]
            yield pa.RecordBatch.from_arrays(arrays, names)


def _as_text(array: pa.Array) -> pa.Array:
    if array.type == pa.string():
        return array
    if not pa.types.is_nested(array.type):
        return pa.array(as_shown(array), pa.string())
    return pa.array([_JSON.encode(item) for item in array.to_pylist()], pa.string())


def _write(
    batches: Iterable[pa.RecordBatch], output: Output, metadata: Mapping[bytes, bytes]
) -> pa.Table | None:
    with translated("the rows as one table", "Give files whose columns have the same types."):
        first = next(batches := iter(batches))
        schema = first.schema.with_metadata(metadata)
        alike = (batch.select(schema.names) for batch in chain([first], batches))
        if output is None:
            return pa.Table.from_batches((batch.cast(schema) for batch in alike), schema)
        with replacing(output) as file:
            _save(alike, schema, Path(output).suffix.lower(), file)
    return None


def _save(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, suffix: str, file: IO[bytes]
) -> None:
    from pyarrow import csv, parquet

    if suffix == ".jsonl":
        file.writelines(_JSON.encode_lines(batch.to_pylist()) for batch in batches)
        return
    if suffix == ".parquet":
        writer = parquet.ParquetWriter(file, schema, use_dictionary=False)
    else:
        options = csv.WriteOptions(delimiter=_SEPARATORS[suffix])
        writer = csv.CSVWriter(file, schema, write_options=options)
    with writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))
