from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats
from studied import ETA, ball, declare, studied

from certify.base.workers import Workers
from certify.bounds import lemma
from certify.bounds.cap import Cap
from certify.paper import montecarlo
from certify.paper.montecarlo import Events, _excess, draw, falls_short, pool_falls_short
from certify.scoring.episodes import Pool


def pool_of(rows, centre):
    near = rows - centre
    return Pool(near @ near.T, near @ centre, float(centre @ centre))


def test_every_support_and_probe_is_equally_likely_and_no_row_repeats():
    support, probe = draw(6, 3, 30_000, np.random.default_rng(0))
    seen = Counter(zip(map(frozenset, support.T.tolist()), probe.tolist(), strict=True))
    assert all(len(rows) == 3 and further not in rows for rows, further in seen)
    assert len(seen) == 20 * 3
    assert stats.chisquare(list(seen.values())).pvalue > 1e-3


def test_the_counts_are_those_of_a_plain_loop():
    rng, centre = np.random.default_rng(1), np.eye(8)[0]
    rows, legacy = ball(rng, 40, 8, at=1), ball(rng, 30, 8)
    limits = 0.45, 0.8, 0.45, lambda D: D - 0.4, 0.2
    run = Events(pool_of(rows, centre), 4, 7, 0.0, *limits, legacy @ rows.T)

    rng = np.random.default_rng(np.random.SeedSequence(7, spawn_key=[0]))
    supports, probes = draw(40, 4, 300, rng)
    expected = Counter()
    for support, probe, old in zip(supports.T, probes, rng.integers(30, size=300), strict=True):
        near, w = rows[support] - centre, rows[support].mean(axis=0)
        D, orthogonal = np.linalg.norm(w), np.abs(np.triu(near @ near.T, 1)).max() <= 0.45
        expected["orthogonal"] += orthogonal
        expected["shell"] += orthogonal and np.linalg.norm(near, axis=1).min() >= 0.8
        expected["mean"] += np.linalg.norm(w - centre) <= 0.45
        expected["recall"] += rows[probe] @ w / D >= D - 0.4
        expected["retention"] += legacy[old] @ w / D < 0.2
    assert run((0, 300)) == expected
    assert all(20 < count < 280 for count in expected.values())

    wrong_centre = pool_of(rows, centre + np.eye(8)[1] * 0.2)
    allowed = replace(run, pool=wrong_centre, slack=0.2)((0, 300))
    assert all(allowed[event] >= count for event, count in expected.items())


def test_the_workers_do_not_change_the_result():
    rng = np.random.default_rng(2)
    inputs = ({"support": ball(rng, 5, 9, at=1)}, 0.4, ball(rng, 90, 9), ball(rng, 90, 9, at=1))
    count = 2 * montecarlo.CHUNK + 5
    one, three = (studied(*inputs, episodes=count, workers=Workers(jobs))[0] for jobs in (1, 3))
    assert one == three
    assert one.monte_carlo[0].trials == count
    assert studied(*inputs, episodes=count, seed=1)[0] != one


@pytest.mark.parametrize(("successes", "trials"), [(1860, 2000), (1870, 2000), (14, 20), (13, 20)])
def test_the_binomial_test_is_exact(successes, trials):
    expected = stats.binom.cdf(successes, trials, 0.95) <= 1e-3
    assert falls_short(successes, trials, 0.95, Fraction(1, 1000)) == expected


def test_a_small_pool_does_not_condemn_a_statement_that_is_exactly_true():
    """The event is "all 5 rows are good", and a row is good with chance 0.95^(1/5)."""
    rng, level = np.random.default_rng(3), Fraction(1, 20)
    naive = allowed = 0
    for _ in range(200):
        good = rng.random(20) < 0.95**0.2
        held = int(good[draw(20, 5, 500, rng)[0]].all(axis=0).sum())
        naive += falls_short(held, 500, 0.95, level)
        allowed += pool_falls_short(held, 500, 0.95, 4, level)
    assert allowed <= 10 < 25 < naive


@pytest.mark.parametrize(("trials", "hinge"), [(1, 0), (4, 0), (4, 3), (40, 1), (40, 7)])
def test_the_expected_excess_is_the_plain_sum(trials, hinge):
    expected = stats.binom(trials, 0.25).expect(lambda count: np.maximum(count - hinge, 0))
    assert float(_excess(trials, Fraction(1, 4), hinge)) == pytest.approx(expected)


def test_a_large_pool_condemns_a_false_statement():
    assert pool_falls_short(1500, 2000, 0.95, 40, Fraction(1, 1000))
    assert not pool_falls_short(1500, 2000, 0.95, 10, Fraction(1, 1000))
    assert pool_falls_short(1999, 2000, 1.0, 1, Fraction(1, 1000))


