"""Takes the engine's own counts of tokens from an answer as it passes, however that is cut into pieces."""

from __future__ import annotations

import contextlib
import json
import re
import time
from typing import Any, Mapping

from .._engines.api import Api
from .._relay.forwarding import Filter

# A model's text cannot pass for these, as its quotes are escaped.
_COUNTS = re.compile(rb'"(usage|timings)": ?(?=\{)')
_ERROR = re.compile(rb'(?m)^(?:data: ?\{"error"|event: ?error)')
# Earlier events of such a stream repeat the request's tools, and with them whatever a client calls `usage`.
_LAST_OF_A_RESPONSE = re.compile(rb'(?m)^(?:event: ?|data: ?\{"type": ?")response\.(?:completed|incomplete|failed)')
_TEXT = re.compile(
    rb'"(?:content|text|reasoning|reasoning_content|thinking|arguments|partial_json|delta)"'
    rb': ?"([^"\\]*(?:\\.[^"\\]*)*)"'
)
BYTES_OF_A_TOKEN = 4
_INDEX, _NO_CHOICES = re.compile(rb" ?(\d{1,9})"), re.compile(rb'"choices": ?\[\]')
_LONGEST_COUNTS, _MOST_HELD = 4096, 65536
_ODD_COUNTS = (ValueError, RecursionError, LookupError, TypeError, AttributeError, ArithmeticError)
_DECODER = json.JSONDecoder()


class Meter(Filter):
    def __init__(self, api: Api, path: str, *, is_stream: bool, hides_usage: bool) -> None:
        """With `hides_usage`, the event is taken out that we have asked for, and the client has not."""
        self._api, self._hides_usage, self._is_stream = api, hides_usage and is_stream, is_stream
        self.keeps_length = not (self._hides_usage or api.edits_counts)
        self._is_opening = is_stream and path.endswith("/messages")  # such a stream begins with no output counted
        self._is_too_early = is_stream and path.endswith("/responses")
        self._by_choice = path.endswith(api.routes_by_choice)
        # A tool call has an index too, as its first member.
        self._index = b',"index":' if path.endswith("/chat/completions") else b'"index":'
        self._held, self._choice = b"", 0
        self._prompts: dict[int, int] = {}
        self._completions: dict[int, int] = {}
        self._with_usage: set[int] = set()
        self._texts = self._text_bytes = 0
        self.has_failed = False
        self.first_text_at: float | None = None

    @property
    def tokens(self) -> tuple[int | None, int | None]:
        """Of the prompt and of the answer."""
        prompt, completion = (sum(one.values()) if one else None for one in (self._prompts, self._completions))
        return prompt, completion

    @property
    def relayed_tokens(self) -> int:
        """An estimate. Each piece of text in a stream is at least one."""
        return max(self._texts, self._text_bytes // BYTES_OF_A_TOKEN)

    def feed(self, piece: bytes) -> bytes:
        """It passes whole events, which delays none. Of anything longer, it keeps only the end."""
        text = self._held + piece
        end = len(text)
        if not text.endswith(b"\n\n"):
            end = max(at + len(blank) if (at := text.rfind(blank)) >= 0 else 0 for blank in (b"\n\n", b"\n\r\n"))
            if len(text) - end > _MOST_HELD:
                end = len(text) - 2 * _LONGEST_COUNTS
        return self._pass(text, end)

    def finish(self) -> bytes:
        return self._pass(self._held, len(self._held))

    def read_message(self, message: str) -> None:
        """Of a WebSocket. Each has counts of its own."""
        self._choice += 1
        self._pass(text := message.encode(), len(text))

    def _pass(self, text: bytes, end: int) -> bytes:
        """Gives the text up to `end`, or up to the end of the counts that begin before that."""
        if self._is_stream and b"error" in text and _ERROR.search(text, 0, end):
            self.has_failed = True
        if self._is_too_early and _LAST_OF_A_RESPONSE.search(text, 0, end):
            self._is_too_early = False
        kept, done, seen = [], 0, 0
        for match in _COUNTS.finditer(text) if b'"usage"' in text or b'"timings"' in text else ():
            if match.start() >= end:
                break
            if match.start() < done:
                continue
            self._note_choice(text, seen, seen := match.start())
            with contextlib.suppress(*_ODD_COUNTS):
                counts, size = _DECODER.raw_decode(text[match.end() : match.end() + _LONGEST_COUNTS].decode("latin-1"))
                self._note_usage(counts) if match[1] == b"usage" else self._note_timings(counts)
                start, stop, new = self._replacement(text, match, counts, match.end() + size)
                if new is not None:
                    kept += [text[done:start], new]
                    done = stop
        self._note_choice(text, seen, end)
        if self._is_stream or not self._completions:
            self._note_texts(text, end)
        end = max(end, done)
        self._held = text[end:]
        return b"".join([*kept, text[done:end]])

    def _note_texts(self, text: bytes, end: int) -> None:
        if sizes := list(filter(None, map(len, _TEXT.findall(text, 0, end)))):
            self._texts += len(sizes)
            self._text_bytes += sum(sizes)
            self.first_text_at = self.first_text_at or time.monotonic()

    def _replacement(
        self, text: bytes, match: re.Match[bytes], counts: dict[str, Any], stop: int
    ) -> tuple[int, int, bytes | None]:
        if self._hides_usage:
            before, after = text.rfind(b"\n\n", 0, match.start()), text.find(b"\n\n", stop)
            start = before + 2 if before >= 0 else 0
            if after >= 0 and _NO_CHOICES.search(text, start, after):
                return start, after + 2, b""
        edited = self._api.edited(counts)
        return match.end(), stop, None if edited == counts else json.dumps(edited, separators=(",", ":")).encode()

    def _note_choice(self, text: bytes, start: int, end: int) -> None:
        name = self._index
        if self._by_choice and (at := text.rfind(name, start, end + len(name) - 1)) >= 0:
            self._choice = int(match[1]) if (match := _INDEX.match(text, at + len(name))) else self._choice

    def _note_usage(self, usage: Mapping[str, Any]) -> None:
        prompt, output = usage.get("prompt_tokens"), usage.get("completion_tokens", usage.get("output_tokens"))
        if prompt is None and "input_tokens" in usage:
            cached = (usage.get(f"cache_{use}_input_tokens") or 0 for use in ("read", "creation"))
            prompt = usage["input_tokens"] + sum(cached)
        elif prompt is None and output is None:
            prompt = usage.get("total_tokens")
        if prompt is not None or output is not None:
            self._note(prompt, None if self._is_opening else output or 0)
            self._with_usage.add(self._choice)
            self._is_opening = False

    def _note_timings(self, timings: Mapping[str, Any]) -> None:
        if self._choice not in self._with_usage and (tokens := self._api.tokens_in_timings(timings)):
            self._note(*tokens)

    def _note(self, prompt: object, completion: object) -> None:
        if self._is_too_early:
            return
        for counts, count in ((self._prompts, prompt), (self._completions, completion)):
            if isinstance(count, int) and 0 <= count < 2**53:
                counts[self._choice] = int(count)
