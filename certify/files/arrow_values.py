"""Arrow's arrays as rows, text and labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from certify.base import limits
from certify.base.arrays import Flags, Labels
from certify.base.errors import InputError
from certify.files.columns import HEAD_ROWS, Column, of_texts
from certify.files.values import DECIMAL, float_type, is_list, label_text

_SPARK_VECTOR = {"type", "size", "indices", "values"}
_LIST_PUNCTUATION = r"np\.\w+\(|[\[\](){},]"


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
    if array.type == pa.binary_view():
        return array.cast(pa.binary())
    return array.cast(pa.string()) if is_text(array.type) else array


def describe(name: str, head: pa.Array, path: tuple[Any, ...]) -> list[Column]:
    """What a column holds, judged from its type and first values; then its records' columns."""
    head = plain(head[:HEAD_ROWS])
    inner = head.type
    while hasattr(inner, "value_type"):
        inner = inner.value_type
    texts = head.drop_null().to_pylist() if is_text(head.type) else []
    if is_numeric(head.type):
        return [Column(name, "number", np.array(head.to_pylist(), float), path)]
    if is_numeric(inner) or is_spark_vector(head.type) or any(map(is_list, texts[:1])):
        return [Column(name, "list", path=path)]
    if not pa.types.is_nested(head.type):
        return [of_texts(name, texts)._replace(path=path)]
    columns = [Column(name, "other", path=path)]
    for at, field in enumerate(head.type if pa.types.is_struct(head.type) else ()):
        columns += describe(f"{name}.{field.name}", field_of(head, [at]), (*path, at))
    return columns


def field_of(array: pa.Array, keys: Sequence[int]) -> pa.Array:
    for key in keys:
        array = plain(array).flatten()[key]
    return array


def as_arrow(items: Any) -> pa.Array:
    """A list, or an array of numpy, pandas or Arrow. Values of mixed types become text."""
    if isinstance(items, np.ndarray) and not items.dtype.isnative:
        items = items.astype(items.dtype.newbyteorder("="))
    try:
        array = items if isinstance(items, pa.ChunkedArray) else pa.array(items, from_pandas=True)
    except (pa.ArrowException, ValueError, TypeError, OverflowError):  # or huge integers
        if all(isinstance(item, np.ndarray) for item in items):  # Arrow takes only flat ones
            return as_arrow([item.ravel().tolist() for item in items])
        return pa.array(map(label_text, items), pa.string())
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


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
            return pa.array(map(label_text, _items(array)), pa.string())
        texts = compute.utf8_trim_whitespace(stored.fill_null(""))
        decimals = compute.match_substring_regex(texts, f"^{DECIMAL.pattern}$")
        if not decimals.true_count:
            return texts
        spelled = pa.array(map(label_text, texts.filter(decimals).to_pylist()), pa.string())
        return compute.replace_with_mask(texts, decimals, spelled)


def as_shown(array: pa.Array, rows: np.ndarray | None = None) -> list[str]:
    """These rows' values, or all, for a person to read: text as it is spelled, the rest as text."""
    array = array if hasattr(array, "storage") else plain(array)
    items = _items(array if rows is None else array.take(rows))
    return [item if isinstance(item, str) else label_text(item) for item in items]


def as_coded(array: pa.Array, name: str) -> Labels:
    """The same, for a column with few distinct values."""
    with translated(name, "Save the labels as text or integers."):
        coded = _single_values(array, name).dictionary_encode(null_encoding="encode")
        return Labels(coded.indices.to_numpy(), tuple(as_shown(coded.dictionary)))


def _items(array: pa.Array) -> Any:
    """The values as Python's, which has no type for nanoseconds. A float32 stays one."""
    array = plain(array) if pa.types.is_dictionary(array.type) else array
    if pa.types.is_floating(array.type):
        return array.to_numpy(zero_copy_only=False)
    if getattr(array.type, "unit", None) != "ns":
        return array.to_pylist()
    if not pa.types.is_timestamp(array.type):
        return array.cast(pa.string()).to_pylist()
    micro, nano = np.divmod(array.cast(pa.int64()).fill_null(0).to_numpy(), 1000)
    times = pa.array(micro, pa.timestamp("us", array.type.tz), mask=as_flags(array.is_null()))
    items = times.to_pylist()
    for at in np.flatnonzero(nano):
        text = items[at].isoformat(" ", "microseconds")
        items[at] = f"{text[:26]}{nano[at]:03}{text[26:]}"
    return items


