"""Theorem 2, corrected. Proof: docs/proofs/theorem.md.

The corrector fires when ⟨u, φ(x) − o⟩ ≥ θ, with u the direction from the origin o to the mean of
the examples. The caller ensures that φ and o do not depend on the examples, and that the cap
condition holds. θ may be any real, and may depend on anything.
"""

from collections.abc import Callable
from dataclasses import replace
from types import ModuleType
from typing import Any

from flint import arb

from certify.bounds.cap import BITS, Bound, Cap, Number, mass_between, recall_bound, retention_bound
from certify.bounds.lemma import delta_ball, rho_ball
from certify.rates.rounding import exact, precision

__all__ = ["recall_lower", "retention_lower"]


def recall_lower(cap: Cap, shots: int, mean_norm: Number, theta: Number, eta: Number) -> Bound:
    """recall ≥ 1 − G((D − ρ − θ)/r), with confidence 1 − η over the draw of the examples.

    D is `mean_norm`, the distance from o to their mean, and ρ is Theorem 1's. Needs 0 < η < 1.

    >>> round(recall_lower(Cap(1, 200), 10, 1.0, 0.25, 0.05).lower, 4)
    0.9374
    """
    with precision(BITS):
        margin = margin_ball(cap, shots, mean_norm, delta_ball(cap, shots, exact(eta)))
        miss = mass_between(replace(cap, linear=False), margin, theta)
        _confirm(miss, lambda r: r.miss(cap, shots, mean_norm, theta, r.delta(cap, shots, eta)))
        return recall_bound(cap, mean_norm, theta, margin, miss)


def retention_lower(cap: Cap, theta: Number, offset: Number) -> Bound:
    """retention ≥ 1 − G((θ − b)/r), always. The `offset` b is at least ‖c − o‖.

    >>> retention_lower(Cap(1, 2), 0.75, 0.25)
    Bound(lower=0.25, reason=None)
    """
    with precision(BITS):
        false_alarm = mass_between(replace(cap, linear=False), exact(theta), offset)
        _confirm(false_alarm, lambda r: r.false_alarm(cap, theta, offset))
        return retention_bound(cap, theta, offset, false_alarm)


def margin_ball(cap: Cap, shots: int, mean_norm: Number, delta: arb) -> arb:
    """Δ = D − ρ, the least score of the new class's centre."""
    return exact(mean_norm) - rho_ball(cap, shots, delta)


def _confirm(failure: arb, again: Callable[[ModuleType], Any]) -> None:
    """Check a bound against `reference`. A vacuous one cannot be wrong, and spares the import."""
    if failure < 1:
        from mpmath import workprec

        from certify.bounds import reference

        with workprec(2 * BITS):
            reference.require_enclosed(again(reference), failure)
