"""Intervals for new measurements."""
