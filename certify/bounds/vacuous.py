"""From a failure probability to a Bound, with the reason in plain words if it says nothing."""

import math

from flint import arb

from certify.bounds.cap import Bound, Cap, Number, constant
from certify.rates.rounding import float_below


def recall_bound(cap: Cap, mean_norm: Number, theta: Number, margin: arb, miss: arb) -> Bound:
    """`margin` is the least score that the centre of the new class can have."""
    if (lower := float_below(1 - miss)) > 0:
        return Bound(lower)
    centre, threshold = float(margin), float(theta)
    if centre <= min(0, threshold):
        reason = (
            f"The examples' mean is {float(mean_norm):.3g} from the origin, but may be "
            f"{float(mean_norm) - centre:.3g} from the centre of their class, so its direction "
            "proves nothing. It takes more examples or a tighter class."
        )
    elif centre <= threshold:
        reason = (
            f"The new class's centre may score as little as {centre:.3g}, and the threshold is "
            f"{threshold:.3g}. It takes a lower threshold or more examples."
        )
    else:
        reason = (
            f"The new class's centre may clear the threshold by only {centre - threshold:.3g}, "
            f"too little for {_spread(cap)}. It takes a lower threshold or more examples."
        )
    return Bound(0.0, reason)


def retention_bound(cap: Cap, theta: Number, offset: Number, false_alarm: arb) -> Bound:
    if (lower := float_below(1 - false_alarm)) > 0:
        return Bound(lower)
    if theta <= offset:
        reason = (
            f"The centre of legacy traffic may score up to {float(offset):.3g}, and the threshold "
            f"is {float(theta):.3g}. It takes a higher threshold or an origin nearer that centre."
        )
    else:
        reason = (
            f"The threshold may clear the centre of legacy traffic by only "
            f"{float(theta - offset):.3g}, too little for {_spread(cap)}. "
            "It takes a higher threshold."
        )
    return Bound(0.0, reason)


def _spread(cap: Cap) -> str:
    size = float(constant(cap))
    shown = f"= {size:.3g}" if math.isfinite(size) else "above 1e308"
    return f"a radius of {float(cap.radius):.3g} with α = {float(cap.alpha):.3g} and C·A {shown}"
