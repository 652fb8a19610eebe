"""Recall from the support alone, calibrated on the legacy classes (docs/transfer.md)."""

from typing import Any

from certify.record.transfer import ASSUMES, Transfer
from certify.transfer.bound import has_inputs, transfer_bound
from certify.transfer.calibration import History, replay
from certify.transfer.rows import Labelled, choose_rows

__all__ = ["ASSUMES", "Labelled", "Transfer", "choose_rows", "has_inputs", "transfer_bound"]


def calibrate(
    model: Any, theta: float, chosen: Any, traffic: Any, rule: Any, seed: int
) -> Transfer:
    """`replay` for callers that still pass a model."""
    history = History(
        model.provenance and model.provenance.record,
        None if model.theta is None else model.score_digest,
        rule,
        model.requirements.get("min_retention"),
        model.origin_labels,
        model.legacy.labels,
    )
    return replay(model.corrector, theta, history, chosen, traffic, seed)
