"""A 64-bit key for each group or id, so that millions of them cost no string each.

The key depends only on the value's text as a label: 3, 3.0 and "3" have one key. A whole number
of up to 64 bits is its own key, so keys that are saved read back as themselves. Any other text is
hashed. Models store keys, so this function is part of the file format.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from certify.base.arrays import scrambled
from certify.base.errors import InputError
from certify.files.values import NOT_A_VALUE, label_runs

if TYPE_CHECKING:
    import pyarrow as pa

Keys = NDArray[np.uint64]
MISSING = np.uint64(0xE220A8397B1DCDAF)  # the hash of ""
_LOW_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_WATCHED_ROWS = 2**16
_FEWEST_UNITS = 20


def as_keys(value: object, name: str, count: int | None = None) -> Keys:
    """One key per row, from numbers or text.

    >>> as_keys([7, "7", 7.0], "groups").tolist()
    [7, 7, 7]
    """
    keys = collect_keys((numpy_keys(run, name) for run in label_runs(value, name)), name)
    if count is not None and len(keys) != count:
        raise InputError(
            f"{name} has {len(keys):,} values for {count:,} rows. Give one per row, in their order."
        )
    return keys


def collect_keys(runs: Iterable[Keys], name: str) -> Keys:
    keys = np.concatenate([np.empty(0, np.uint64), *runs])
    if (missing := keys == MISSING).any():
        raise InputError(
            f"{name} has no value in row {missing.argmax()} (counting from 0). Give every row its "
            "group, or remove the rows whose group is not known; or, if each row is a draw of its "
            "own, name no groups and pass --independent-rows."
        )
    return keys


def numpy_keys(values: np.ndarray, name: str) -> Keys:
    if values.dtype.kind in "iu":
        return values.astype(np.uint64)
    from certify.files.arrow_values import as_arrow

    return arrow_keys(as_arrow(values), name)


def arrow_keys(array: "pa.Array", name: str) -> Keys:
    import pyarrow as pa
    from pyarrow import compute

    from certify.files.arrow_values import as_flags, as_texts

    if pa.types.is_integer(array.type) and not array.null_count:
        return array.to_numpy().astype(np.uint64)
    texts = as_texts(array, name)
    keys = _hashed(texts)
    keys[as_flags(compute.is_in(texts, pa.array(NOT_A_VALUE)))] = MISSING
    whole = as_flags(compute.match_substring_regex(texts, r"^(0|-?[1-9][0-9]{0,19})$"))
    if whole.any():
        signed = texts.filter(whole)
        digits = compute.ascii_ltrim(signed, "-")
        fits = as_flags(compute.less(compute.ascii_lpad(digits, 20, "0"), str(2**64)))
        sizes = digits.filter(fits).cast(pa.uint64()).to_numpy()
        negative = as_flags(compute.starts_with(signed, "-"))[fits]
        keys[np.flatnonzero(whole)[fits]] = np.where(negative, -sizes, sizes)
    return keys


def repeated_share(runs: Iterable[Keys], count: int) -> float:
    """The share of `count` rows that repeat another's key, the first of each key aside.

    It is exact up to 65,536 rows. Of more, about that many are watched for a later copy.
    """
    rng, rate = np.random.default_rng(0), _WATCHED_ROWS / max(1, count)
    waiting, watched, copied = np.empty(0, np.uint64), 0, 0
    for keys in runs:
        if not len(keys):
            continue
        ordered = np.sort(keys)
        met = ordered[np.searchsorted(ordered[:-1], waiting)] == waiting
        picked = rng.random(len(keys)) < rate
        watched += int(picked.sum())
        picked &= ordered != MISSING
        followed = np.append(ordered[:-1] == ordered[1:], False)
        copied += int(met.sum() + (picked & followed).sum())
        waiting = np.sort(np.concatenate([waiting[~met], ordered[picked & ~followed]]))
    return copied / max(1, watched)


def are_many(runs: Iterable[Keys]) -> bool:
    """A column with only a few values, such as the id of a model, names a category."""
    head = next(iter(runs))
    return len(np.unique(head)) >= max(4, min(_FEWEST_UNITS, len(head) / 30))


def varies(runs: Iterable[Keys]) -> bool:
    return len({key for keys in runs for key in np.unique(keys)[:2].tolist()}) > 1


def _hashed(texts: "pa.Array") -> Keys:
    """s(n + Σ s(wᵢ + s(i))), for n bytes of UTF-8 in little-endian words wᵢ; s is `scrambled`."""
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1].astype(np.int64)
    used = np.frombuffer(content or b"", np.uint8)[edges[0] : edges[-1]]
    padded, edges = np.append(used, np.zeros(8, np.uint8)), edges - edges[0]
    word_at = np.ndarray(len(used) + 1, "<u8", padded, strides=1)
    lengths = np.diff(edges)
    counts = (lengths + 7) // 8
    ends = np.cumsum(counts)
    place = np.arange(counts.sum()) - np.repeat(ends - counts, counts)
    starts = np.repeat(edges[:-1], counts) + 8 * place
    words = word_at[starts] & _LOW_BYTES[np.minimum(np.repeat(edges[1:], counts) - starts, 8)]
    salts = scrambled(np.arange(counts.max(initial=0), dtype=np.uint64))
    totals = np.append(np.uint64(0), np.cumsum(scrambled(words + salts[place])))
    sums = totals[ends] - totals[ends - counts] + lengths.astype(np.uint64)
    return np.asarray(scrambled(sums), np.uint64)
