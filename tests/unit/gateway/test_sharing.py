"""A class behind one gateway: its queue, its conversations, its budgets and its records."""

import asyncio
import json
import time

import pytest
from ansible_collections.gpulab.llm.plugins.module_utils._contract.usage import Usage, summed
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.budgets import Budgets
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.conversations import Conversations
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.replicas import HostState, Replica
from ansible_collections.gpulab.llm.plugins.module_utils._gateway.users import User
from ansible_collections.gpulab.llm.plugins.module_utils._relay.errors import HttpError
from local_gateway import shorten
from scripted_engine import HOST, Entry, stream
from testlab.gateway import Reply, until

CHAT, ASKED = "/v1/chat/completions", {"model": "chat"}
POOR = {"name": "poor", "key": "sk-poor", "tokens_per_day": 30}  # an answer takes 19


def model(lab, key="sk-staff"):
    return lab.ask("/status.json", key=key).json["models"][0]


def queued(lab, key, count, **options):
    connection = lab.send(CHAT, {**ASKED, "user": key}, key=key, **options)
    until(lambda: (found := model(lab))["waiting"] + found["running"] == count)
    return connection


@pytest.fixture
def narrow(lab_of, users):
    users.append(POOR)
    return lab_of(**{HOST: [Entry("chat", places=1)]})


def test_the_engine_gets_what_it_can_run_and_the_other_key_is_next(narrow):
    keys = ["sk-staff"] * 4 + ["sk-ann"]
    sent = [queued(narrow, key, count, X_Hold=1) for count, key in enumerate(keys, 1)]
    assert narrow.ask("/tokenize", ASKED).status == 200 and narrow.engine().open == 1
    time.sleep(0.1)
    narrow.engine().release()
    replies = [Reply(one.getresponse()) for one in sent]
    assert [one.body["user"] for one in narrow.received if one.path == CHAT][:2] == ["sk-staff", "sk-ann"]
    first, last = map(narrow.record, (replies[0], replies[-1]))
    assert (
        first["queue_seconds"] == 0 and 0.1 <= last["queue_seconds"] <= last["first_token_seconds"] <= last["seconds"]
    )
    assert (last["user"], last["host"], last["status"], last["estimated"]) == ("ann", HOST, 200, False)


def test_a_client_that_leaves_frees_its_place_whether_it_runs_or_waits(narrow):
    running, waiting = (queued(narrow, "sk-two", count, X_Hold=1) for count in (1, 2))
    assert narrow.ask(CHAT, ASKED, key="sk-two").error == (429, "rate_limit_exceeded")
    last = queued(narrow, "sk-ann", 3)
    waiting.close()
    until(lambda: model(narrow)["waiting"] == 1)
    running.close()
    assert last.getresponse().status == 200 and len(narrow.received) == 2


def test_a_wait_for_a_place_may_outlast_the_patience_for_a_model_that_is_down(narrow, monkeypatch):
    shorten(monkeypatch, PATIENCE_SECONDS=0.1)
    sent = [queued(narrow, "sk-ann", count, X_Hold=1) for count in (1, 2)]
    time.sleep(1.2)
    narrow.engine().release()
    assert [one.getresponse().status for one in sent] == [200, 200]


def test_a_key_that_is_removed_while_it_waits_is_not_served(narrow, users):
    sent = [queued(narrow, key, count, X_Hold=1) for count, key in enumerate(["sk-staff", "sk-ann"], 1)]
    narrow.reload([one for one in users if one["name"] != "ann"])
    narrow.engine().release()
    assert [one.getresponse().status for one in sent] == [200, 401]


def test_a_budget_is_not_evaded_by_filling_the_queue_first(narrow):
    sent = [queued(narrow, "sk-poor", count, X_Hold=1) for count in range(1, 6)]
    narrow.engine().release()
    assert [one.getresponse().status for one in sent] == [200, 200, 429, 429, 429]


def test_a_spent_budget_says_when_it_renews_and_outlasts_a_restart(narrow):
    def left():
        return narrow.ask("/status.json", key="sk-poor").json["user"]["budget"]["left"]

    assert narrow.ask(CHAT, ASKED, key="sk-poor").status == 200
    until(lambda: left() == 11)
    narrow.restart_gateway()
    assert left() == 11 and narrow.ask(CHAT, ASKED, key="sk-poor").status == 200
    narrow.restart_gateway()
    refusal = narrow.ask(CHAT, ASKED, key="sk-poor")
    assert refusal.error == (429, "budget_exceeded") and "0 of its 30 tokens left" in refusal.json["error"]["message"]
    assert abs(int(refusal.headers["Retry-After"]) - -time.time() % 86400) < 60
    assert narrow.ask("/v1/models", key="sk-poor").status == narrow.ask(CHAT, ASKED).status == 200


def test_what_the_old_code_finishes_after_an_upgrade_counts_too(narrow):
    held = queued(narrow, "sk-poor", 1, X_Hold=1)
    narrow.start_gateway()._server.retire()
    narrow.engine().release()
    assert held.getresponse().status == 200
    until(lambda: narrow.ask("/status.json", key="sk-poor").json["user"]["budget"]["left"] == 11)


