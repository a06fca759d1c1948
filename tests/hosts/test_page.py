"""The lab's page in Chromium, against a real gateway. Screenshots of each view go to build/screenshots."""

import random
import shlex
import subprocess
import sys
import time

import pytest
from playwright.sync_api import expect, sync_playwright
from testlab import hosts
from testlab.gateway import ODD, gateway_host

SCREENS = {"desk": {"width": 1280, "height": 860}, "phone": {"width": 375, "height": 740}}
expect.set_options(timeout=60_000)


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
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=["--disable-background-networking"])


@pytest.fixture
def visit(browser, gateway):
    """Every visit must break no rule of the page's policy, and ask nothing of another site."""
    faults, contexts, address = [], [], f"http://127.0.0.1:{gateway.port}/"

    def opened(key, screen="desk", scheme="light"):
        contexts.append(browser.new_context(viewport=SCREENS[screen], color_scheme=scheme))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda said: faults.extend([said.text] * ("Failed to load" not in said.text)))
        page.on("request", lambda request: faults.extend([request.url] * (not request.url.startswith(address))))
        assert "default-src 'none'" in page.goto(address).headers["content-security-policy"]
        expect(page.get_by_label("API key")).to_be_focused()
        if key:
            page.keyboard.type(f"{key}\n")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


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
        code = page.get_by_label(title, exact=True).inner_text()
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
    expect(page.get_by_role("button", name="Send")).to_be_visible()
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
    assert page.locator(".day").count() == 30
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


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("screen", SCREENS)
def test_no_view_is_wider_than_its_screen(visit, screen, scheme):
    page = visit(None, screen, scheme)
    for view in ("sign-in", "models", "usage", "hosts"):
        if view == "models":
            page.keyboard.type("sk-ops\n")
            page.get_by_label("Your message").fill("What is the capital of France?")
            page.get_by_role("button", name="Send").click()
            expect(page.locator(".message.assistant")).to_contain_text("<img")
        elif view != "sign-in":
            page.get_by_role("link", name=view).click()
        expect(page.locator(f"#{view}")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= SCREENS[screen]["width"]
        page.screenshot(path=hosts.ROOT / f"build/screenshots/{view}-{screen}-{scheme}.png", full_page=True)
