"""The lab's page in Chromium."""

import contextlib

from playwright.sync_api import expect, sync_playwright

SCREENS = {"desk": {"width": 1280, "height": 860}, "phone": {"width": 375, "height": 740}}
expect.set_options(timeout=60_000)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path="/usr/bin/chromium", args=["--disable-background-networking"])


@contextlib.contextmanager
def visits(browser, port):
    """Gives a function that opens the page. No visit may break a rule of its policy, or ask another site."""
    faults, contexts, address = [], [], f"http://127.0.0.1:{port}/"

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


def settings_for(page, tool):
    page.get_by_role("button", name=tool, exact=True).click()
    return page.get_by_label(tool, exact=True).inner_text()
