"""From bounds and requirements to a verdict, for `check`, `audit` and `verify` alike."""

from collections.abc import Collection, Iterable
from fractions import Fraction

from certify.base.errors import error_budget
from certify.record.parts import STRICT, Verdict

TRY_SHARES = (80, 15, 4, 1)  # per cent of η, for the audits of one job: docs/proofs/tries.md


def verdict_of(name: str, lower: float, upper: float | None, required: float) -> Verdict:
    """Of the claim of that name. Without an upper bound, nothing refutes it."""
    strict = name in STRICT
    if upper is not None and (upper <= required if strict else upper < required):
        return "refuted"
    return "certified" if (lower > required if strict else lower >= required) else "undecided"


def together(verdicts: Iterable[Verdict | None], doubts: Collection[str] = ()) -> Verdict:
    """A pass needs every requirement to be met, and no doubt. None stands for no requirement."""
    found = set(verdicts)
    if "refuted" in found:
        return "refuted"
    return "undecided" if doubts or "undecided" in found else "certified"


def confidence_of_try(confidence: float, number: int) -> float:
    """Rounded up to 15 digits, which a float holds as they are typed.

    >>> confidence_of_try(0.95, 1), confidence_of_try(0.95, 2)
    (0.96, 0.9925)
    """
    eta = error_budget(confidence) * Fraction(TRY_SHARES[number - 1], 100)
    return float(1 - Fraction(int(eta * 10**15), 10**15))
