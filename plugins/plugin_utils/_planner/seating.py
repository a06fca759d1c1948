"""From wishes to seats: every check that needs the cards, and the search."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from .._engines.advice import review
from .._engines.choice import named_row, rows_for
from .._hosts.cards import Card
from .._hosts.held import Held, HeldSeat, digest
from .._hosts.host import Host
from .._models.model import Model, unread_model
from .._placement.demand import Demand, Seat
from .._placement.eligible import RESERVED, Eligible, HardwareFault, eligible_cards, named_cards
from .._placement.ledger import Ledger, Space, book_all, booked, open_ledger, rooms
from .._placement.reasons import cautions, neighbours, reasons
from .._placement.search import find_seats
from .._placement.shares import share_out
from .._placement.shortage import closest_seat, explain
from .._problems import BadInput, Findings, Problem, Refusal, error, warning
from .._wishes.gpus import CARD_LIMIT, CardChoice
from .._wishes.request import Request, read_request
from .._wishes.settings import Settings
from .._wishes.wish import Wish
from .driver_checks import driver_fault


@dataclass(frozen=True)
class Seated:
    seat: Seat
    sizing: str
    pins: dict[str, str]
    after: list[str]
    reasons: list[str]


@dataclass
class Seating:
    seated: dict[str, Seated] = field(default_factory=dict)
    down: list[Wish] = field(default_factory=list)  # not placed, and no error: their units stay as they are
    reserved: frozenset[Card] = frozenset()
    reserved_pins: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def wish_digest(wish: Wish) -> str:
    return digest(replace(wish, state="started"))


class Seater:
    def __init__(self, settings: Settings, host: Host, models: Mapping[str, Model | Refusal], held: Mapping[str, Held]):
        self._settings, self._host, self._models, self._held = settings, host, models, held
        self._sizings: dict[str, str] = {}
        self._findings: dict[str, Findings] = {}
        self._driver_fault, self._driver_matters = driver_fault(host), False
        held_reserved = {} if RESERVED in settings.refresh else host.state.reserved
        reserved, pins, problems = named_cards(settings.reserved_gpus, held_reserved, host, RESERVED)
        self._result = Seating(reserved=reserved, reserved_pins=pins, problems=[] if self._driver_fault else problems)

    def seat_all(self, undisturbed: Collection[str], held_back: Collection[str]) -> Seating:
        result, host = self._result, self._host
        if len(host.cards) > CARD_LIMIT:
            result.problems.append(
                error(None, "host", f"The host has {len(host.cards)} cards. The limit is {CARD_LIMIT}.")
            )
            return result
        wishes = [wish for wish in self._settings.present_models if wish.name not in held_back]
        result.down += [wish for wish in self._settings.present_models if wish.name in held_back]
        demands = [demand for wish in wishes if (demand := self._demand_of(wish))]
        if self._driver_fault:
            result.problems.append((error if self._driver_matters else warning)(None, "driver", self._driver_fault))

        set_aside: Counter[str] = Counter()
        for wish in result.down:
            seat = self._held[wish.name].seat
            set_aside.update(seat.claims if seat and wish.state == "started" else {})
        started = [demand for demand in demands if demand.wish.state == "started"]
        self._seat(started, open_ledger((*host.cards, host.cpu), started, set_aside, undisturbed))
        for demand in demands:
            if demand.wish.state == "stopped":  # it holds no memory, so it is planned as if alone on idle cards
                self._seat([demand], {card: Space(card.total, card.total, 0, 0) for card in (*host.cards, host.cpu)})
        for wish in wishes:
            result.problems += self._findings[wish.name].warnings if wish.state == "started" else []
        return result

    def _refuse(self, wish: Wish, refusal: Refusal) -> None:
        """A stopped model, or one whose check is ignored, is left as it is, and the run goes on."""
        if refusal.check == "input" or (wish.state == "started" and refusal.check not in wish.ignore):
            self._result.problems.append(error(wish.name, refusal.check, refusal.message))
        else:
            self._leave_down(wish, refusal)

    def _leave_down(self, wish: Wish, refusal: Refusal) -> None:
        outcome = "Its unit stays as it is." if self._host.our_unit(wish.name) else "It gets no unit."
        self._findings[wish.name].doubt(refusal.check, f"{refusal.message} {outcome}")
        self._result.down += [] if wish in self._result.down else [wish]

    def _demand_of(self, wish: Wish) -> Demand | None:
        findings = self._findings[wish.name] = Findings(wish.name, wish.ignore)
        held, model = self._held[wish.name], self._models[wish.name]
        if isinstance(model, Refusal) and "weights" in wish.ignore and isinstance(wish.model, str):
            findings.doubt(model.check, model.message)
            model = unread_model(wish.model)
        elif isinstance(model, Refusal):
            self._refuse(wish, model)
        try:
            eligible = self._eligible(wish, held, findings)
            if eligible is None or isinstance(model, Refusal):
                return None
            return self._demand(wish, model, eligible, held.seat)
        except HardwareFault as fault:
            if self._is_deployed(wish):
                self._leave_down(wish, fault)
            else:
                self._refuse(wish, fault)
        except Refusal as refusal:
            self._refuse(wish, refusal)
        return None

    def _demand(self, wish: Wish, model: Model, eligible: Eligible, held: HeldSeat | None) -> Demand:
        rows = rows_for(wish, model, eligible.cards, self._settings.engines, self._host)
        requests = [read_request(wish, row) for row in rows]
        _check_can_span(requests[0])
        self._sizings[wish.name] = digest(model.identity, requests[0].sizing())
        same_size = bool(held and (held.sizing == self._sizings[wish.name] or _may_be_same(requests[0], held)))
        if held and same_size:  # a driver upgrade changes no engine that still fits
            requests.sort(key=lambda request: not held or request.row.name != held.variant)
        unit = self._host.our_unit(wish.name)
        # One that comes back from `stopped` must not crowd out those that ran meanwhile.
        settled = same_size and (wish.state == "stopped" or bool(unit and unit.enabled))
        return Demand(requests, model, eligible, self._host, held, unedited=settled)

    def _is_deployed(self, wish: Wish) -> bool:
        held = self._held[wish.name]
        return (held.is_rebuilt or held.wish == wish_digest(wish)) and self._host.our_unit(wish.name) is not None

    def _eligible(self, wish: Wish, held: Held, findings: Findings) -> Eligible | None:
        row, host = named_row(wish, self._settings.engines), self._host
        on_cpu = wish.gpus.kind == "cpu" or bool(row and not row.architectures and wish.gpus.kind == "any")
        if self._driver_fault and not on_cpu:
            if wish.state == "started" and "driver" not in wish.ignore:
                self._driver_matters = True
            else:
                self._leave_down(wish, Refusal("driver", self._driver_fault))
            return None
        if wish.hosts and wish.hosts.count(host.name) != 1:
            raise BadInput(
                f"`hosts` must name {host.name} once, as the inventory does. Give the entry only to its hosts."
            )
        pins = _rebuilt_pins(wish, held, host) if held.is_rebuilt else held.pins
        if held.seat and not pins and not on_cpu and (wish.gpus.kind == "any" or self._is_deployed(wish)):
            _check_still_there(wish, list(held.seat.claims), host.cards)
        if host.machine.fabric_manager not in (None, "active") and not on_cpu and wish.state == "started":
            message = (
                "The host has an NVSwitch, and CUDA fails there without the fabric manager, which is not running. "
                "Install the nvidia-fabricmanager package of the driver's version, and start its service."
            )
            if self._is_deployed(wish) and "host" not in wish.ignore:
                raise HardwareFault(message, "host")
            findings.refuse("host", message)
        chosen = replace(wish, gpus=CardChoice("cpu")) if on_cpu else wish
        return eligible_cards(chosen, pins, self._result.reserved, host, findings)

    def _seat(self, demands: list[Demand], empty: Ledger) -> None:
        seats, ledger = share_out(find_seats(demands, empty, self._host), empty)
        # A shortage is told against what is left once the others have shrunk, since they would.
        smallest = _smallest(seats) if len(seats) < len(demands) else {}
        tight = book_all(empty, smallest)
        for demand in [demand for demand in demands if demand not in seats]:
            try:
                seat = closest_seat(demand, tight)
                shortage = explain(demand, seat, tight, smallest)
                self._findings[demand.wish.name].refuse(shortage.check, shortage.message)
            except Refusal as refusal:
                self._refuse(demand.wish, refusal)
            else:
                fit = seat.layout.forced(seat.fit, rooms(ledger, seat.cards, seat.fit.margin))
                seats[demand], ledger = replace(seat, fit=fit), booked(ledger, seat.cards, fit)
        for demand, seat in seats.items():
            self._accept(demand, seat, neighbours(demand, seats))

    def _accept(self, demand: Demand, seat: Seat, sharers: list[str]) -> None:
        wish = next(wish for wish in self._settings.models if wish.name == demand.wish.name)
        findings = self._findings[wish.name]
        findings.warnings += demand.warnings[seat.layout]
        try:
            cautions(demand, seat, findings)
            review(seat.layout.setup, findings)
        except Refusal as refusal:
            self._refuse(wish, refusal)
        if wish not in self._result.down:
            after = [name for name in sharers if name < wish.name]
            why = list(reasons(demand, seat, sharers))
            self._result.seated[wish.name] = Seated(seat, self._sizings[wish.name], demand.eligible.pins, after, why)


def _rebuilt_pins(wish: Wish, held: Held, host: Host) -> dict[str, str]:
    """Units of the first release name their cards, and not the indices that those had. Then the order decides."""
    indices = [selector.value for selector in wish.gpus.selectors if selector.kind == "index"]
    if "indices" in held.about:
        return {index: uuid for uuid, index in held.about["indices"].items() if indices}
    today = {card.uuid: card.index or 0 for card in host.cards}
    uuids = sorted(set(held.seat.claims if held.seat else ()) - {"cpu"}, key=lambda uuid: today.get(uuid, 0))
    return dict(zip(sorted(indices, key=int), uuids, strict=True)) if len(indices) == len(uuids) else {}


def _may_be_same(request: Request, held: HeldSeat) -> bool:
    """A seat that was rebuilt from a unit has no digest. It stays unless the inventory contradicts it."""
    wish = request.wish
    same_budget = not wish.memory or math.isclose(wish.memory, held.budget, rel_tol=0.002)
    agrees = wish.context in (None, held.context) and request.share in (None, held.share) and same_budget
    return not held.sizing and bool(held.context) and agrees


def _check_can_span(request: Request) -> None:
    if request.wish.spans and request.row.engine != "vllm":
        raise Refusal("engine", "Only vLLM runs a model on several `hosts`. Use safetensors, or take the key out.")
    own = ("--nnodes", "--node-rank", "--master-addr", "--master-port", "--headless", "--data-parallel-size")
    if request.wish.spans and (request.pipeline_parallel or request.has(*own)):
        raise BadInput("With `hosts`, the plan sets the pipeline and the nodes' flags. Take those out of `args`.")


def _check_still_there(wish: Wish, uuids: list[str], cards: tuple[Card, ...]) -> None:
    """A model never lands on another card by itself."""
    working = {"cpu", *(card.uuid for card in cards if not card.fault)}
    if gone := [uuid for uuid in uuids if uuid not in working]:
        fix = (
            "Name another in `gpus`"
            if wish.gpus.kind == "exactly"
            else f"To move it, run with `-e llm_refresh={wish.name}`"
        )
        raise HardwareFault(f"Its card {gone[0]} is gone, lost or in MIG mode. {fix}.")


def _smallest(seats: Mapping[Demand, Seat]) -> dict[Demand, Seat]:
    shrunk = {d: s.layout.shrunk(s.fit, min(d.goals(s.layout)[-1], s.fit.context)) for d, s in seats.items()}
    return {demand: replace(seat, fit=shrunk[demand]) for demand, seat in seats.items()}
