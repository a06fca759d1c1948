"""The entry point of the copy of this code that stays on a host."""
