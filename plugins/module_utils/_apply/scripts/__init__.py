"""Programs that jobs run with the Python of one of our installs, and so with its packages."""
