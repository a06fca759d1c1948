"""The variable that was meant by one that nothing reads."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection

from .._types.problems import did_you_mean
from .keys import KEYS_OF_A_MODEL, KEYS_OF_THE_LAB

# What other programs call the words of our names.
_SYNONYMS = {
    "cert": "certificate", "crt": "certificate", "ssl": "tls", "https": "tls", "bind": "listen", "card": "gpu",
    "huggingface": "hf", "hub": "hf", "folder": "dir", "directory": "dir", "path": "dir", "variant": "engine",
    "allowed": "allow", "allowlist": "allow", "whitelist": "allow", "reserve": "reserved", "version": "branch",
    "retention": "usage", "apikey": "key", "password": "key", "secret": "key", "people": "user",
}  # fmt: skip
_FILLERS = {"file", "dir", "private", "ip", "network", "list", "admin", "master"}
# Where the words alone would lead to another variable, or to none.
_MEANT = {
    **dict.fromkeys(("llm_gateway_keys", "llm_gateway_api_keys", "llm_users"), "llm_gateway_users"),
    **dict.fromkeys(("llm_gateway_address", "llm_gateway_host", "llm_gateway_ip"), "llm_gateway_listen"),
    **dict.fromkeys(
        ("llm_gateway_cert_key", "llm_gateway_tls_cert_key", "llm_gateway_key_file"), "llm_gateway_tls_key"
    ),
    **dict.fromkeys(("llm_gateway_certificate_key", "llm_gateway_private_key"), "llm_gateway_tls_key"),
    "llm_gateway_token": "llm_gateway_api_key",
    "llm_keys": "llm_api_keys",
}


def variable_hint(typed: str, variables: Collection[str]) -> str:
    name = typed.lower().replace("-", "_")
    rest = name.removeprefix("llm_")
    meant = _MEANT.get(name) or next((one for one in variables if one in (name, f"{name}s")), None)
    if not meant and rest in KEYS_OF_A_MODEL | KEYS_OF_THE_LAB:
        return f" `{rest}` is a key of a model. Put it in the model's entry."
    meant = meant or _one_slip_from(name, variables) or _with_the_words(_words(rest), variables)
    if meant:
        return f" Did you mean `{meant}`?"
    # All of the gateway's names are alike by their beginning, so only the rest is compared.
    prefix = "llm_gateway_" if rest.startswith("gateway_") else ""
    endings = [one.removeprefix(prefix) for one in variables if one.startswith(prefix)]
    return did_you_mean(name.removeprefix(prefix), endings, 0.75 if prefix else 0.85).replace(" `", f" `{prefix}")


def _one_slip_from(name: str, variables: Collection[str]) -> str | None:
    return next(iter(difflib.get_close_matches(name, variables, n=1, cutoff=0.95)), None)


def _words(name: str) -> set[str]:
    words = re.findall(r"[a-z0-9]+", name)
    return {(_SYNONYMS.get(word) or _SYNONYMS.get(word.removesuffix("s"), word)).removesuffix("s") for word in words}


def _with_the_words(words: set[str], variables: Collection[str]) -> str | None:
    """The shortest that has them all, or else all but those which say little. Of equals, the first that is declared."""
    known = {variable: _words(variable.removeprefix("llm_")) for variable in variables}
    for wanted in (words, words - _FILLERS, words - _FILLERS - {"gateway"}):
        if wanted - _FILLERS - {"gateway"} and (found := [one for one in known if wanted <= known[one]]):
            return min(found, key=lambda one: len(known[one]))
    return None