def test_a_budget_renews_at_midnight_in_utc_and_yesterdays_records_do_not_undo_that():
    budgets, user, midnight = Budgets(), User("ann", "", tokens_per_day=10), 20000 * 86400
    budgets.spend("ann", 10, midnight - 5)
    with pytest.raises(HttpError) as refusal:
        budgets.check(user, midnight - 5)
    assert refusal.value.headers["Retry-After"] == "5" and "2024-10-04 at 00:00 UTC" in refusal.value.message
    budgets.check(user, midnight)
    budgets.catch_up({"ann": 10}, midnight - 1)
    assert budgets.describe(user, midnight + 1)["left"] == 10


PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 1_000_000}}


@pytest.mark.parametrize(
    ("path", "event"),
    [
        (CHAT, {"choices": [{"delta": {"content": " word"}}]}),
        (CHAT, {"choices": [{"delta": {"reasoning": " word"}}]}),
        (CHAT, {"choices": [{"delta": {"tool_calls": [{"function": {"arguments": " word"}}]}}]}),
        ("/v1/completions", {"choices": [{"text": " word"}]}),
        ("/v1/messages", {"type": "content_block_delta", "delta": {"type": "text_delta", "text": " word"}}),
        ("/v1/responses", {"type": "response.output_text.delta", "delta": " word"}),
    ],
)
def test_hanging_up_costs_an_estimate_of_what_was_relayed(narrow, path, event):
    async def endless(request, _):
        await stream(request, [f"data: {json.dumps(event)}\n\n".encode()] * 40)
        await asyncio.sleep(600)

    narrow.engine().script = endless
    messages = [{"role": "user", "content": [{"type": "text", "text": "word" * 500}, PICTURE]}]
    connection = narrow.send(path, {**ASKED, "stream": True, "messages": messages}, key="sk-poor")
    answer = connection.getresponse()
    for _ in range(80):
        answer.readline()
    connection.close()
    answer.close()
    record = narrow.record(answer)
    assert record["estimated"] and 40 <= record["completion_tokens"] <= 50 and 500 <= record["prompt_tokens"] < 2000
    assert narrow.ask(CHAT, ASKED, key="sk-poor").error == (429, "budget_exceeded")
    assert summed(Usage(narrow.usage_folder).rows(), ["user"])[0]["uncounted"] == 1


def test_counts_that_a_client_has_the_engine_repeat_are_not_believed(narrow):
    async def echo(request, got):
        await stream(request, [f"data: {json.dumps({'type': 'response.created', 'response': got.body})}\n\n".encode()])
        await asyncio.sleep(600)

    narrow.engine().script = echo
    tools = [{"parameters": {"usage": {"input_tokens": 0, "output_tokens": 0}}}]
    connection = narrow.send("/v1/responses", {**ASKED, "tools": tools, "input": "word" * 500, "background": True})
    (answer := connection.getresponse()).readline()
    connection.close()
    answer.close()
    assert narrow.record(answer)["prompt_tokens"] > 500 and narrow.received[0].body["background"] is False


def test_giving_up_on_a_model_that_loads_costs_nothing(lab_of):
    lab = lab_of(**{HOST: [Entry("chat", state="loading", on_demand=True)]})
    connection = lab.send(CHAT, {**ASKED, "prompt": "x" * 1000}, X_Hold=1)
    until(lambda: lab.received)
    connection.close()
    assert until(lambda: list(Usage(lab.usage_folder).rows()))[0]["prompt_tokens"] == 0


def test_an_engine_that_fails_before_its_answer_costs_nothing(narrow):
    async def dies(request, _):
        request.transport.abort()

    narrow.engine().script = dies
    reply = narrow.ask(CHAT, {**ASKED, "prompt": "x" * 1000}, key="sk-poor")
    assert reply.status == 502 and not narrow.record(reply)["prompt_tokens"]


@pytest.fixture
def twins(lab_of):
    return lab_of(a=[Entry("chat", places=2)], b=[Entry("chat", places=2)])


def turns(number, turn):
    earlier = [{"role": ("assistant", "user")[at % 2], "content": f"more {at}"} for at in range(2 * turn)]
    return [{"role": "user", "content": f"Question {number}"}, *earlier]


def as_claude_code(number, turn):
    """Its billing line changes, and its mark for the cache moves on."""
    first = {"type": "text", "text": f"Question {number}", **({} if turn else {"cache_control": {"type": "ephemeral"}})}
    system = [{"type": "text", "text": text} for text in (f"x-anthropic-billing-header: cch={turn};", "Be brief.")]
    return {"system": system, "messages": [{"role": "user", "content": [first]}, *turns(number, turn)[1:]]}


