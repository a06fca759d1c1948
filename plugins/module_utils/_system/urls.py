"""Addresses as text."""

from __future__ import annotations

import re
import urllib.parse


def mirrored(url: str, github: str | None) -> str:
    return re.sub(r"^https://github\.com(?=/)", lambda _: github, url) if github else url


def without_login(text: str) -> str:
    return re.sub(r'(https?://)[^/"\s]*@', r"\1", text)


def file_name(url: str) -> str:
    return urllib.parse.unquote(urllib.parse.urlsplit(url).path).rpartition("/")[2]
