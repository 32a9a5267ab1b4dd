"""Puts a table's cells to a `Predictor` as requests, and lines the replies up with the truth."""

from typing import Any

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.chemistry.formula import common_factor, write
from mlattice.crystal import systems
from mlattice.crystal.cell import is_hit, without_setting
from mlattice.crystal.systems import PARAMETERS
from mlattice_train.table import ground_states

MEASURES = list(systems.MEASURES)  # pandas would take a tuple for one column's name


def requests(table: pd.DataFrame, given: str | None, *, with_z: bool) -> list[dict[str, Any]]:
    """One request a row, with the column `given`. Without z, the formula is reduced."""
    asked: list[dict[str, Any]] = [
        {"formula": write(*formula[:2]), "z": z}
        if with_z
        else {"formula": write(formula.numbers, _reduced(formula)), "z": "auto"}
        for formula, z in zip(table["parsed"], table["z"], strict=True)
    ]
    if given:
        for request, value in zip(asked, table[given].tolist(), strict=True):
            request[given] = value
    return asked


def _reduced(formula: Any) -> list[float]:
    factor = common_factor(formula.counts) if formula.is_whole else 1
    return [count / factor for count in formula.counts]


def true_cells(table: pd.DataFrame, *, in_setting: bool) -> np.ndarray:
    """(cell, 7): a … gamma and the volume; orthorhombic edges ascend unless `in_setting`."""
    cells = table[MEASURES].to_numpy()
    if in_setting:
        return cells
    return np.array(list(map(without_setting, cells.tolist(), table["system"]))).reshape(-1, 7)


class Answers:
    """A predictor's replies to one kind of request, put for each row of a table.

    Where z is left open, only the most stable cell that fits the request is asked about.
    """

    def __init__(
        self,
        predictor: Predictor,
        table: pd.DataFrame,
        given: str | None,
        *,
        with_z: bool,
        most: int | None = None,
        **fields: Any,
    ) -> None:
        if not with_z:
            table = ground_states(table, ["compound", given] if given else ["compound"])
        if most and len(table) > most:
            table = table.sample(most, random_state=0)
        asked = [request | fields for request in requests(table, given, with_z=with_z)]
        replies: list[Any] = predictor.predict_many(asked)
        answered = np.array(["error" not in reply for reply in replies], bool)
        self.n_asked = len(table)
        self.table: pd.DataFrame = table[answered]
        self.replies: list[Any] = [reply for reply in replies if "error" not in reply]
        self.in_setting = given == "space_group"
        self.true = true_cells(self.table, in_setting=self.in_setting)
        self.cells = np.array([[r[name] for name in MEASURES] for r in self.replies]).reshape(-1, 7)

    def _truths(self) -> Any:
        columns = ["crystal_system", "system", "space_group", "n_atoms"]
        return zip(self.replies, self.true.tolist(), self.table[columns].itertuples(), strict=True)

    def inferred(self) -> np.ndarray:
        """(reply, 2): whether the crystal system is right, and whether z is."""
        marks = [
            (
                reply["crystal_system"] == row.crystal_system,
                abs(reply["n_atoms"] - row.n_atoms) < 1e-3,
            )
            for reply, _, row in self._truths()
        ]
        return np.array(marks, bool).reshape(-1, 2)

    def inference_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each reply's `probability`, and whether all that it inferred is right."""
        system, z = self.inferred().T
        return np.array([reply["probability"] for reply in self.replies]), system & z

    def candidates(self) -> pd.DataFrame:
        """A row for each candidate: whether its group and z are right, and its cell a hit."""
        rows = []
        for index, (reply, true, row) in enumerate(self._truths()):
            for rank, found in enumerate(reply["candidates"]):
                cell = [found[name] for name in PARAMETERS]
                cell = cell if self.in_setting else without_setting(cell, row.system)
                same_size = abs(found["z"] * reply["n_atoms"] / reply["z"] - row.n_atoms) < 1e-3
                label = same_size and found["space_group"] == row.space_group
                rows.append((index, rank, found["probability"], label, is_hit(cell, true)))
        frame = pd.DataFrame(rows, columns=["reply", "rank", "probability", "label", "hit"])
        return frame.astype({"probability": float, "label": bool, "hit": bool})

    def candidate_outcomes(self) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's `probability`, and whether its group, z and cell are all right."""
        found = self.candidates()
        return found["probability"].to_numpy(), (found["label"] & found["hit"]).to_numpy()
