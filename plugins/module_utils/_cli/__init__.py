"""The command `gpulab`, and what the status playbook shows."""
