"""C's escapes, as systemd and bash's `$'...'` read them."""

from __future__ import annotations

import re

_LETTERS = dict(zip("abefnrstv\\'\"", "\a\b\x1b\f\n\r \t\v\\'\"", strict=True))


def unescape(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        code = found[1]
        if len(code) == 1:
            return _LETTERS.get(code, found[0])
        return chr(int(code[1:], 16) if code[0] in "xu" else int(code, 8))

    return re.sub(r"\\(x[0-9a-fA-F]{2}|u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|[0-7]{3}|.)", character, text)
