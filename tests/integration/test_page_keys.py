"""A key leaves the lab's page with its owner. Chromium runs with its back-forward cache, as people's browsers do."""

import contextlib
import time

import pytest
from local_gateway import HOST, local_gateway
from playwright.sync_api import Error, sync_playwright

CHROMIUM = "/usr/bin/chromium"
DRAFT = "a draft of the admin"
ADMINS = ["sk-admin", "the-boss", HOST, "private", DRAFT]  # what only the admin's page holds
# All that someone at the keyboard can get at, be it hidden.
DRAWN = "document.documentElement.outerHTML + [...document.querySelectorAll('input, textarea')].map(one => one.value)"
EVERYTHING = f"{DRAWN} + JSON.stringify([sessionStorage, localStorage])"
IS_DRAWN = "document.querySelector('#sign-in:not([hidden]), #account:not([hidden])') !== null"
# It runs before the page's own scripts, and so sees a restored page as the cache has kept it.
WATCH_THE_CACHE = f"addEventListener('pageshow', event => event.persisted && localStorage.setItem('restored', {DRAWN}))"


@pytest.fixture(scope="module")
def gateway():
    users = [
        {"name": "the-boss", "key": "sk-admin", "admin": True},
        {"name": "ann", "key": "sk-ann", "models": ["chat"]},
    ]
    with local_gateway(users, None) as started:
        yield started


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium


@pytest.fixture(scope="module")
def browser(chromium):
    return chromium.launch(executable_path=CHROMIUM, ignore_default_args=["--disable-back-forward-cache"])


class Tab:
    """It asks Chromium directly, as Playwright loses track of a page that comes from the cache."""

    def __init__(self, page):
        self.page, self.session, self.faults = page, page.context.new_cdp_session(page), []
        page.on("pageerror", lambda error: self.faults.append(error))

    def run(self, script):
        answer = self.session.send("Runtime.evaluate", {"expression": script, "returnByValue": True})
        return answer["result"].get("value")

    def until(self, script):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            with contextlib.suppress(Error):  # between two documents
                if self.run(script):
                    return
            time.sleep(0.05)
        pytest.fail(f"Never true: {script}")

    def start(self, script):
        """For one that ends the document, which may be gone before Chromium has answered."""
        with contextlib.suppress(Error):
            self.run(script)

    def leave(self, script):
        self.run("window.isLeft = true")
        self.start(script)
        self.until("!window.isLeft && document.readyState === 'complete'")

    def visit(self, address):
        self.leave(f"location.href = {address!r}")

    def shows(self, user):
        """Whose page it is, or with None the form to sign in."""
        part, text = ("who", user) if user else ("key", "")
        self.until(f"(one => one.checkVisibility() && one.innerText === {text!r})(document.getElementById({part!r}))")

    def type_key(self, key):
        self.shows(None)
        self.run(f"document.getElementById('key').value = {key!r}; document.getElementById('sign-in').requestSubmit()")

    def sign_in(self, key, user):
        self.type_key(key)
        self.shows(user)

    def sign_in_as_admin(self, address):
        self.visit(address)
        self.sign_in("sk-admin", "the-boss")
        self.run("document.getElementById('question').focus()")
        self.session.send("Input.insertText", {"text": DRAFT})
        assert self.leaks() == ADMINS

    def sign_out(self):
        self.leave("document.getElementById('sign-out').click()")

    def leaks(self, script=EVERYTHING):
        text = self.run(script)
        return [secret for secret in ADMINS if secret in text]


@pytest.fixture
def new_tab(browser):
    tabs, context = [], browser.new_context()
    context.add_init_script(WATCH_THE_CACHE)

    def opened():
        tabs.append(Tab(context.new_page()))
        return tabs[-1]

    yield opened
    context.close()
    assert [fault for tab in tabs for fault in tab.faults] == []


def elsewhere(gateway):
    return f"http://localhost:{gateway.port}/page/icon.svg"


@pytest.mark.parametrize("next_user", ["ann", None])
def test_going_back_brings_back_nothing_of_an_admin_who_has_signed_out(gateway, new_tab, next_user):
    tab = new_tab()
    tab.sign_in_as_admin(f"{gateway.url}/")
    tab.visit(elsewhere(gateway))
    tab.visit(f"{gateway.url}/")
    tab.shows("the-boss")
    tab.sign_out()
    tab.shows(None)
    if next_user:
        tab.sign_in("sk-ann", next_user)
    tab.start("history.go(-2)")
    tab.until("localStorage.restored")  # so the cache was used
    assert tab.leaks("localStorage.restored") == []
    tab.until(IS_DRAWN)
    assert tab.leaks() == []


