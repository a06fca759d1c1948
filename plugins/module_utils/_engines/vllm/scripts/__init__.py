"""Programs that jobs run with the Python of one of our installs."""
