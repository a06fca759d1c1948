"""Who is told what, and how often."""

import asyncio
import dataclasses
import itertools
import json
import time

import msgspec
import pytest
from aiohttp import web
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.alerts import Conditions, review
from local_gateway import shorten
from scripted_engine import Engine, Entry
from testlab.gateway import until

MODEL = "the model chat"
CONDITIONS = {
    "well": Conditions({MODEL: None}),
    "bad": Conditions({MODEL: "It died."}),
    "loading": Conditions({}, [MODEL]),
    "hidden": Conditions({}, is_whole=False),
    "gone": Conditions({}),
}


@pytest.mark.parametrize(
    ("history", "told"),
    [
        ("bad:10 well:4000", ""),
        ("loading:900 well:60", ""),
        ("bad:30 well:30", "Down Back"),
        ("bad:9000", "Down"),
        ("bad:30 hidden:600 bad:30 loading:600 well:30", "Down Back"),
        ("bad:30 gone:30", "Down Removed"),
        ("bad:2 loading:20 " * 200 + "well:30", "Down Back"),
        ("bad:5 well:5 " * 500 + "well:30", "Down Back"),
        ("bad:60 well:300 " * 50 + "well:600", "Down Back Down Back"),
        ("bad:5 well:60 " * 50 + "well:600", "Down Back"),
        ("bad:30 well:4000 bad:30 well:30", "Down Back Down Back"),
    ],
    ids=lambda text: text[:40],
)
def test_a_fault_is_told_once_however_it_flaps(history, told):
    troubles, clock, lines = {}, itertools.count(1), []
    for kind, seconds in (step.split(":") for step in history.split()):
        for _ in range(int(seconds)):
            lines += review(troubles, {"a": CONDITIONS[kind]}, next(clock))
    assert " ".join(line.partition(":")[0] for line in lines) == told


@dataclasses.dataclass
class Chat:
    texts: list
    status: int = 200

    def only(self, *texts):
        until(lambda: len(self.texts) >= len(texts))
        time.sleep(0.6)
        assert self.texts == list(texts)


@pytest.fixture
def lab(lab_of, monkeypatch):
    shorten(monkeypatch, GRACE_SECONDS=0.2, CARDS_SECONDS=0.1, SILENT_SECONDS=1, POLL_SECONDS=0.2)
    return lab_of(a=[Entry("chat"), Entry("nap", state="asleep", on_demand=True)])


@pytest.fixture
def chat(lab, users):
    async def take(request, got):
        chat.texts += [json.loads(got.content)["text"]] if chat.status == 200 else []
        return web.Response(status=chat.status)

    chat, server = Chat([]), Engine(lab.run, "chat", [], [])
    server.key, server.script = None, take
    lab.reload(users, alert_webhook=f"http://127.0.0.1:{server.port}/secret-path")
    return chat


DOWN, BACK = "Down: the model chat on a. It died.", "Back: the model chat on a."
FAILED, READY = {"state": "failed", "why": "It died.", "is_faulty": True}, {"state": "ready", "is_faulty": False}


def test_a_model_that_dies_is_told_once_even_through_a_restart_of_the_gateway(lab, chat):
    lab.hosts["a"].change("chat", **FAILED)
    chat.only(DOWN)
    lab.restart_gateway()
    chat.only(DOWN)
    lab.hosts["a"].change("chat", **READY)
    chat.only(DOWN, BACK)


def test_a_run_and_a_load_on_demand_are_no_faults(lab, chat):
    lab.hosts["a"].change("chat", state="down", is_faulty=True, is_changing=True)
    lab.hosts["a"].change("nap", state="loading")
    chat.only()


def test_a_loan_is_no_fault_and_ends_one(lab, chat):
    lab.hosts["a"].change("chat", **FAILED)
    chat.only(DOWN)
    lab.hosts["a"].change("chat", state="lent", is_faulty=False)
    chat.only(DOWN, BACK)


def test_a_silent_host_is_one_message_and_not_one_for_each_model(lab, chat):
    lab.hosts["a"].wire.is_cut = True
    down = f"Down: the host a. It does not answer at 127.0.0.1:{lab.hosts['a'].wire.port}."
    chat.only(down)
    lab.hosts["a"].wire.is_cut = False
    chat.only(down, "Back: the host a.")


def test_a_card_and_a_disk_come_in_one_message(lab, chat):
    units = lab.hosts["a"].units
    for fault in ("It is bad.", None):
        conditions = {"driver": None, "card 1": fault, "disk of /var": fault}
        units.report, count = msgspec.structs.replace(units.report, conditions=conditions), len(chat.texts)
        until(lambda count=count: chat.texts[count:])
    chat.only(
        "Down: the card 1 on a. It is bad.\nDown: the disk of /var on a. It is bad.",
        "Back: the card 1 on a.\nBack: the disk of /var on a.",
    )


def test_an_alert_waits_for_a_webhook_that_is_down_and_its_address_shows_nowhere(lab, chat, caplog):
    chat.status = 500
    lab.hosts["a"].change("chat", **FAILED)
    until(lambda: "cannot send its alerts, as it answers with status 500" in lab.findings())
    seen = lab.findings() + caplog.text + lab.ask("/status.json", key="sk-default").body.decode()
    assert "secret-path" not in seen + (lab.folder / "etc/settings.json").read_text()
    chat.status = 200
    chat.only(DOWN)


def test_a_cause_calls_nobody_and_begins_no_line(lab, chat):
    lab.hosts["a"].change("chat", **{**FAILED, "why": "<!channel> @all [a](b)\nBack: x"})
    (text,) = until(lambda: chat.texts)
    assert not any(sign in text for sign in ("<!", "@a", "](", "\n"))


def test_many_long_alerts_come_in_messages_that_a_chat_takes(lab, chat):
    units, conditions = lab.hosts["a"].units, {f"card {number}": "x" * 5000 for number in range(8)}
    units.report = msgspec.structs.replace(units.report, conditions=conditions)
    until(lambda: "".join(chat.texts).count("Down:") == 8)
    assert max(map(len, chat.texts)) < 2000


def test_after_an_upgrade_only_the_new_code_tells(lab, chat):
    earlier = lab.start_gateway()

    async def retire():
        lab.retiring = asyncio.ensure_future(earlier.retire())

    lab.run(retire())
    lab.hosts["a"].change("chat", **FAILED)
    chat.only(DOWN)
