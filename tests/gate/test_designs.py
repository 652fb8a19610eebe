from fractions import Fraction
from math import comb

import numpy as np
import pytest
from counts import (
    ETA,
    exact_lower,
    exact_upper,
    is_sequential_lower,
    is_sequential_upper,
    near,
    tally,
)
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.stats import beta

from certify.gate.designs import Calibrated, Independent, Monitored, Raised, Tuned
from certify.record.fit import Calibration

etas = st.sampled_from([Fraction(1, 1000), ETA, Fraction(1, 4)])
PLAN = Calibration(rank=190, trials=200)


@st.composite
def tallies(draw):
    """The counts for the two bounds all differ, so that none can stand in for another."""
    successes, failures = draw(st.integers(10, 300)), draw(st.integers(4, 20))
    return tally(successes, successes + failures, (successes + 3, successes + failures + 1))


@given(tallies(), etas)
def test_independent_rows_get_clopper_pearson(seen, eta):
    lower = exact_lower(seen.successes, seen.trials, eta)
    upper = exact_upper(seen.upper_successes, seen.upper_trials, eta)
    for design in Independent(), Tuned(0):
        assert design.interval(seen, eta) == near((lower, upper, seen.successes, seen.trials))


@given(tallies(), etas, st.integers(1, 4))
def test_tuned_rows_pay_for_each_threshold_and_for_the_count(seen, eta, chosen):
    found, failures = Tuned(chosen).interval(seen, eta), seen.trials - seen.successes
    blocks, ways = failures + chosen, comb(failures + chosen - 1, failures)
    share = eta / ways / (blocks * (blocks + 1))
    assert found.lower == near(exact_lower(seen.trials - blocks + 1, seen.trials, share))
    failures = seen.upper_trials - seen.upper_successes
    ways = comb(failures + chosen - 1, failures) * failures * (failures + 1) if chosen > 1 else 1
    assert found.upper == near(exact_upper(seen.upper_successes, seen.upper_trials, eta / ways))
    assert found[2:] == (seen.successes, seen.trials)


@pytest.mark.parametrize("counts", [(190, 200), (200, 200), (195, 205)])
@pytest.mark.parametrize(("chosen", "ways"), [(1, 1), (2, 11), (3, 66)])
def test_a_calibrated_bound_is_that_of_the_rank_however_many_rows_were_spared(counts, chosen, ways):
    seen = tally(*counts, (198, 203))
    lower = exact_lower(191 - chosen, 200, ETA / ways)
    upper = Tuned(chosen).interval(seen, ETA).upper
    assert Calibrated(chosen, PLAN).interval(seen, ETA) == near((lower, upper, 190, 200))


@pytest.mark.parametrize("counts", [(189, 200), (190, 201), (300, 311)])
def test_one_failure_more_than_planned_forfeits_the_rank(counts):
    seen = tally(*counts, (199, 200))
    assert Calibrated(1, PLAN).interval(seen, ETA) == Tuned(1).interval(seen, ETA)


@pytest.mark.parametrize("required", [0.8, 0.99])
@pytest.mark.parametrize("counts", [(30, 40), (4950, 5000)])
def test_a_monitor_gets_the_sequential_bounds(counts, required):
    hopeful = counts[0] + 3, counts[1] + 1
    found = Monitored(required).interval(tally(*counts, hopeful), ETA)
    assert is_sequential_lower(found.lower, *counts, ETA, required)
    assert is_sequential_upper(found.upper, *hopeful, ETA, required)
    assert found[2:] == counts


def ends(design, trials, eta=ETA):
    """The lower and the upper bounds, by the number of successes."""
    return np.array([design.interval(tally(s, trials), eta)[:2] for s in range(trials + 1)]).T


def test_the_exact_error_rate_of_independent_rows_reaches_eta_and_no_more():
    lower, upper = ends(Independent(), 30)
    # The chance of a miss peaks just beyond each value that a bound can take.
    rates = np.concatenate([lower[1:] - 1e-9, upper[:-1] + 1e-9])[:, None]
    mass = stats.binom.pmf(np.arange(31), 30, rates)
    for wrong in lower > rates, upper < rates:
        assert 0.0499 < (mass * wrong).sum(axis=1).max() <= 0.05


def test_a_threshold_chosen_to_break_the_bound_seldom_does():
    # With uniform scores, a θ just above the s-th of them spares s rows and retains that score.
    scores = np.sort(np.random.default_rng(0).random((20_000, 30)))
    tuned, plain = ((scores < ends(d, 30)[0, 1:]).any(axis=1) for d in (Tuned(1), Independent()))
    assert 0.02 < tuned.mean() <= 0.05 < 0.25 < plain.mean()


def test_a_threshold_at_the_rank_is_wrong_with_chance_exactly_eta():
    lower = Calibrated(1, PLAN).interval(tally(196, 200), ETA).lower
    assert 0.05 - 1e-9 < stats.beta.cdf(lower, 190, 11) <= 0.05


def test_the_exact_chance_that_a_monitor_is_ever_wrong():
    def ever_wrong(design, rate=0.6, eta=Fraction(1, 5)):
        alive, least = np.ones(1), 1  # the fewest successes that overclaim; it only grows
        for trials in range(1, 61):
            alive = np.convolve(alive, [1 - rate, rate])
            while least <= trials and design.interval(tally(least, trials), eta).lower <= rate:
                least += 1
            alive[least:] = 0
        return 1 - alive.sum()

    assert 0.02 < ever_wrong(Monitored(0.6)) <= 0.2 < 0.4 < ever_wrong(Independent())


@pytest.mark.parametrize("failures", [0, 1, 7])
def test_a_raised_threshold_has_an_upper_bound_for_every_threshold(failures):
    counts = tally(400, 450, (500 - failures, 500))
    found, tuned = (design(1).interval(counts, Fraction(1, 20)) for design in (Raised, Tuned))
    share = 0.05 / max(1, failures * (failures + 1))
    assert found.lower == tuned.lower
    assert found.upper == pytest.approx(
        beta.isf(share, 501 - failures, failures) if failures else 1
    )


def test_raising_several_thresholds_never_narrows_their_bound():
    found, tuned = (design(5).interval(tally(45, 50), ETA) for design in (Raised, Tuned))
    assert found == tuned
