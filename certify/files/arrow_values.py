"""Arrow's arrays as numbers, text and labels."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa

from certify.base.arrays import Flags
from certify.base.errors import InputError
from certify.files.columns import HEAD_ROWS, Column
from certify.files.spelling import is_list
from certify.files.values import DECIMAL, float_type, label_text

_SPARK_VECTOR = {"type", "size", "indices", "values"}


@contextmanager
def translated(name: str, remedy: str = "Save or copy it again.") -> Iterator[None]:
    """Turn the library's errors into ours."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        cause = str(error).strip()[:200].rstrip(".")
        raise InputError(f"Cannot read {name}: {cause}. {remedy}") from error


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_spark_vector(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) and {field.name for field in kind} == _SPARK_VECTOR


def plain(array: pa.Array) -> pa.Array:
    """Without an extension type, dictionary encoding or views, which few functions take."""
    array = getattr(array, "storage", array)
    if pa.types.is_dictionary(array.type):
        return plain(array.dictionary).take(array.indices)
    return array.cast(pa.string()) if is_text(array.type) else array


def describe(name: str, head: pa.Array) -> Column:
    """What a column holds, judged from its type and its first values."""
    head = plain(head[:HEAD_ROWS])
    if is_numeric(head.type):
        return Column(name, "number", np.array(head.to_pylist(), float))
    inner = head.type
    while hasattr(inner, "value_type"):
        inner = inner.value_type
    first = head.drop_null()[:1].to_pylist() if is_text(head.type) else []
    if is_numeric(inner) or is_spark_vector(head.type) or any(map(is_list, first)):
        return Column(name, "list")
    return Column(name, "other" if pa.types.is_nested(head.type) else "text")


def describe_all(schema: pa.Schema, head: pa.RecordBatch | None) -> tuple[Column, ...]:
    described = schema.pandas_metadata
    index = described.get("index_columns", ()) if isinstance(described, dict) else ()
    return tuple(
        Column(field.name, "index")
        if field.name in index
        else describe(field.name, head[at] if head else pa.nulls(0, field.type))
        for at, field in enumerate(schema)
    )


def from_numpy(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, ValueError, OverflowError):  # mixed types, or huge integers
        return pa.array(map(label_text, values), pa.string())


def as_flags(array: pa.Array) -> Flags:
    return array.to_numpy(zero_copy_only=False)


def as_numbers(array: pa.Array) -> np.ndarray:
    """Floats, with NaN for the missing ones."""
    array = plain(array)
    if is_text(array.type) or pa.types.is_decimal(array.type) or array.null_count:
        array = array.cast(pa.float64(), safe=False)
    numbers = array.to_numpy(zero_copy_only=False)
    return numbers.astype(float_type(numbers.dtype), copy=False)


def as_texts(array: pa.Array, name: str) -> pa.Array:
    """`label_text` of each value. Integers and ordinary text never become Python objects."""
    from pyarrow import compute

    stored = _single_values(array, name)
    with translated(name, "Save its values as text or integers."):
        if pa.types.is_integer(stored.type):
            return stored.cast(pa.string()).fill_null("")
        if not is_text(stored.type):
            floats = pa.types.is_floating(stored.type)
            items = stored.to_numpy(zero_copy_only=False) if floats else array.to_pylist()
            return pa.array(map(label_text, items), pa.string())
        texts = compute.utf8_trim_whitespace(stored.fill_null(""))
        decimals = compute.match_substring_regex(texts, f"^{DECIMAL.pattern}$")
        if not decimals.true_count:
            return texts
        spelled = pa.array(map(label_text, texts.filter(decimals).to_pylist()), pa.string())
        return compute.replace_with_mask(texts, decimals, spelled)


def as_shown(array: pa.Array, rows: np.ndarray) -> list[str]:
    """These rows' values for a person to read: text as it is spelled, and anything else as text."""
    if is_text(array.type) or pa.types.is_dictionary(array.type):
        array = plain(array)
    taken = array.take(rows)
    floats = pa.types.is_floating(taken.type)
    items = taken.to_numpy(zero_copy_only=False) if floats else taken.to_pylist()
    return [item if isinstance(item, str) else label_text(item) for item in items]


def label_values(array: pa.Array, name: str) -> np.ndarray:
    """`label_text` of each value, for a column with few distinct ones."""
    with translated(name, "Save the labels as text or integers."):
        coded = _single_values(array, name).dictionary_encode(null_encoding="encode")
        known = np.array([label_text(item) for item in coded.dictionary.to_pylist()], str)
        return known[coded.indices.to_numpy()]


def _single_values(array: pa.Array, name: str) -> pa.Array:
    array = plain(array)
    if pa.types.is_nested(array.type):
        raise InputError(f"{name} holds lists or records. Give one value per row.")
    return array
