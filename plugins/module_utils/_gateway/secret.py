"""What the gateway derives from its secret, so that it need remember nothing: salts, and the ids of responses."""

from __future__ import annotations

import hmac
import re
import secrets

from .users import User

_ID = re.compile(r"resp_([0-9a-f]{16})([0-9a-f]{12})([0-9a-f]{20})")


class Secret:
    def __init__(self, key: bytes) -> None:
        self._key = hmac.digest(key, b"gpulab gateway", "sha256")
        self._salts: dict[tuple[str, str], str] = {}

    def _sign(self, *parts: str) -> str:
        return hmac.digest(self._key, "\0".join(parts).encode(), "sha256").hex()

    def salt(self, user: User) -> str:
        owner = ("group", user.group) if user.shares_cache and user.group else ("salt", user.key_sha256)
        if owner not in self._salts:
            self._salts[owner] = self._sign(*owner)
        return self._salts[owner]

    def response_id(self, user: User, replica_tag: str) -> str:
        """It names its replica, and only its owner's name fits its signature."""
        nonce = secrets.token_hex(8)
        return f"resp_{nonce}{replica_tag}{self._sign('response', user.name, nonce, replica_tag)[:20]}"

    def replica_tag(self, user: User, response_id: object) -> str | None:
        """None unless that response is this user's."""
        if not (isinstance(response_id, str) and (match := _ID.fullmatch(response_id))):
            return None
        signature = self._sign("response", user.name, match[1], match[2])[:20]
        return match[2] if hmac.compare_digest(signature, match[3]) else None