@pytest.mark.parametrize("n", [1, 3, 40, 500])
def test_the_synthetic_ball_is_a_uniform_ball(n):
    rng = np.random.default_rng(n)
    drawn, real = montecarlo.uniform_ball(Cap(2, n), 3.0, 300, rng), ball(rng, 300, n, 2.0)
    pool = drawn.pool
    pairs = [
        (pool.gram.diagonal(), (real**2).sum(axis=1)),
        (pool.gram.diagonal(1)[::2], (real[::2] * real[1::2]).sum(axis=1)),
        (pool.outward, 3 * real[:, 0]),
        (drawn.scores, 3 + real[:, 0]),
    ]
    assert min(stats.ks_2samp(*pair).pvalue for pair in pairs) > 1e-3


def simulated(cap):
    rng, centre = np.random.default_rng(4), np.eye(30)[0] * 2
    new = montecarlo.Spare("rows", pool_of(ball(rng, 400, 30, at=2), centre), 0.0, None, None)
    run = ETA, 2000, 0, Workers(1)
    found = montecarlo.simulate(cap, new, None, (5, 2.05, 1.85), *run, inner_ball=True)
    return [check.simulation.status for check in found]


def test_each_statement_can_be_violated():
    assert "violated" not in simulated(Cap(1, 30))
    assert set(simulated(Cap(0.4, 300))) == {"violated"}


def test_a_wrong_formula_is_caught_without_any_held_out_row(monkeypatch):
    monkeypatch.setattr(lemma, "rho_upper", lambda cap, shots, delta: cap.radius / shots)
    keys = {"support": ball(np.random.default_rng(5), 10, 50, at=2)} | declare("Y")
    found, bounds = studied(keys, 0.6)
    assert {row.source for row in found.monte_carlo} == {"synthetic"}
    assert bounds["recall", "theorem"].status == "withdrawn"
    assert "near the centre" in bounds["recall", "theorem"].reason


@pytest.mark.parametrize("rows", [5, 20, 150])
def test_true_declared_statements_are_not_violated_when_the_centre_is_not_the_mean(rows):
    rng = np.random.default_rng(rows)
    keys = declare("X", alpha=4) | declare("Y", alpha=4, A=2)
    for seed in range(8):
        new = ball(rng, rows + 6, 4, at=3)
        new[:, 1] = np.abs(new[:, 1])
        _, bounds = studied(
            {"support": new[:6]} | keys, 0.5, ball(rng, rows, 4), new[6:], seed=seed
        )
        assert {bound.status for bound in bounds.values()} == {"ok"}


def test_the_events_allow_for_the_distance_from_the_mean_to_a_declared_centre(monkeypatch):
    slacks = []
    monkeypatch.setattr(
        montecarlo, "simulate", lambda cap, new, *_, **__: slacks.append(new.slack) or []
    )
    new = ball(np.random.default_rng(9), 2000, 4, at=3)
    new[:, 1] = np.abs(new[:, 1])
    studied({"support": new[:5]} | declare("Y", alpha=4, A=2), 0.5, new=new[5:])
    assert 0.3 < np.linalg.norm(new.mean(axis=0) - [3, 0, 0, 0]) < slacks[0] < 0.6


def test_rows_that_check_an_estimate_did_not_make_it():
    """Spoil only the rows set aside: the estimates stay, and the checks withdraw the bounds."""
    rng = np.random.default_rng(6)
    keys, new = {"support": ball(rng, 10, 30, at=3)}, ball(rng, 900, 30, at=3)
    before, sound = studied(keys, 1.5, new=new)
    new[np.random.default_rng([0, True]).permutation(900)[600:], 0] -= 2
    after, bounds = studied(keys, 1.5, new=new)
    assert after.parameters == before.parameters
    for name in ("theorem", "sharp"):
        assert (sound["recall", name].status, bounds["recall", name].status) == ("ok", "withdrawn")


def test_a_shortfall_that_few_rows_cannot_prove_still_withdraws_an_estimate():
    rng = np.random.default_rng(7)
    keys, new = {"support": ball(rng, 4, 300, at=3)}, ball(rng, 48, 300, at=3)
    first, second = np.random.default_rng([0, True]).permutation(48)[[-1, -2]]
    new[first] = new[second] = 3 * np.eye(300)[0] + np.eye(300)[1]
    new[np.random.default_rng([0, True]).permutation(48)[-3]] = new[first]
    found, _ = studied(keys, 1.5, new=new)
    assert found.monte_carlo[0].rate < found.monte_carlo[0].bound
    assert found.monte_carlo[0].status == "respected"
    assert "by chance" in found.assumptions.new.withdrawn
    assert "near-orthogonal" in found.warnings[0]


def test_a_vacuous_bound_is_never_respected():
    rng = np.random.default_rng(8)
    keys = {"support": ball(rng, 5, 5, at=0.3)} | declare("X", alpha=5) | declare("Y", alpha=5)
    found, bounds = studied(keys, 1.2, ball(rng, 99, 5), ball(rng, 99, 5, at=0.3))
    assert bounds["recall", "sharp"].status == "vacuous"
    assert [row.status for row in found.monte_carlo if "Recall" in row.statement] == ["vacuous"]
