"""The structure on the page at `/`."""

import numpy as np
import pytest
from playwright.sync_api import expect
from pymatgen.core import Structure

from tests.browsing import downloaded, press

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pymatgen")

DRAWS_ATOMS = True
DRAWN_ATOMS = """async (structure) => (await import("./static/atoms.js")).atomsOf(structure)"""


def test_the_chosen_polymorph_can_be_turned_and_saved(page, server):
    page.goto(f"{server.url}/?formula=TiO2&crystal_system=tetragonal")
    for symbol, group in (("P42/mnm", 136), ("I41/amd", 141)):
        page.get_by_role("radio", name=symbol).first.check()
        saved = Structure.from_str(downloaded(page, "Download CIF").path().read_text(), "cif")
        assert saved.get_space_group_info()[1] == group
        expect(page.locator("#parameters")).to_contain_text(f"{saved.lattice.c:.3f} Å")
    expect(page.locator("#legend li")).to_have_text(["Ti", "O"])
    viewer = page.locator("#viewer")
    viewer.focus()
    views = [viewer.screenshot()]
    viewer.drag_to(viewer, target_position={"x": 60, "y": 60})
    views.append(viewer.screenshot())
    viewer.press("ArrowLeft")
    assert len({*views, viewer.screenshot()}) == 3
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_function("() => document.documentElement.scrollWidth <= 360")


def test_more_structures_are_fetched_only_for_a_rare_candidate(page, server, client):
    def labels(path, key, **fields):
        cells = client.post(path, json={"formula": "TiO2", **fields}).json()[key]
        return [(cell["space_group"], cell["z"], round(cell["a"], 1)) for cell in cells]

    few, many = ({*labels("/structures", "structures", count=n)} for n in (5, 50))
    rare = {label for label in many if label[:2] not in {one[:2] for one in few}}
    candidates = labels("/predict", "candidates", top_k=20)
    place = next(place for place, label in enumerate(candidates) if label in rare)
    counts = []
    page.on("request", lambda sent: "structures" in sent.url and counts.append(sent))
    page.goto(f"{server.url}/?formula=TiO2")
    expect(page.locator("#structure-note")).to_contain_text("unrelaxed")
    assert len(counts) == 1
    press(page, "more")
    page.get_by_role("radio").nth(place).check()
    name = downloaded(page, "Download CIF").suggested_filename
    assert (len(counts), name.split("-")[1]) == (2, f"{candidates[place][0]}.cif")


@pytest.mark.parametrize(
    ("formula", "group"), [("NaCl", 225), ("ZnO", 186), ("LiFePO4", 62), ("La0.7Sr0.3MnO3", 221)]
)
def test_the_drawn_atoms_are_those_of_the_cif(page, server, client, formula, group):
    request = {"formula": formula, "space_group": group, "count": 1}
    [structure] = client.post("/structures", json=request).json()["structures"]
    page.goto(server.url)
    atoms = page.evaluate(DRAWN_ATOMS, structure)
    read = Structure.from_str(structure["cif"], "cif")
    axes = np.linalg.cholesky(read.lattice.metric_tensor)  # a along x, and b in the xy plane
    places = np.array([[atom[axis] for axis in "xyz"] for atom in atoms]) @ np.linalg.inv(axes)
    distances = read.lattice.get_all_distances(places, read.frac_coords)
    assert max(distances.min(axis=0).max(), distances.min(axis=1).max()) < 0.01
    for atom, nearest in zip(atoms, distances.argmin(axis=1), strict=True):
        assert atom["elem"] in read[nearest].species


def test_a_cell_without_a_structure_is_drawn_empty_and_says_why(page, server):
    page.goto(f"{server.url}/?formula=Li7Be3Tl11Os5F13&space_group=1&z=1")
    expect(page.locator("#structure-note")).to_contain_text("knows no structure")
    expect(page.locator("#drawing")).to_be_visible()
    expect(page.locator("#download-cif")).to_be_hidden()


def test_without_webgl_the_cif_is_still_offered(page, server):
    page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
    page.goto(f"{server.url}/?formula=NaCl")
    expect(page.locator("#structure-note")).to_contain_text("could not start the 3D viewer")
    assert downloaded(page, "Download CIF").suggested_filename == "Na4Cl4-225.cif"
