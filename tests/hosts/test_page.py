"""The lab's page in Chromium, against a gateway on a host. The tests run in order."""

import contextlib
import json
import random
import shlex
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect
from simulation.hardware import LABS, R580
from testlab import hosts
from testlab.browser import chromium, settings_for, visits
from testlab.gateway import ODD, gateway_host

CHAT = "/v1/chat/completions"


def a_month_of_records():
    """As commands that write them."""
    chance = random.Random(1)
    for age in range(1, 30):
        moment = time.time() - age * 86400
        lines = [
            f"{moment:.3f}\t1.0\t{user}\t{model}\t200\t{chance.randint(2000, 90000)}\t{chance.randint(500, 20000)}\n"
            for user, model in [("class", "chat"), ("staff", "chat"), ("staff", "private"), ("ops", "sleepy")]
            for _ in range(chance.randint(0, 2 if time.gmtime(moment).tm_wday > 4 else 6))
        ]
        yield f"printf %s {shlex.quote(''.join(lines))} >{time.strftime('%F', time.gmtime(moment))}.tsv"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with gateway_host(tmp_path_factory.mktemp("page"), "page", "bookworm") as made:
        script = "; ".join(["cd /var/log/gpulab-gateway", *a_month_of_records()])
        made.on_host(f"sudo sh -c {shlex.quote(script)}; sudo gpulab unload sleepy")
        yield made


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser, gateway):
    with visits(browser, gateway.port) as opened:
        yield opened


def test_it_holds_nothing_until_it_has_a_right_key(visit):
    page = visit("sk-wrong")
    expect(page.get_by_role("alert")).to_contain_text("missing or wrong")
    assert "private" not in page.content()


def test_a_user_sees_their_own_models_and_usage(visit):
    page = visit("sk-class")
    expect(page.locator("button.model strong")).to_have_text(["chat", ODD])
    expect(page.locator("button.model").first).to_contain_text("readychat \N{MIDDLE DOT} 16,384 tokens of context")
    expect(page.get_by_role("link")).to_have_text(["Models", "Usage"])
    page.get_by_role("link", name="Usage").click()
    expect(page.locator("tbody th")).to_have_text(["chat"])
    assert "private" not in page.content() and page.locator("b").count() == 0
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_focused()
    assert "sk-class" not in page.content()


def test_the_snippets_work_as_pasted(visit):
    page = visit("sk-class")
    page.get_by_role("button", name=ODD).click()
    for title, interpreter in [("curl", "sh"), ("Python", sys.executable)]:
        code = settings_for(page, title)
        assert "Paris" in subprocess.run([interpreter, "-c", code], capture_output=True, text=True, check=True).stdout


def test_a_chat_streams_stays_text_and_takes_only_the_keyboard(visit):
    page = visit("sk-staff")
    expect(page.get_by_role("heading", name="Try chat")).to_be_visible()
    page.set_extra_http_headers({"X-Pause": "1"})
    for _ in range(15):
        if page.evaluate("document.activeElement.id") != "question":
            page.keyboard.press("Tab")
    page.keyboard.type("<i>Hello</i>\n")
    answer = page.locator(".message.assistant")
    expect(answer).to_contain_text("Paris")
    assert "<img" not in answer.inner_text()
    expect(answer).to_contain_text("<img src=x>")
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    expect(page.get_by_label("Your message")).to_be_focused()  # through two refreshes
    assert page.locator("#messages i, #messages img").count() == 0


def test_an_admin_sees_who_holds_the_cards_and_what_is_down(visit, gateway):
    page = visit("sk-ops")
    page.get_by_role("link", name="Hosts").click()
    expect(page.locator(".card").first).to_contain_text("chat")
    expect(page.locator(".trouble")).to_have_count(0)
    gateway.on_host("sudo systemctl stop llm-private")
    expect(page.locator(".trouble")).to_contain_text("private on page It was stopped by hand")
    page.get_by_role("link", name="Usage").click()
    page.locator("#by").select_option("user")
    expect(page.locator("tbody th").first).to_have_text("staff")
    expect(page.locator("tbody th")).to_have_count(3)
    assert page.locator(".day").count() == 31
    assert hosts.ssh("page", "systemctl is-active llm-sleepy.service").returncode  # all that looking has not woken it


def test_stale_figures_are_marked(visit, gateway):
    page = visit("sk-staff")
    expect(page.locator("button.model")).to_have_count(4)
    gateway.on_host("sudo systemctl stop gpulab-gateway")
    try:
        expect(page.get_by_role("status")).to_contain_text("stale")
    finally:
        gateway.on_host("sudo systemctl start gpulab-gateway")
    expect(page.get_by_role("status")).to_have_text("")


@pytest.fixture
def admin(visit):
    page = visit("sk-ops")
    page.get_by_role("link", name="Hosts").click()
    return page


def root(gateway, command):
    return gateway.on_host(f"sudo sh -c {shlex.quote(command)}")


