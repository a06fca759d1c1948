"""The nginx before an on-demand model. It takes over systemd's socket, and lives only as long as the launcher."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import select
import signal
import socket
import subprocess
import time
from pathlib import Path
from typing import IO

from .._contract.paths import with_port
from .._system.escaping import nginx_word
from .._system.tcp import LISTEN, tcp_sockets
from .neighbours import GATE
from .proxy_config import CONFIG, HEADER_SECONDS, TLS
from .replies import Reply
from .status import StartFailed


class Proxy:
    def __init__(self, options: argparse.Namespace, listener: socket.socket, folder: Path) -> None:
        files = {"certificate": options.certificate, "key": options.certificate_key or options.certificate}
        config = CONFIG % {
            "listen": with_port(*listener.getsockname()[:2]) + (" ssl" if options.tls else ""),
            "tls": TLS % {name: nginx_word(path) for name, path in files.items()} if options.tls else "",
            "user": "" if os.geteuid() else "user root root;",  # root's workers would else be shut out of the gate
            "gate": GATE,
            "header_seconds": HEADER_SECONDS,
            "engine": f"http{'s' if options.tls else ''}://{with_port(options.address, options.port)}",
        }
        (folder / "nginx.conf").write_text(config, encoding="utf-8")
        self._argv = [options.nginx, "-e", "stderr", "-p", f"{folder}/", "-c", "nginx.conf"]
        self._listener, self._folder, self.closed_at = listener, folder, math.inf
        # nginx takes sockets from this variable for the sake of its own upgrades.
        self._environment = {"NGINX": f"{listener.fileno()};"}
        try:
            self._process = subprocess.Popen(
                self._argv,
                cwd=folder,
                env=self._environment,
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
        except OSError as error:
            raise StartFailed(f"Cannot run {options.nginx}: {error.strerror}. Run site.yml again.") from None

    @property
    def ended_requests(self) -> IO[bytes]:
        assert self._process.stdout
        return self._process.stdout

    @property
    def is_closing(self) -> bool:
        return self.closed_at < math.inf

    def close_if_unused(self) -> None:
        """Not under a connection, which would put off its end, and with that the next client."""
        if not self.is_closing:
            port = self._listener.getsockname()[1]
            if not any(entry.port == port and entry.state != LISTEN and entry.inode for entry in tcp_sockets()):
                self.close()

    def close(self) -> None:
        """It finishes the requests that it has, and then ends. New ones wait in the socket for the next launcher."""
        if not self.is_closing:
            self.closed_at = time.monotonic()
            self._process.send_signal(signal.SIGQUIT)
            self._listener.close()

    def has_ended(self) -> bool:
        if self._process.poll() is None:
            return False
        if not self.is_closing:
            raise StartFailed(f"Its proxy has ended: {self._complaint()}")
        return True

    def _complaint(self) -> str:
        trial = subprocess.run(
            [*self._argv, "-t"],
            cwd=self._folder,
            env=self._environment,
            pass_fds=[self._listener.fileno()],
            capture_output=True,
            text=True,
            errors="replace",
        )
        complaints = [line.partition(": ")[2] for line in trial.stderr.splitlines() if "[emerg] " in line]
        return f"{complaints[0] if complaints else f'status {self._process.returncode}'}."

    def end(self) -> None:
        if self._process.poll() is None:
            self.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)  # for the last refusals to go out
        self._process.terminate()


def turn_away(listener: socket.socket, reply: Reply, seconds: float) -> None:
    """For when there is no proxy. Clients that are left in the socket would start the unit again and again."""
    head = f"HTTP/1.0 {reply.status} Unavailable\r\nContent-Type: {reply.content_type}\r\n"
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0 and select.select([listener], [], [], left)[0]:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.settimeout(0.2)
            connection.sendall(f"{head}Content-Length: {len(reply.body)}\r\n\r\n{reply.body}".encode())
            while connection.recv(2**16) and time.monotonic() < deadline:  # unread bytes would reset the connection
                pass
