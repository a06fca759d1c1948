"""Hosts, cards, specs, variants and problems: the types that planning is done in."""
