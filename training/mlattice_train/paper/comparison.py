"""The paper's recipe against mlattice, fitted and scored on the same rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.crystal.cell import impose_system
from mlattice.crystal.systems import FREE_PARAMETERS, SYSTEM_NAMES
from mlattice_train.answers import MEASURES, Answers
from mlattice_train.fitting.pipeline import fit_calibrated, score_unseen
from mlattice_train.paper.trials import Outcome
from mlattice_train.scoring import Scores
from mlattice_train.table import Report


class Comparison(NamedTuple):
    """Cells (n, 7) of the test rows that both methods answered: a … gamma and the volume."""

    systems: np.ndarray
    true: np.ndarray
    recipe: np.ndarray
    mlattice: np.ndarray


def try_mlattice(
    train: pd.DataFrame, test: pd.DataFrame, measured: pd.DataFrame, seed: int, report: Report
) -> tuple[pd.DataFrame, Scores]:
    """From one fit: the cells for `test` with the system given, and the `measured` scores.

    The fit is on `train` and the `measured` train rows.
    """
    is_test = measured["split"] == "test"
    model = fit_calibrated(pd.concat([train, measured[~is_test]], ignore_index=True), seed, report)
    answers = Answers(Predictor(model), test, "crystal_system", with_z=True)
    scores = score_unseen(model, measured[is_test], test) if "measured" in model.targets else {}
    return pd.DataFrame(answers.cells, answers.table.index, MEASURES), scores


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
