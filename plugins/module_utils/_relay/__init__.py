"""What the gateway and the agent share. Both run on our own Python, with the packages of relay.pip.txt."""
