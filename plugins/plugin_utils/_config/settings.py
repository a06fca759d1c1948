"""The `llm_` variables of one host. Each is declared here and nowhere else; `make reference` writes the rest."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Literal

from .._engines import BUILT_IN
from .._types import parsers
from .._types.catalogue import CardKind
from .._types.places import Places
from .._types.problems import BadInput, Problem, did_you_mean, error, warning
from .._types.secrecy import HIDDEN, shown
from .._types.spec import ModelSpec, Selector
from .._types.variant import Variant
from .assumptions import parse_cards, parse_driver
from .declaration import Declared, variable
from .gpus import parse_selectors
from .hints import variable_hint
from .lab_models import LabModels, parse_lab_models
from .lending import Lending, parse_lending
from .models import parse_specs
from .users import Groups, UserSpec, parse_groups, parse_users, with_groups
from .values import (
    PowerLimit,
    or_false,
    parse_account,
    parse_branch,
    parse_folder,
    parse_folder_or_switch,
    parse_mirrors,
    parse_networks,
    parse_port_or_off,
    parse_power_limits,
    parse_prefix,
    parse_secret,
    parse_secrets,
    parse_source,
    parse_text_or_nothing,
    parse_tuning_time,
    parse_webhook,
    parse_words,
)
from .variants import parse_variants


@dataclass(frozen=True)
class Settings:
    """Each field is the variable of that name with `llm_` in front."""

    models: tuple[ModelSpec, ...] = variable(
        (),
        "models",
        None,
        "The host's own models. A host with neither list is left alone. `[]` removes our units. Weights stay.",
        kind="list",
    )
    lab_models: LabModels | None = variable(
        None,
        "models",
        None,
        "Models that are placed over all hosts that see this variable. An entry is like one of `llm_models`, with two "
        "further keys. Its `gpus` cannot name single cards.",
        kind="list",
    )
    api_key: str | None = variable(
        None,
        "host",
        or_false(parse_secret),
        "The key of all models, in ASCII without spaces, quotes, commas or backslashes. `false` means none.",
        secret=True,
        if_blank="Give it a key, or write `false` for models without one.",
    )
    api_keys: Mapping[str, str] = variable(
        {},
        "host",
        parse_secrets,
        "Keys by model name. They win over `llm_api_key`.",
        kind="dict",
        secret=True,
        if_blank="Give it keys, or write `{}` for none.",
    )
    hf_token: str | None = variable(
        None,
        "host",
        parse_secret,
        "For gated and private repositories. The controller's own login is not used.",
        secret=True,
    )
    allow_from: tuple[str, ...] | None = variable(
        None,
        "host",
        or_false(parse_networks),
        "Addresses and networks that may connect to its models and gateway, besides the host itself. By default, and "
        "with `false`, all may.",
        kind="raw",
        if_blank="List addresses, or write `false` to allow all.",
    )
    address: str | None = variable(
        None,
        "host",
        parsers.address,
        "The IPv4 address by which other nodes and the gateway reach this host. By default that of its default route.",
    )
    reserved_gpus: tuple[Selector, ...] = variable(
        (),
        "host",
        parse_selectors,
        "Cards never to use, written like `gpus`.",
        kind="raw",
        if_blank="Name cards, or write `[]` to reserve none.",
    )
    power_limits: tuple[PowerLimit, ...] = variable(
        (),
        "host",
        parse_power_limits,
        "Entries like `{gpus: RTX 3090, watts: 280}`. Those cards also get persistence mode.",
        kind="list",
        if_blank="Give it entries, or write `[]` for no limits.",
    )
    lending: Lending | None = variable(
        None,
        "host",
        parse_lending,
        "The members of `groups` may borrow the cards in `gpus`, by default all, for `longest`, by default `7d`.",
        kind="raw",
        if_blank="Name its `groups`, or write `false` to lend nothing.",
    )
    device_filter: bool = variable(
        True, "host", parsers.boolean, "Whether the kernel enforces each model's pin to its cards.", kind="bool"
    )
    prefix: str = variable("/opt/gpulab", "host", parse_prefix, "Holds engines and tools.")
    weights_dir: str = variable("/var/lib/gpulab/weights", "host", parse_folder, "Holds downloads and conversions.")
    user: str = variable("gpulab", "host", parse_account, "The account that runs the models.")
    mirrors: Mapping[str, str] = variable(
        {},
        "host",
        parse_mirrors,
        "Addresses for any of `python` (a simple index), `conda` (the conda-forge channel), `hub`, `github` and "
        "`nvidia` (the folder that holds `debian12` and the like).",
        kind="dict",
        secret=True,
        if_blank="Give it addresses, or take it out to use the public ones.",
    )
    engines: tuple[Variant, ...] = variable(
        BUILT_IN,
        "host",
        parse_variants,
        "Variants of your own, or changes to ours.",
        kind="list",
        if_blank="Give it variants, or write `[]` for none of your own.",
    )
    metrics_dir: str | None = variable(
        None, "host", parse_folder, "The folder of node_exporter's textfile collector, to get our own figures."
    )
    status_port: int = variable(
        4001,
        "host",
        parse_port_or_off,
        "The port of the host's agent, through which a gateway reaches its models.",
        kind="raw",
        if_blank="Give it a port, or take it out.",
    )
    plan_dir: str | None = variable(
        None, "controller", parsers.text, "A folder that gets each host's plan as `HOST.json`."
    )
    file_sd: str | None = variable(
        None, "controller", parsers.text, "A file that gets the lab's targets for Prometheus."
    )
    build_cache: str | bool = variable(
        True,
        "controller",
        parse_folder_or_switch,
        "The folder of builds that hosts share, by default `~/.cache/gpulab/builds`. `false` turns sharing off.",
        kind="raw",
    )
    bundle: str | None = variable(
        None,
        "controller",
        parse_text_or_nothing,
        "The folder that `bundle` fills. With it, `site` and `plan` use no network.",
        if_blank="Name a folder, or take it out to use the network.",
    )
    hosts: str = variable("all", "run", None, "A pattern of hosts.")
    serial: object = variable(
        None,
        "run",
        lambda _, value: value,
        "Hosts at a time. The run then stops at its first failure.",
        kind="raw",
        if_blank="Give it a number, or take it out to change all hosts at once.",
    )
    refresh: tuple[str, ...] = variable(
        (),
        "run",
        parse_words,
        "Models whose saved choices are made anew, with commas between. `llm_reserved_gpus`, `llm_power_limits` "
        "and `llm_lending` can be named too.",
    )
    strict: bool = variable(
        False,
        "run",
        parsers.boolean,
        "Whether `status` fails for a host that has an error or does not answer.",
        kind="bool",
        if_blank="Write true or false.",
    )
    assume_gpus: tuple[CardKind, ...] | None = variable(
        None,
        "run",
        parse_cards,
        "For `plan` and `bundle`, cards in place of the real ones. Each is a name, a count and a name as in "
        "`16xV100-32GB`, or `{name, memory, compute_capability}` with an optional `count`.",
        kind="list",
    )
    assume_driver: str | None = variable(None, "run", parse_driver, "Likewise a driver, as in `570`.")
    assume_ram: int | None = variable(None, "run", parsers.size, "Likewise the RAM, as in `256GiB`.")
    bundle_weights: bool = variable(
        False, "run", parsers.boolean, "Whether `bundle` takes in the weights of models from the hub.", kind="bool"
    )
    bundle_plans: tuple[str, ...] = variable(
        (),
        "run",
        parse_words,
        "Saved plans, or folders of them, that `bundle` reads in place of the hosts.",
        kind="list",
    )
    adopt_from: str | None = variable(None, "run", parsers.text, "The file or folder that `adopt` reads.")
    adopt_to: str | None = variable(None, "run", parsers.text, "The file that `adopt` writes.")
    adopt_overwrite: bool = variable(
        False, "run", parsers.boolean, "Whether `adopt` may replace that file.", kind="bool"
    )
    keys_from: str | None = variable(None, "run", parsers.text, "The CSV file of people that `keys` reads.")
    keys_to: str | None = variable(
        None, "run", parsers.text, "The YAML file in which `keys` keeps `llm_gateway_users`, with hashes only."
    )
    keys_out: str | None = variable(None, "run", parsers.text, "The CSV file to which `keys` adds the new keys.")
    tune: str | None = variable(None, "run", parsers.text, "The model that `tune` measures settings for.")
    tune_for: Literal["chat", "agents", "batch"] = variable(
        "chat",
        "run",
        partial(parsers.choice, options=("chat", "agents", "batch"), spellings={"agent": "agents"}),
        "The load that it measures with: `chat`, `agents` or `batch`.",
    )
    tune_time: int = variable(
        1800, "run", parse_tuning_time, "The most that it may take, by default `30m`.", kind="raw"
    )
    tune_to: str | None = variable(None, "run", parsers.text, "A JSON file that gets its trials and the best keys.")
    remove_weights: bool = variable(
        False, "run", parsers.boolean, "Whether `remove` deletes downloads and conversions too.", kind="bool"
    )
    driver_branch: int | None = variable(
        None,
        "driver",
        parse_branch,
        "As in `580`. By default the newest that runs all of the host's cards and engines.",
        kind="int",
        if_blank="Name a branch, or take it out for the newest.",
    )
    driver_source: str | None = variable(
        None, "driver", parse_source, "`distribution` or `nvidia`. By default the first of these that has the branch."
    )
    driver_reboot: bool = variable(False, "driver", parsers.boolean, "Whether the host may be rebooted.", kind="bool")
    gateway_api_key: str | None = variable(
        None,
        "gateway",
        parse_secret,
        "The key of the admin `default`, by default that host's `llm_api_key`. There must be one, or a user.",
        secret=True,
        if_blank="Give it a key, or take it out to make `llm_api_key` the admin's key.",
    )
    gateway_users: tuple[UserSpec, ...] = variable(
        (),
        "gateway",
        parse_users,
        "People with keys of their own. Each has `name`, and `key` or `key_sha256`. The other keys are `group`, "
        "`models`, `max_requests`, `requests_per_minute`, `tokens_per_day`, `priority`, `shares_cache`, `expires`, "
        "`admin` and `metrics_only`.",
        kind="list",
        secret=True,
        if_blank="Write `llm_gateway_users: []` to remove all users.",
    )
    gateway_groups: Groups = variable(
        {},
        "gateway",
        parse_groups,
        "Each has `name`, and settings of a user. They hold for each member alone, and a member's own win.",
        kind="list",
        if_blank="Give it groups, or take it out.",
    )
    alert_webhook: str | None = variable(
        None,
        "gateway",
        or_false(parse_webhook),
        "An address that gets a JSON object with `text` when something has gone down, and when it is back.",
        secret=True,
        if_blank="Give it an address, or write `false` for no alerts.",
    )
    gateway_usage_days: int = variable(
        90,
        "gateway",
        partial(parsers.days, most=36500),
        "How long records of usage are kept.",
        kind="int",
        if_blank="Give it a number, or take it out.",
    )
    gateway_listen: str = variable(
        "0.0.0.0",
        "gateway",
        parsers.address,
        "An IP address.",
        if_blank="Give it an address, or write 0.0.0.0 for all.",
    )
    gateway_port: int = variable(
        4000, "gateway", partial(parsers.whole_number, most=65535), "Any port, 443 too.", kind="int"
    )
    gateway_tls_certificate: str | None = variable(
        None,
        "gateway",
        or_false(parsers.path),
        "The certificate chain, as a PEM file on that host outside `/home`, `/root` and `/tmp`.",
        if_blank="Name the file, or write `false` to serve without TLS.",
    )
    gateway_tls_key: str | None = variable(
        None,
        "gateway",
        or_false(parsers.path),
        "Its private key, likewise.",
        if_blank="Name the file, or write `false` to serve without TLS.",
    )

    @property
    def places(self) -> Places:
        return Places(self.prefix, self.weights_dir, self.user)

    @property
    def users(self) -> list[UserSpec]:
        return list(with_groups(self.gateway_users, self.gateway_groups))

    @property
    def present_models(self) -> list[ModelSpec]:
        return [spec for spec in self.models if spec.state != "absent"]

    @property
    def possible_models(self) -> list[ModelSpec]:
        """With all of the lab's, before it is known which of them come here."""
        return [
            *self.present_models,
            *(entry.spec for entry in (self.lab_models.entries.values() if self.lab_models else ())),
        ]

    @property
    def staying(self) -> set[str]:
        """The names of its own models that are not absent, and of all of the lab's."""
        return {*(spec.name for spec in self.present_models), *(self.lab_models.names if self.lab_models else ())}

    @property
    def assumed(self) -> list[str]:
        """The variables that make this a plan for a host which is not there."""
        values = {"gpus": self.assume_gpus, "driver": self.assume_driver, "ram": self.assume_ram}
        return [f"llm_assume_{name}" for name, value in values.items() if value is not None]

    def key_of(self, model: str) -> str | None:
        return self.api_keys.get(model, self.api_key)


