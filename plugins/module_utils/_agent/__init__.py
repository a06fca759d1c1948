"""The agent: it tells the gateways what its host serves, and relays their requests to the models."""
