"""Retention on rows that chose the thresholds."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

from certify.rates.retention import joint_rank, retention_lower, retention_upper

ETA = Fraction(1, 5)


def splits(failures, thresholds):
    return [s for s in product(range(failures + 1), repeat=thresholds) if sum(s) == failures]


@given(st.integers(30, 500), st.integers(0, 8), st.integers(1, 4))
def test_the_bound_is_a_beta_quantile_shared_among_the_splits(trials, failures, thresholds):
    share = float(ETA) / len(splits(failures, thresholds))
    blocks = failures + thresholds
    expected = beta.ppf(share, trials + 1 - blocks, blocks)
    fixed = retention_lower(trials - failures, trials, ETA, thresholds, fixed=True)
    assert fixed == pytest.approx(expected, abs=1e-10)
    assert retention_lower(trials - failures, trials, ETA, thresholds) < fixed
    if failures:
        share /= failures * (failures + 1) if thresholds > 1 else 1
        expected = beta.isf(share, trials - failures + 1, failures)
        assert retention_upper(trials - failures, trials, ETA, thresholds) == pytest.approx(
            expected
        )


@given(st.integers(1, 5000), st.sampled_from([0.5, 0.9, 0.99]), st.integers(1, 20))
def test_the_joint_rank_certifies_the_rate(trials, rate, thresholds):
    rank = joint_rank(trials, rate, ETA, thresholds)
    best = retention_lower(rank or trials, trials, ETA, thresholds, fixed=True)
    assert best >= rate or rank is None
    assert rank is not None or thresholds > 1 or best < rate


def test_the_joint_rank_wastes_little_and_few_successes_show_nothing():
    rank = joint_rank(10_000, 0.99, ETA, 3)
    assert retention_lower(rank - 3, 10_000, ETA, 3, fixed=True) < 0.99
    assert retention_lower(2, 50, ETA, 3, fixed=True) == retention_lower(0, 50, ETA, 1) == 0


def test_the_bounds_cover_thresholds_that_are_chosen_to_break_them():
    rng, rows, failures, runs = np.random.default_rng(0), 80, 6, 600
    worst, best = np.ones(runs), np.zeros(runs)
    scores = rng.uniform(size=(runs, rows, 3))  # so the retention is the thresholds' product
    for split in splits(failures, 3):
        left, least, most = np.ones((runs, rows), bool), np.ones(runs), np.ones(runs)
        for patch, fired in enumerate(split):
            ordered = -np.sort(-np.where(left, scores[..., patch], 0), axis=1)
            least *= ordered[:, fired]
            most *= ordered[:, fired - 1] if fired else 1
            left &= scores[..., patch] <= ordered[:, [fired]]
        worst, best = np.minimum(worst, least), np.maximum(best, most)
    successes = rows - failures
    assert np.mean(worst < retention_lower(successes, rows, ETA, 3, fixed=True)) <= ETA
    assert np.mean(best > retention_upper(successes, rows, ETA, 3)) <= ETA
    # Treating the rows as fresh would be wrong most of the time.
    assert np.mean(worst < retention_lower(successes, rows, ETA, 0)) > 0.5
    assert np.mean(best > retention_upper(successes, rows, ETA, 0)) > 0.5


def test_without_a_chosen_threshold_the_bounds_are_clopper_pearson():
    assert retention_lower(45, 50, ETA, 0) == pytest.approx(beta.ppf(0.2, 45, 6))
    assert retention_upper(45, 50, ETA, 0) == pytest.approx(beta.isf(0.2, 46, 5))


@pytest.mark.parametrize("thresholds", [1, 2, 3])
def test_a_joint_rank_first_exists_where_it_spares_every_row(thresholds):
    def enough(rows):
        return beta.ppf(0.2, rows + 1 - thresholds, thresholds) >= 0.9

    ranks = {rows: joint_rank(rows, 0.9, ETA, thresholds) for rows in range(1, 90)}
    assert all(rank <= rows and enough(rows) for rows, rank in ranks.items() if rank)
    fewest = min(rows for rows, rank in ranks.items() if rank)
    assert ranks[fewest] == fewest
