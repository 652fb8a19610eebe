"""Conformal bounds over classes known from finitely many rows. Proofs: docs/proofs/transfer.md.

An episode's error is z − Φ⁻¹(q), with z the predicted recall in probits and q a lower limit on the
true recall. A high order statistic of the errors, taken from the real z, gives the bound.
"""

import math
from bisect import bisect_left
from fractions import Fraction

import numpy as np
from flint import arb

from certify.base.arrays import Floats, Integers
from certify.rates.rounding import exact, float_below, precision
from certify.record.paper import Transfer
from certify.record.parts import ClaimBound

FLOOR = 0.25  # nothing at or below this is claimed, so errors down there cost nothing
_SLACK = 1e-9  # far above the error of scipy's betainc and ndtri at these sizes
_HALVINGS = 16
TEST_ROWS = 20  # a class takes part if it has this many rows besides a support
FEWEST_CLASSES = 2  # at any confidence: a class is compared with the others
_SUSPECTS = (
    "some legacy rows look like the new class, and it assumes that none are; "
    "review them with --suspects, or hold out rows of the new class"
)


def detection(classes: int) -> Fraction:
    """γ: the least chance that a class's rows give a limit at or below its true recall.

    A higher γ lowers every limit but wastes less of eta, which suits few classes.
    """
    return min(Fraction(24, 25), Fraction(3, 5) + Fraction(8, classes + 1))


def errors_allowed(classes: int, episodes: int, eta: Fraction) -> int:
    """How many of the classes × episodes errors may exceed the one used; negative if too few.

    >>> [errors_allowed(classes, 20, Fraction(1, 20)) for classes in (19, 20, 149)]
    [-1, 0, 78]
    """
    return math.floor(episodes * (detection(classes) * eta * (classes + 1) - 1))


def classes_needed(eta: Fraction) -> int:
    """The fewest classes that give a bound."""
    counts = range(math.ceil(2 / eta))
    return bisect_left(counts, True, key=lambda classes: errors_allowed(classes, 1, eta) >= 0)


def rate_limits(hits: Integers, misses: Integers, ties: Floats, gamma: Fraction) -> Floats:
    """Randomised Clopper–Pearson, rounded down: a p with P(X > hits) + tie·P(X = hits) ≤ 1 − γ.

    X is Binomial(hits + misses, p). With `ties` uniform on (0, 1], or all 1, each limit is at
    most the true rate with probability at least γ.
    """
    from scipy.special import betainc

    level, limits = float(1 - gamma) - _SLACK, np.zeros(np.shape(hits))
    for halving in range(1, _HALVINGS + 1):
        trial = limits + 2.0**-halving
        reached = np.where(hits > 0, betainc(np.maximum(hits, 1), misses + 1, trial), 1)
        passed = np.where(misses > 0, betainc(hits + 1, np.maximum(misses, 1), trial), 0)
        limits = np.where(ties * reached + (1 - ties) * passed <= level, trial, limits)
    return limits


def errors_upper(predictions: Floats, limits: Floats) -> Floats:
    """z − Φ⁻¹(max(limit, FLOOR)), rounded up."""
    from scipy.special import ndtri

    return predictions - ndtri(np.maximum(limits, FLOOR)) + _SLACK


def recall_lower(prediction: float, error: float) -> float:
    """Φ(prediction − error), rounded down; 0 unless it is above FLOOR.

    >>> round(recall_lower(2.0, 0.5), 4), recall_lower(0.0, 1.0)
    (0.9332, 0.0)
    """
    with precision(128):
        lower = float_below(((exact(error) - exact(prediction)) / arb(2).sqrt()).erfc() / 2)
    return lower if lower > FLOOR else 0.0


def has_inputs(transfer: Transfer, eta: Fraction) -> bool:
    """Whether there is a bound at this error rate. No score affects the answer."""
    return _missing(transfer, eta) is None


def transfer_bound(transfer: Transfer, eta: Fraction) -> ClaimBound:
    """Φ(prediction − a conformal quantile of the errors): wrong with probability at most eta."""
    missing = _missing(transfer, eta)
    if missing or transfer.prediction is None or not transfer.errors or transfer.episodes < 1:
        reason = missing or "no episodes were recorded"
        return ClaimBound(lower=0.0, basis="transfer", status="unavailable", reason=reason)
    if doubt := _SUSPECTS if transfer.contaminated else transfer.warning:
        return ClaimBound(
            lower=0.0, eta=float(eta), basis="transfer", status="withdrawn", reason=doubt
        )
    allowed = errors_allowed(transfer.classes, transfer.episodes, eta)
    error = transfer.errors[min(allowed, len(transfer.errors) - 1)]
    lower = recall_lower(transfer.prediction, error)
    if lower:
        return ClaimBound(lower=lower, eta=float(eta), basis="transfer", status="ok")
    reason = (
        "too many legacy classes that looked this promising had a low recall; "
        "more examples or a lower θ would help"
    )
    return ClaimBound(lower=0.0, eta=float(eta), basis="transfer", status="vacuous", reason=reason)


def _missing(transfer: Transfer, eta: Fraction) -> str | None:
    needed = max(FEWEST_CLASSES, classes_needed(eta))
    if transfer.reason or transfer.classes >= needed:
        return transfer.reason
    if transfer.class_limit < needed <= transfer.large_classes:
        return (
            f"it needs {needed:,} legacy classes, but at most {transfer.class_limit:,} are read at "
            "this width and number of examples; lower the confidence, or hold out rows"
        )
    return (
        f"it needs {needed:,} legacy classes with at least {transfer.shots + TEST_ROWS:,} "
        f"different rows each; there are {transfer.large_classes:,}"
    )
