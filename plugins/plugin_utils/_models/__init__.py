"""What a model is, by its own files and never by its name."""
