"""The playbook `tune`: which settings to try, what the trials show, and what to put into the inventory."""
