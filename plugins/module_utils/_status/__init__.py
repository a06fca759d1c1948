"""A model's state and its cause, for `gpulab`, the agent, the page and the metrics alike."""
