"""How an audit's bounds moved as labels came in, and how many more would decide it."""

import math
from bisect import bisect_left
from collections import Counter

import numpy as np

from certify.base.probability import error_budget
from certify.gate.audit import Traffic, gain_bounds, judge_audit
from certify.jobs.audit.queue import COUNTED_ROWS
from certify.record.audit import FIXED, AuditSettings, LabelsNeeded, Look

_LOOKS = 40


def looks(traffic: Traffic, outcomes: str, confidence: float) -> tuple[Look, ...]:
    """After every outcome, or at evenly spaced ones where there are many."""
    ends = np.unique(np.arange(_LOOKS + 1) * len(outcomes) // _LOOKS).tolist()
    bounds = (gain_bounds(traffic, outcomes[:end], error_budget(confidence)) for end in ends)
    return tuple(
        Look(counted=end, lower=lower, upper=upper)
        for end, (lower, upper) in zip(ends, bounds, strict=True)
    )


def outlook(traffic: Traffic, outcomes: str, labels: int, settings: AuditSettings) -> LabelsNeeded:
    """Repeated texts are taken to save labels at the rate at which they have so far."""
    traffic = traffic._replace(doubts=())
    fewest = _rows_to_decide(traffic, outcomes, FIXED, settings)
    likely = _rows_to_decide(traffic, outcomes, outcomes or FIXED, settings)
    if likely is not None and labels:
        likely = max(1, math.ceil(likely * labels / len(outcomes)))
    if fewest is not None and likely is not None:
        fewest = min(fewest, likely)
    return LabelsNeeded(labels_needed=likely, fewest=fewest)


def _rows_to_decide(
    traffic: Traffic, outcomes: str, like: str, settings: AuditSettings
) -> int | None:
    kinds = Counter(like).most_common()

    def decides(more: int) -> bool:
        added = "".join(kind * round(more * count / len(like)) for kind, count in kinds)
        return judge_audit(traffic, outcomes + added, settings).verdict != "undecided"

    room = COUNTED_ROWS - len(outcomes)
    enough = next(filter(decides, (min(room, 4**power) for power in range(1, 8))), None)
    return enough and bisect_left(range(enough), True, 1, key=decides)
