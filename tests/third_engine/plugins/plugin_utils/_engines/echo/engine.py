from __future__ import annotations

from collections.abc import Iterable, Sequence

from ....module_utils._contract.state import SavedPlacement
from ..._install.jobs import Install, Job, Step
from ..._install.toolchain import Toolchain
from ..._model.model import Model
from ..._types.cards import Card
from ..._types.flags import Flag, FlagTable, long_flag
from ..._types.host import Host
from ..._types.problems import MIB, Findings
from ..._types.variant import Capability, LockFile, Variant
from ..base.companions import Companions
from ..base.engine import Engine
from ..base.launch import Launch
from ..base.layout import Fit, Layout, Memory
from ..base.options import EngineOptions
from ..base.setup import Setup, Types, text_task


class EchoLayout(Layout):
    concurrency = 1

    def least(self, context: int, free_bytes: Sequence[int]) -> Fit:
        memory = Memory(sum(self.model.files.values()), context * 1024, MIB)
        return Fit(context, memory, memory.need, (memory.need + self.outside,))

    def again(self, placement: SavedPlacement) -> Fit:
        return self.least(placement.context, ())


class Echo(Engine[EngineOptions, EchoLayout]):
    name, title = "echo", "Echo"
    variants = (Variant("echo", "echo", "1.0", LockFile("echo"), "12.8", ((7, 0), (8, 0)), tried=True),)
    flags = FlagTable({}, {}, {"--say": "value"}, [], abbreviates=False)
    options_type = EngineOptions

    def set_up(
        self,
        options: EngineOptions,
        model: Model,
        companions: Companions,
        capabilities: Sequence[Capability],
        findings: Findings,
    ) -> Setup[EngineOptions]:
        return Setup(
            options, model, Types("float16", "float16", "float16"), text_task(options, has_template=model.chat_template)
        )

    def lay_out(self, setup: Setup[EngineOptions], cards: Sequence[Card], host: Host, findings: Findings) -> EchoLayout:
        return EchoLayout(setup, (cards[0].total,))

    def install(self, variant: Variant, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        folder = toolchain.folder("echo", variant.version)
        server = f"{toolchain.places.runtime}/gpulab_host/_engines/echo/server.py"
        step = Step("copy", ["install", "-D", server, f"{folder}/bin/echo-server"])
        return Install(f"{folder}/bin/echo-server", Job("Install Echo", folder, [step], ["bin/echo-server"], MIB))

    def own_flags(self, layout: EchoLayout, fit: Fit, launch: Launch) -> Iterable[Flag]:
        return [long_flag("bind", launch.address, launch.port), long_flag("names", *layout.options.spec.names)]
