"""It imports without its libraries, which a model loads later."""
