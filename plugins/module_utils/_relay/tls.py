"""TLS between a gateway and an agent. Each trusts the very certificates that a run has handed it, and no authority."""

from __future__ import annotations

import ssl
from pathlib import Path
from typing import Iterable

from .._contract.services import CERTIFICATE_FILE, KEY_FILE

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME: the clocks of an offline lab may be far apart


def pinned(folder: Path, trusted: Iterable[str], *, is_server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname, context.verify_mode = False, ssl.CERT_REQUIRED
    context.verify_flags |= _NO_CHECK_TIME
    context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    for certificate in trusted:
        context.load_verify_locations(cadata=certificate)
    return context
