"""The types that all planning is done in, and the protocol that each engine implements."""
