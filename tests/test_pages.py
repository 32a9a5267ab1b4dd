"""The page at `/`, with one formula."""

import re
import subprocess
from urllib.parse import urlencode

import orjson
import pytest
from playwright.sync_api import expect

from mlattice.limits import MAX_CANDIDATES
from tests.browsing import ask, copied, press


def candidates_of(client, formula):
    request = {"formula": formula, "top_k": MAX_CANDIDATES}
    return client.post("/predict", json=request).json()["candidates"]


def test_the_keyboard_alone_gives_a_cell_that_is_announced(page, server):
    page.goto(server.url)
    expect(page.locator("#formula")).to_be_focused()
    page.keyboard.type("TiO2")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("P42/mnm\n")
    title = "Ti2O4: tetragonal, P42/mnm (136), z = 2"
    expect(page.locator("#title")).to_have_text(title)
    expect(page.get_by_role("status").first).to_contain_text(f"{title}. a = 4.")
    page.get_by_role("radio").first.press("ArrowDown")
    expect(page.locator("#chance")).to_contain_text("Candidate 2")


def test_formulas_and_symbols_have_subscripts_and_overbars(page, server):
    page.goto(f"{server.url}/?formula=TiO2&space_group=141&z=4")
    expect(page.locator("#title sub")).to_have_text(["4", "8", "1"])
    page.goto(f"{server.url}/?formula=Sr0.3La0.7MnO3&space_group=221&z=1")
    expect(page.locator("#title sub")).to_have_text(["0.3", "0.7", "3"])
    expect(page.locator("#title .bar")).to_have_text("-3")


def test_a_rare_candidate_is_shown_drawn_exported_and_linked(page, server, client):
    candidates = candidates_of(client, "TiO2")
    rank, rare = next(
        (rank, cell)
        for rank, cell in enumerate(candidates, 1)
        if rank > 5 and cell["bravais_lattice"][1] == "P"
    )
    page.goto(f"{server.url}/?formula=TiO2")
    expect(page.get_by_role("radio")).to_have_count(5)
    first_drawing = page.locator("#drawing").inner_html()
    press(page, "more")
    expect(page.get_by_role("radio")).to_have_count(len(candidates))
    page.locator("#candidates tbody tr").nth(rank - 1).locator("td").last.click()
    expect(page.locator("#parameters")).to_contain_text(f"{rare['c']:.3f} Å")
    assert page.locator("#drawing").inner_html() != first_drawing
    seed = copied(page, "Copy input")
    assert f"#VARVOL={rare['volume']:.3f}" in seed
    assert f"#SYMMNO={rare['space_group']}\n" in seed
    assert f"{rare['a']:.5f} {rare['b']:.5f} {rare['c']:.5f}" in seed
    page.goto(copied(page, "Copy link"))
    expect(page.get_by_role("radio").nth(rank - 1)).to_be_checked()


def test_counts_that_were_read_as_the_cell_say_so_and_z_can_be_inferred(page, server):
    page.goto(f"{server.url}/?formula=Mg3O3")
    expect(page.locator("#title")).to_contain_text("z = 1")
    press(page, "Infer z instead")
    expect(page.locator("#whole-cell")).to_be_hidden()
    expect(page.get_by_label("Formula units")).to_have_value("auto")
    expect(page.locator("#title")).to_be_visible()


def test_z_is_inferred_for_a_molecule_whose_counts_share_a_factor(page, server):
    page.goto(f"{server.url}/?formula=S8")
    expect(page.locator("#title")).to_contain_text(re.compile(r"z = (?!1$)"))
    expect(page.locator("#whole-cell")).to_be_hidden()


def test_a_cell_has_one_value_of_a_which_lies_in_its_interval(page, server):
    page.goto(f"{server.url}/?formula=LiFePO4")
    listed = page.locator("#candidates [data-label^='a ']").first.inner_text()
    value, interval = page.locator("#parameters tbody tr").first.locator("td").all_inner_texts()
    low, high = map(float, interval.split("–"))
    assert value == f"{listed} Å"
    assert low < float(listed) < high


def test_the_kind_of_cell_can_be_chosen_and_is_kept_in_the_link(page, server, predictor):
    page.goto(f"{server.url}/?formula=GaAs")
    expect(page.locator("#chance")).to_contain_text("as a lab would measure")
    page.get_by_label("Kind of cell").select_option("DFT")
    press(page, "Predict")
    page.reload()
    expect(page.locator("#chance")).to_contain_text("as DFT would compute")
    computed = predictor.answer({"formula": "GaAs", "target": "dft", "top_k": 1})
    expect(page.locator("#parameters")).to_contain_text(f"{computed['a']:.3f} Å")


@pytest.mark.parametrize(
    ("formula", "words"), [("NaCl", "A known compound"), ("Rb0.37Tl0.63Br", "New to the model")]
)
def test_recall_is_told_from_prediction(page, server, formula, words):
    page.goto(f"{server.url}/?formula={formula}")
    expect(page.locator("#known")).to_contain_text(words)


