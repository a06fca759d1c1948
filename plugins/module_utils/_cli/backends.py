"""Whether a backend of the gateway answers under its names."""

from __future__ import annotations

import http.client
import json
import ssl
from urllib.parse import urlsplit

from .._contract.backends import Backend


def obstacle(backend: Backend) -> str | None:
    """Asks as router.js does before each request."""
    url, headers = urlsplit(backend.url), {"Authorization": f"Bearer {backend.key}"} if backend.key else {}
    connection = http.client.HTTPConnection(url.netloc, timeout=3)
    if url.scheme == "https":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        connection = http.client.HTTPSConnection(url.netloc, timeout=3, context=context)
    try:
        connection.request("GET", f"{url.path}/props", headers=headers)  # llama.cpp lists its models without a key
        with connection.getresponse() as reply:
            is_refused = reply.status == 401
        connection.close()
        connection.request("GET", f"{url.path}/v1/models", headers=headers)
        reply = connection.getresponse()
        if is_refused or reply.status == 401:
            return "refuses the gateway's key. Run site.yml on the gateway"
        if reply.status != 200:
            return f"answers with {reply.status}. Run `gpulab doctor` there"
        listed = json.loads(reply.read(2**20))["data"]
        names = {name for entry in listed for name in (entry["id"], *entry["id"].split(","), *entry.get("aliases", ()))}
    except (OSError, http.client.HTTPException):
        return "does not answer. Run `gpulab doctor` there, and see that `llm_allow_from` has the gateway"
    except (ValueError, LookupError, TypeError, AttributeError):
        names = set()
    finally:
        connection.close()
    return None if set(backend.names) <= names else "is now another model. Run site.yml on the gateway"
