"""One look at a host: all that the plan needs. It changes nothing, and needs no root."""
