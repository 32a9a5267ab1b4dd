"""The paper's recipe against mlattice, fitted and scored on the same rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.crystal.cell import impose_system
from mlattice.crystal.systems import FREE_PARAMETERS, SYSTEM_NAMES
from mlattice_train.answers import MEASURES, Answers
from mlattice_train.fitting.pipeline import fit_calibrated
from mlattice_train.paper.trials import Outcome
from mlattice_train.table import Report


class Comparison(NamedTuple):
    """Cells (n, 7) of the test rows that both methods answered: a … gamma and the volume."""

    systems: np.ndarray
    true: np.ndarray
    recipe: np.ndarray
    mlattice: np.ndarray


def mlattice_cells(
    train: pd.DataFrame, test: pd.DataFrame, seed: int, report: Report
) -> pd.DataFrame:
    """mlattice's cells for `test`, with the system given, from a fit on `train`."""
    predictor = Predictor(fit_calibrated(train, seed, report))
    answers = Answers(predictor, test, "crystal_system", with_z=True)
    return pd.DataFrame(answers.cells, answers.table.index, MEASURES)


def compare(table: pd.DataFrame, outcomes: list[Outcome], ours: pd.DataFrame) -> Comparison:
    """Join the recipe's forests into cells. Its volume is its own forest's, as in the paper."""
    recipe = pd.DataFrame(np.nan, table.index, MEASURES)
    for outcome in outcomes:
        recipe.loc[outcome.trial.test, outcome.trial.column] = outcome.predicted
    rows = ours.index.intersection(recipe.index[recipe["a"].notna()])
    recipe = recipe.loc[rows]
    cells = recipe.fillna({"b": recipe["a"], "c": recipe["a"]}).fillna(90.0).to_numpy()
    systems = table.loc[rows, "system"].to_numpy()
    for cell, system in zip(cells, systems, strict=True):
        impose_system(cell, system)
    return Comparison(
        systems, table.loc[rows, MEASURES].to_numpy(), cells, ours.loc[rows].to_numpy()
    )


def entries() -> list[tuple[int, str, str]]:
    """Each system's value and name, with each of its free parameters and the volume."""
    return [
        (system, SYSTEM_NAMES[system], name)
        for system in reversed(range(len(SYSTEM_NAMES)))
        for name in (*FREE_PARAMETERS[system], "volume")
    ]
