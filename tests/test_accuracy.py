"""The shipped model on measured cells, which it was never fitted on."""

import numpy as np
import pytest

from mlattice_train.answers import Answers
from mlattice_train.scoring import calibration_error, cell_errors
from mlattice_train.table import read_tables
from tests.support import SHARED, needs_shared


def test_errors_follow_their_definitions():
    true = np.array([[10, 10, 10, 90, 90, 90, 1000]] * 2, float)
    cells = np.array([[10.4, 10, 10.2, 90, 94, 90, 1100], [10, 10.1, 10.6, 90, 90, 90, 1000]])
    assert list(cell_errors(cells, true).values()) == [2, 1.5, 0.217, 50, 5]
    assert calibration_error(np.array([0.9, 0.9, 0.2, 0.2]), np.array([1, 0, 0, 0])) == 0.3


@needs_shared
@pytest.mark.parametrize(("is_whole", "median", "hits"), [(True, 1.4, 76), (False, 2.2, 63)])
def test_measured_cells_are_met(predictor, is_whole, median, hits):
    table = read_tables([str(SHARED / "amcsd_cells.csv")], pytest.fail)
    rows = table[table["parsed"].map(lambda formula: formula.is_whole == is_whole)]
    answers = Answers(predictor, rows, "crystal_system", with_z=True)
    scores = cell_errors(answers.cells, answers.true)
    assert scores["cells"] == len(rows)
    assert scores["median_edge_error_percent"] <= median
    assert scores["hits_percent"] >= hits
