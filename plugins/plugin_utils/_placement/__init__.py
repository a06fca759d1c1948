"""Which model goes on which cards, and how much of them it gets."""
