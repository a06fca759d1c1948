"""Small packages, and signed apt repositories of them."""

import contextlib
import email.utils
import hashlib
import subprocess
import tempfile
from pathlib import Path


def package(folder, name, version, files, scripts=None, **fields):
    """A file's content is bytes, and a link's target is text. Returns the package's entry in the index."""
    control = {"Package": name, "Version": version, "Architecture": "amd64", "Maintainer": "Test", **fields}
    text = "".join(f"{key}: {value}\n" for key, value in {**control, "Description": "For tests"}.items())
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "root")
        programs = {f"DEBIAN/{name}": f"#!/bin/sh -e\n{line}\n".encode() for name, line in (scripts or {}).items()}
        for path, content in {"DEBIAN/control": text.encode(), **programs, **files}.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).symlink_to(content) if isinstance(content, str) else (root / path).write_bytes(content)
        for path in programs:
            (root / path).chmod(0o755)
        deb = folder / f"{name}_{version}_amd64.deb"
        subprocess.run(["dpkg-deb", "--root-owner-group", "-Zgzip", "-b", root, deb], check=True, capture_output=True)
    return f"{text}Filename: ./{deb.name}\nSize: {deb.stat().st_size}\nSHA256: {_sha256(deb)}\n"


def _sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@contextlib.contextmanager
def new_key():
    """Gives a function that runs gpg with it."""
    with tempfile.TemporaryDirectory() as home:

        def gpg(*words):
            subprocess.run(["gpg", "--homedir", home, "--batch", "--quiet", *words], check=True, capture_output=True)

        try:
            gpg("--passphrase=", "--quick-generate-key", "test@example.org", "rsa2048", "sign", "never")
            yield gpg
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


def release(folder, indexes, gpg, **fields):
    """`indexes` has the packages' entries, by the path of each index."""
    lines = [f"{name}: {value}" for name, value in {**fields, "Date": email.utils.formatdate(usegmt=True)}.items()]
    lines.append("SHA256:")
    for name, entries in indexes.items():
        (index := folder / name).parent.mkdir(parents=True, exist_ok=True)
        index.write_text("\n".join(entries))
        lines.append(f" {_sha256(index)} {index.stat().st_size} {name}")
    (folder / "Release").write_text("\n".join([*lines, ""]))
    gpg("--output", folder / "InRelease", "--clearsign", folder / "Release")
