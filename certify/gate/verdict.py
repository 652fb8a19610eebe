"""From bounds and requirements to a verdict, for `check`, `audit` and `verify` alike."""

from collections.abc import Collection, Iterable

from certify.record.claim import STRICT
from certify.record.parts import Verdict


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
