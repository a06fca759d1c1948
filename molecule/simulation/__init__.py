"""Simulated cards, engines and large models. Also runs on test hosts, so: Python 3.8 and the standard library."""
