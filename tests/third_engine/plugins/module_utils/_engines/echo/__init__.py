from __future__ import annotations

from ..protocol import Client, EngineOnHost


class EchoOnHost(EngineOnHost):
    name, key_variable = "echo", "ECHO_KEY"

    def cache_tokens(self, client: Client) -> int | None:
        return int(client.get("/cache", 5) or 0)

    def complaint_about(self, argv: list[str]) -> str | None:
        return "it cannot shout" if "--shout" in argv else None
