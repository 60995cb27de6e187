"""One fit from one start."""
