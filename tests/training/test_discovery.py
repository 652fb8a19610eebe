from fractions import Fraction
from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from certify.files.opening import open_rows
from certify.training.discovery import find_candidates, holm, region_p_value

PAIRS = st.tuples(st.integers(0, 40), st.integers(0, 40))


@given(PAIRS, st.lists(PAIRS, min_size=1, max_size=4))
def test_a_regions_p_value_is_its_largest_exact_tail(inside, outside):
    def tail(logged, legacy):
        held, total = sum(inside), sum(inside) + logged + legacy
        ways = (
            comb(inside[0] + logged, k) * comb(inside[1] + legacy, held - k)
            for k in range(inside[0], held + 1)
        )
        return Fraction(sum(ways), comb(total, held))

    expected = max(tail(*pair) for pair in outside)
    assert region_p_value(np.array(inside), np.array(outside)) == pytest.approx(expected, 1e-9, 0)


@given(st.lists(st.floats(1e-9, 1), min_size=1, max_size=6))
def test_holm_is_the_closure_of_weighted_bonferroni(p_values):
    weights = [1 / ((j + 1) * (j + 2)) for j in range(len(p_values))]
    sets = [s for n in range(len(weights)) for s in combinations(range(len(weights)), n + 1)]
    joint = {s: min(p_values[j] / weights[j] for j in s) * sum(weights[j] for j in s) for s in sets}
    closed = [min(1, max(joint[s] for s in sets if j in s)) for j in range(len(weights))]
    assert holm(np.array(p_values)) == pytest.approx(closed)


def world(seed, *, width=8, new=0, mix=(1,) * 6, logged=400, known=300, spread=4):
    """The new class's rows come first in the log."""
    rng = np.random.default_rng(seed)
    means = spread * rng.normal(size=(len(mix) + 1, width))
    means[-1] += 12 * np.eye(width)[0]
    classes = rng.choice(len(mix), logged, p=np.divide(mix, sum(mix)))
    classes[:new], labels = len(mix), rng.integers(len(mix), size=known)
    log, legacy = (means[each] + rng.normal(size=(len(each), width)) for each in (classes, labels))
    return log, legacy, labels


def find(log, legacy, labels=None, groups=None):
    return find_candidates(
        open_rows(log, "log", groups=groups), open_rows(legacy, "legacy", labels=labels)
    )


def least_p(finds):
    return min((each.p_value for each in finds), default=1)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("mix", "spread"), [((1,) * 6, 0), ((12, 3, 1, 1, 1, 0), 1), ((12, 1, 1, 1, 1, 1), 4)]
)
def test_with_no_new_class_p_values_are_valid(mix, spread, labelled):
    worlds = (world(seed, mix=mix, spread=spread, logged=250, known=200) for seed in range(20))
    least = np.array([least_p(find(a, b, c if labelled else None)) for a, b, c in worlds])
    assert (least <= 0.05).sum() <= 2
    assert (least <= 0.25).sum() <= 8


def test_an_unlabelled_class_that_overlaps_others_and_grew_tenfold_does_not_stand_out():
    sizes = {"width": 32, "spread": 0.5, "logged": 4000, "known": 2000}
    worlds = (world(seed, mix=(30, 8, *[1] * 18), **sizes) for seed in (5, 10, 38))
    assert min(least_p(find(log, legacy)) for log, legacy, _ in worlds) > 0.05


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("width", [1, 2, 8, 400])
def test_a_new_class_comes_first_and_stands_out(width, labelled):
    log, legacy, labels = world(1, width=width, new=50, mix=(3, 1), spread=1, logged=800, known=800)
    best = find(log, legacy, labels if labelled else None)[0]
    assert best.p_value < 0.05
    assert (best.rows[:20] < 50).all()
    assert (best.rows < 50).sum() >= 40
    assert (best.nearest_class is not None) == labelled


def test_units_and_a_wild_row_change_little():
    log, legacy, labels = world(2, new=50)
    units = 10.0 ** np.arange(-8, 8, 2)
    log[-1] = 1e9
    best = find((log + 1e4) * units, (legacy + 1e4) * units, labels)[0]
    assert best.p_value < 0.05
    assert (best.rows[:30] < 50).all()


@pytest.mark.parametrize("noise", [0, 1e-4, 0.03])
def test_one_message_many_times_does_not_stand_out(noise):
    log, legacy, labels = world(3, new=80)
    log[:80] = log[0] + noise * np.random.default_rng(0).normal(size=(80, 8))
    assert least_p(find(log, legacy, labels)) > 0.05


def test_one_heavy_user_does_not_stand_out_but_many_users_do():
    log, legacy, labels = world(3, new=80)
    assert least_p(find(log, legacy, labels, np.maximum(np.arange(400), 79))) > 0.05
    assert least_p(find(log, legacy, labels, np.arange(400) // 2)) < 0.05


def test_repeats_count_in_the_share_and_come_last():
    log, legacy, _ = world(4, new=50)
    best = find(np.concatenate([log, log[:50]]), legacy)[0]
    assert len(best.rows) == 2 * best.distinct
    assert (best.rows[: best.distinct] < 400).all()


def test_a_rare_known_class_that_grew_does_not_stand_out():
    for seed in range(12):
        log, legacy, labels = world(seed, new=102)
        legacy[:2], labels[:2] = log[:2], 6
        assert least_p(find(log[2:], legacy, labels)) > 0.05


@pytest.mark.parametrize(("logged", "known"), [(20, 20), (300, 20), (20, 300)])
def test_small_and_constant_samples_find_nothing(logged, known):
    log, legacy, _ = world(5, logged=logged, known=known)
    assert least_p(find(log, legacy, np.arange(known))) > 0.05
    assert least_p(find(log, 0 * legacy + log[0])) <= 1
    assert find(0 * log, 0 * legacy) == []


def test_two_new_classes_are_two_candidates():
    rng = np.random.default_rng(0)
    classes = np.r_[[6] * 30, [7] * 30, rng.integers(6, size=400)], rng.integers(6, size=400)
    log, legacy = (8 * np.eye(64)[each] + rng.normal(size=(len(each), 64)) for each in classes)
    kinds = [classes[0][each.rows] for each in find(log, legacy, classes[1])[:2]]
    assert sorted(np.bincount(each).argmax() for each in kinds) == [6, 7]
    assert all(np.bincount(each).max() > 0.9 * len(each) for each in kinds)
