from fractions import Fraction
from itertools import combinations, permutations
from math import isqrt

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certify.rates import betting

ETA = Fraction(45, 1000)
counts = st.integers(0, 60)
etas = st.sampled_from([Fraction(1, 2), ETA, Fraction(1, 10**12)])


def wealth(wins, draws, losses, m):
    """The proof's own formula, in exact fractions."""
    total = 0
    for c in (Fraction(k, 40) for k in range(1, 40, 2)):
        win, draw, loss = (1 + c * (x - m) / (1 + m) for x in (1, 0, -1))
        total += win**wins * draw**draws * loss**losses
    return total / 20


@given(counts, counts, counts, etas)
def test_the_bound_is_proved_and_nearly_the_greatest(wins, draws, losses, eta):
    bound = betting.mean_lower(wins, draws, losses, eta)
    for m in (Fraction(bound), Fraction(repr(bound))):
        assert m == -1 or wealth(wins, draws, losses, m) * eta >= 1
    assert wealth(wins, draws, losses, Fraction(bound) + Fraction(1, 10**7)) * eta < 1
    assert betting.mean_upper(losses, draws, wins, eta) == -bound


@given(counts, counts, etas)
def test_a_share_is_a_mean_without_draws(successes, failures, eta):
    trials = successes + failures
    lower, upper = (f(successes, trials, eta) for f in (betting.share_lower, betting.share_upper))
    assert 2 * lower - 1 == pytest.approx(betting.mean_lower(successes, 0, failures, eta))
    assert 2 * upper - 1 == pytest.approx(betting.mean_upper(successes, 0, failures, eta))
    assert 0 <= lower * trials <= successes <= upper * trials <= trials


def test_the_wins_that_show_a_gain():
    needed = [
        next(wins for wins in range(30) if betting.mean_lower(wins, 0, losses, ETA) > 0)
        for losses in range(6)
    ]
    assert needed == [7, 10, 12, 15, 17, 19]


@pytest.mark.parametrize(
    "chances", [(0.5, 0, 0.5), (0.5, 0.3, 0.2), (0.9, 0, 0.1), (0.1, 0.5, 0.4)]
)
def test_the_exact_chance_of_ever_being_wrong(chances):
    """Every path of 30 outcomes, at an η so large that one-look bounds would be far off."""
    eta, mean = Fraction(1, 5), chances[0] - chances[2]
    alive, wrong = {(0, 0, 0): 1.0}, 0.0
    for _ in range(30 if not chances[1] else 12):
        before, alive = alive, {}
        for state, mass in before.items():
            for step, chance in zip(np.eye(3, dtype=int), chances, strict=True):
                after = tuple((step + state).tolist())
                if chance and betting.mean_lower(*after, eta) > mean:
                    wrong += mass * chance
                elif chance:
                    alive[after] = alive.get(after, 0) + mass * chance
    assert wrong <= eta
    assert wrong > 0.01 or mean > 0.7


def test_large_counts_and_bad_counts():
    assert 0.98 < betting.mean_lower(19_900, 0, 100, ETA) < 0.99
    assert betting.mean_lower(0, 0, 20_000, ETA) == -1
    for bad in ((-1, 0, 0), (1, -1, 1), (1, 0, -1)):
        with pytest.raises(ValueError, match="No bound"):
            betting.mean_lower(*bad, ETA)


def stands(outcomes, size, total, eta):
    """The proof's bet against a total of all the outcomes, in exact fractions."""
    wealths, rest = [Fraction(1)] * 20, total + size
    for drawn, x in enumerate(outcomes):
        gain = Fraction((x + 1) * (size - drawn), rest) if x > -1 else 0
        wealths = [w * (1 + Fraction(2 * k + 1, 40) * (gain - 1)) for k, w in enumerate(wealths)]
        rest -= x + 1
    return sum(wealths) * eta < 20


@given(st.lists(st.sampled_from([1, 1, 0, -1]), max_size=36), st.integers(0, 300), etas)
def test_a_total_is_the_least_that_stands(outcomes, left, eta):
    size = len(outcomes) + left
    bound = betting.total_lower(outcomes, size, eta)
    assert sum(outcomes) - left <= bound <= sum(outcomes) + left
    assert bound == sum(outcomes) - left or not stands(outcomes, size, bound - 1, eta)
    assert bound == sum(outcomes) + left or stands(
        outcomes, size, bound, eta * (1 - Fraction(1, 10**8))
    )


