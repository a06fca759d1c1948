"""The engines as data: rows, their flags, and how each is installed."""