def test_a_reload_and_the_way_back_keep_one_signed_in(gateway, new_tab):
    tab = new_tab()
    tab.sign_in_as_admin(f"{gateway.url}/")
    tab.leave("location.reload()")
    tab.shows("the-boss")
    tab.visit(elsewhere(gateway))
    tab.start("history.back()")
    tab.until("localStorage.restored")
    tab.shows("the-boss")


def test_a_browser_without_the_cache_does_not_fill_in_the_admins_draft_again(gateway, chromium):
    with chromium.launch(executable_path=CHROMIUM) as browser:
        tab = Tab(browser.new_page())
        tab.sign_in_as_admin(f"{gateway.url}/")
        tab.visit(elsewhere(gateway))
        tab.visit(f"{gateway.url}/")
        tab.shows("the-boss")
        tab.sign_out()
        tab.shows(None)
        tab.leave("history.go(-2)")
        tab.shows(None)
        assert tab.run("performance.getEntriesByType('navigation')[0].type") == "back_forward"
        assert tab.leaks() == []


def test_signing_out_reaches_every_tab_even_one_that_is_elsewhere(gateway, new_tab):
    first, second, away = new_tab(), new_tab(), new_tab()
    for tab in (first, second, away):
        tab.sign_in_as_admin(f"{gateway.url}/")
    away.visit(elsewhere(gateway))
    first.sign_out()
    first.sign_in("sk-ann", "ann")
    away.visit(f"{gateway.url}/")
    for tab in (second, away):
        tab.shows(None)
        assert tab.leaks() == []


def test_a_typo_in_one_tab_signs_no_other_out(gateway, new_tab):
    first, second = new_tab(), new_tab()
    first.sign_in_as_admin(f"{gateway.url}/")
    second.visit(f"{gateway.url}/")
    second.type_key("sk-wrong")
    second.until("document.getElementById('sign-in-error').innerText.includes('missing or wrong')")
    first.visit(f"{gateway.url}/?again")
    first.shows("the-boss")


def test_signing_out_empties_the_page_without_waiting_for_the_gateway(gateway, new_tab):
    tab = new_tab()
    tab.sign_in_as_admin(f"{gateway.url}/")
    tab.run("navigation.onnavigate = event => event.preventDefault(); document.getElementById('sign-out').click()")
    assert tab.leaks() == []


def test_a_late_answer_for_the_admin_is_not_drawn_for_the_next_user(gateway, new_tab):
    tab = new_tab()
    tab.visit(f"{gateway.url}/")
    tab.run("""const direct = fetch, held = new Promise(done => window.release = done);
      window.answered = 0;
      window.fetch = async (path, options) => {
        const response = await direct(path, options);
        if (!options.headers.Authorization.includes('sk-admin')) return response;
        const content = await response.json();
        window.answered++;
        return {ok: true, json: () => held.then(() => content)};
      }""")
    tab.type_key("sk-admin")
    tab.until("answered === 1")
    tab.sign_in("sk-ann", "ann")
    tab.run("release(); setTimeout(() => window.isDelivered = true)")
    tab.until("window.isDelivered")
    assert tab.leaks() == []


def test_a_browser_that_reopens_its_tabs_does_not_bring_the_key_back(gateway, chromium, tmp_path):
    options = {"executable_path": CHROMIUM, "args": ["--restore-last-session"]}
    with chromium.launch_persistent_context(tmp_path, **options) as context:
        Tab(context.new_page()).sign_in_as_admin(f"{gateway.url}/")
    with chromium.launch_persistent_context(tmp_path, **options) as context:
        deadline = time.monotonic() + 30
        while not (reopened := [page for page in context.pages if page.url.startswith(gateway.url)]):
            assert time.monotonic() < deadline, "Chromium has not reopened the tab."
            context.cookies()  # Playwright hears of new tabs only while it is called
            time.sleep(0.05)
        tab = Tab(reopened[0])
        tab.until(IS_DRAWN)
        assert tab.leaks() == []
