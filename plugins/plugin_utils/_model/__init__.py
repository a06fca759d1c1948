"""A model's files and its shape, from configs, headers and chat templates."""