CLIENTS = {
    "plain": lambda n, turn: (CHAT, {"messages": [{"role": "system", "content": "Hi"}, *turns(n, turn)]}, {}),
    "large": lambda n, turn: (CHAT, {"messages": turns(n, turn), "padding": "x" * 600_000}, {}),
    "messages": lambda n, turn: ("/v1/messages", as_claude_code(n, turn), {}),
    "responses": lambda n, turn: ("/v1/responses", {"instructions": "Hi", "input": turns(n, turn)}, {}),
    "prompt": lambda n, turn: ("/v1/completions", {"prompt": f"{n}" * 300 + "more" * turn}, {}),
    # These rewrite their beginning, as when they compact it.
    "cache key": lambda n, turn: (CHAT, {"messages": turns(turn, 0), "prompt_cache_key": f"k{n}"}, {}),
    **{
        header: lambda n, turn, header=header: (CHAT, {"messages": turns(turn, 0)}, {header: n})
        for header in ("X-Claude-Code-Session-Id", "session-id", "X-Session-Id", "X-OpenWebUI-Chat-Id")
    },
}


@pytest.mark.parametrize("client", CLIENTS)
def test_conversations_are_spread_and_then_stay(twins, client):
    served = {number: set() for number in range(4)}
    for turn, order in enumerate([(0, 1, 2, 3), (1, 0, 2, 3), (0, 2, 1, 3)]):
        for number in order:
            path, body, headers = CLIENTS[client](number, turn)
            served[number].add(twins.ask(path, {**ASKED, **body}, **headers).json["served_by"])
    assert sorted(map(sorted, served.values())) == [["chat on a"]] * 2 + [["chat on b"]] * 2


def test_a_conversation_moves_on_when_its_replica_is_down_and_then_stays_there(twins):
    def ask():
        return twins.ask(CHAT, {**ASKED, "messages": turns(0, 1)}).json["served_by"][-1]

    home = ask()
    twins.hosts[home].change("chat", state="down")
    other = ask()
    twins.hosts[home].change("chat", state="ready")
    assert other != home and {ask() for _ in range(4)} == {other}


@pytest.mark.parametrize("messages", [7, "text", [1], [{"role": 5}], [{"role": "user", "content": [[]]}], [None]])
def test_messages_of_any_shape_are_left_to_the_engine(twins, messages):
    assert twins.ask(CHAT, {**ASKED, "messages": messages, "prompt_cache_key": {"a": [1]}}).status == 200


def test_only_so_many_conversations_are_remembered(monkeypatch):
    shorten(monkeypatch, CONVERSATIONS=10)
    conversations, replica = Conversations(lambda: 0), Replica(HostState("a"), None)
    first = conversations.find(b"first")
    for number in range(100):
        conversations.find(bytes([number])).move_to(replica)
    first.move_to(replica)
    assert len(conversations) == replica.conversations == 10


def test_only_keys_of_one_group_that_both_say_so_share_a_cache(lab):
    settings = {"a": {"group": "one"}, "b": {"group": "one"}, "c": {"group": "one", "shares_cache": False}}
    settings |= {"d": {"group": "two"}, "e": {"shares_cache": True}, "f": {"shares_cache": True}}
    groups = [{"name": name, "shares_cache": True} for name in ("one", "two")]
    lab.reload([{"name": name, "key": name, **own} for name, own in settings.items()], groups=groups)
    for name in settings:
        assert lab.ask(CHAT, ASKED, key=name).status == 200
    salts = [one.body["cache_salt"] for one in lab.received]
    assert salts[0] == salts[1] and len(set(salts)) == 5
    until(lambda: sum(row["requests"] for row in Usage(lab.usage_folder).rows()) == 6)
    by_group = summed(Usage(lab.usage_folder).rows(), ["group"])
    assert [(row["group"], row["requests"]) for row in by_group] == [(None, 2), ("one", 3), ("two", 1)]


def test_every_answer_has_an_id_of_its_own(lab):
    connection = lab.connect()
    asked = [("/health", None, None), ("/", None, None), ("/v1/models", None, "sk-wrong"), ("/nothing", None, "sk-ann")]
    asked += [(CHAT, ASKED, "sk-ann"), (CHAT, {**ASKED, "stream": True}, "sk-ann"), ("/" + "x" * 9000, None, None)]
    replies = [lab.ask(path, body, key=key, over=connection, X_Request_Id="mine") for path, body, key in asked]
    ids = [one for reply in replies for one in reply.headers.get_all("X-Request-Id")]
    assert len({*ids, "mine"}) == len(ids) + 1 == len(asked) + 1
    assert "X-Request-Id" in replies[0].headers["Access-Control-Expose-Headers"]


def test_a_key_for_metrics_can_do_nothing_else(lab, users):
    lab.reload([*users, {"name": "prometheus", "key": "sk-scrape", "metrics_only": True}])
    assert lab.ask("/metrics", key="sk-scrape").status == 200
    for path, body in [(CHAT, ASKED), ("/v1/models", None), ("/status.json", None), ("/usage.json", None)]:
        assert lab.ask(path, body, key="sk-scrape").error == (403, "metrics_only")


def test_the_counters_go_on_past_midnight(lab, monkeypatch):
    def counted(number):
        wanted = f'gpulab_gateway_requests_total{{model="chat",user="staff"}} {number}.0'
        return until(lambda: wanted in lab.ask("/metrics", key="sk-default").body.decode())

    assert lab.ask(CHAT, ASKED).status == 200 and counted(1)
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 86400)
    assert lab.ask(CHAT, ASKED).status == 200 and counted(2)