def _single_values(array: pa.Array, name: str) -> pa.Array:
    array = plain(array)
    if pa.types.is_nested(array.type):
        raise InputError(f"{name} holds lists or records. Give one value per row.")
    return array


def as_matrix(
    arrays: Sequence[pa.Array], name: str, start: int, width: int, *, lists: bool
) -> np.ndarray:
    """One column of lists, or a column for each feature. `start` is the first row's number."""
    with translated(name, "Save each row's features in full, as numbers."):
        if lists:
            return _from_lists(arrays[0], name, start, width)
        if {array.type for array in arrays} in ({pa.float32()}, {pa.float64()}):
            batch = pa.RecordBatch.from_arrays(list(arrays), [""] * len(arrays))
            return batch.to_tensor(null_to_nan=True).to_numpy()
        return np.stack([as_numbers(array) for array in arrays], axis=1)


def _from_lists(stored: pa.Array, name: str, start: int, width: int) -> np.ndarray:
    from pyarrow import compute

    array = plain(stored)
    if pa.types.is_null(array.type):
        array = array.cast(pa.list_(pa.float64()))
    if is_spark_vector(array.type):
        return _from_spark(array, name, start, width)
    if is_text(array.type):
        spaced = compute.replace_substring_regex(array, _LIST_PUNCTUATION, " ")
        array = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(spaced))
    values, lengths = _flattened(array)
    rows = values.reshape(len(array), _one_width(lengths, name, start, width))
    return _in_logical_order(rows, stored.type, name)


def _flattened(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """All the numbers in nested lists, and how many each row has."""
    from pyarrow import compute

    ends = np.arange(len(array) + 1)  # of each row, among the items of this level
    while hasattr(array, "flatten"):
        lengths = compute.list_value_length(array).fill_null(0).to_numpy()
        ends = np.concatenate([[0], np.cumsum(lengths)])[ends]
        array = array.flatten()
    return as_numbers(array), np.diff(ends)


def _one_width(lengths: np.ndarray, name: str, start: int, width: int) -> int:
    width = width or int(lengths[0])
    if len(odd := np.flatnonzero((lengths != width) | (lengths <= 0))):
        others = f", but the rows before it have {width:,}" if width else ""
        raise InputError(
            f"{name} has {lengths[odd[0]]:,} features in row {start + odd[0]} (counting from 0)"
            f"{others}. Mend or remove such rows."
        )
    return width


def _in_logical_order(rows: np.ndarray, kind: pa.DataType, name: str) -> np.ndarray:
    """A tensor may be stored with its axes permuted."""
    order = list(getattr(kind, "permutation", None) or ())
    if order == sorted(order):
        return rows
    if np.argsort(order).tolist() != order:
        raise InputError(
            f"{name} holds tensors with the permutation {order}, which Arrow's writers and its "
            "specification take in opposite senses. Save them from numpy.ascontiguousarray(X)."
        )
    tensors = rows.reshape(len(rows), *kind.shape).transpose(0, *(axis + 1 for axis in order))
    return tensors.reshape(rows.shape)


def _from_spark(vectors: pa.StructArray, name: str, start: int, width: int) -> np.ndarray:
    """Spark ML's vectors: of type 1 are dense, and of type 0 are `size` zeros but at `indices`."""
    fields = dict(zip((field.name for field in vectors.type), vectors.flatten(), strict=True))
    sparse = as_numbers(fields["type"]) == 0
    values, lengths = _flattened(fields["values"])
    sizes = np.where(sparse, np.nan_to_num(as_numbers(fields["size"])), lengths).astype(np.int64)
    width = _one_width(sizes, name, start, width)
    if not sparse.any():
        return values.reshape(len(vectors), width)
    limits.require_at_most(f"The width of {name}", width, limits.FEATURES, "Give fewer features.")
    indices, counts = _flattened(fields["indices"].filter(sparse))
    if not np.array_equal(counts, lengths[sparse]) or not np.isin(indices, range(width)).all():
        raise InputError(f"{name} has a sparse vector with wrong indices. Save it again.")
    owners = np.repeat(np.arange(len(vectors)), lengths)
    rows, scattered = np.zeros((len(vectors), width), values.dtype), sparse[owners]
    rows[~sparse] = values[~scattered].reshape(-1, width)
    rows[owners[scattered], indices.astype(np.int64)] = values[scattered]
    return rows
