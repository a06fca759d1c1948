"""It imports without its extension, so only a check of that finds a fault."""
