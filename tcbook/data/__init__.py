"""Users' data, checked once on the way in, and the labels that go back out on results."""
