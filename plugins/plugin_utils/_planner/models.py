"""All that is decided about one model, once it has its placement and port."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from ipaddress import ip_address

from ...module_utils._contract.paths import with_port
from ...module_utils._contract.state import SavedModel, SavedPlacement, ServiceInfo
from ...module_utils._contract.state_file import note_of
from ...module_utils._contract.unit_files import process_digest, with_note
from ...module_utils._system.escaping import unit_word
from .._changes.parsers import parsers_job
from .._changes.weights import weights_of
from .._config.settings import Settings
from .._engines import ENGINES
from .._engines.base.launch import Launch, Node, OnDemand
from .._engines.base.layout import Placement
from .._install.jobs import Install, Job, with_all_needs
from .._install.toolchain import Toolchain
from .._placement.placer import PlacedModel
from .._placement.speed import speed_of
from .._render.address_filter import allowed_clients
from .._render.command import command_line, environment, lacks_p2p, may_fall_back, start_timeout
from .._render.helper_units import proxy_units
from .._render.model_unit import ModelUnit, model_unit, model_unit_text
from .._types.host import Host
from .._types.problems import listed
from .._types.spec import HubId, ModelSpec
from .._types.spec_digest import spec_digest
from .._types.variant import OwnBinary
from .locate import revision_label


@dataclass(frozen=True)
class PlannedModel:
    spec: ModelSpec
    placement: Placement
    launch: Launch
    argv: list[str]
    env: dict[str, str]
    unit: str
    after: list[str]
    reasons: list[str]
    jobs: list[Job]
    saved: SavedModel
    service: ModelUnit  # what `unit` is printed from
    fell_back: bool  # its launcher has turned peer-to-peer transfers off
    features: list[str]

    @property
    def install(self) -> Install:
        return self.launch.install

    def url(self, host_address: str) -> str | None:
        return _url(self.placement, self.launch, host_address)


def _url(placement: Placement, launch: Launch, host_address: str) -> str | None:
    """None for a worker of a model that spans hosts."""
    options, address = placement.options, host_address if launch.address != launch.loopback else launch.address
    url = f"http{'s' if options.uses_tls else ''}://{with_port(address, launch.port)}{options.path_prefix}/v1"
    return None if launch.node and launch.node.rank else url


@dataclass(frozen=True)
class ModelPlanner:
    settings: Settings
    host: Host
    toolchain: Toolchain

    def plan(
        self,
        spec: ModelSpec,
        placed: PlacedModel,
        port: int,
        engine_port: int | None,
        node: Node | None,
        before: SavedModel,
    ) -> PlannedModel:
        placement, settings = placed.placement, self.settings
        install = self._install(placement)
        weights = weights_of(placement.layout.setup, self.toolchain)
        for path in [path for job in weights.jobs for path in job.reads]:
            unit_word(path, "property")  # refused now, rather than on the host
        nginx = self.toolchain.nginx() if engine_port else None
        asking = parsers_job(placement, install, self.toolchain)
        launch = Launch(
            install=install,
            weights=weights.path,
            address=placement.options.spec.listen or spec.default_listen,
            port=port,
            has_key=bool(settings.key_of(spec.name)) and not (node and node.rank),
            without_p2p=lacks_p2p(placement, self.host),
            has_nvlink=all(link.is_nvlink for link in self.host.links_among(placement.cards)),
            runtime=settings.places.runtime,
            timeout=start_timeout(placement),
            node=node,
            companions=weights.companions,
            projector=weights.projector,
            parsers=f"{asking.folder}/{asking.files[0]}" if asking else None,
            on_demand=OnDemand(f"{nginx.folder}/{nginx.files[0]}", engine_port) if nginx and engine_port else None,
        )
        argv, env = command_line(placement, launch), environment(placement, launch)
        service = model_unit(placement, launch, argv, env, placed.after, settings, self.host)
        unit = model_unit_text(service)
        jobs = [*filter(None, [install.job, nginx]), *weights.jobs, *filter(None, [asking])]
        installs = [job.folder for job in [*jobs, *with_all_needs(jobs)] if not job.for_weights]
        saved = SavedModel(
            spec=spec_digest(spec),
            uuid_by_index=placed.uuid_by_index,
            revision=revision_label(spec),
            commit=placement.layout.model.commit,
            port=port,
            placement=_saved_placement(placed) if spec.serves else before.placement,
            proxy_units=proxy_units(spec.unit, launch, settings) if spec.serves else {},
            engine=placement.options.variant.engine,
            installs=list(dict.fromkeys(installs)) if install.job else [],
            info=self._info(placed, launch, argv, env, unit, before),
            companion_commits={
                text: model.commit
                for text, model in placement.layout.setup.companions.by_source.items()
                if model.commit
            },
            quantization=spec.model.quantization if spec.chosen and isinstance(spec.model, HubId) else None,
        )
        saved = replace(saved, unit=with_note(unit, note_of(spec.name, saved)))
        found, uuids = self.host.our_unit(spec.name), [card.uuid for card in placement.cards]
        fell_back = bool(found and may_fall_back(placement, launch) and found.p2p_off == uuids)
        reasons = [*placed.reasons, *self._reasons(spec, launch, fell_back=fell_back)]
        features = placement.layout.setup.features
        if found and found.text == saved.unit and found.features is not None:
            if [*found.features] != features:
                features = [*found.features]
                reasons.append(f"its start has shown these features: {listed(features) if features else 'none'}")
            if asking and "tools" not in features and not placement.options.spec.tool_parser:
                reasons.append("it cannot take tools, as no parser of the installed engine reads its calls")
        decided = (spec, placement, launch, argv, env, saved.unit, placed.after, reasons, jobs, saved, service)
        return PlannedModel(*decided, fell_back, features)

    def _install(self, placement: Placement) -> Install:
        variant = placement.options.variant
        if isinstance(variant.source, OwnBinary):
            return Install(variant.source.path)
        capabilities = sorted({card.capability for card in placement.cards if card.capability})
        return ENGINES[variant.engine].install(variant, capabilities, self.toolchain)

    def _reasons(self, spec: ModelSpec, launch: Launch, *, fell_back: bool) -> Iterator[str]:
        if launch.without_p2p:
            why = "as asked" if spec.p2p is False else "as the driver reports none between these cards"
            yield f"peer-to-peer transfers are off, {why}"
        elif fell_back and spec.name not in self.settings.refresh:
            yield f"peer-to-peer transfers are off, as a start hung; `-e llm_refresh={spec.name}` tries again"
        if launch.node:
            yield f"stage {launch.node.rank + 1} of a pipeline over {len(spec.hosts)} hosts; {spec.hosts[0]} answers"

    def _info(
        self, placed: PlacedModel, launch: Launch, argv: list[str], env: dict[str, str], unit: str, before: SavedModel
    ) -> ServiceInfo:
        placement = placed.placement
        variant, spec, model = placement.options.variant, placement.options.spec, placement.layout.model
        cards = [card for card in placement.cards if not card.is_cpu]
        indices = {card.uuid: str(card.index) for card in cards} | ((before.info and before.info.index_by_uuid) or {})
        indices |= {uuid: index for index, uuid in placed.uuid_by_index.items()}
        projector = [launch.projector] if launch.projector and launch.projector in argv else []
        is_loopback = ip_address(launch.address).is_loopback
        return ServiceInfo(
            started=spec.serves,
            variant=variant.name,
            version=variant.version,
            least_driver=variant.least_driver if variant.cuda else 0,
            names=list(placement.options.names),
            listen=launch.address,
            url=_url(placement, launch, self.host.name),
            keyed=launch.has_key,
            cache_tokens=placement.layout.cache_tokens(placement.fit),
            nodes=dict(zip(spec.hosts, launch.node.addresses, strict=True)) if launch.node else {},
            argv=argv,
            env=env,
            cards=[card.uuid for card in cards],
            index_by_uuid={card.uuid: indices[card.uuid] for card in cards},
            user=self.settings.user,
            weights=[launch.weights, *projector, *launch.companions.values()],
            weights_checked=bool(model.files),
            allow_from=allowed_clients(launch, self.settings),
            process=process_digest(unit),
            engine_port=launch.on_demand.engine_port if launch.on_demand else None,
            concurrency=placement.layout.concurrency,
            speed=list(speed) if (speed := speed_of(placement)) else None,
            # One that the gateways did not serve stays so until it is refreshed.
            is_published=spec.is_of_the_lab and is_loopback and not (before.info and before.info.is_private),
        )


def _saved_placement(placed: PlacedModel) -> SavedPlacement:
    placement, fit = placed.placement, placed.placement.fit
    claims = {card.uuid: claim for card, claim in zip(placement.cards, fit.claims, strict=True)}
    variant = placement.options.variant.name
    sizes = (claims, fit.context, fit.budget, fit.share, list(fit.split))
    return SavedPlacement(placed.sizing, variant, *sizes, fit.tuning, fit.is_tight)
