"""A hub model's description, from metadata and its files' first bytes. This is the plan's only use of a network."""

from __future__ import annotations

import errno
import importlib
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ...module_utils._contract.survey import ModelFacts
from ...module_utils._models.describe import describe, quantizations
from ...module_utils._models.safetensors import FIRST_READ
from ...module_utils._models.source import ModelError, ModelFiles
from .._install.packages import require
from .._types.parsers import is_safe_name
from .._types.spec import HubId

_TIMEOUT = 30
# A busy hub is asked again. Without a network, each model of a plan would wait through all the tries.
_PATIENCE = {"timeout": _TIMEOUT, "retry_on_exceptions": ()}


class Hub:
    def __init__(self, endpoint: str | None, token: str | None) -> None:
        self._endpoint = endpoint
        self._token = token or False  # never the controller's own, which the host would not have
        self._listings: dict[tuple[str, str], tuple[str, dict[str, int]]] = {}

    def describe(self, model: HubId, revision: str) -> tuple[str, ModelFacts]:
        """The commit, and what its files hold."""
        with self._opened(model, revision) as (commit, source):
            shards = [name for name in source.sizes if name.endswith(".safetensors") and "/" not in name]
            with futures.ThreadPoolExecutor(8) as pool:  # fills the cache: a large model has a hundred shards
                list(pool.map(lambda name: source.read(name, 0, FIRST_READ), [] if model.quantization else shards))
            return commit, describe(source, quantization=model.quantization)

    def quantizations(self, repo: str, revision: str) -> dict[str, int]:
        with self._opened(HubId(repo, None), revision) as (_, source):
            return quantizations(source)

    @contextmanager
    def _opened(self, model: HubId, revision: str) -> Iterator[tuple[str, ModelFiles]]:
        library, key = require("huggingface_hub", "huggingface-hub"), (model.repo, revision)
        try:
            if key not in self._listings:
                commit, sizes = self._listing(library, model.repo, revision)
                if not is_safe_name(commit) or "/" in commit:
                    raise ModelError(f"The hub gave no commit for {model}. Check `llm_mirrors`.")
                self._listings[key] = commit, sizes
            commit, sizes = self._listings[key]
            yield commit, ModelFiles(model.repo, sizes, cache(self._reader(library, model.repo, commit)))
        except ModelError:
            raise
        except Exception as failure:  # the library's own errors, and those of whichever HTTP client it uses
            raise ModelError(self._explain(model, revision, failure)) from None

    def _listing(self, library: Any, repo: str, revision: str) -> tuple[str, dict[str, int]]:
        api = library.HfApi(endpoint=self._endpoint, token=self._token)

        def sizes_at(commit: str) -> dict[str, int]:
            entries = api.list_repo_tree(repo, revision=commit, recursive=True)
            return {entry.path: entry.size for entry in entries if hasattr(entry, "size") and is_safe_name(entry.path)}

        # Not `model_info`, which never tries again.
        url = f"{api.endpoint}/api/models/{repo}/revision/{quote(revision, safe='')}"
        reply = library.utils.http_backoff("GET", url, headers=self._headers(library), **_PATIENCE)
        library.utils.hf_raise_for_status(reply)
        commit = reply.json().get("sha") or ""
        try:
            return commit, sizes_at(commit)
        except library.errors.HfHubHTTPError as failure:
            if failure.response.status_code != 404 or not (sizes := sizes_at(revision)):
                raise
        # A caching mirror may describe one commit, and hold the files of another.
        url = library.hf_hub_url(repo, min(sizes, key=sizes.__getitem__), revision=revision, endpoint=self._endpoint)
        found = library.get_hf_file_metadata(url, token=self._token, timeout=_TIMEOUT, retry_on_errors=True)
        return found.commit_hash, sizes_at(found.commit_hash)

    def _headers(self, library: Any) -> dict[str, str]:
        return dict(library.utils.build_hf_headers(token=self._token))

    def download(self, repo: str, commit: str, name: str, folder: Path) -> None:
        """For a bundle."""
        library = require("huggingface_hub", "huggingface-hub")
        importlib.import_module("huggingface_hub.utils").disable_progress_bars()
        (folder / name).unlink(missing_ok=True)
        try:
            options = {"revision": commit, "endpoint": self._endpoint, "token": self._token}
            library.hf_hub_download(repo, name, local_dir=folder, **options)
        except Exception as failure:
            full = getattr(failure, "errno", None) == errno.ENOSPC
            raise OSError(str(failure) if full else self._explain(HubId(repo, None), commit, failure)) from None

    def _reader(self, library: Any, repo: str, commit: str) -> Callable[[str, int, int], bytes]:
        def read(name: str, offset: int, length: int) -> bytes:
            if not length:
                return b""
            url = library.hf_hub_url(repo, name, revision=commit, endpoint=self._endpoint)
            headers = self._headers(library)
            headers |= {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
            with library.utils.http_stream_backoff("GET", url, headers=headers, **_PATIENCE) as response:
                if response.status_code == 416:  # past the end
                    return b""
                library.utils.hf_raise_for_status(response)
                skip = 0 if response.status_code == 206 else offset  # a mirror may ignore the range
                data = bytearray()
                for chunk in response.iter_bytes():
                    data += chunk
                    if len(data) >= skip + length:
                        break
            return bytes(data[skip : skip + length])

        return read

    def _explain(self, model: HubId, revision: str, failure: Exception) -> str:
        kind = type(failure).__name__
        status = getattr(getattr(failure, "response", None), "status_code", None)
        access = "Check that `llm_hf_token` has access to it" if self._token else "Set `llm_hf_token`"
        if kind == "RevisionNotFoundError":
            return f"{model.repo} has no revision `{revision}`. Correct `revision`."
        if kind == "GatedRepoError":
            return f"{model.repo} is gated. Accept its terms on its hub page. {access}."
        if status == 429:
            raises = "" if self._token else ", or set `llm_hf_token`, which raises the limit"
            return f"The hub has had too many requests from here to answer for {model.repo}. Try later{raises}."
        if status in (401, 403, 404):
            return (
                f"The hub answers {status} for {model.repo}: it does not exist, or is private or gated. "
                f"Correct `model` (a path on the host starts with /). {access} if it is not public."
            )
        # Not the error's own text, which may hold a mirror's password.
        return (
            f"The controller cannot read {model.repo} from the hub ({status or kind}). "
            "Check its network, set `hub` in `llm_mirrors`, or name a path on the host."
        )
