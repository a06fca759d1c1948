"""The queue's rules, without a network."""

import itertools
import random
from collections import Counter

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.queue import Queue, Ticket
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.replicas import Replicas
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.users import User
from ansible_collections.gpulab.llm.plugins.module_utils._relay import limits
from ansible_collections.gpulab.llm.plugins.module_utils._relay.errors import HttpError
from ansible_collections.gpulab.llm.plugins.module_utils._relay.messages import ModelReport
from hypothesis import given, settings
from hypothesis import strategies as st

USERS = ["high", "ann", "bob", "low", "low2"]
seeded = settings(derandomize=True, deadline=None, max_examples=150)


class Lab:
    """A replica for each number of places. All serve `chat`, and the first `alias` too."""

    def __init__(self, *places):
        self.now, self.places, self.open, self.given = 0, dict(enumerate(places)), [], []
        self.all = Replicas(lambda: self.now, {str(host): [] for host in self.places})
        for host in self.places:
            self.report(host, "ready")
        self.replicas, self.queue = list(self.all), Queue(self.all, lambda: self.now)

    def report(self, host, state):
        names = ("chat",) if host else ("chat", "alias")
        report = ModelReport("chat", names, state, takes_requests=state != "down", places=self.places[host])
        self.all.hear(str(host), [report])

    def ask(self, user, name="chat", **more):
        priority = next((word for word in ("high", "low") if user.startswith(word)), "normal")
        ticket = Ticket(User(user, "", priority=priority), name, **more)
        ticket.on_place = lambda: self._note(ticket)
        self.queue.enter(ticket)
        self.open.append(ticket)
        return ticket

    def _note(self, ticket):
        ready = [one for one in self.queue.usable(ticket) if one.state == "ready"]
        if ticket.user.priority == "low" and sum(one.report.places for one in ready) > 1 and not ticket.only:
            assert any(one.free_places for one in ready), "A low key has taken the last place."
        self.given.append(ticket)

    def end(self, ticket):
        self.open.remove(ticket)
        self.queue.leave(ticket)

    def wait(self, seconds):
        self.now += seconds
        self.queue.serve()

    @property
    def running(self):
        return [one for one in self.open if one.replica]

    @property
    def waiting(self):
        return [one for one in self.open if not one.replica]

    def order(self, count):
        """Of the next so many to get a place, while the oldest request ends each time."""
        before = len(self.given)
        while len(self.given) < before + count:
            self.end(next(one for one in self.given if one.replica))
        return [one.user.name for one in self.given[before:]]


def assert_sound(lab):
    for replica in lab.replicas:
        here = [one for one in lab.running if one.replica is replica]
        assert len(here) == replica.open_requests <= replica.report.places
        assert Counter(one.user.name for one in here) == replica.open_by_user
    assert all(one.only in (None, one.replica) and one.name in one.replica.report.names for one in lab.running)
    assert len(lab.waiting) == lab.queue.waiting("chat") + lab.queue.waiting("alias")
    if any(one.holds_until for one in lab.waiting):
        return
    for ticket in lab.waiting:
        usable = lab.queue.usable(ticket)
        free = sum(one.free_places for one in usable)
        keeps_the_last = ticket.user.priority == "low" and free == 1 and sum(one.report.places for one in usable) > 1
        waits_for_its_cache = ticket.home in usable and lab.now - ticket.since < ticket.patience
        assert not free or keeps_the_last or (waits_for_its_cache and not ticket.home.free_places), "A place idles."


places = st.lists(st.integers(1, 4), min_size=1, max_size=3)


def ask_somehow(lab, chance, user):
    replica = chance.choice(lab.replicas)
    kinds = [{}, {}, {"name": "alias"}, {"only": replica}, {"home": replica, "patience": chance.randint(0, 5)}]
    return lab.ask(user, **chance.choice(kinds))


@seeded
@given(places, st.integers())
def test_no_place_idles_leaks_or_is_given_twice(places, seed):
    lab, chance = Lab(*places), random.Random(seed)
    for step in chance.choices(["ask", "end", "leave", "refuse", "wait", "change"], [8, 6, 1, 1, 2, 1], k=200):
        if step == "ask":
            ask_somehow(lab, chance, chance.choice(USERS))
        elif step == "wait":
            lab.wait(chance.random() * 3)
        elif step == "change":
            lab.report(chance.randrange(len(places)), chance.choice(["ready", "ready", "down"]))
            lab.wait(0)
        elif some := lab.waiting if step == "leave" else lab.running:
            (lab.queue.enter_again if step == "refuse" else lab.end)(chance.choice(some))
        assert_sound(lab)
    for ticket in list(lab.open):
        lab.end(ticket)
    assert lab.queue.is_empty and not any(one.open_requests for one in lab.replicas)


