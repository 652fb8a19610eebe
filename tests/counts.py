"""Evidence made by hand, and the gate's bounds worked out with scipy and mpmath alone."""

from dataclasses import dataclass
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy.special import betaincinv

from certify.gate.evidence import Evidence
from certify.record.check import Observed, Settings, Tally
from certify.record.parts import ClaimBound, ModelSummary

ETA = Fraction(1, 20)


def near(value):
    return pytest.approx(value, abs=1e-8)


def tally(successes, trials, upper=None):
    """`upper` is the pair of counts for an upper bound, where that differs."""
    most, fewest = upper or (successes, trials)
    return Tally(successes=successes, trials=trials, upper_successes=most, upper_trials=fewest)


def exact_lower(successes, trials, eta):
    """Clopper–Pearson, as a quantile of the beta law."""
    return betaincinv(successes, trials - successes + 1, float(eta)) if successes > 0 else 0.0


def exact_upper(successes, trials, eta):
    return 1 - exact_lower(trials - successes, trials, eta)


def any_threshold_lower(successes, trials, eta):
    failures = trials - successes
    return exact_lower(successes, trials, eta / (failures + 1) / (failures + 2))


def bets(design_rate):
    """The bets and their weights, as docs/proofs/sequential.md gives them."""
    sizes = 4 / np.sqrt(2) ** np.arange(36)
    smallest_to_win = np.sqrt(6 / max(1, design_rate * (1 - design_rate) * 100_000))
    weights = np.minimum(sizes, smallest_to_win)
    return sizes, weights / weights.sum()


def wealth(successes, trials, rate, design_rate):
    """The mixture from its definition: each bet is a rival rate against `rate`."""
    with mpmath.workdps(40):
        p, (sizes, weights) = mpmath.mpf(rate), bets(design_rate)
        rivals = [1 / (1 + (1 - p) / p / mpmath.exp(size)) for size in sizes.tolist()]
        ratios = [
            (q / p) ** successes * ((1 - q) / (1 - p)) ** (trials - successes) for q in rivals
        ]
        return mpmath.fdot(weights.tolist(), ratios)


def is_sequential_lower(bound, successes, trials, eta, design_rate):
    """Whether the wealth crosses 1/η just above `bound`."""
    at, above = (wealth(successes, trials, bound + step, design_rate) for step in (0, 1e-9))
    return above < float(1 / eta) <= at


def is_sequential_upper(bound, successes, trials, eta, design_rate):
    return is_sequential_lower(1 - bound, trials - successes, trials, eta, 1 - design_rate)


@dataclass(frozen=True)
class Premise:
    """A basis whose bound is `lower` less `cost`/η, and which needs an η of at least `least`."""

    lower: float
    basis: str = "declared"
    cost: float = 0.0
    least: Fraction = Fraction(0)

    def applies(self, eta):
        return eta >= self.least

    def bound(self, eta):
        if not self.applies(eta):
            return ClaimBound(lower=0.0, basis=self.basis, status="unavailable", reason="too few")
        lower = max(0.0, self.lower - self.cost / eta)
        status = "ok" if lower else "vacuous"
        return ClaimBound(lower=lower, eta=float(eta), basis=self.basis, status=status)


def patch(**changes):
    sizes = {"k": 10, "n": 8, "origin_rows": 100, "D": 1.0, "D_error": 0.0}
    fields = {"kernel": "linear", "formula": "x·y", "theta": 0.0, "deployed": True, "digests": {}}
    return ModelSummary(**sizes | fields | changes)


def evidence(new=None, legacy=None, *, patches=(), bases=None, doubts=(), **changes):
    """`new` is a tally, or one for each class. `changes` go to the settings or the counts."""
    settings = {"min_recall": 0.8, "min_retention": 0.99, "confidence": 0.95, "accept": ("iid",)}
    settings |= {name: changes.pop(name) for name in Settings.__struct_fields__ if name in changes}
    changes.setdefault("legacy_class_count", len(changes.get("legacy_classes", ())))
    observed = Observed(
        new=new if isinstance(new, dict) else {"new": new},
        legacy=legacy,
        assumptions=None,  # the gate reads neither these nor the transfer episodes
        transfer="none",
        **changes,
    )
    return Evidence(
        Settings(episodes=0, seed=0, **settings),
        patches or (patch(),),
        observed,
        {"recall": {}, "retention": {}} | (bases or {}),
        doubts,
    )
