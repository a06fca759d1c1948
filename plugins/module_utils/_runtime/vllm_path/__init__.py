"""On the PYTHONPATH of vLLM units that have a key, so it holds nothing else."""
