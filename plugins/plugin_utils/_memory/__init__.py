"""How much of each card a model takes. docs/memory.md gives the formulas and their sources."""
