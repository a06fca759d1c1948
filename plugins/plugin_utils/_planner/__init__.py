"""From the inventory and one survey to a plan. Pure functions: no I/O, and no Ansible."""
