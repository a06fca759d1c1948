"""What runs: engine command lines and the systemd units around them."""