def test_the_copied_request_runs_in_a_shell(page, server):
    page.goto(f"{server.url}/?formula=MgO&crystal_system=cubic")
    reply = subprocess.check_output(copied(page, "Copy request"), shell=True)
    first = orjson.loads(reply)["candidates"][0]
    expect(page.locator("#parameters")).to_contain_text(f"{first['a']:.3f} Å")


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(
            lambda page: page.get_by_label("Search code").select_option("uspex"), id="code"
        ),
        pytest.param(lambda page: page.get_by_role("radio").nth(1).check(), id="candidate"),
        pytest.param(lambda page: page.locator("#z").fill("2"), id="form"),
    ],
)
def test_a_copy_is_forgotten_when_what_it_stood_for_changes(page, server, change):
    page.goto(f"{server.url}/?formula=MgO")
    copied(page, "Copy input")
    change(page)
    expect(page.locator("#copy-status")).to_be_empty()
    expect(page.locator("#copied")).to_be_hidden()


def test_a_result_cannot_be_copied_while_the_form_asks_something_else(page, server):
    page.goto(f"{server.url}/?formula=MgO")
    expect(page.locator("#result")).to_be_visible()
    page.locator("#formula").fill("CaO")
    expect(page.locator("#stale")).to_be_visible()
    expect(page.get_by_role("button", name="Copy link")).to_be_disabled()
    press(page, "Predict")
    assert copied(page, "Copy link").endswith("?formula=CaO")


def test_back_forward_and_reload_keep_results_and_refusals(page, server):
    page.goto(f"{server.url}/?formula=MgO")
    for formula in ("CaO", "Zz", "Zz"):
        ask(page, formula)
    page.reload()
    expect(page.locator("#formula")).to_have_value("Zz")
    expect(page.locator("#formula-error")).to_contain_text("Zz")
    page.go_back()
    expect(page.locator("#title")).to_contain_text("Ca4O4")
    expect(page.locator("#formula-error")).to_be_empty()
    page.go_forward()
    expect(page.locator("#formula-error")).to_contain_text("Zz")
    expect(page.locator("#result")).to_be_hidden()


@pytest.mark.parametrize(("written", "system"), [("Cubic", "cubic"), ("rhombohedral", "trigonal")])
def test_a_link_may_spell_the_system_as_the_api_allows(page, server, written, system):
    page.goto(f"{server.url}/?formula=TiO2&crystal_system={written}&utm_source=mail")
    expect(page.locator("#title")).to_contain_text(system)
    expect(page.locator("#crystal_system")).to_have_value(written.lower())


@pytest.mark.parametrize(
    ("fields", "place", "words"),
    [
        ({"space_group": "<img src=x>"}, "space_group", "<img src=x>"),
        ({"crystal_system": "round"}, "crystal_system", "round"),
        ({"space_group": "P21/c", "crystal_system": "cubic"}, "space_group", "the crystal system"),
        ({"z": "many"}, "z", "whole number"),
        ({"formula": "β-Ga2O3"}, "formula", "the space group"),
    ],
)
def test_an_error_stands_by_its_field_in_plain_words(page, server, fields, place, words):
    page.goto(f"{server.url}/?{urlencode({'formula': 'MgO'} | fields)}")
    error = page.locator(f"#{place}-error")
    expect(error).to_contain_text(words)
    expect(error).not_to_contain_text(re.compile("_|Input should"))
    expect(page.locator(f"#{place}")).to_be_focused()
    expect(page.locator("img")).to_have_count(0)


def test_a_request_that_hangs_ends_in_a_message_and_can_be_tried_again(page, server):
    page.clock.install()
    page.goto(server.url)
    page.route("**/predict", lambda _: None, times=1)
    with page.expect_request("**/predict"):
        ask(page, "MgO")
    expect(page.locator("#status")).to_have_text("Predicting…")
    page.clock.fast_forward("01:00")
    expect(page.locator("#form-error")).to_contain_text("did not answer within")
    expect(page.locator("#status")).to_be_empty()
    press(page, "Predict")
    expect(page.locator("#title")).to_contain_text("Mg4O4")


def test_whatever_answers_in_the_services_place_gives_a_message(page, server):
    page.goto(server.url)
    for status, kind, body, words in [
        (504, "text/html", "<h1>Gateway Time-out</h1>", "error 504"),
        (503, "text/plain", "no healthy upstream", "error 503"),
        (502, "application/json", '{"message": "Bad gateway"}', "error 502"),
        (200, "text/html", "<h1>Sign in</h1>", "sign in again"),
        (200, "application/json", '{"formula": "Mg', "broke off"),
    ]:
        reply = {"status": status, "content_type": kind, "body": body}
        page.route("**/predict", lambda route, _, reply=reply: route.fulfill(**reply), times=1)
        ask(page, "MgO")
        expect(page.locator("#form-error")).to_contain_text(words)


@pytest.mark.parametrize("formulas", ["KAlSi3O8", "KAlSi3O8\nNaxCoO2\nmgo"])
def test_a_narrow_screen_shows_every_value(page, server, formulas):
    page.goto(f"{server.url}/?{urlencode({'formula': formulas})}")
    cells = page.locator(".cells tbody tr:visible").first.locator("td:visible")
    for width in (320, 700, 870):
        page.set_viewport_size({"width": width, "height": 700})
        expect(cells).to_have_count(10 if "\n" in formulas else 9)
        right_edges = cells.evaluate_all("all => all.map(td => td.getBoundingClientRect().right)")
        assert max(right_edges) <= width
        assert page.evaluate("document.documentElement.scrollWidth") <= width
