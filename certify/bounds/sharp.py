"""The best that Theorem 2's assumptions are proved to give. Proof: docs/proofs/sharp.md.

The caller ensures what `theorem` asks for. Neither bound is ever below the theorem's.
"""

from flint import arb

from certify.bounds.cap import BITS, Bound, Cap, Number, mass_between, recall_bound, retention_bound
from certify.bounds.mean_error import rho_ball, tau_ball
from certify.rates.rounding import exact, float_below, precision

__all__ = ["margin_lower", "recall_lower", "retention_lower"]


def recall_lower(cap: Cap, shots: int, mean_norm: Number, theta: Number, eta: Number) -> Bound:
    """recall ≥ 1 − G((m − θ)/r), with confidence 1 − η over the draw of the examples.

    m is `margin_lower`, and G is exact for a linear cap. Needs 0 < η < 1.

    >>> round(recall_lower(Cap(1, 200), 10, 1.0, 0.5, 0.05).lower, 4)
    0.9959
    """
    with precision(BITS):
        margin = margin_ball(cap, shots, mean_norm, exact(eta))
        return recall_bound(cap, mean_norm, theta, margin, mass_between(cap, margin, theta))


def retention_lower(cap: Cap, theta: Number, offset: Number) -> Bound:
    """retention ≥ 1 − G((θ − b)/r), always, with G exact for a linear cap. b ≥ ‖c − o‖."""
    with precision(BITS):
        return retention_bound(cap, theta, offset, mass_between(cap, exact(theta), offset))


def margin_lower(cap: Cap, shots: int, mean_norm: Number, eta: Number) -> float:
    """m: with confidence 1 − η, the centre of the new class scores at least this."""
    with precision(BITS):
        return float_below(margin_ball(cap, shots, mean_norm, exact(eta)))


def margin_ball(cap: Cap, shots: int, mean_norm: Number, eta: arb) -> arb:
    # Always halves: D is random, so a split that suited it would overclaim.
    rho, tau = rho_ball(cap, shots, eta / 2), tau_ball(cap, shots, eta / 2)
    return projection_ball(exact(mean_norm), rho, tau)


def projection_ball(mean_norm: arb, rho: arb, tau: arb) -> arb:
    """The least score of the centre, if ‖e‖ ≤ ρ and e reaches at most τ along the centre's line."""
    if not (tau < rho < mean_norm):
        return mean_norm - rho
    slack = (mean_norm - rho) * (mean_norm + rho)
    height = (slack + tau * tau).sqrt()
    return slack * height / (mean_norm * (height + tau))
