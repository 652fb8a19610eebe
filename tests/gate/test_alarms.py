from bisect import bisect_left
from fractions import Fraction

import numpy as np
import pytest
from counts import ETA, bets, is_sequential_upper, wealth
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from certify.gate.alarms import alarm, window_share, worst_window
from certify.record.check import Window


def share(start):
    return Fraction(1024, start // 32 + 1024) - Fraction(1024, start // 32 + 1025)


def window(start, failures, trials):
    return Window(start=start, successes=trials - failures, trials=trials)


def log_wealth(failures, trials, required):
    """The evidence that rows fail more often than `required` allows, for arrays of counts."""
    sizes, weights = bets(required)
    growth = np.multiply.outer(trials, np.log1p((1 - required) * np.expm1(sizes)))
    return logsumexp(np.multiply.outer(failures, sizes) - growth + np.log(weights), axis=-1)


def test_the_shares_add_up_to_one_and_half_goes_to_the_first_1024_starts():
    totals = np.cumsum([window_share(32 * k) for k in range(3072)])
    assert totals.tolist() == [1 - Fraction(1024, 1024 + k) for k in range(1, 3073)]
    assert totals[1023] == Fraction(1, 2)
    assert window_share(32 * 10**12) == share(32 * 10**12)


@pytest.mark.parametrize("start", [1, 16, 31, 33, 50_000])
def test_a_window_off_the_grid_has_no_share(start):
    with pytest.raises(ValueError, match=f"No window starts at row {start}"):
        alarm(window(start, 50, 100), 0.99, ETA)


@pytest.mark.parametrize("required", [0.8, 0.99])
@pytest.mark.parametrize("counts", [(0, 20, 50), (49_984, 50, 1000), (32 * 10**7, 900, 10**4)])
def test_the_bound_is_the_sequential_one_at_the_windows_share(counts, required):
    seen = window(*counts)
    found = alarm(seen, required, ETA)
    eta = ETA * share(seen.start)
    assert is_sequential_upper(found.upper, seen.successes, seen.trials, eta, required)
    assert found.raised == (wealth(counts[1], seen.trials, 1 - required, required) * eta > 1)
    assert found.false_alarm_rate == 0.05


def test_a_bound_that_only_reaches_the_requirement_raises_no_alarm(monkeypatch):
    monkeypatch.setattr("certify.rates.sequential.rate_upper", lambda *_: 0.99)
    assert not alarm(window(0, 1, 100), 0.99, ETA).raised


@pytest.mark.parametrize("start", [0, 32_768])
def test_the_exact_chance_that_one_window_ever_alarms_is_within_its_share(start):
    alive, least, wrong = np.ones(1), 1, 0.0  # the fewest failures that alarm; it only grows
    for trials in range(1, 81):
        alive = np.convolve(alive, [0.8, 0.2])
        while least <= trials and not alarm(window(start, least, trials), 0.8, ETA).raised:
            least += 1
        wrong, alive[least:] = wrong + alive[least:].sum(), 0
    assert ETA * share(start) / 20 < wrong <= ETA * share(start)


def test_false_alarms_over_all_windows_and_all_looks():
    """The stream sits exactly at its requirement, and is looked at after every 32 rows."""
    eta, required, looks = Fraction(1, 2), 0.8, 48
    sizes = 32 * np.arange(1, looks + 1)

    def fewest_to_alarm(trials):  # the first window has the largest share, so this overstates
        def raised(failures):
            return alarm(window(0, failures, trials), required, eta).raised

        usual = range(trials // 5, min(trials, trials // 5 + 128))
        return usual[bisect_left(usual, True, key=raised)]

    failures = np.random.default_rng(0).binomial(32, 0.2, (4000, looks + 1)).cumsum(axis=1)

    def ever(limits):
        steps = enumerate(limits, 1)
        alarms = [(failures[:, n:] - failures[:, :-n] >= most).any(axis=1) for n, most in steps]
        return np.any(alarms, axis=0).mean()

    allowed = eta * sum(share(32 * k) for k in range(looks))  # 0.022
    assert 0 < ever(map(fewest_to_alarm, sizes.tolist())) <= allowed
    assert ever(stats.binom.isf(float(allowed), sizes, 0.2) + 1) > 0.5  # with a test for one look


@given(st.lists(st.tuples(st.integers(1, 90), st.booleans()), min_size=1, max_size=8))
def test_the_window_starts_on_the_grid_and_counts_every_row_to_the_last(runs):
    stream = np.repeat([outcome for _, outcome in runs], [rows for rows, _ in runs])
    found = worst_window(stream, 0.8)
    assert found.start in range(0, len(stream), 32)
    assert found == window(found.start, (~stream[found.start :]).sum(), len(stream) - found.start)
    assert {type(found.start), type(found.successes), type(found.trials)} == {int}


def test_the_window_starts_at_the_fall_and_not_at_a_rise():
    rows = np.arange(6400)
    assert worst_window((rows < 6016) | (rows % 2 == 0), 0.8) == window(6016, 192, 384)
    assert worst_window((rows >= 3200) | (rows % 5 > 0), 0.8).start == 0
    assert worst_window(np.ones(6400, bool), 0.8) == window(0, 0, 6400)


@pytest.mark.parametrize(("required", "after"), [(0.99, 0.97), (0.8, 0.72), (0.5, 0.42)])
def test_the_window_has_nearly_the_most_evidence_for_its_share(required, after):
    rng, starts = np.random.default_rng(0), np.arange(0, 33_300, 32)
    log_shares = np.log([float(share(start)) for start in starts.tolist()])
    for _ in range(8):
        stream = rng.random(33_300) < np.where(np.arange(33_300) < 32_000, required, after)
        failures = np.cumsum(~stream[::-1])[::-1][starts]
        evidence = log_wealth(failures, len(stream) - starts, required) + log_shares
        assert evidence[worst_window(stream, required).start // 32] > evidence.max() - 0.5


def test_a_fall_after_50000_healthy_rows_alarms_within_1000():
    rng, eta, runs = np.random.default_rng(0), ETA / 2, 100
    before = after = 0
    for _ in range(runs):
        stream = rng.random(51_000) < np.repeat([0.995, 0.95], [50_000, 1000])
        before += alarm(worst_window(stream[:50_000], 0.99), 0.99, eta).raised
        after += alarm(worst_window(stream, 0.99), 0.99, eta).raised
    assert (before, after >= 97) == (0, True)
    # The exact chance, from the one window that starts just after the fall.
    fewest = bisect_left(
        range(985), True, key=lambda f: alarm(window(50_016, f, 984), 0.99, eta).raised
    )
    assert stats.binom.sf(fewest - 1, 984, 0.05) > 0.99


def test_an_alarm_clears_once_enough_healthy_rows_have_followed():
    stream = np.repeat([True, False, True], [3200, 32, 20_000])
    raised = [alarm(worst_window(stream[:end], 0.99), 0.99, ETA).raised for end in (3232, None)]
    assert raised == [True, False]
