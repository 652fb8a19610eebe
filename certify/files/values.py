"""Users' values as rows, numbers, text and labels, and how they are written as text."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from certify.base import limits
from certify.base.arrays import Floats, Labels, has_label
from certify.base.errors import InputError

LABELS_AT_ONCE = 2**16
NOT_A_VALUE = ("nan", "NaN", "NAN", "<NA>", "#N/A", "NaT", "\\N")  # a missing value, made text
DECIMAL = re.compile(r"[-+]?\d{1,20}\.\d+([eE][-+]?\d{1,2})?", re.ASCII)
MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>")
_LIST_START = re.compile(r"\s*[\[({][\s\[]*([-+]?\.?\d|np\.|nan)")
_NUMBER = re.compile(r"[-+]?((\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.ASCII)
_SPARSE = re.compile(r"\s*\(\d+, ?\[")  # Spark's (size, [indices], [values])


def as_rows(value: object, name: str, width: int | None = None) -> Floats:
    """Finite, C-contiguous N × n rows: float32 if the type converts to it exactly, else float64.

    >>> as_rows([3, 4], "support")
    array([[3., 4.]])
    """
    rows = as_floats(as_matrix(value, name, width))
    require_finite(rows, name)
    return rows


def as_matrix(value: object, name: str, width: int | None = None) -> np.ndarray:
    """N × n numbers in their own type, not yet checked to be finite."""
    if hasattr(value, "collect"):
        raise InputError(f"{name} is a query that has not been run. Give its .collect().")
    array = _as_array(value, name)
    if array.dtype.hasobject:  # as from a DataFrame with a column of lists, or of mixed types
        array = _as_array(array.tolist(), name)
    require_numbers(array.dtype, name)
    return array.reshape(row_shape(array.shape, name, width))


def as_messages(value: Any) -> list[str]:
    """The items of a list, array or column of texts; none if it is anything else."""
    flat = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1
    if not (flat or hasattr(value, "to_pylist")) or is_frame(value):
        return []

    def items() -> Iterator[Any]:
        return (each.as_py() if hasattr(each, "as_py") else each for each in value)

    if not any(isinstance(each, str) for each in islice(items(), 100)):
        return []
    texts = (each if isinstance(each, str) else label_text(each) for each in items())
    # Half an emoji becomes U+FFFD, as it does in a JSON file.
    return [text.encode("utf-16", "surrogatepass").decode("utf-16", "replace") for text in texts]


def is_pandas(value: object) -> bool:
    return hasattr(value, "iloc") and hasattr(value, "columns")


def is_frame(value: object) -> bool:
    """Whether it has named columns: pandas, a dict, or a table that speaks Arrow."""
    if is_pandas(value) or isinstance(value, Mapping):
        return True
    speaks_arrow = hasattr(value, "__arrow_c_stream__")
    return speaks_arrow and not (hasattr(value, "dtype") or hasattr(value, "chunks"))  # a column


def column_names(value: object) -> list[str]:
    """Those of a frame of any kind; an array has none."""
    names = (
        getattr(value, "columns", ()) if is_pandas(value) else getattr(value, "column_names", None)
    )
    names = getattr(value, "columns", ()) if names is None else names
    return [str(name) for name in names]


def as_floats(array: np.ndarray) -> Floats:
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(array, float_type(array.dtype))


def float_type(dtype: np.dtype) -> type[np.floating[Any]]:
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def row_shape(shape: tuple[int, ...], name: str, width: int | None) -> tuple[int, int]:
    """The count and width of the rows in an array of this shape: a row per leading index."""
    if not shape:
        raise InputError(f"{name} is a single value. Give an array with one row per example.")
    if len(shape) > 1:
        count, found = shape[0], math.prod(shape[1:])
    elif shape[0] == 0 or width == 1:
        count, found = shape[0], width or 1
    else:
        count, found = 1, shape[0]
    if found == 0:
        raise InputError(f"{name} has shape {shape}, so no features. Give one row per example.")
    if width is not None and found != width:
        remedy = "Transpose it." if count == width else "Embed all rows in the same way."
        raise InputError(
            f"{name} has {found:,} features from row 0 on (shape {shape}), but the other rows "
            f"have {width:,}. {remedy}"
        )
    limits.require_at_most(
        f"The width of {name}", found, limits.FEATURES, "Give one row per example."
    )
    limits.require_at_most(
        f"The number of rows in {name}", count, limits.SAMPLE_ROWS, "Give a random subset."
    )
    return count, found


def require_numbers(dtype: np.dtype, name: str) -> None:
    require_plain(dtype, name)
    if dtype.kind not in "biuf":
        held = "text" if dtype.kind in "SUT" else f"{dtype.name} values"
        raise InputError(
            f"{name} holds {held}, not real numbers. Give the features alone, as float32 or "
            "float64."
        )


def require_plain(dtype: np.dtype, name: str) -> None:
    if dtype.hasobject:
        raise InputError(
            f"{name} holds Python objects (a dict, None, pandas text or rows of unequal length), "
            "which are never unpickled. Leave it out, or give a plain array: "
            "numpy.asarray(value, dtype=float) for numbers, dtype=str for text."
        )
    if dtype.names is not None:
        raise InputError(
            f"{name} is a structured array. Save its fields as plain arrays, for instance with "
            "numpy.lib.recfunctions.structured_to_unstructured."
        )
    if dtype.kind == "V":
        raise InputError(
            f"{name} holds raw bytes, which is how numpy saves bfloat16. Save it as float32."
        )


def require_finite(rows: Floats, name: str, start: int = 0) -> None:
    """Refuse NaN and infinity. `start` is the number of the first of these rows."""
    finite = np.isfinite(rows)
    if not finite.all():
        row, feature = np.unravel_index(finite.argmin(), rows.shape)
        value = "NaN or a missing value" if np.isnan(rows[row, feature]) else "an infinity"
        raise InputError(
            f"{name} has {value} in row {start + row}, feature {feature} (counting from 0). "
            "Mend or remove such rows."
        )


def require_loadable(name: str, size: int) -> None:
    limits.require_at_most(
        f"The size in bytes of {name}, which has to be held whole,",
        size,
        limits.LOADED_BYTES,
        "Give a random subset of the rows.",
    )


def as_number(value: object, name: str, *, as_typed: bool = False) -> float:
    """A finite number. With `as_typed` a float32 0.99 is 0.99; without, it keeps its exact value.

    >>> as_number(np.float32([[0.99]]), "min_recall", as_typed=True)
    0.99
    """
    item = _only_item(value, name)
    if isinstance(item, bytes) or (as_typed and isinstance(item, np.floating)):
        item = _text(item)
    try:
        number = math.nan if isinstance(item, np.bool_ | np.complexfloating) else float(item)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        remedy = "Give the number itself."
        if _text(item).lower() in ("scale", "auto"):
            remedy = (
                "That depends on the data that scikit-learn was fitted to: give the number that "
                "it stood for (a fitted SVC has it as `_gamma`)."
            )
        raise InputError(f"{name} is {_text(item)[:80]!r}, not a finite number. {remedy}")
    return number


def as_integer(value: object, name: str) -> int:
    item = _only_item(value, name)
    if isinstance(item, int | np.integer) and not isinstance(item, np.timedelta64):
        return int(item)
    number = as_number(item, name)
    if not number.is_integer():
        raise InputError(f"{name} is {number!r}. Give a whole number.")
    return int(number)


def as_text(value: object, name: str) -> str:
    """Text without the spaces around it, in its own letter case."""
    item = _only_item(value, name)
    if not isinstance(item, str | bytes):
        raise InputError(f"{name} is {item}, but must be text. Save it as a string.")
    return _text(item)


def label_text(value: object) -> str:
    """The name of a class: 3, 3.0, "3" and "3.0" are all "3". A missing label is ""."""
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        if np.isnan(value):
            return ""
        return str(int(value)) if value.is_integer() else str(value)
    text = _text(value)
    if DECIMAL.fullmatch(text) and float(text).is_integer() and abs(float(text)) < 2**53:
        return str(int(float(text)))
    return text


def as_labels(value: object, name: str, count: int | None = None) -> Labels:
    """One label per row, from integers, text or bytes.

    >>> as_labels([10, "b", 10.0], "y").names
    ('10', 'b')
    """
    if not isinstance(value, Labels):
        value = collect_labels((coded(run, name) for run in label_runs(value, name)), name)
    if count is not None and len(value) != count:
        raise InputError(
            f"{name} has {len(value):,} labels for {count:,} rows, so they part at row "
            f"{min(len(value), count)}. Give one label per row, in the rows' order."
        )
    return value


def label_runs(value: object, name: str) -> Iterator[np.ndarray]:
    """One raw value per row, in 1-D runs."""
    # A list is kept as objects: numpy would turn the NaN in ["a", NaN] into text.
    array = _as_array(value, name, object if isinstance(value, list | tuple) else None)
    require_label_shape(array.shape, name)
    flat = array.reshape(-1)
    return (flat[at : at + LABELS_AT_ONCE] for at in range(0, len(flat), LABELS_AT_ONCE))


def require_real_labels(labels: Labels, name: str) -> None:
    """Refuse missing values that were saved as text. "None" may be a class, but not of numbers."""
    words = [text for text in labels.names if not is_number(text) or text in NOT_A_VALUE]
    among_numbers = len(words) < len(labels.names) and set(words) <= {*MISSING, *NOT_A_VALUE}
    for text in words:
        if among_numbers or text in NOT_A_VALUE:
            row = has_label(labels, text).argmax()
            raise InputError(
                f"{name} has {text!r} in row {row} (counting from 0), which is how a missing value "
                'is written. Give every row a label ("unknown" will do), or rename that class.'
            )


def require_label_shape(shape: tuple[int, ...], name: str) -> None:
    if sum(length != 1 for length in shape) > 1:
        raise InputError(
            f"{name} has shape {shape}. Give one label per row: argmax(axis=1) makes labels of "
            "one-hot rows or probabilities."
        )


def coded(run: np.ndarray, name: str) -> Labels:
    """A 1-D run of raw values, as a part for `collect_labels`."""
    if run.dtype.hasobject:
        run = np.array([label_text(item) for item in run], str)
    require_plain(run.dtype, name)
    values, codes = np.unique(run, return_inverse=True)
    return Labels(codes.astype(np.int32), tuple(map(label_text, values)))


def collect_labels(parts: Iterable[Labels], name: str) -> Labels:
    """The same as `joined_labels`, where 3.0 is 3 and every row must have a label."""
    spelt = (Labels(part.codes, tuple(map(label_text, part.names))) for part in parts)
    labels = joined_labels(spelt, name)
    if "" in labels.names:
        raise InputError(
            f"{name} has no label in row {has_label(labels, '').argmax()} (counting from 0). Give "
            'every row one; "unknown" will do.'
        )
    return Labels(labels.codes.astype(np.int32), labels.names)


def joined_labels(parts: Iterable[Labels], name: str) -> Labels:
    """One column, in the narrowest codes that hold it. A part's names may be in any order."""
    seen: dict[str, int] = {}
    runs = [np.empty(0, np.uint8)]
    for part in parts:
        codes = [seen.setdefault(text, len(seen)) for text in part.names]
        limits.require_at_most(
            f"The number of classes in {name}", len(seen), limits.CLASSES, "Give classes, not ids."
        )
        runs.append(np.array(codes, np.min_scalar_type(len(seen)))[part.codes])
    names = tuple(sorted(seen))
    ranks = np.argsort([seen[text] for text in names]).astype(runs[-1].dtype)
    return Labels(np.concatenate([ranks[run] for run in runs]), names)


def _as_array(value: Any, name: str, dtype: type | None = None) -> np.ndarray:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise InputError(f"{name} has masked values. Fill them in, or remove their rows.")
    if hasattr(value, "toarray"):  # scipy's sparse matrices
        require_loadable(name, 8 * math.prod(value.shape))
        value = value.toarray()
    try:
        return np.asarray(value, dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{name} cannot be made an array: {error} Give rows of equal length, as a numpy array."
        ) from error


def _only_item(value: object, name: str) -> Any:
    array = _as_array(value, name)
    if array.size != 1:
        raise InputError(f"{name} has shape {array.shape}. Give a single value.")
    return array.flat[0]


def _text(item: object) -> str:
    text = item.decode(errors="backslashreplace") if isinstance(item, bytes) else str(item)
    return text.encode(errors="backslashreplace").decode().strip()  # no lone surrogates


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_list(cell: str) -> bool:
    """Two or more numbers in brackets: accountants write a negative number as (0.5)."""
    if not _LIST_START.match(cell) or _SPARSE.match(cell):
        return False
    return cell.rstrip()[-1] in "])}" and bool(re.search(r"[\s,]", cell.strip("[](){} ")))


def is_value(cell: str) -> bool:
    return is_number(cell) or is_list(cell)
