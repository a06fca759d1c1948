"""Borrowing cards and giving them back. All but `terms` runs as the caller."""
