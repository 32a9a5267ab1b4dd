"""The compiled network agrees with the same code in NumPy, and a constant one keeps the votes."""

from itertools import product as pairs

import numpy as np
import pytest

from mlattice.chemistry.formula import parse
from mlattice.crystal.systems import CrystalSystem
from mlattice.model import matrices, network, proposals
from mlattice.prediction.cells import Task, cell_queries


def test_the_compiled_product_is_numpys_at_any_size():
    rng = np.random.default_rng(0)
    for rows, depth, width in pairs((1, 3, 4, 7, 28), (1, 2, 4, 9, 106), (1, 5, 64)):
        a = rng.normal(size=(rows, depth)).astype(np.float32)
        a[:, 4:8] = 0
        b = matrices.aligned(rng.normal(size=(depth, width)).astype(np.float32))
        assert b.ctypes.data % 64 == 0
        assert matrices._product(a, b) == pytest.approx(a @ b, abs=1e-4)


@pytest.fixture(scope="module")
def asked(predictor):
    model, formulas = predictor.model, ("Sr2TiGaO5F", "KYb3Cd2Se7", "La0.7Ba0.3Rh0.5Ga0.5O3")
    tasks = [
        Task(parse(text), 4, "." not in text, 1, system, 0, 1)
        for text, system in pairs(formulas, map(int, CrystalSystem))
    ]
    queries = cell_queries(tasks, model)
    return queries, model.cell_neighbours(queries, proposals.BREADTH), model.cell_forest.cells


def test_serving_gives_the_proposals_that_a_fit_sees(predictor, asked):
    queries, near, cells = asked
    weights = predictor.model.cell_network
    served = proposals.propose(queries, near, cells, weights).proposals
    for i in range(len(near.rows)):
        seen, borrowed = proposals.compare_cells(queries, near, i, cells)
        plain = proposals.corrected(np, weights, network.run(np, weights, seen), borrowed)
        for compiled, expected in zip(served, plain, strict=True):
            assert compiled[i] == pytest.approx(expected, abs=1e-4)


def test_without_a_network_votes_weigh_the_neighbours_own_cells(asked):
    queries, near, cells = asked
    values, _, weights, confidence = proposals.propose(queries, near, cells, None).proposals
    assert confidence == pytest.approx(1)
    for i, rows in enumerate(near.rows):
        seen, borrowed = proposals.compare_cells(queries, near, i, cells)
        votes, volumes = np.exp(seen.priors), borrowed.log_volume + cells["residual"][rows]
        assert weights[i, :, 0] == pytest.approx(votes / votes.sum(), abs=1e-5)
        assert values[i, :, :6] == pytest.approx(borrowed.shapes)
        assert values[i, rows >= 0, proposals.VOLUME] == pytest.approx(volumes[rows >= 0])
