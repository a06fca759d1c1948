"""The protocol that each engine implements, and what all engines have in common."""