@seeded
@given(places, st.integers(), st.sampled_from(USERS), st.sets(st.sampled_from(USERS), min_size=1))
def test_no_request_waits_for_ever_while_others_keep_coming(places, seed, victim, others):
    lab, chance, ends = Lab(*places), random.Random(seed), {}
    for user, _ in itertools.product(sorted(others), range(sum(places) + 1)):
        ask_somehow(lab, chance, user)
    watched = ask_somehow(lab, chance, victim)
    while not watched.replica:
        assert lab.now < 20_000
        for ticket in lab.running:
            if ends.setdefault(ticket, lab.now + chance.choice([1, 2, 3, 20])) <= lab.now:
                ask_somehow(lab, chance, ticket.user.name)
                lab.end(ticket)
                if watched.replica:
                    return
        lab.wait(1)


@pytest.mark.parametrize("places", [1, 2, 4])
def test_another_keys_request_is_next_behind_a_batch(places):
    lab = Lab(places)
    for user in ["ann"] * 32 + ["bob"]:
        lab.ask(user)
    assert lab.order(2) == ["bob", "ann"]


def test_priority_goes_before_what_is_running_and_equals_take_turns():
    lab = Lab(1)
    for user in ["ann", "low", "ann", "ann", "bob", "bob", "high", "high"]:
        lab.ask(user)
    assert lab.order(7) == ["high", "high", "bob", "ann", "bob", "ann", "low"]


def test_the_key_with_the_least_running_goes_first_under_whatever_name():
    lab = Lab(3)
    first = lab.ask("bob")
    for user, name in [("ann", "alias"), ("ann", "alias"), ("ann", "chat"), ("bob", "alias")]:
        lab.ask(user, name)
    lab.end(first)
    assert [one.user.name for one in lab.waiting] == ["ann"]


def test_a_busy_class_leaves_a_high_key_nine_places_in_ten():
    lab = Lab(2)
    for user in [*(f"student{number}" for number in range(40)), *["high"] * 100]:
        lab.ask(user)
    assert 90 <= lab.order(100).count("high") < 100


@pytest.mark.parametrize(("places", "running"), [((1,), 1), ((4,), 3), ((1, 1), 1), ((2, 2), 3)])
def test_low_keys_leave_the_last_of_several_places(places, running):
    lab = Lab(*places)
    for user in ["low", "low2"] * 4:
        lab.ask(user)
    lab.wait(3600)
    assert len(lab.running) == running and bool(lab.ask("ann").replica) == (places != (1,))


def test_a_low_key_that_is_overdue_holds_others_up_only_briefly_beside_a_long_answer():
    lab = Lab(2)
    long, _ = lab.ask("bob"), lab.ask("low")
    while (ticket := lab.ask("ann")).replica:
        lab.end(ticket)
    lab.wait(1)
    assert ticket.replica and long.replica


def test_a_turn_waits_for_its_cache_only_as_long_as_that_is_worth():
    lab = Lab(1, 1)
    home, other = lab.replicas
    lab.ask("bob", only=home)
    ticket = lab.ask("ann", home=home, patience=5)
    lab.wait(4)
    assert not ticket.replica and lab.ask("ann").replica is other
    lab.end(lab.open[-1])
    lab.wait(1)
    assert ticket.replica is other


def test_a_further_replica_is_woken_only_for_a_queue_that_lasts():
    lab = Lab(1, 1, 1)
    lab.report(1, "asleep")
    lab.report(2, "asleep")
    tickets = [lab.ask("ann") for _ in range(2)]
    assert not tickets[1].replica
    lab.wait(limits.WAKE_SECONDS)
    assert [one.replica for one in tickets] == lab.replicas[:2]


def test_a_full_queue_refuses_only_those_who_have_their_share(monkeypatch):
    monkeypatch.setattr(limits, "WAITING", 4)
    lab = Lab(1)
    for user in ["ann"] * 5 + ["bob"] * 2:
        lab.ask(user)
    for user in ("ann", "bob"):
        with pytest.raises(HttpError) as refusal:
            lab.ask(user)
        assert refusal.value.status == 429 and refusal.value.headers["Retry-After"]
    assert_sound(lab)
