"""Ready means a sane answer: an engine can report itself healthy and return nothing."""

from __future__ import annotations

import argparse
import contextlib
import http.client
import re
import secrets
import socket
import ssl
import time

from .._contract.events import KEY_IGNORED
from .questions import BadAnswer, Question, judge, questions
from .status import StartFailed

_REFUSALS = (401, 403)


class Probe:
    def __init__(self, options: argparse.Namespace, key: str | None) -> None:
        self._options = options
        self.tokens_per_second: float | None = None  # in the first answer, its prompt included
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}

    def connection(self, timeout: float) -> http.client.HTTPConnection:
        # Not urllib, which would send this through a proxy from the environment.
        address, port = self._options.address, self._options.port
        if self._options.tls:  # our own child on our own host, whose certificate is for another name
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            return http.client.HTTPSConnection(address, port, timeout=timeout, context=context)
        return http.client.HTTPConnection(address, port, timeout=timeout)

    def request_on(
        self, connection: http.client.HTTPConnection, path: str, question: Question | None = None
    ) -> tuple[int, bytes]:
        response = self.response_on(connection, path, question)
        return response.status, response.read(2**24)

    def response_on(
        self, connection: http.client.HTTPConnection, path: str, question: Question | None
    ) -> http.client.HTTPResponse:
        path = self._options.path_prefix + path
        if question:
            connection.request("POST", path, question.body, {**self._headers, "Content-Type": question.content_type})
        else:
            connection.request("GET", path, headers=self._headers)
        return connection.getresponse()

    def _request(self, path: str, question: Question | None, timeout: float) -> tuple[int, bytes]:
        with contextlib.closing(self.connection(timeout)) as connection:
            return self.request_on(connection, path, question)

    def port_is_open(self) -> bool:
        try:
            socket.create_connection((self._options.address, self._options.port), timeout=1).close()
        except OSError:
            return False
        return True

    def healthy(self) -> bool:
        try:
            return self._request("/health", None, timeout=2)[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def get(self, path: str, timeout: float) -> str | None:
        """None for no reply, and empty for a refusal."""
        try:
            status, reply = self._request(path, None, timeout)
        except (OSError, http.client.HTTPException):
            return None
        return reply.decode(errors="replace") if status == 200 else ""

    def _least_work(self) -> Question:
        return questions(self._options.probe, self._options.model, "Hello", 1)[0]

    def answers(self, timeout: float) -> bool:
        question = self._least_work()
        try:
            return self._request(question.path, question, timeout)[0] < 500
        except (OSError, http.client.HTTPException):
            return False

    def reply_to(self, question: Question, timeout: float) -> bytes:
        path = question.path
        try:
            status, reply = self._request(path, question, timeout)
        except (OSError, http.client.HTTPException) as error:
            raise _no_answer(path, error) from None
        if status != 200:
            raise StartFailed(f"The engine answered {path} with {status}: {reply[:300].decode(errors='replace')}")
        return reply

    def check_key(self, timeout: float) -> None:
        """Raises unless the route that does the work refuses both a missing key and a wrong one."""
        question = self._least_work()
        strangers = {"no key": {}, "a wrong key": {"Authorization": f"Bearer {secrets.token_hex(16)}"}}
        for sent, headers in strangers.items():
            status = self._status_for(question, headers, timeout)
            if status >= 300 and status not in _REFUSALS:
                self.reply_to(question, timeout)  # if it fails with the key too, that is the better error
                status = self._status_for(question, headers, timeout)
            if status < 300:
                raise BadAnswer(
                    f"{KEY_IGNORED}: it answered {question.path} with {sent}. So it was stopped, and stays stopped. "
                    f"Use a `variant` that takes the key from {self._options.key_variable} or has a `key_flag`, "
                    "take out any `args` or `env` that turn the check off, and run site.yml."
                )
            if status not in _REFUSALS:
                raise BadAnswer(
                    f"Its engine answered {question.path} with {status}, and not with 401, when it was sent {sent}. "
                    f"Use a `variant` that takes the key from {self._options.key_variable}."
                )

    def _status_for(self, question: Question, headers: dict[str, str], timeout: float) -> int:
        path, headers = self._options.path_prefix + question.path, {**headers, "Content-Type": question.content_type}
        try:
            with contextlib.closing(self.connection(timeout)) as connection:
                connection.connect()
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):  # it may refuse before it has the body
                    connection.request("POST", path, question.body, headers)
                with connection.getresponse() as response:
                    return response.status
        except (OSError, http.client.HTTPException) as error:
            raise _no_answer(question.path, error) from None

    def ask(self, timeout: float) -> None:
        options, began = self._options, time.monotonic()
        asked = questions(options.probe, options.model, options.prompt, options.max_tokens)
        replies = [self.reply_to(question, timeout) for question in asked]
        judge(options.probe, replies, options.expect)
        if tokens := re.search(rb'"completion_tokens": ?([1-9]\d*)', replies[0]):
            self.tokens_per_second = round(int(tokens[1]) / (time.monotonic() - began), 1)


def _no_answer(path: str, error: Exception) -> StartFailed:
    return StartFailed(f"The engine reported itself healthy, then did not answer {path}: {error}")
