"""Whether the gateway's users can get past it to the models. No message shows a key."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from .._config.users import UserSpec, hash_of
from .._types.problems import Problem, error, some, warning


def check_user_keys(users: Sequence[UserSpec], model_keys: Mapping[str, str | None]) -> Iterator[Problem]:
    """`users` are those of `llm_gateway_users`, so not `default`. `model_keys` go by labels such as `chat on gpu1`."""
    models = defaultdict(list)
    for model, key in model_keys.items():
        if key:
            models[hash_of(key)].append(model)
    for user in users:
        if user.key_sha256 in models:
            yield error(
                None,
                "input",
                f"The user {user.name} has the key of {some(models[user.key_sha256])}. With it, they can reach "
                "the model directly, past all limits and after their removal. Give them a key of their own.",
            )


def check_bypass(users: Sequence[UserSpec], keyless: Collection[str], gateway: str) -> Iterator[Problem]:
    """`keyless` names the models that serve on the gateway's own host without a key."""
    if keyless and any(user.is_limited for user in users):
        yield warning(
            None,
            "exposure",
            f"Users of the gateway have limits, but local accounts on {gateway} can bypass them, as no key is needed "
            f"there for {some(keyless)}. Set `llm_api_key`.",
        )