VARIABLES: dict[str, Declared] = {f"llm_{one.name}": one.metadata["declared"] for one in fields(Settings)}
PARSERS = {name: declared.parser for name, declared in VARIABLES.items() if declared.parser}


LISTS = ("llm_models", "llm_lab_models")


def parse_variable(name: str, value: object) -> Any:
    """None if it counts as not set."""
    items = value if isinstance(value, list) else [value]
    turned_off = name == "llm_bundle" and value == ""  # as by `-e llm_bundle=`, for one run with the network
    if (fix := VARIABLES[name].if_blank) and items and all(map(parsers.is_blank, items)) and not turned_off:
        raise BadInput(f"`{name}` is empty. {fix}")
    return None if value is None else PARSERS[name](name, value)


def parse_settings(
    variables: Mapping[str, Any],
    host: str = "",
    *,
    has_gateway: bool = False,
    parse_lab: Callable[..., LabModels] = parse_lab_models,
) -> tuple[Settings, list[Problem], bool]:
    """And whether they are of use. One model's mistake leaves the others to be planned, and a variable's does not."""
    given: dict[str, Any] = {}
    lab = None
    try:
        specs, problems = parse_specs(variables.get("llm_models", []))
        if "llm_lab_models" in variables:
            lab = parse_lab(variables["llm_lab_models"], has_gateway=has_gateway)
            own = {spec.unit for spec in specs}
            specs += [spec for spec in lab.spanning if host in spec.hosts and spec.unit not in own]
        usable = True
    except BadInput as mistake:
        specs, problems, usable = [], [error(None, "input", mistake.message)], False
    for name in PARSERS:
        try:
            if name in variables and (value := parse_variable(name, variables[name])) is not None:
                given[name.removeprefix("llm_")] = value
        except BadInput as mistake:
            problems.append(error(None, "input", mistake.message))
            usable = False
    settings = Settings(models=tuple(sorted(specs, key=lambda spec: spec.name)), lab_models=lab, **given)
    if not problems and not (lab and (lab.problems or not lab.names)):
        names = {*(spec.name for spec in specs), *(lab.names if lab else ())}
        problems += _unknown_models(settings, names)
    return settings, problems, usable


