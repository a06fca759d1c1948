"""The key pairs of the gateway and the agent, and the gateway's certificate for its clients. All of it takes root."""

from __future__ import annotations

import os
import secrets
import ssl
import subprocess
import tempfile
from pathlib import Path

from .._contract.services import CERTIFICATE_FILE, CLIENTS_TLS_FILE, KEY_FILE, SETTINGS_FILE, UNLOADED_FILE
from .._system.files import read_json, read_text, write_whole
from .control import ServiceError


def has_key_pair(folder: Path) -> bool:
    return _complaint(folder / CERTIFICATE_FILE, folder / KEY_FILE) is None


def make_key_pair(folder: Path, openssl: str) -> None:
    """The key never leaves its host. The other side ignores the dates."""
    folder.mkdir(mode=0o711, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        argv = [openssl, "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
        argv += ["-config", os.devnull, "-days", "36500", "-subj", f"/CN=gpulab-{secrets.token_hex(8)}"]
        argv += ["-keyout", KEY_FILE, "-out", CERTIFICATE_FILE]
        if (done := subprocess.run(argv, cwd=scratch, capture_output=True, text=True)).returncode:
            raise ServiceError(f"openssl makes no key pair: {done.stderr.strip()}")
        (folder / UNLOADED_FILE).touch()
        for name, mode in ((KEY_FILE, 0o600), (CERTIFICATE_FILE, 0o644)):
            write_whole(folder / name, read_text(Path(scratch, name)), mode)


def copy_for_clients(folder: Path) -> None:
    """For the gateway's account, which cannot read the admin's files. A broken pair leaves the last good one."""
    named, copy = read_json(folder / SETTINGS_FILE).get("tls"), folder / CLIENTS_TLS_FILE
    if not named:
        return
    certificate, key = map(Path, named)
    if complaint := _complaint(certificate, key):
        raise ServiceError(f"it cannot load certificate {certificate} with the key {key}: {complaint}")
    if (text := f"{read_text(certificate)}\n{read_text(key)}") != read_text(copy):
        write_whole(copy, text, 0o640, group=(folder / KEY_FILE).stat().st_gid)


def _complaint(certificate: Path, key: Path) -> str | None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=lambda: "")
    except ssl.SSLError:
        return "they are no pair in PEM, or the key has a password"
    except OSError as error:
        return error.strerror
    return None
