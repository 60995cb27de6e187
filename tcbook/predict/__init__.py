"""Predictions for holes: the average of fits, its intervals, and draws."""
