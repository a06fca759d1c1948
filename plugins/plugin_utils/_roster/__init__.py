"""The playbook `keys`, which turns a table of people into users of the gateway."""
