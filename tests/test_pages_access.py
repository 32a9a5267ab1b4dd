"""Both pages, with a key and behind a proxy."""

import pytest
from playwright.sync_api import expect

from benchmarks import harness
from tests import conftest
from tests.browsing import ask, copied, press
from tests.serving import needs_nginx, nginx

pytestmark = needs_nginx

KEY = "nyckel–å"
PREFIX = "/lab/cells"


@pytest.fixture(scope="module")
def prefixed():
    env = {"MLATTICE_API_KEY": f"{KEY}\n", "MLATTICE_ROOT_PATH": PREFIX}
    with harness.mlattice(env=env) as running:
        yield running


@pytest.fixture(params=["", "/"], ids=["prefix passed on", "prefix taken off"])
def address(request, prefixed, tmp_path):
    location = f"location {PREFIX}/ {{ proxy_pass {prefixed.url}{request.param}; }}"
    with nginx(tmp_path, location) as proxy:
        yield proxy + PREFIX


def test_the_page_asks_for_the_key_and_keeps_it_out_of_what_is_shared(page, address):
    page.goto(address)
    ask(page, "KF")
    for error, key in (("Enter the service’s API key.", "wrong—key"), ("not right", KEY)):
        expect(page.locator("#key-error")).to_contain_text(error)
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
    expect(page.locator("#title")).to_contain_text("K4F4")
    assert copied(page, "Copy link") == page.url == f"{address}/?formula=KF"
    command = copied(page, "Copy request")
    assert f"'{address}/predict'" in command
    assert KEY not in command


@pytest.mark.parametrize("address", ["/"], indirect=True)
def test_the_docs_page_takes_the_key_and_runs_a_request(page, address):
    page.goto(f"{address}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").first.fill(KEY)
    page.locator(".modal-ux button.authorize").first.click()
    page.locator(".modal-ux .btn-done").first.click()
    page.locator(".opblock-summary-control").first.click()
    page.locator("textarea.body-param__text").fill('{"formula": "KF"}')
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("K4F4")


def test_a_model_of_one_kind_of_cell_answers_with_that_kind(page, locked_server):
    page.goto(f"{locked_server.url}/?formula=KF")
    page.get_by_label("API key").fill(conftest.KEY)
    page.keyboard.press("Enter")
    expect(page.locator("#chance")).to_contain_text("as DFT would compute")
    expect(page.get_by_label("Kind of cell")).to_have_value("dft")
    expect(page.locator("#stale")).to_be_hidden()


def test_a_proxys_own_error_page_gives_a_message(page, prefixed, tmp_path):
    locations = f"location / {{ proxy_pass {prefixed.url}; }} location /predict {{ return 502; }}"
    with nginx(tmp_path, locations) as proxy:
        page.goto(f"{proxy}/?formula=KF")
        expect(page.locator("#form-error")).to_contain_text("a proxy in front of it gave error 502")
