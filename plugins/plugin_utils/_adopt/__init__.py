"""From the commands that people launch engines with, to `llm_models`. Nothing here runs its input."""
