"""The gateway and the agent as services: deploying, supervising and reloading them, on the host's own Python."""
