"""Changes of axes and the modes of a mixture of cells, against plain NumPy."""

from itertools import permutations, product

import numpy as np
import pytest
from pymatgen.core import Lattice

from mlattice.crystal.cell import build_cell, shapes_of
from mlattice.crystal.frames import MONOCLINIC, ORTHORHOMBIC, to_lattice_axes, to_setting_of
from mlattice.model import modes
from mlattice.model.forest import NOBODY


def shape_of(*cell):
    return shapes_of(np.array([cell], float))[0].astype(np.float32)


def monoclinic_cells(n):
    rng = np.random.default_rng(0)
    for edges, beta in zip(rng.uniform(4, 16, (n, 3)), rng.uniform(91, 140, n), strict=True):
        yield *edges, 90, beta, 90


def shortest_axes(cell):
    """The cell on the two shortest vectors of its a–c plane, by trying all small sums."""
    a, b, c = Lattice.from_parameters(*cell).matrix
    sums = [p * a + q * c for p, q in product(range(-5, 6), repeat=2) if p or q]
    first, *others = sorted(sums, key=np.linalg.norm)
    second = next(v for v in others if np.linalg.norm(np.cross(first, v)) > 1e-6 and first @ v <= 0)
    return Lattice([first, b, second]).parameters


def test_a_monoclinic_cell_goes_to_its_shortest_axes_and_back():
    for cell in monoclinic_cells(60):
        shape = shape_of(*cell)
        to_lattice_axes(shape, MONOCLINIC)
        assert shape == pytest.approx(shape_of(*shortest_axes(cell)), abs=1e-4)
        to_setting_of(shape, shape_of(*cell), MONOCLINIC)
        volume = Lattice.from_parameters(*cell).volume
        assert build_cell(shape, volume, MONOCLINIC)[:6] == pytest.approx(cell, rel=1e-3)


@pytest.mark.parametrize("like", [*permutations([4, 6, 9]), (5, 5, 3), (5, 7, 5), (5, 5, 5)])
def test_orthorhombic_edges_ascend_and_then_take_the_order_of_a_like_cell(like):
    shape = shape_of(11, 5, 7, 90, 90, 90)
    to_lattice_axes(shape, ORTHORHOMBIC)
    assert shape == pytest.approx(shape_of(5, 7, 11, 90, 90, 90), abs=1e-6)
    ascending = shape.copy()
    to_setting_of(shape, shape_of(*like, 90, 90, 90), ORTHORHOMBIC)
    assert (shape[np.argsort(like, kind="stable")] == ascending[:3]).all()


def proposals(seed):
    """Shapes and volumes about four centres, their weights, and rows with a few empty places."""
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 0.2, (4, 7))[rng.integers(4, size=24)] + rng.normal(0, 0.015, (24, 7))
    weights = rng.dirichlet(np.ones(24), 2).T
    rows = np.where(np.arange(24) < 21, np.arange(24), NOBODY).astype(np.int32)
    return values.astype(np.float32), weights.astype(np.float32, order="C"), rows


def plain_modes(values, weights, caution):
    cells = values[:, :6] + np.outer(values[:, 6] / 3, [1, 1, 1, 0, 0, 0])
    gaps = np.abs(cells[:, None] - cells).max(axis=2)
    edges = np.exp(cells[:, :3])
    risks = caution * np.abs(edges[:, None] - edges).mean(axis=2) @ weights
    found, left = np.full(len(weights), -1), weights.copy()
    while left.any():
        worth = np.maximum(1 - (gaps / modes._REACH) ** 2, 0) @ left - risks * (found.max() < 0)
        members = (left > 0) & (gaps[np.where(left > 0, worth, -np.inf).argmax()] <= 0.05)
        found[members], left[members] = found.max() + 1, 0
    return found


@pytest.mark.parametrize("seed", range(10))
def test_modes_are_taken_from_the_densest_down(seed):
    values, weights, rows = proposals(seed)
    expected = plain_modes(values, weights[:, 0] * (rows != NOBODY), 0.3)
    assert modes._modes(values, weights, rows, 0.3, 0.05, 24)[0].tolist() == expected.tolist()
    first, _ = modes._modes(values, weights, rows, 0.3, 0.05, 1)
    assert first.tolist() == np.where(expected, -1, 0).tolist()


def test_a_centre_is_a_mean_by_weight_and_precision():
    values = np.outer([0.100, 0.101, 0.102, 0.6], np.ones(7)).astype(np.float32)
    widths = np.full((4, 5), 0.01, np.float32)
    close = modes.centre(values, widths, np.array([1, 1, 2, 0], np.float32))
    assert close == pytest.approx(np.average(values[:3], 0, [1, 1, 2]), abs=2e-5)
    widths[3] *= 100
    mean = modes.centre(values, widths, np.ones(4, np.float32))
    assert mean == pytest.approx(np.average(values, 0, [1, 1, 1, 0.01]), abs=2e-5)
