"""Estimates of the theorem's parameters from rows."""
