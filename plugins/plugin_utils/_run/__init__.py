"""What the action plugins share. No other package knows Ansible."""
