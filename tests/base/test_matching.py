import numpy as np
import pytest

from certify.base.arrays import SortedKeys, occurs_in


@pytest.mark.parametrize("count", [0, 1, 7, 5_000])
@pytest.mark.parametrize("span", [50, 2**64])
def test_keys_are_found_where_a_plain_search_finds_them(count, span):
    rng = np.random.default_rng(count)
    known = np.sort(rng.integers(span, size=count, dtype=np.uint64))
    wanted = rng.permutation([*known[::3], *rng.integers(span, size=500, dtype=np.uint64)])
    first = {key: at for at, key in reversed(list(enumerate(known.tolist())))}
    expected = [(at, first[key]) for at, key in enumerate(wanted.tolist()) if key in first]
    assert list(zip(*SortedKeys(known).find(wanted), strict=True)) == expected


def test_a_long_run_of_keys_is_matched_to_its_end():
    keys = np.arange(2**20 + 5, dtype=np.uint64)
    known = np.array([2**20 + 4, 3, 2**40], np.uint64)
    assert np.flatnonzero(occurs_in(keys, known)).tolist() == [3, 2**20 + 4]