def test_the_exact_chance_that_a_total_is_ever_wrong():
    """Every order of five fixed and five broken rows."""
    eta, wrong = Fraction(1, 3), []
    for fixed in combinations(range(10), 5):
        order = [1 if at in fixed else -1 for at in range(10)]
        wrong.append(any(betting.total_lower(order[:end], 10, eta) > 0 for end in range(1, 11)))
    assert 0.05 < np.mean(wrong) <= eta


def test_no_luck_in_the_order_takes_a_total_past_the_most_that_is_possible():
    lucky = [1] * 40 + [-1] * 40
    assert [betting.total_lower(lucky, size, ETA) for size in (80, 81)] == [0, 1]


def test_a_long_total_neither_overflows_nor_underflows():
    outcomes = [1] * 9_000 + [-1] * 1_000
    assert 0.7 < betting.total_lower(outcomes, 10**9, ETA) / 10**9 < 0.8
    assert -0.9 < betting.total_lower([-x for x in outcomes], 10**9, ETA) / 10**9 < -0.8


def guessed_wealth(pairs, size, guessed, total, trust=(0, 0.75, 1)):
    """The bet on x − a·(h − the mean h of those left), against the mean x of those left."""
    a, c = np.meshgrid(trust, np.arange(1, 40, 2) / 40)
    wealths, rest, said = np.ones(a.shape), total, guessed
    for drawn, (x, h) in enumerate(pairs):
        mean, usual = rest / (size - drawn), said / (size - drawn)
        y, least = x - a * (h - usual), -1 - a * (1 - usual)
        wealths *= 1 - c + c * (y - least > 1e-9) * (y - least) / np.maximum(mean - least, 1e-9)
        rest, said = rest - x, said - h
    return wealths.mean()


pairs = st.lists(st.sampled_from([(1, 1), (1, 1), (-1, -1), (0, 1), (-1, 1), (1, 0)]), max_size=14)


@settings(max_examples=25)
@given(pairs, st.integers(1, 300), st.floats(-1, 1), etas)
def test_a_total_with_guesses_is_the_least_that_stands(pairs, left, share, eta):
    outcomes, drawn = [x for x, _ in pairs], [h for _, h in pairs]
    size, guessed = len(pairs) + left, sum(drawn) + round(share * left)
    bound = betting.total_lower(outcomes, size, eta, betting.Guesses(drawn, guessed))
    assert sum(outcomes) - left <= bound <= sum(outcomes) + left
    if bound > sum(outcomes) - left:
        assert guessed_wealth(pairs, size, guessed, bound - 1) * eta >= 1
    if bound < sum(outcomes) + left:
        assert guessed_wealth(pairs, size, guessed, bound) * eta < 1 + 1e-8


@pytest.mark.parametrize(("outcomes", "total"), [([1] * 6, 0), ([1, 1, 0], -15), ([1, -1, 1], -14)])
def test_a_total_stands_until_the_wealth_is_surely_enough(outcomes, total):
    wealth = guessed_wealth([(x, 0) for x in outcomes], 20, 0, total, trust=[0])
    etas = (Fraction(luck / wealth) for luck in (1 - 1e-12, 1 + 1e-8))
    assert [betting.total_lower(outcomes, 20, eta) for eta in etas] == [total, total + 1]


@pytest.mark.parametrize(
    ("outcomes", "size", "guesses"),
    [
        ([1] * (10**5 + 1), 10**6, None),
        ([1], 2**40 + 1, None),
        ([2], 9, None),
        ([1], 9, betting.Guesses([-2], 0)),
        ([1], 9, betting.Guesses([1, 1], 2)),
        ([1], 9, betting.Guesses([1], -8)),
    ],
)
def test_what_the_proof_does_not_cover_is_refused(outcomes, size, guesses):
    with pytest.raises(ValueError, match="No bound"):
        betting.total_lower(outcomes, size, ETA, guesses)


def test_the_largest_set_and_the_most_outcomes_are_covered():
    assert betting.total_lower([-1], 2**40, ETA) == -(2**40)
    assert betting.total_lower([1] * 10**5, 10**5, ETA) == 10**5