@contextlib.contextmanager
def with_environment(gateway, model, variables):
    folder = f"/run/systemd/system/llm-{model}.service.d"
    text = shlex.quote(f"[Service]\nEnvironment={variables}\n")
    root(gateway, f"mkdir -p {folder}; echo {text} >{folder}/test.conf; systemctl daemon-reload")
    try:
        yield
    finally:
        root(gateway, f"rm -r {folder}; systemctl daemon-reload")


def doctor_on(model, sudo="sudo"):
    problems = json.loads(hosts.ssh("page", f"{sudo} gpulab doctor --json").stdout)["problems"]
    return " ".join(one["message"] for one in problems if (one["model"], one["severity"]) == (model, "error"))


def state_of(page, model):
    return page.locator(".served li", has_text=model).locator(".badge")


def test_a_card_shows_its_people_its_load_and_the_models_that_are_not_loaded(admin, gateway):
    expect(admin.locator(".card").nth(0)).to_contain_text("private (down)")
    expect(admin.locator(".card").nth(1)).to_contain_text("sleepy (asleep)0% load \N{MIDDLE DOT} 34 \N{DEGREE SIGN}C")
    assert "free" not in admin.locator(".hosts").inner_text()
    hold = "cd /etc/simulated-gpus; echo 2147483648 >holds/$$$$_$(grep -o 'GPU-[^ ]*' cards | tail -1); exec sleep 600"
    for user in ("ann", "bob"):
        root(gateway, f"useradd {user}; systemd-run -u job-{user} --uid={user} sh -c {shlex.quote(hold)}")
    expect(admin.locator(".card").nth(1)).to_contain_text("ann: sleep 2.0 GiBbob: sleep 2.0 GiB")
    expect(admin.locator(".card").nth(1)).to_contain_text(
        "87% load \N{MIDDLE DOT} 71 \N{DEGREE SIGN}C \N{MIDDLE DOT} 251 W"
    )
    root(gateway, "systemctl stop job-ann job-bob")


CAUSE = "ValueError: No available memory for the cache blocks"


def test_a_model_that_cannot_load_on_demand_has_the_doctors_cause(admin, gateway):
    with with_environment(gateway, "sleepy", f'"STANDIN_FAILURE={CAUSE}"'):
        assert gateway.ask(CHAT, {"model": "sleepy"}).status == 503
        expect(admin.locator(".trouble")).to_contain_text(CAUSE)
        assert CAUSE in doctor_on("sleepy")
    root(gateway, "systemctl stop llm-sleepy.service; gpulab load sleepy; gpulab unload sleepy")


def test_a_model_that_keeps_dying_has_its_cause_all_the_time(admin, gateway):
    with with_environment(gateway, "private", f'STANDIN_SECONDS=7 "STANDIN_FAILURE={CAUSE}"'):
        root(gateway, "systemctl restart --no-block llm-private")
        expect(admin.locator(".trouble")).to_contain_text(CAUSE)
        states = set()
        while "3 times in a row" not in (shown := admin.locator(".trouble").inner_text()):
            assert CAUSE in shown and CAUSE in doctor_on("private") and CAUSE in doctor_on("private", sudo="")
            states.add(state_of(admin, "private").inner_text())
        assert "loading" in states
    root(gateway, "systemctl restart llm-private")
    expect(admin.locator(".trouble")).to_have_count(0)


def test_a_model_that_hangs_is_not_green(admin, gateway):
    url = next(
        one["url"] for one in json.loads(gateway.on_host("gpulab status --json"))["models"] if one["name"] == "private"
    )
    gateway.on_host(f"curl -s {url.removesuffix('/v1')}/become/hung")
    expect(state_of(admin, "private")).to_have_text("unresponsive", timeout=150_000)
    assert "no answer and no progress" in admin.locator(".trouble").inner_text()
    assert "no answer and no progress" in doctor_on("private")
    assert b'model_ready{model="private"} 0' in gateway.ask("/metrics", key="sk-ops").body
    root(gateway, "systemctl kill -s KILL llm-private")
    expect(state_of(admin, "private")).to_have_text("ready")


def test_a_driver_that_waits_for_a_reboot_loses_no_card_and_a_lost_card_fails_its_model(admin, gateway):
    def kernel(**more):
        given = shlex.quote(json.dumps({"lab": "busy", "loaded": R580, **more}))
        root(gateway, f"cd /opt/simulation && python3 -B -m simulation.kernel {given}")

    kernel(library="580.200.01")
    expect(admin.locator(".trouble")).to_contain_text("Reboot. Running models keep serving")
    assert "lost" not in admin.locator(".hosts").inner_text() and state_of(admin, "chat").inner_text() == "ready"
    kernel(drops=[LABS["busy"][0].serial])
    expect(state_of(admin, "chat")).to_have_text("failed")
    expect(admin.locator(".trouble")).to_contain_text(f"chat on page {doctor_on('chat')}")
    assert "One of its cards is lost" in doctor_on("chat") and state_of(admin, "sleepy").inner_text() == "asleep"
    kernel()
    expect(state_of(admin, "chat")).to_have_text("ready")
