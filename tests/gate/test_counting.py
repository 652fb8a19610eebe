from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from counts import ETA, exact_lower, exact_upper
from hypothesis import given
from hypothesis import strategies as st

from certify.gate.counting import repairs, tally, tally_by
from certify.record.check import Repairs, Tally

# Sure, possible, repeats; and what the row adds to each pair of successes and trials.
WORTH = {
    "success": ((True, True, False), (1, 1, 1, 1)),
    "doubt": ((False, True, False), (0, 1, 1, 1)),
    "failure": ((False, False, False), (0, 1, 0, 1)),
    "repeated success": ((True, True, True), (0, 0, 1, 1)),
    "repeated doubt": ((False, True, True), (0, 1, 1, 1)),
    "repeated failure": ((False, False, True), (0, 1, 0, 0)),
}
kinds = st.sampled_from(list(WORTH))


def flags(rows):
    return np.array([WORTH[row][0] for row in rows], bool).reshape(-1, 3).T


def by_hand(rows):
    totals = (sum(WORTH[row][1][at] for row in rows) for at in range(4))
    return Tally(**dict(zip(Tally.__struct_fields__, totals, strict=True)))


@pytest.mark.parametrize("rows", [[], *([kind] for kind in WORTH), list(WORTH) * 3])
def test_what_each_kind_of_row_is_worth(rows):
    found = tally(*flags(rows))
    assert found == by_hand(rows)
    assert type(found.trials) is int  # numpy's integers cannot be stored


@given(st.lists(st.tuples(kinds, st.integers(0, 3)), max_size=30))
def test_each_class_is_tallied_alone_and_an_absent_one_is_empty(rows):
    codes = np.array([code for _, code in rows], int)
    found = tally_by(codes, 5, *flags([kind for kind, _ in rows]))
    assert found == [by_hand([kind for kind, at in rows if at == code]) for code in range(5)]
    assert type(found[0].trials) is int


@pytest.mark.parametrize("eta", [ETA, Fraction(1, 2)])
def test_no_reading_of_the_doubts_and_repeats_gives_a_worse_bound(eta):
    """A doubt may go either way, and a repeat may be a draw or a leak that should not count."""

    def readings(row):
        sure, possible, repeats = WORTH[row][0]
        return {(int(sure), 1), (int(possible), 1), *[(0, 0)] * repeats}

    for rows in product(WORTH, repeat=3):
        found = tally(*flags(rows))
        truths = {tuple(map(sum, zip(*way, strict=True))) for way in product(*map(readings, rows))}
        lower = exact_lower(found.successes, found.trials, eta)
        upper = exact_upper(found.upper_successes, found.upper_trials, eta)
        assert lower == min(exact_lower(*truth, eta) for truth in truths)
        assert upper == max(exact_upper(*truth, eta) for truth in truths)


def test_a_repeat_or_a_doubt_counts_against_a_gain_and_against_a_loss():
    kinds = {  # surely fixed, possibly fixed, surely unbroken, possibly unbroken
        "fixed": (1, 1, 1, 1),
        "maybe fixed": (0, 1, 1, 1),
        "alone": (0, 0, 1, 1),
        "maybe broken": (0, 0, 0, 1),
        "broken": (0, 0, 0, 0),
    }
    times = 2 ** np.arange(10)  # so that each total says which rows it took
    rows = np.repeat([(*kind, again) for again in (0, 1) for kind in kinds.values()], times, axis=0)
    *outcomes, again = rows.astype(bool).T
    found = repairs(tally(*outcomes[:2], again), tally(*outcomes[2:], again), len(rows))
    assert found == Repairs(
        rows=1023,
        fixed=1,
        broken=8 + 16 + 256 + 512,
        trials=31 + 256 + 512,
        upper_fixed=1 + 2 + 32 + 64,
        upper_broken=16,
        upper_trials=31 + 32 + 64,
    )