@pytest.mark.parametrize(("size", "draws"), [(30, 30), (60, 500), (200, 10**4), (900, 900)])
@pytest.mark.parametrize("start", [[(1, 1), (1, 1), (-1, -1)], [(1, 1), (1, 0), (0, 1)]])
def test_the_bound_on_the_source_is_the_least_mean_that_any_total_leaves(start, size, draws):
    pairs, kept = start * 6, isqrt(draws) / (isqrt(draws) + 15)
    outcomes, drawn = zip(*pairs, strict=True)
    guessed, left = sum(drawn) * size // len(pairs), size - len(pairs)

    def margin(wealth):  # the luck in the set at which it and the bets together reach 1/η
        lacking = 1 / float(ETA) / kept / (0.01 + 0.99 * wealth)
        return np.sqrt(2 * max(0, np.log(lacking)) / (1 - kept**2) / draws)

    totals = range(sum(outcomes) - left, 2 * size, 1 + size // 300)
    wealths = {total: guessed_wealth(pairs, size, guessed, total) for total in totals}
    least = min(t / size - margin(v) for t, v in wealths.items() if 0.99 * kept * v * ETA < 1)
    bound = betting.source_mean_lower(outcomes, size, betting.Guesses(drawn, guessed), ETA, draws)
    step = margin(0) / 32 if margin(0) * size > 32 else 0  # it tries 33 ranges of totals
    assert max(-1, least) - step - 1e-9 <= bound <= max(-1, least)


def test_the_bets_alone_rule_out_a_total_only_with_what_the_sets_luck_leaves_them():
    wealth, kept = guessed_wealth([(1, 0)] * 6, 20, 0, 0, trust=[0]), 1000 / 1015
    etas = (Fraction(luck / (0.99 * kept * wealth)) for luck in (0.999, 1.001))
    bounds = [float(betting.source_mean_lower([1] * 6, 20, None, eta, 10**6)) for eta in etas]
    assert bounds == pytest.approx([0, 1 / 20], abs=0.01)


@pytest.mark.parametrize("wins", [0, 400, 500, 600, 700])
def test_bets_that_lost_everything_leave_hoeffdings_margin_at_a_hundredth_of_eta(wins):
    outcomes = [-1] * 2_000 + [1] * wins
    bound = betting.source_mean_lower(outcomes, len(outcomes), None, ETA, 2_025)
    with mpmath.workdps(40):
        kept = mpmath.mpf(45) / 60
        margin = mpmath.sqrt(2 * mpmath.log(100_000 / (45 * kept)) / ((1 - kept**2) * 2_025))
        exact = max(-1, mpmath.mpf(sum(outcomes)) / len(outcomes) - margin)
        assert 0 <= exact - float(bound) < 1e-15


@pytest.mark.parametrize("right", [1, 0.8, 0.5, 0])
def test_the_chance_that_the_source_is_ever_overrated(right):
    """So few rows that their own mean is often far above the source's, which is 0."""
    rng, eta, size, wrong, in_set = np.random.default_rng(0), Fraction(1, 5), 16, 0, 0
    for _ in range(50):
        outcomes = rng.choice([-1, 1], size)
        said = np.where(rng.random(size) < right, outcomes, -outcomes)
        looks = [(outcomes[:n], betting.Guesses(said[:n], int(said.sum()))) for n in (8, size)]
        wrong += any(betting.source_mean_lower(a, size, b, eta, size) > 0 for a, b in looks)
        in_set += any(betting.total_lower(a, size, eta, b) > 0 for a, b in looks)
    assert wrong <= 50 * eta < in_set


@pytest.mark.parametrize("guesses", [[1] * 4 + [-1] * 4, [1] * 6 + [-1] * 2, [-1] * 4 + [1] * 4])
def test_the_exact_chance_that_a_total_with_guesses_is_ever_wrong(guesses):
    """Every order of four fixed and four broken rows."""
    eta, wrong = Fraction(1, 2), []
    for order in sorted(set(permutations(zip([1] * 4 + [-1] * 4, guesses, strict=True)))):
        outcomes, said = zip(*order, strict=True)
        looks = ((outcomes[:n], betting.Guesses(said[:n], sum(said))) for n in range(1, 8))
        wrong.append(any(betting.total_lower(a, 8, eta, b) > 0 for a, b in looks))
    assert np.mean(wrong) <= eta
