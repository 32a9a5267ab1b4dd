"""A real browser, for the tests of the pages."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser(request):
    """WebGL in software is slow, so only a module that sets `DRAWS_ATOMS` gets it."""
    flags = [] if getattr(request.module, "DRAWS_ATOMS", False) else ["--disable-3d-apis"]
    if not CHROMIUM:
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=flags)


@pytest.fixture
def page(browser):
    """A page that can reach only loopback. It fails if it tries more, throws or breaks its CSP."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def refuse(route):
        faults.append(route.request.url)
        route.abort()

    context.route(lambda url: not url.startswith("http://127.0.0.1:"), refuse)
    opened = context.new_page()
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
    yield opened
    context.close()
    assert not faults


def ask(page, formula):
    page.get_by_label("Formula", exact=True).fill(formula)
    page.keyboard.press("Enter")


def press(page, name):
    page.get_by_role("button", name=name).click()


def copied(page, button):
    press(page, button)
    expect(page.locator("#copy-status")).to_have_text("Copied.")
    return page.evaluate("navigator.clipboard.readText()")


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value
