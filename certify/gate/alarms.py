"""A monitor's alarm on the recent rows (docs/proofs/alarms.md).

Every window that starts at a multiple of STEP has its own share of η, so one may be picked after
looking, and at every look.
"""

from fractions import Fraction

import numpy as np

from certify.base.arrays import Flags
from certify.rates import sequential
from certify.record.check import Alarm, Window

STEP = 32
_HORIZON = 1_024  # half of η goes to the first this many starts


def window_share(start: int) -> Fraction:
    """These add up to 1 over all starts."""
    if start % STEP:
        raise ValueError(f"No window starts at row {start}.")
    place = start // STEP + _HORIZON
    return Fraction(_HORIZON, place * (place + 1))


def worst_window(succeeded: Flags, required: float) -> Window:
    """The window up to the last row that is likeliest to alarm. Any choice would be sound."""
    from scipy.special import rel_entr

    starts = np.arange(0, len(succeeded), STEP)
    successes = np.add.reduceat(succeeded, starts, dtype=np.int64)[::-1].cumsum()[::-1]
    trials = len(succeeded) - starts
    rates = np.minimum(successes / trials, required)
    surprise = trials * (rel_entr(rates, required) + rel_entr(1 - rates, 1 - required))
    at = int(np.argmax(surprise - 2 * np.log(starts // STEP + _HORIZON)))
    return Window(start=int(starts[at]), successes=int(successes[at]), trials=int(trials[at]))


def alarm(window: Window, required: float, eta: Fraction) -> Alarm:
    """It is ever raised with chance at most η, while each row succeeds with chance `required`."""
    share = eta * window_share(window.start)
    upper = sequential.rate_upper(window.successes, window.trials, share, required)
    return Alarm(raised=upper < required, upper=upper, false_alarm_rate=float(eta))
