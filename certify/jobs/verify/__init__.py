"""Recomputing a certificate."""
