"""Standard errors of one fit."""
