"""Made-up training cells, and checks that every reply must pass."""

import csv
import math
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import pytest
from pymatgen.core import Element, Lattice

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
PARAMETERS = ("a", "b", "c", "alpha", "beta", "gamma")
HEADER = ["cell_formula", "space_group", *PARAMETERS, "e_hull"]
METALS = [Element.from_Z(z).symbol for z in (*range(19, 32), *range(37, 51), *range(55, 72))]
ANIONS = ["O", "S", "Se", "F", "Cl", "Br", "N"]

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference data is not in ../shared/data"
)


def bond(metal, anion):
    return float(Element(metal).atomic_radius + Element(anion).atomic_radius)


def made_up_cells():
    """Rock salts, rutiles and layered cells, sized by atomic radii."""
    for metal, anion in product(METALS, ANIONS):
        d = bond(metal, anion)
        yield [f"{metal}4{anion}4", 225, 2 * d, 2 * d, 2 * d, 90, 90, 90, 0]
        yield [f"{metal}2{anion}4", 136, 2.2 * d, 2.2 * d, 1.4 * d, 90, 90, 90, 0]
        yield [f"{metal}4{anion}12", 12, 2.5 * d, 4.2 * d, 2.2 * d, 90, 108, 90, 0]


def write_csv(path, rows, header=HEADER):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(text):
    return list(csv.DictReader(text.splitlines(keepends=True)))


def command(package, *arguments, **options):
    """Run `mlattice` or `mlattice_train` as a user would."""
    line = [sys.executable, "-m", package, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, cwd=ROOT, timeout=900, **options)


def until(condition):
    """Wait for a state, for as long as a slow machine could need."""
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("the state was never reached")


def edges_of(cell):
    return [cell[name] for name in "abc"]


def check_cell(cell):
    a, b, c, alpha, beta, gamma = values = [cell[name] for name in PARAMETERS]
    system = cell["crystal_system"]
    assert all(math.isfinite(value) and value > 0 for value in values)
    assert cell["volume"] == pytest.approx(Lattice.from_parameters(*values).volume, rel=1e-9)
    if system in ("cubic", "tetragonal", "trigonal", "hexagonal"):
        assert a == b
    if system == "cubic":
        assert a == c
    if system == "monoclinic":
        assert alpha == gamma == 90 <= beta < 180
    elif system != "triclinic":
        assert (alpha, beta, gamma) == (90, 90, 120 if system in ("trigonal", "hexagonal") else 90)


def check_reply(reply):
    check_cell(reply)
    assert 0 <= reply["probability"] <= 1
    assert reply["n_atoms"] <= 20_000
    for name, (low, high) in reply["intervals"].items():
        assert 0 < low <= reply[name] <= high < math.inf
    chances = [candidate["probability"] for candidate in reply["candidates"]]
    assert chances == sorted(chances, reverse=True)
    assert sum(chances) <= 1.0001
    for candidate in reply["candidates"]:
        check_cell(candidate)
    is_in_setting = reply["space_group"] or "crystal_system" in reply["inferred"]
    is_sorted = reply["crystal_system"] == "orthorhombic" and not is_in_setting
    assert not is_sorted or reply["a"] <= reply["b"] <= reply["c"]
    for first in reply["candidates"][:1]:
        edges = sorted(edges_of(first)) if is_sorted else edges_of(first)
        assert (edges_of(reply), reply["predicted_space_group"]) == (edges, first["space_group"])
        for name in ("alpha", "beta", "gamma", "volume", "z", "cell_formula", "ordered"):
            assert reply[name] == first[name]
