"""How rows were drawn, and so which bound their tally allows."""

from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple, Protocol

from certify.rates import binomial, sequential
from certify.rates.retention import retention_lower, retention_upper
from certify.record.check import Tally
from certify.record.fit import Calibration


class RateBounds(NamedTuple):
    """Each end is wrong with probability at most η. The counts are those behind `lower`."""

    lower: float
    upper: float
    successes: int
    trials: int


class Design(Protocol):
    def interval(self, tally: Tally, eta: Fraction) -> RateBounds: ...


class Independent:
    """Independent draws that chose nothing, looked at once."""

    def interval(self, tally: Tally, eta: Fraction) -> RateBounds:
        lower = binomial.rate_lower(tally.successes, tally.trials, eta)
        upper = binomial.rate_upper(tally.upper_successes, tally.upper_trials, eta)
        return RateBounds(lower, upper, tally.successes, tally.trials)


@dataclass(frozen=True)
class Tuned:
    """Independent draws on which this many thresholds were chosen, in any way."""

    thresholds: int

    def interval(self, tally: Tally, eta: Fraction) -> RateBounds:
        lower = retention_lower(tally.successes, tally.trials, eta, self.thresholds)
        upper = retention_upper(tally.upper_successes, tally.upper_trials, eta, self.thresholds)
        return RateBounds(lower, upper, tally.successes, tally.trials)


@dataclass(frozen=True)
class Calibrated(Tuned):
    """The same, with the last threshold set to spare a number of rows that was fixed before."""

    plan: Calibration

    def interval(self, tally: Tally, eta: Fraction) -> RateBounds:
        found, rank, trials = super().interval(tally, eta), self.plan.rank, self.plan.trials
        if tally.trials - tally.successes > trials - rank:
            return found
        lower = retention_lower(rank, trials, eta, self.thresholds, fixed=True)
        return RateBounds(lower, found.upper, rank, trials)


class Raised(Tuned):
    """The same, where the upper bound must hold as a figure, and not only refute a requirement."""

    def interval(self, tally: Tally, eta: Fraction) -> RateBounds:
        found = super().interval(tally, eta)
        upper = binomial.rate_upper_any_threshold(tally.upper_successes, tally.upper_trials, eta)
        return found._replace(upper=max(upper, found.upper))


@dataclass(frozen=True)
class Monitored:
    """The running totals of one stream, looked at any number of times."""

    required: float

    def interval(self, tally: Tally, eta: Fraction) -> RateBounds:
        lower = sequential.rate_lower(tally.successes, tally.trials, eta, self.required)
        upper = sequential.rate_upper(tally.upper_successes, tally.upper_trials, eta, self.required)
        return RateBounds(lower, upper, tally.successes, tally.trials)
