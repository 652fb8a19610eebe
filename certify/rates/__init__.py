"""Proved bounds on counts. No rows, files or printing."""
