"""The gateway: keys, limits, the choice of a replica, usage and the page."""
