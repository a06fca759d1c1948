"""All that the controller knows of vLLM."""
