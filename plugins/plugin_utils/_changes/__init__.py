"""The difference between a plan and its host: the only work that the roles do."""
