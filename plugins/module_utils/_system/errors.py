class HostError(Exception):
    """Its text names the cause and the fix, and ends a task."""
