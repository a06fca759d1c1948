"""The gateway's files."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from importlib.resources import files

from ...module_utils._addresses import with_port
from ...module_utils._escaping import nginx_word, printable
from ...module_utils._paths import GATEWAY_RUN, RECORD_PREFIX
from .._changes.jobs import gateway_account
from .._commands.units import PROXY_SANDBOX, unit_text
from .._hosts.held import digest
from .._problems import BadInput
from .._wishes.settings import Settings
from .backends import Backend

_LARGEST_REQUEST = "64m"
_LONGEST_SILENCE = "1h"  # an answer that is not streamed comes all at once
_MODEL_HEADER = "X-Gpulab-Model"  # the number of the name that a request asks for
_UNAVAILABLE = "No host that has this model answers."
_PROXYING = (
    "proxy_http_version 1.1", "proxy_buffering off", "proxy_connect_timeout 3s", "proxy_socket_keepalive on",
    f"proxy_read_timeout {_LONGEST_SILENCE}", f"client_max_body_size {_LARGEST_REQUEST}",
)  # fmt: skip


def _label(backend: Backend) -> str:
    return f"b{digest(backend.host, backend.model)}"


def _block(head: str, *lines: str | list[str]) -> list[str]:
    body = [text for line in lines for text in (line if isinstance(line, list) else [f"{line};"])]
    return [f"{head} {{", *(f"    {text}" for text in body), "}"]


def _names(backends: Sequence[Backend]) -> list[str]:
    return sorted({name for backend in backends for name in backend.names})


def _upstreams(backends: Sequence[Backend]) -> Iterator[list[str]]:
    """Each backend is a server of our own on a socket, since an upstream cannot give its members different keys."""
    for number, name in enumerate(_names(backends)):
        servers = [f"server unix:{GATEWAY_RUN}/{_label(b)} fail_timeout=5s" for b in backends if name in b.names]
        yield _block(f"upstream model{number}", f"zone model{number} 64k", "least_conn", *servers)
    for backend in backends:
        yield [printable(f"# {backend.model} on {backend.host}"), *_backend(backend)]


def _error(name: str, status: int, message: str, *more: str) -> list[str]:
    body = json.dumps({"error": {"message": message, "type": "server_error", "code": name}})
    return _block(f"location @{name}", *more, f"return {status} {nginx_word(body)}")


def _backend(backend: Backend) -> list[str]:
    """It answers 503 only where the engine has not taken the request, so that the next replica may have it."""
    headers = ["proxy_set_header Authorization $backend_key", f'proxy_set_header {_MODEL_HEADER} ""']
    forward = _block(
        "location /",
        "auth_request /check",  # the port may be another model's by now, and llama.cpp answers to any name
        "proxy_intercept_errors on",
        "error_page 401 = @backend_key_refused",
        "error_page 403 = @model_unavailable",
        "error_page 502 504 = @request_failed",
        "proxy_request_buffering off",
        *headers,
        f"proxy_pass {nginx_word(backend.url + '/')}",
    )
    listing = _block(
        "location = /listing",
        "internal",
        "subrequest_output_buffer_size 1m",
        "proxy_pass_request_body off",
        "proxy_pass_request_headers off",
        'proxy_set_header Content-Length ""',
        *headers,
        f"proxy_pass {nginx_word(backend.url + '/v1/models')}",
    )
    return _block(
        "server",
        f"listen unix:{GATEWAY_RUN}/{_label(backend)}",
        f"server_name {_label(backend)}",
        forward,
        _block("location = /check", "internal", "js_content router.check"),
        listing,
        _error("model_unavailable", 503, _UNAVAILABLE),
        _error(
            "backend_key_refused", 503, "The model refuses the gateway's own key. Your key is right. Tell the admin."
        ),
        # OpenAI's and Anthropic's clients heed this header, and would otherwise bring the request to each replica.
        _error(
            "request_failed", 502, "The model stopped during this request.", "add_header X-Should-Retry false always"
        ),
    )


def _front(backends: Sequence[Backend], settings: Settings) -> list[str]:
    certificate, key, address = settings.gateway_tls_certificate, settings.gateway_tls_key, settings.gateway_listen
    if bool(certificate) != bool(key):
        raise BadInput("TLS needs both `llm_gateway_tls_certificate` and `llm_gateway_tls_key`. Set the other.")
    tls = (
        [f"ssl_certificate {nginx_word(certificate)}", f"ssl_certificate_key {nginx_word(key)}"]
        if certificate and key
        else []
    )
    allowed = ["127.0.0.0/8", "::1", *(settings.allow_from or ())]
    admit = _block("if ($admitted = '')", "return 401")  # before any of the body is read
    return _block(
        "server",
        f"listen {with_port(address, settings.gateway_port)}{' ssl' * bool(tls)}{' ipv6only=off' * (address == '::')}",
        *[*tls, "ssl_protocols TLSv1.2 TLSv1.3"] * bool(tls),
        *[*(f"allow {network}" for network in allowed), "deny all"] * (settings.allow_from is not None),
        f"client_body_buffer_size {_LARGEST_REQUEST}",  # the script reads the body from memory only
        "proxy_next_upstream http_503 non_idempotent",
        "error_page 401 = @unauthorized",
        "error_page 502 504 = @model_unavailable",
        _block("location = /health", "return 200"),
        _block("location ~ ^/v1/models(/|$)", admit, "js_content router.models"),
        _block("location /v1/", admit, "js_content router.route"),
        _block("location /", admit, "return 404"),
        _block("location @unauthorized", "js_content router.unauthorized"),
        _error("model_unavailable", 503, _UNAVAILABLE),
        *(
            _block(f"location @model{n}", f"proxy_set_header {_MODEL_HEADER} {n}", f"proxy_pass http://model{n}")
            for n in range(len(_names(backends)))
        ),
    )


def nginx_conf(backends: Sequence[Backend], settings: Settings) -> str:
    http = _block(
        "http",
        "access_log off",
        "server_tokens off",
        "default_type application/json",
        *(f"{kind}_temp_path {GATEWAY_RUN}/{kind}" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")),
        *_PROXYING,
        "js_import router.js",
        "js_set $admitted router.admitted",
        "js_set $backend_key router.backendKey",
        *_upstreams(backends),
        _front(backends, settings),
    )
    start = ["load_module /usr/lib/nginx/modules/ngx_http_js_module.so", f"user {gateway_account(settings)}"]
    start += [
        f"pid {GATEWAY_RUN}/nginx.pid",
        "error_log stderr warn",
        "worker_processes 2",
        "worker_rlimit_nofile 16384",
    ]
    return "\n".join([*(f"{line};" for line in start), *_block("events", "worker_connections 8192"), *http, ""])


def public_files(backends: Sequence[Backend], settings: Settings) -> dict[str, str]:
    return {
        "nginx.conf": nginx_conf(backends, settings),
        "router.js": files(__package__).joinpath("router.js").read_text(encoding="utf-8"),
    }


def secret_files(backends: Sequence[Backend], key: str) -> dict[str, str]:
    table = {
        "key_sha256": hashlib.sha256(key.encode()).hexdigest(),
        "names": _names(backends),
        "backend_keys": {_label(backend): f"Bearer {backend.key}" for backend in backends if backend.key},
    }
    return {
        "table.js": f"export default {json.dumps(table)};\n",
        "backends.json": json.dumps({"format": 1, "backends": list(map(asdict, backends))}, indent=1) + "\n",
    }


def gateway_unit(folder: str, url: str, settings: Settings) -> str:
    """Root reads the keys and binds the port. Requests are handled by the account."""
    nginx = f"/usr/sbin/nginx -e stderr -p {folder}/ -c {folder}/nginx.conf"
    service = [
        "Type=forking",
        f"PIDFile={GATEWAY_RUN}/nginx.pid",
        f"Group={gateway_account(settings)}",
        f"RuntimeDirectory={GATEWAY_RUN.removeprefix('/run/')}",
        "RuntimeDirectoryMode=0750",  # its sockets lead to the models with no key
        f"ExecStart={nginx}",
        f"ExecReload={nginx} -s reload",
        "KillSignal=SIGQUIT",
        "KillMode=mixed",
        "TimeoutStopSec=10",
        "Restart=always",
        "RestartSec=2",
        "LimitNOFILE=16384",
        "PrivateDevices=yes",
        *PROXY_SANDBOX,
        "CapabilityBoundingSet=CAP_CHOWN CAP_DAC_READ_SEARCH CAP_KILL CAP_NET_BIND_SERVICE CAP_SETGID CAP_SETUID",
    ]
    unit = ["Description=One OpenAI endpoint for the lab", "Wants=network-online.target", "After=network-online.target"]
    text = unit_text(Unit=[*unit, "StartLimitIntervalSec=0"], Service=service, Install=["WantedBy=multi-user.target"])
    return f"{text}\n{RECORD_PREFIX}{json.dumps({'url': url})}\n"
