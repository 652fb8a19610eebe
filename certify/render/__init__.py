"""Showing results. Nothing here computes a bound."""
