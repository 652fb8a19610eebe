"""Bounds on the mean of outcomes −1, 0 and +1 that hold at every look (docs/proofs/betting.md).

The caller ensures that the outcomes are the start of one stream under one rule, and keeps `eta`
the same at every look. For `mean_*` and `share_*` they are independent draws. For the others they
are a fixed set in a random order.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from flint import arb

from certify.base.arrays import Floats
from certify.rates.binomial import complement_above, require_counts
from certify.rates.rounding import exact, float_below, precision
from certify.rates.search import last_rate, proved_rate

_BETS = tuple(Fraction(2 * step + 1, 40) for step in range(20))  # the share of wealth at stake
_FLOAT_BETS = np.array(_BETS, float)
_BITS = 192
_LONGEST, _LARGEST = 10**5, 2**40  # outcomes drawn and in all, for which `_mean_products` is proved
_SLACK = Fraction(1, 10**9)  # exceeds the relative rounding error of a wealth of that length
_QUARTERS = np.array([[0], [3], [4]])  # how far each third of the wealth trusts the guesses
_FLOOR, _ROOT_DRAWS, _STEPS = Fraction(1, 100), 15, 32  # of `source_mean_lower`: for power only


def mean_lower(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """The greatest m at which the mean over bets c of ∏ (1 + c·(x − m)/(1 + m)) reaches 1/eta.

    With confidence 1 − eta it is below the true mean at every look at once. It is rounded down.

    >>> [mean_lower(wins, 0, 0, Fraction(45, 1000)) > 0 for wins in (6, 7)]
    [False, True]
    """
    share = _share_lower(wins, draws, losses, eta)
    with precision(_BITS):
        return max(-1.0, float_below(2 * exact(share) - 1))


def mean_upper(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """The mirror image of `mean_lower`, rounded up."""
    return 0.0 - mean_lower(losses, draws, wins, eta)


def share_lower(successes: int, trials: int, eta: Fraction) -> float:
    """The same bound on the share of successes, where there are no draws.

    >>> round(share_lower(28, 30, Fraction(1, 20)), 2)
    0.74
    """
    return _share_lower(successes, 0, trials - successes, eta)


def share_upper(successes: int, trials: int, eta: Fraction) -> float:
    return complement_above(share_lower(trials - successes, trials, eta))


class Guesses(NamedTuple):
    """A guess at each outcome that was drawn, and their `total` over the whole set.

    They were all fixed before the order was, and may be as wrong as they like.
    """

    drawn: Sequence[int]
    total: int


def total_lower(
    outcomes: Sequence[int], size: int, eta: Fraction, guesses: Guesses | None = None
) -> int:
    """A bound on the sum of all `size` outcomes, from the first few. From them all, it is the sum.

    >>> [total_lower([1] * wins, 20, Fraction(1, 20)) for wins in (0, 5, 6, 20)]
    [-20, 0, 3, 20]
    """
    return _least_total(_Draws.of(outcomes, size, guesses), eta) - size


def source_mean_lower(
    outcomes: Sequence[int], size: int, guesses: Guesses | None, eta: Fraction, draws: int
) -> Fraction:
    """A bound on the mean of what the set was drawn from, if it is as good as so many `draws`.

    Where the bets fall short of ruling out a total, its distance from the mean must do the rest.
    """
    drawn, root = _Draws.of(outcomes, size, guesses), math.isqrt(draws)
    kept = Fraction(root, root + _ROOT_DRAWS)

    def margin(wealth: Fraction) -> arb:
        lacking = max(Fraction(1), 1 / (eta * kept * (_FLOOR + (1 - _FLOOR) * wealth)))
        return (2 * exact(lacking).log() / exact((1 - kept**2) * draws)).nonnegative_part().sqrt()

    least = _least_total(drawn, eta * kept * (1 - _FLOOR))
    with precision(_BITS):
        reach = float(margin(Fraction(0))) * size
        starts = sorted({least + math.ceil(reach * step / _STEPS) for step in range(_STEPS + 1)})
        wealths = [*drawn.wealths([start - 1 for start in starts[1:]]), Fraction(0)]
        means = (arb(a) / size - margin(b) for a, b in zip(starts, wealths, strict=True))
        return Fraction(max(-1.0, float_below(reduce(arb.min, means) - 1)))


@dataclass(frozen=True)
class _Draws:
    """The outcomes so far and the guesses at them, moved to 0, 1 and 2."""

    values: bytes
    size: int
    guesses: bytes | None = None
    guessed: int = 0  # over the whole set

    @classmethod
    def of(cls, outcomes: Sequence[int], size: int, guesses: Guesses | None) -> "_Draws":
        values, said = (np.asarray(each, np.int8) + 1 for each in (outcomes, (guesses or [()])[0]))
        if (
            len(values) > _LONGEST
            or size > _LARGEST
            or not {*values.tobytes(), *said.tobytes()} <= {0, 1, 2}
        ):
            raise ValueError("No bound is proved for such outcomes.")
        if guesses is None:
            return cls(values.tobytes(), size)
        if len(said) != len(values) or abs(guesses.total - sum(guesses.drawn)) > size - len(said):
            raise ValueError("No bound is proved for such guesses.")
        return cls(values.tobytes(), size, said.tobytes(), guesses.total + size)

    def wealths(self, totals: Sequence[int]) -> Iterator[Fraction]:
        """At most the wealth of the bets against each of these totals."""
        values, sums = np.frombuffer(self.values, np.int8)[None], np.array(totals)[:, None, None]
        if self.guesses is not None:  # what a guess lacks of 2 is added, as its total is known
            values = 4 * values + _QUARTERS * (2 - np.frombuffer(self.guesses, np.int8))
            sums = 4 * sums + _QUARTERS * (2 * self.size - self.guessed)
        so_far, left = np.cumsum(values, axis=1) - values, self.size - np.arange(values.shape[1])
        for some in np.array_split(sums, 1 + min(len(sums) - 1, len(sums) * values.size // 2**12)):
            # Each value over the mean of those left. Nothing is left only where the value is 0.
            yield from _mean_products(values * left / np.maximum(some - so_far, 1))


@lru_cache(maxsize=64)
def _least_total(drawn: _Draws, eta: Fraction) -> int:
    """The least total that the bets do not rule out."""
    require_counts(len(drawn.values), drawn.size, eta)
    least = sum(drawn.values)
    totals = range(least, least + 2 * (drawn.size - len(drawn.values)))
    return least + bisect_left(
        totals, True, key=lambda total: next(drawn.wealths([total])) * eta < 1
    )


def _mean_products(returns: Floats) -> list[Fraction]:
    """For each matrix, at most the mean over its rows and the bets c of ∏ (1 − c + c·return).

    It uses only operations that IEEE 754 rounds correctly, on numbers that are not negative.
    """
    factors = returns[:, :, None] * _FLOAT_BETS[:, None] + _FLOAT_BETS[::-1, None]
    powers = np.zeros(factors.shape[:-1], np.int64)
    while factors.shape[-1] > 1:  # sixteen at a time, which can neither overflow nor underflow
        ones = np.ones((*powers.shape, -factors.shape[-1] % 16))
        factors = np.concatenate([factors, ones], axis=-1).reshape(*powers.shape, 16, -1)
        factors, more = np.frexp(factors.prod(axis=-2))
        powers += more.sum(axis=-1)
    wealths = np.ldexp(factors.prod(axis=-1) * (powers > -500), powers.clip(-500, 500))
    return [Fraction(each) * (1 - _SLACK) for each in wealths.mean(axis=(1, 2)).tolist()]


@lru_cache(maxsize=16_384)
def _share_lower(wins: int, draws: int, losses: int, eta: Fraction) -> float:
    """A bound on p = (1 + m)/2, the mean of the outcomes moved to 0, ½ and 1."""
    require_counts(wins, wins + draws, eta)
    require_counts(losses, losses + draws, eta)
    if wins + draws == 0:
        return 0.0
    kept, target = 1 - _FLOAT_BETS, 1e-9 + math.log(len(_BETS) / eta)

    def wins_enough(share: float) -> bool:
        stake = _FLOAT_BETS / max(share, 1e-300)
        growth = wins * np.log(kept + stake) + draws * np.log(kept + stake / 2)
        return bool(np.logaddexp.reduce(growth + losses * np.log(kept)) >= target)

    with precision(_BITS):
        return proved_rate(
            last_rate(wins_enough),
            lambda share: _wealth(wins, draws, losses, share) * exact(eta) >= 1,
        )


def _wealth(wins: int, draws: int, losses: int, share: Fraction) -> arb:
    total, mean = arb(0), exact(share)
    for bet in map(exact, _BETS):
        kept, stake = 1 - bet, bet / mean
        total += (kept + stake) ** wins * (kept + stake / 2) ** draws * kept**losses
    return total / len(_BETS)
