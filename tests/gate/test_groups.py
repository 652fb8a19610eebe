import numpy as np
import pytest
from counts import ETA, exact_lower
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from certify.gate.ledger import one_per_group

names = st.lists(st.sampled_from([0, 1, 2, 7, 2**53 + 1, 2**63, 2**64 - 1]), max_size=60)


def split_mix(key):
    """SplitMix64 (Steele, Lea and Flood, 2014), in Python's own integers."""
    key = (key + 0x9E3779B97F4A7C15) % 2**64
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
    return key ^ key >> 31


def places(keys, size):
    """Which of its rows each group gives, when all have `size` rows."""
    return one_per_group(np.repeat(keys, size)) % size


@given(names)
def test_the_pick_is_the_hash_of_the_name_counted_in_the_order_of_the_file(keys):
    """A recount must pick the same rows on every machine, and in every later version."""
    rows = {key: [at for at, each in enumerate(keys) if each == key] for key in keys}
    picks = [own[split_mix(split_mix(key)) % len(own)] for key, own in rows.items()]
    assert one_per_group(np.array(keys, np.uint64)).tolist() == sorted(picks)


@given(names, names)
def test_a_monitor_keeps_its_picks_as_the_stream_grows(keys, more):
    before, after = (one_per_group(np.array(k, np.uint64), first=True) for k in (keys, keys + more))
    assert before.tolist() == sorted(map(keys.index, set(keys)))
    assert after[: len(before)].tolist() == before.tolist()


@pytest.mark.parametrize("size", [2, 3, 10, 16])
@pytest.mark.parametrize("stride", [1, 48, 2**40])
def test_picks_are_uniform_and_independent_even_for_names_in_sequence(size, stride):
    picks = places(np.arange(10_000, dtype=np.uint64) * np.uint64(stride), size)
    pairs = picks[::2] * size + picks[1::2]
    for found, kinds in (picks, size), (pairs, size**2):
        assert stats.chisquare(np.bincount(found, minlength=kinds)).pvalue > 1e-4


def test_the_pick_owes_nothing_to_a_split_made_with_the_same_hash():
    keys = np.array([key for key in range(4000) if split_mix(key) % 2], np.uint64)
    assert stats.binomtest(int(places(keys, 2).sum()), len(keys)).pvalue > 1e-4


def test_one_row_a_group_keeps_the_error_rate_where_all_rows_or_the_first_do_not():
    rng, runs, groups = np.random.default_rng(0), 1500, 40
    # Half of the users send 20 rows and succeed. The rest send 2, and only the first succeeds.
    sizes = rng.choice([2, 20], runs * groups)
    keys = np.repeat(np.arange(runs * groups, dtype=np.uint64), sizes)
    succeeded = np.ones(len(keys), bool)
    succeeded[np.cumsum(sizes)[sizes == 2] - 1] = False

    def too_high(rows):
        run = keys[rows].astype(int) // groups
        counts = zip(np.bincount(run, succeeded[rows]), np.bincount(run), strict=True)
        return np.mean([exact_lower(*each, ETA) > 0.75 for each in counts])

    assert succeeded[one_per_group(keys)].mean() == pytest.approx(0.75, abs=0.006)
    assert 0.02 < too_high(one_per_group(keys)) <= 0.06  # exactly 0.043, give or take 0.005
    assert min(too_high(slice(None)), too_high(one_per_group(keys, first=True))) > 0.9
