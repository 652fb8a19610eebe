"""Certify the recall and retention of a few-shot kernel corrector."""
