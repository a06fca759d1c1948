"""All that the controller knows of llama.cpp."""
