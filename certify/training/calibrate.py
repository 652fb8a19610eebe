"""Placing θ among legacy scores by the order-statistic rule (docs/proofs/retention.md)."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from certify.base.arrays import Flags, Floats, Labels, has_label
from certify.base.errors import InputError, error_budget
from certify.gate.ledger import Role
from certify.gate.shares import calibration_share
from certify.models.model import Model
from certify.rates.retention import joint_rank
from certify.record.fit import Calibration
from certify.scoring.corrector import Corrector
from certify.scoring.decider import Batch, Stack, clear_above
from certify.training.history import stored_ledger
from certify.training.sample_size import headroom_rank
from certify.training.split import LegacyPart


class Aims(NamedTuple):
    """What `fit` is asked for."""

    retention: float
    confidence: float
    recheck_rows: int | None
    prevalence: float | None
    seed: int
    for_gain: bool = True  # or else θ stays where retention alone puts it

    @property
    def eta(self) -> Fraction:
        return error_budget(self.confidence)


def clearances(corrector: Corrector, rows: Floats) -> Floats:
    """For each row, a level above which θ leaves it alone beyond doubt, on any machine."""
    return clearances_of(*corrector.enclose(rows))


def clearances_of(scores: Floats, error: Floats) -> Floats:
    low, high = scores - 2 * error, scores + 2 * error
    return (high + (high - low)).max(axis=1)


def threshold_sparing(levels: Floats, failures: int) -> float:
    """The least θ that is strictly above all but `failures` of these clearances."""
    at = len(levels) - failures - 1
    return float(np.nextafter(np.partition(levels, at)[at], np.inf))


def calibrate_theta(
    corrector: Corrector,
    stored: LegacyPart,
    levels: Floats,
    doubted: Flags,
    earlier: Sequence[Model],
    aims: Aims,
    against: Floats,
) -> tuple[float, Calibration | None]:
    """θ such that this corrector and the `earlier` patches together keep the retention.

    `levels` are the stored rows' clearances. The `doubted` rows count as lost at any θ. The rows
    `against` use up the allowance if they fire, and vouch for nothing if they don't. If the earlier
    patches leave too few rows to prove anything, θ spares them all and there is no calibration.
    """
    ledger = stored_ledger(earlier, stored.rows, stored.prints, stored.groups)
    trials, doubted = int(ledger.having(Role.FRESH).sum()), doubted | ledger.having(Role.LOST)
    thresholds, lost = len(ledger.tuned) + 1, lost_to(earlier, stored)
    if aims.retention == 0:
        raise InputError("A retention of 0 sets no threshold. Give a --min-retention above 0.")
    if not trials or joint_rank(trials, aims.retention, aims.eta, thresholds) is None:
        return clear_above(corrector, threshold_sparing(levels, 0)), None
    share = calibration_share(trials, aims.retention, aims.eta, thresholds)
    rank = _rank(trials, aims, share, thresholds)
    if (lost | doubted).sum() > trials - rank:  # the whole error rate allows a few more
        rank = _rank(trials, aims, aims.eta, thresholds)
    if (spent := int(lost.sum())) > trials - rank:
        raise InputError(
            f"The earlier patches already fire on {spent:,} legacy rows, and a joint retention of "
            f"{aims.retention} allows {trials - rank:,}. Give more legacy rows, lower "
            "--min-retention, or fit the earlier patches with --prevalence or a higher retention."
        )
    if (lost | doubted).sum() > trials - rank:
        raise InputError(
            f"{doubted.sum():,} legacy rows repeat answered rows of the log, too many to calibrate "
            "on the rest. Give --legacy rows that are not part of the log."
        )
    levels = np.append(np.where(lost | doubted, np.inf, levels), clearances(corrector, against))
    level = threshold_sparing(levels, trials - rank)
    return clear_above(corrector, level), Calibration(rank=rank, trials=trials)


def lost_to(patches: Sequence[Model], part: LegacyPart) -> Flags:
    """The rows that these patches may change to anything but their true label.

    Where no new class fires, the error patches act as a stack of their own.
    """
    lost, batch = np.zeros(len(part), bool), Batch(part.rows, part.predictions)
    for patch in patches:
        if patch.when_predicted is None:
            lost |= patch.decider.clear().decide(batch).possible
    if menders := tuple(patch.decider for patch in patches if patch.when_predicted):
        stack = Stack(menders)
        decision = stack.clear().decide(batch)
        fixed = np.zeros(len(part), bool)
        if part.labels is not None:
            for at, name in enumerate(stack.outputs):
                fixed |= (decision.answers == at) & has_label(part.labels, name)
        lost |= decision.possible & ~(fixed & decision.settled)
    return lost


def answers_after(patches: Sequence[Model], rows: Floats, predictions: Labels) -> Labels:
    """The predictions as these patches leave them."""
    stack, batch = Stack(tuple(patch.decider for patch in patches)), Batch(rows, predictions)
    return stack.answered(batch, stack.decide(batch).answers).predictions or predictions


def clear_of_earlier_classes(corrector: Corrector, theta: float, earlier: Sequence[Model]) -> float:
    """Raise θ while that spares a greater share of earlier examples than it loses of its own.

    Legacy rows hold none of the earlier classes, so calibration alone would not protect them.
    """
    supports = [patch.corrector.support for patch in earlier if patch.when_predicted is None]
    if not supports:
        return theta
    theirs = [np.sort(clearances(corrector, support)) for support in supports]
    above = [clear_above(corrector, level) for level in np.concatenate(theirs)]
    choices = np.unique(np.maximum(theta, [theta, *above]))
    spared = sum(np.searchsorted(levels, choices) / len(levels) for levels in theirs)
    own = np.sort(corrector.score(corrector.support))
    return float(choices[np.argmax(spared - np.searchsorted(own, choices) / len(own))])


def _rank(trials: int, aims: Aims, share: Fraction, thresholds: int) -> int:
    retention, eta, recheck_rows = aims.retention, aims.eta, aims.recheck_rows
    rank = joint_rank(trials, retention, share, thresholds)
    assert rank is not None
    if recheck_rows is None:
        return rank
    roomy = headroom_rank(trials, retention, eta, recheck_rows)
    if roomy is None or roomy + thresholds - 1 > trials:
        raise InputError(
            f"No θ calibrated on {trials:,} rows would dependably pass a recheck of {retention} on "
            f"{recheck_rows:,}. Give more legacy rows, or raise --recheck-rows."
        )
    return max(rank, roomy + thresholds - 1)
