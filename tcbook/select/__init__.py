"""Which fit is better, and the search for the best."""
