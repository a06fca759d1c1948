"""Every limit of the two programs. docs/gateway.md states them."""

# A request
BODY_BYTES = 64 * 2**20
HEADER_LINE_BYTES, TARGET_BYTES, HEADER_BYTES = 8192, 8000, 32768
NESTING = 900  # Python's own parser, which an engine may use, gives up at about 1000
FORM_FIELDS = 1000
MESSAGE_BYTES = 4 * 2**20  # of a WebSocket

# What is open at once
CONNECTIONS = 8192
REQUESTS, REQUESTS_OF_A_KEY = 4096, 1024
LARGE_BYTES = 100_000  # from here on, a body waits in a file
LARGE_BODIES_OF_A_KEY, LARGE_BODIES_IN_RAM = 64, 6
UNWRITTEN_RECORDS = 100_000
WAITING = 1024  # for one model. Past that, a key may still add up to an even share
CONVERSATIONS = 65536  # that are remembered

# Seconds for a client
HEADER_SECONDS: float = 10
BODY_SECONDS: float = 30
READING_SECONDS: float = 120
IDLE_SECONDS: float = 75

# Seconds for a host and its models
POLL_SECONDS: float = 2  # an agent answers this often, even if nothing has changed
SILENT_SECONDS: float = 12
ACCEPT_SECONDS: float = 3
DESCRIBING_SECONDS: float = 20  # for the driver to tell of the cards
SKIP_SECONDS: float = 5
PATIENCE_SECONDS: float = 20  # for a model that is down, and does not say that it will be back
WAKE_SECONDS: float = 10  # in the queue, before a further replica is woken
ENGINE_SECONDS: float = 3600  # an answer that is not streamed comes all at once

# Seconds for alerts
GRACE_SECONDS: float = 20  # until a fault is told, and until its end is
CARDS_SECONDS: float = 30  # between two looks at the cards
