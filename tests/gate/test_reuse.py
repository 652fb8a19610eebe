from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.gate.reuse import Lineage, Reuse, find_reuse
from certify.record.fit import Calibration

PLAN = Calibration(rank=3, trials=4)
EXAMPLE, SET_ASIDE, STORED, FRESH = 1, 2, [10, 11, 12, 13], list(range(100, 120))


def prints(values):
    return np.array(values, np.uint64)


def lineage(stored=STORED, chose=True, plan=PLAN, examples=(EXAMPLE,), set_aside=(SET_ASIDE,)):
    return Lineage(prints(examples), prints(set_aside), prints(stored), chose, plan)


def found(rows, *lineages, independent=False, **more):
    """The rows that are repeats, the number of thresholds, and the calibration."""
    reuse = find_reuse(lineages or [lineage()], prints(rows), independent=independent, **more)
    return prints(rows)[reuse.repeats].tolist(), reuse.thresholds, reuse.calibration


def test_fresh_rows_chose_nothing():
    assert found(FRESH) == found([]) == ([], 0, None)
    assert not len(lineage().stored_copies)
    assert find_reuse([], prints(STORED), independent=False).repeats.tolist() == [False] * 4
    assert Reuse(np.zeros(0, bool)).thresholds == 0


@pytest.mark.parametrize("independent", [False, True])
def test_the_stored_rows_in_any_order_chose_theta_at_the_rank(independent):
    assert found(STORED[::-1], independent=independent) == ([], 1, PLAN)
    assert found(STORED, lineage(chose=False, plan=None)) == ([], 0, None)


def test_among_the_stored_rows_only_an_example_is_a_repeat():
    # A stored row that equals one set aside was split from it at random, so is a draw of its own.
    rows = [EXAMPLE, SET_ASIDE, *STORED]
    assert found(rows, lineage(rows)) == ([EXAMPLE], 1, PLAN)


@pytest.mark.parametrize("rows", [STORED[1:], [*STORED, 10], [*STORED[1:], 11], [*STORED, 100]])
def test_a_row_more_or_fewer_forfeits_the_rank(rows):
    assert found(rows) == ([], 1, None)


def test_up_to_a_quarter_of_stored_rows_are_repeats_and_more_count_as_tuning():
    seen = [EXAMPLE, SET_ASIDE, *STORED]
    assert found(seen + FRESH[:10]) == (seen, 0, None)
    assert found(seen + FRESH[:9]) == ([EXAMPLE, SET_ASIDE], 1, None)


@pytest.mark.parametrize("fresh", [FRESH, FRESH[:1]])
def test_stored_rows_that_chose_nothing_may_vouch(fresh):
    assert found([SET_ASIDE, *STORED, *fresh], lineage(chose=False)) == ([SET_ASIDE], 0, None)


def test_rows_declared_independent_are_taken_at_their_word():
    assert found([EXAMPLE, SET_ASIDE, *STORED], independent=True) == ([], 0, None)


def test_a_stack_adds_up_its_thresholds_and_its_repeats():
    first, other = lineage(plan=None, examples=[10]), lineage(FRESH, examples=[11], plan=None)
    overlapping = lineage([10, 11, 50], set_aside=[12], plan=None)
    assert found(STORED, first, other, overlapping, lineage()) == ([10, 11, 12], 3, PLAN)
    assert found(STORED, lineage(), lineage(plan=None)) == ([], 2, None)


def test_in_a_stream_a_stored_input_may_grow_to_any_share():
    rows = [10] * 50 + FRESH
    assert found(rows, stream=True) == ([10] * 50, 0, None)
    assert found(rows) == ([], 1, None)


values = st.lists(st.integers(10, 25), max_size=16)


@given(values, values, st.booleans())
def test_a_row_that_chose_theta_is_always_paid_for(stored, rows, stream):
    repeats, thresholds, plan = found(rows, lineage(stored), stream=stream)
    shared, same = [row for row in rows if row in stored], sorted(rows) == sorted(stored)
    leaks = (Counter(rows) & Counter(stored)).total() if stream else len(shared)
    assert thresholds == (same or 4 * leaks > len(rows))
    assert repeats == ([] if thresholds else shared)
    assert plan == (PLAN if same else None)
