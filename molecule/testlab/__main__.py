"""`python -m testlab up NAME SUITE`, `python -m testlab down NAME` and `python -m testlab purge`."""

import sys

from . import hosts

{"up": hosts.up, "down": hosts.down, "purge": hosts.purge}[sys.argv[1]](*sys.argv[2:])
