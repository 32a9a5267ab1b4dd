import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.conftest import KEY

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """A page that can reach only loopback, and fails the test if it tries more or throws."""
    context = browser.new_context(permissions=["clipboard-read", "clipboard-write"])
    faults = []

    def guard(route):
        if route.request.url.startswith("http://127.0.0.1:"):
            route.continue_()
        else:
            faults.append(route.request.url)
            route.abort()

    context.route("**/*", guard)
    opened = context.new_page()
    opened.on("pageerror", lambda error: faults.append(error))
    yield opened
    context.close()
    assert not faults


def ask(page, formula):
    page.get_by_label("Formula", exact=True).fill(formula)
    page.keyboard.press("Enter")


def test_the_keyboard_alone_gives_a_cell_with_a_link_to_share(page, server):
    page.goto(server.url)
    expect(page.locator("#formula")).to_be_focused()
    page.keyboard.type("TiO2")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("P42/mnm\n")
    expect(page.locator("#title")).to_have_text("Ti2O4: tetragonal, space group 136, z = 2")
    expect(page.locator("#drawing line.axis")).to_have_count(3)
    page.goto(page.locator("#link").get_attribute("href"))
    expect(page.locator("#candidates tbody tr").first).to_contain_text("P4_2/mnm")


@pytest.mark.parametrize(("button", "text"), [("Copy request", "curl"), ("Copy input", "#VARVOL")])
def test_buttons_copy_the_request_and_an_export(page, server, button, text):
    page.goto(f"{server.url}/?formula=MgO")
    page.get_by_role("button", name=button).click()
    expect(page.locator("#copy-status")).to_have_text("Copied.")
    assert text in page.evaluate("navigator.clipboard.readText()")


def test_an_error_stands_by_its_field_and_is_never_markup(page, server):
    page.goto(f"{server.url}/?formula=MgO&space_group=<img src=x>")
    expect(page.locator("#space_group-error")).to_contain_text("<img src=x>")
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("#result")).to_be_hidden()


def test_the_page_fits_a_phone(page, server):
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{server.url}/?formula=KAlSi3O8")
    expect(page.locator("#result")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_the_page_asks_for_the_key_and_keeps_it_out_of_the_link(page, locked_server):
    page.goto(locked_server.url)
    ask(page, "KF")
    page.get_by_label("API key").fill(KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#title")).to_contain_text("K4F4")
    assert KEY not in page.url


def test_the_docs_page_takes_the_key_and_runs_a_request(page, locked_server):
    page.goto(f"{locked_server.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").first.fill(KEY)
    page.locator(".modal-ux button.authorize").first.click()
    page.locator(".modal-ux .btn-done").first.click()
    page.locator(".opblock-summary-control").first.click()
    page.locator("textarea.body-param__text").fill('{"formula": "KF"}')
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("K4F4")
