"""Recall from the support alone, calibrated on the legacy classes (docs/transfer.md)."""

from certify.record.transfer import ASSUMES, Transfer
from certify.transfer.bound import has_inputs, transfer_bound
from certify.transfer.calibration import calibrate
from certify.transfer.rows import Labelled, choose_rows

__all__ = [
    "ASSUMES",
    "Labelled",
    "Transfer",
    "calibrate",
    "choose_rows",
    "has_inputs",
    "transfer_bound",
]
