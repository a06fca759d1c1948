"""The host's systemd, packages, files and sockets, and the escaping of text for each place."""