def _unknown_models(settings: Settings, names: Collection[str]) -> Iterator[Problem]:
    for listing, used in (("llm_api_keys", settings.api_keys), ("llm_refresh", settings.refresh)):
        for name in used:
            if name in names or name in ("llm_reserved_gpus", "llm_power_limits", "llm_lending"):
                continue
            hint, label = did_you_mean(name, sorted(names)), name
            if listing == "llm_api_keys" and not hint:  # the name and the key may have been swapped
                label = HIDDEN if settings.api_keys[name] in names else shown(name)
            yield warning(None, "input", f"`{listing}` names `{label}`, no model of this host.{hint}")


def misspelt_variables(names: list[str]) -> list[Problem]:
    """Ansible accepts any variable, so a typo in ours would otherwise do nothing, silently."""
    problems = []
    for typed in names:
        if typed.lower().startswith("llm") and typed not in VARIABLES:
            name = re.split(r"[^\w-]", typed)[0]  # a value follows where the space after the colon is missing
            hint = variable_hint(name, VARIABLES) if name == typed else " Put a space after its colon."
            if hint or name.startswith("llm_gateway_"):
                shortened = name if name == typed else f"{name}:{HIDDEN}"
                problems.append(warning(None, "input", f"Nothing reads the variable `{shortened}`.{hint}"))
    return problems
