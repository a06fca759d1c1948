"""What the launcher, the jobs and `gpulab` need to know of an engine."""

from __future__ import annotations

from typing import Any, Mapping, Protocol, Sequence

from .api import Api


class Client(Protocol):
    """Asks the running engine."""

    def get(self, path: str, timeout: float) -> str | None:
        """None for no reply, and empty for a refusal."""

    def answers(self, timeout: float) -> bool:
        """Whether the model gives one token."""


class Watchdog:
    """Tells a hung engine from a busy one, which /health does not. `patience` is the model's `hang_timeout`."""

    def __init__(self, client: Client, patience: int) -> None:
        self.client, self.patience = client, patience

    def shows_life(self, timeout: float) -> bool:
        return self.client.answers(self.patience)


class EngineOnHost:
    name: str
    key_variable: str  # in which it takes its API key
    watchdog: type[Watchdog] = Watchdog
    api = Api()
    request_gauges: Sequence[str] = ()  # of its /metrics: together, the requests that it has taken and not finished
    work_counter: str | None = None  # and one that every request raises
    no_p2p_flags: Sequence[str] = ()  # beside NCCL's variable
    # Patterns in its log: of what it puts before a line, of lines that follow every failure, and of a crash.
    log_prefixes: Sequence[str] = ()
    log_echoes: Sequence[str] = ()
    log_crashes: Sequence[str] = ()
    fixes: Mapping[str, str] = {}  # by a pattern of the line in its log that holds the cause
    runtime_files: Mapping[str, str] = {}  # by a further place in the runtime, the file of its package that goes there

    def copies(self, argv: Sequence[str]) -> int:
        """How many of the model it runs, each with places for `concurrency` requests."""
        return 1

    def cache_tokens(self, client: Client) -> int | None:
        """How many its cache really holds."""
        return None

    def find_parsers(self, question: Mapping[str, Any]) -> dict[str, list[str]]:
        """By feature, the flags of the parsers that read the turns in the plan's question."""
        return {}

    def without_reasoning(self, argv: list[str]) -> list[str]:
        return argv

    def without_unknown(self, argv: list[str], optional: Sequence[str]) -> list[str]:
        """Without those of the `optional` flags that its own parser does not know."""
        return argv

    def complaint_about(self, argv: list[str]) -> str | None:
        """What its own parser says against a command line. No model is loaded."""
        return None

    def complaint_about_model(self, argv: list[str], model: Mapping[str, Any]) -> str | None:
        """What it says against the model with these flags. `model` is from `model_to_check`; no weights are there."""
        return None
