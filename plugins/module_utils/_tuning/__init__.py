"""Trials of other settings, which a model's launcher runs in its own unit before it serves again."""
