"""Placing θ among legacy scores by the order-statistic rule (docs/proofs/retention.md)."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from certify.base.arrays import Floats, Integers
from certify.base.errors import InputError
from certify.gate.reuse import find_reuse
from certify.models.model import Model
from certify.rates.retention import joint_rank
from certify.rates.sample_size import headroom_rank
from certify.record.fit import Calibration
from certify.scoring.corrector import Corrector
from certify.training.history import histories


def clearances(corrector: Corrector, rows: Floats) -> Floats:
    """For each row, a level above which θ leaves it alone beyond doubt, on any machine."""
    low, high = corrector.bracket(rows)
    return (high + (high - low)).max(axis=1)


def threshold_sparing(levels: Floats, failures: int) -> float:
    """The least θ that is strictly above all but `failures` of these clearances."""
    at = len(levels) - failures - 1
    return float(np.nextafter(np.partition(levels, at)[at], np.inf))


def calibrate_theta(
    corrector: Corrector,
    rows: Floats,
    prints: Integers,
    earlier: Sequence[Model],
    retention: float,
    eta: Fraction,
    recheck_rows: int | None,
) -> tuple[float, Calibration, Floats]:
    """θ such that this corrector and the `earlier` patches together retain `retention`.

    The rows' clearances are returned too.
    """
    reuse = find_reuse(histories(earlier), prints, independent=False)
    trials = int((~reuse.repeats).sum())
    rank = _rank(trials, retention, eta, reuse.thresholds + 1, recheck_rows)
    taken = np.zeros(len(rows), bool)
    for patch in earlier:
        assert patch.theta is not None
        taken |= patch.corrector.bracket(rows)[1].max(axis=1) >= patch.theta
    if (spent := int(taken.sum())) > trials - rank:
        raise InputError(
            f"The earlier patches already fire on {spent:,} legacy rows, and a joint retention of "
            f"{retention} allows {trials - rank:,}. Lower --min-retention, or fit the earlier "
            "patches with a higher one, to leave some of the budget."
        )
    levels = clearances(corrector, rows)
    theta = threshold_sparing(np.where(taken, np.inf, levels), trials - rank)
    if earlier:
        theta = _clear_of_earlier_classes(corrector, theta, earlier)
    return theta, Calibration(rank=rank, trials=trials), levels


def _clear_of_earlier_classes(
    corrector: Corrector, theta: float, earlier: Sequence[Model]
) -> float:
    """Raise θ while that spares a greater share of earlier examples than it loses of its own.

    Legacy rows hold none of the earlier classes, so calibration alone would not protect them.
    """
    theirs = [np.sort(clearances(corrector, patch.corrector.support)) for patch in earlier]
    choices = np.unique(np.maximum(theta, [theta, *np.nextafter(np.concatenate(theirs), np.inf)]))
    spared = sum(np.searchsorted(levels, choices) / len(levels) for levels in theirs)
    own = np.sort(corrector.score(corrector.support))
    return float(choices[np.argmax(spared - np.searchsorted(own, choices) / len(own))])


def _rank(
    trials: int, retention: float, eta: Fraction, thresholds: int, recheck_rows: int | None
) -> int:
    if retention == 0:
        raise InputError("A retention of 0 sets no threshold. Give a --min-retention above 0.")
    if (rank := joint_rank(trials, retention, eta, thresholds)) is None:
        raise InputError(
            f"{trials:,} legacy rows are free of the earlier patches, too few to certify a joint "
            f"retention of {retention}. Give more rows, or fresh ones."
        )
    if recheck_rows is None:
        return rank
    roomy = headroom_rank(trials, retention, eta, recheck_rows)
    if roomy is None or roomy + thresholds - 1 > trials:
        raise InputError(
            f"No θ calibrated on {trials:,} rows would dependably pass a recheck of {retention} on "
            f"{recheck_rows:,}. Give more legacy rows, or raise --recheck-rows."
        )
    return max(rank, roomy + thresholds - 1)
