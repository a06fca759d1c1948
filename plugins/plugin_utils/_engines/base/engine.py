"""What the planner asks of an engine. Nothing else knows one engine from another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from ....module_utils._contract.paths import NO_P2P_VARIABLE
from ....module_utils._system.escaping import DashedValue
from ..._install.jobs import Check, Install, Job
from ..._install.toolchain import Toolchain
from ..._model.model import Model
from ..._types.cards import Card
from ..._types.downloads import Collector, Download
from ..._types.flags import Flag, FlagTable
from ..._types.host import Host
from ..._types.problems import Findings
from ..._types.spec import ModelSpec
from ..._types.variant import Capability, Variant
from .adopter import Adopter
from .companions import Companions
from .launch import Launch
from .layout import PROCESS_CONTEXT, Fit, Layout
from .options import EngineOptions, OwnedFlag
from .setup import Setup

if TYPE_CHECKING:
    from ....module_utils._contract.tuning import Use
    from .candidates import Parameter

OptionsOf = TypeVar("OptionsOf", bound=EngineOptions)
LayoutOf = TypeVar("LayoutOf", bound=Layout)


class Engine(ABC, Generic[OptionsOf, LayoutOf]):
    """The abstract methods and the attributes without a value are enough for an engine that runs on one card."""

    name: str  # in the inventory, and of its role and its package on the host
    title: str
    variants: Sequence[Variant]  # in order of preference
    flags: FlagTable
    options_type: type[OptionsOf]
    spellings: Sequence[str] = ()  # other ways to write its name
    owned_flags: Mapping[str, OwnedFlag] = {}
    variant_keys: Sequence[str] = ()  # of `llm_engines`, besides those that every engine has
    installs_with_pip = False
    spans_hosts = False
    opens_side_ports = False  # for its workers, and on every interface
    splits_freely = False  # whether each card may take a part of its own size
    least_claim = PROCESS_CONTEXT  # no estimate comes out lower, which spares a full host a lot of looking
    adopter: Adopter | None = None  # without one, `adopt` does not find its launches

    # For the plan's advice
    without_code = "Add a variant for it to `llm_engines`"  # where no variant has code for a card
    on_unlike_cards = "Give it like cards"
    smaller_weights = "use a smaller quantization"
    smaller_cache: str | None = None  # a type of about half the size
    file_flags: Collection[str] = ()  # their value is a file on the host
    chat_flags: Collection[str] = ()  # they need a chat template
    stretching_flags: Collection[str] = ()  # they can raise the longest context beyond that of the model's shape
    unfollowed_flags: Collection[str] = ()  # they change the memory in a way that the estimate misses
    sleep_flags: Collection[str] = ()  # with them, it frees its memory by itself and takes it back later
    repeatable_flags: Collection[str] = ()  # the user's adds to ours, where any other replaces it

    # Choosing a variant

    def preference(self, model: Model, cards: Sequence[Card]) -> int:
        """The engine with the highest gets a model that names none."""
        return 0

    def ranked(self, variants: list[Variant], host: Host) -> list[Variant]:
        return variants

    def with_own_keys(self, variant: Any, entries: Mapping[str, object]) -> Variant:
        """`entries` has those of `variant_keys` that the user's variant sets, as they were typed."""
        return cast(Variant, variant)

    def from_bundle(self, variants: list[Any], toolchain: Toolchain, is_there: Callable[[Job], bool]) -> list[Variant]:
        """Its variants as they can be with a bundle, which may be from a release that needed less."""
        return variants

    def check_driver(
        self, options: OptionsOf, model: Model, capabilities: Sequence[Capability], driver: int, findings: Findings
    ) -> None:
        """For a driver that has the variant's CUDA version."""

    def companions_in(self, flags: Sequence[Flag]) -> list[str]:
        """The paths and hub ids of the adapters and drafts that these flags name."""
        return []

    def check_spanning(self, options: OptionsOf) -> None:
        """For a model that names several hosts."""

    @abstractmethod
    def set_up(
        self,
        options: OptionsOf,
        model: Model,
        companions: Companions,
        capabilities: Sequence[Capability],
        findings: Findings,
    ) -> Setup[OptionsOf]:
        """The model as its flags make it, its types and its task, on cards of these kinds. The CPU has no kind."""

    def has_head(self, model: Model) -> bool:
        """Whether it can speculate with a head of the model's own."""
        return False

    # Placing

    def card_counts(self, options: OptionsOf, most: int) -> list[int]:
        """Those that the user's flags leave open."""
        return [1]

    def needs_pipeline(self, options: OptionsOf, model: Model, count: int) -> bool:
        """Whether that many cards work only in a slower way than other numbers do."""
        return False

    @abstractmethod
    def lay_out(self, setup: Setup[OptionsOf], cards: Sequence[Card], host: Host, findings: Findings) -> LayoutOf:
        """Its memory model on these cards."""

    def review(self, setup: Setup[OptionsOf], findings: Findings) -> None:
        """What is wrong among the flags of a model that has its place."""

    def knows_flag(self, variant: Any, name: str) -> bool:
        """True where it cannot tell."""
        return not variant.flags_recorded or name in self.flags.takes

    def review_long_context(self, setup: Setup[OptionsOf], facts: str, findings: Findings) -> None:
        """For a `context` beyond what the model was trained for."""
        findings.warn("engine", facts)

    def review_variable(self, name: str, variant: Variant, release: str, findings: Findings) -> None:
        """Every engine is asked about each name in `env`, whichever engine the variant is of."""

    def internal_ports(self, spec: ModelSpec) -> Mapping[int, str]:
        """Those that `env` gives to the engine's own processes, each with words for a message."""
        return {}

    # Installing

    @abstractmethod
    def install(self, variant: Any, capabilities: Sequence[Capability], toolchain: Toolchain) -> Install:
        """For one of its variants whose source is not the user's own program."""

    def check(self, variant: Any, folder: str, capabilities: Sequence[str], toolchain: Toolchain) -> Check:
        return Check(toolchain.tools.folder)

    def compile_check(self, variant: Any, install: Install, card: Capability, toolchain: Toolchain) -> list[str] | None:
        """A command that compiles what a start on such a card would, with no card."""
        return None

    def kept_tools(self, toolchain: Toolchain) -> Sequence[Job]:
        """Those that stay installed though no model needs them now."""
        return ()

    def conversion(self, setup: Setup[OptionsOf], source: str, model: Model, toolchain: Toolchain) -> Job | None:
        """A job whose first file is these weights, the model's or a companion's, in a form that the engine reads."""
        return None

    def projector(self, setup: Setup[OptionsOf], source: str, toolchain: Toolchain) -> Job | None:
        """A job whose first file lets the model read images, where its conversion leaves that part out."""
        return None

    def model_to_check(self, options: OptionsOf, model: Model) -> dict[str, Any]:
        """What its side on the host needs to judge a model whose weights may not be there yet."""
        return {}

    def collect(self, wanted: Download, collector: Collector) -> list[str] | None:
        """For a bundle. None for a kind of download that is not this engine's."""
        return None

    # Starting

    @abstractmethod
    def own_flags(self, layout: LayoutOf, fit: Fit, launch: Launch) -> Iterable[Flag]:
        """All that the plan sets. The user's flags follow them."""

    def optional_flags(self, options: OptionsOf) -> Sequence[str]:
        """Those of the plan's that this variant may lack, and can do without. The installed engine is asked."""
        return ()

    def with_paths(self, flag: Flag, paths: Mapping[str, str]) -> Flag:
        """With the companions that it names at the paths where they will be."""
        return flag

    def program_words(self, launch: Launch) -> list[str]:
        return [launch.program]

    def dashed_value(self, flag: str) -> DashedValue:
        """How it takes a value of this flag that starts with a dash."""
        return "unknown"

    def environment(self, options: OptionsOf, launch: Launch) -> dict[str, str]:
        return {NO_P2P_VARIABLE: "1"} if launch.without_p2p else {}

    def search_paths(self, launch: Launch) -> dict[str, str]:
        """By a variable that lists folders, one that goes before the user's."""
        return {}

    def may_turn_p2p_off(self, options: OptionsOf) -> bool:
        """Whether the launcher may try that after a hang."""
        return False

    # Tuning

    def parameters(self, layout: LayoutOf, fit: Fit, cards: Sequence[Card], use: Use, host: Host) -> list[Parameter]:
        """What `tune` may try. The plan discards what cannot fit or start."""
        return []


AnyEngine = Engine[Any, Any]
