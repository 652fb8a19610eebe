"""Recall from the support alone, calibrated on the legacy classes (docs/transfer.md)."""
