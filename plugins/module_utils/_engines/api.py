"""What the gateway needs to know of an engine's HTTP API, beyond OpenAI's and Anthropic's."""

from __future__ import annotations

from typing import Any, Mapping, Sequence


class Api:
    routes: Sequence[str] = ()  # patterns of those for inference outside /v1/
    shut_routes: Sequence[str] = ()  # and of those under /v1/ that administer it
    free_routes: tuple[str, ...] = ("/count_tokens", "/input_tokens")  # the ends of those that spend no tokens
    routes_by_choice: tuple[str, ...] = ()  # and of those whose answers have a count for each choice, and no total
    health_routes: Sequence[str] = ()  # besides /health
    listing_routes: Sequence[str] = ()  # besides /v1/models
    task_routes: Mapping[str, str] = {}  # for tasks that OpenAI has no route for
    dropped_headers: Sequence[str] = ()  # of a request, in lower case
    read_members: Sequence[str] = ()  # of a request's body, for `members_to_add`
    streams_counts = False  # whether each stream ends with its counts of tokens, unasked
    edits_counts = False

    def members_to_add(self, path: str, given: Mapping[str, Any], salt: str, response_id: str) -> dict[str, Any]:
        """To a JSON body, where the last of two counts. `salt` is the key's own, and a stored response gets that id."""
        return {}

    def tokens_in_timings(self, timings: Mapping[str, Any]) -> tuple[int, int] | None:
        """Those of the prompt and of the answer."""
        return None

    def edited(self, counts: Mapping[str, Any]) -> dict[str, Any]:
        """An answer's `usage` or `timings`, as a client may see it."""
        return dict(counts)

    def clients_fault(self, body: bytes) -> tuple[str, str] | None:
        """The code and the message for an answer with status 500 whose cause is the request."""
        return None
