"""Puts a table's cells to a `Predictor` as requests, and lines the replies up with the truth."""

from typing import Any

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.chemistry.formula import common_factor, write
from mlattice.crystal.cell import build_cell, is_hit, shapes_of
from mlattice.crystal.frames import to_lattice_axes
from mlattice.crystal.systems import MEASURES as _MEASURES
from mlattice.crystal.systems import CrystalSystem
from mlattice_train.table import ground_states

MEASURES = list(_MEASURES)  # pandas would take a tuple for one column's name


def asked_rows(
    table: pd.DataFrame, given: str | None, *, with_z: bool, most: int | None = None
) -> pd.DataFrame:
    """The rows to ask about. With z open, of computed cells only the most stable that fits."""
    if not with_z:
        stable = ground_states(table, ["compound", "target", *([given] if given else [])])
        table = table[table.index.isin(stable.index) | (table["target"] == "measured")]
    return table.sample(most, random_state=0) if most and len(table) > most else table


def requests(table: pd.DataFrame, given: str | None, *, with_z: bool) -> list[dict[str, Any]]:
    """One request a row, with the column `given`. Without z, whole counts are reduced."""
    asked: list[dict[str, Any]] = []
    for formula, z, target in zip(table["parsed"], table["z"], table["target"], strict=True):
        if not with_z:
            text, z = write(formula.numbers, _reduced(formula)), "auto"
        elif z % 1:
            text, z = formula.times(z), 1
        else:
            text, z = formula.times(1), int(z)
        asked.append({"formula": text, "z": z, "target": target})
    if given:
        for request, value in zip(asked, table[given].tolist(), strict=True):
            request[given] = value
    return asked


def _reduced(formula: Any) -> list[float]:
    factor = common_factor(formula.counts) if formula.is_whole else 1
    return [count / factor for count in formula.counts]


def comparable(cells: np.ndarray, table: pd.DataFrame, *, in_setting: bool) -> np.ndarray:
    """Cells (row, 7) for the rows of `table`, on the axes that they are scored on.

    Orthorhombic edges ascend unless `in_setting`. Many measured cells have no known setting, so
    all of them are on their lattice's axes: monoclinic ones on their shortest a and c.
    """
    cells, systems = cells.copy(), table["system"].to_numpy()
    is_measured = (table["target"] == "measured").to_numpy()
    is_sorted = (systems == CrystalSystem.ORTHORHOMBIC) & (is_measured | (not in_setting))
    cells[is_sorted, :3] = np.sort(cells[is_sorted, :3])
    for row in np.flatnonzero(is_measured & (systems == CrystalSystem.MONOCLINIC)):
        [shape] = shapes_of(cells[[row]])
        to_lattice_axes(shape, systems[row])
        cells[row] = build_cell(shape, cells[row, 6], systems[row])
    return cells


def true_cells(table: pd.DataFrame, *, in_setting: bool) -> np.ndarray:
    """(cell, 7): a … gamma and the volume, as `comparable` gives them."""
    return comparable(table[MEASURES].to_numpy(), table, in_setting=in_setting)


def _cells_of(replies: list[Any]) -> np.ndarray:
    return np.array([[reply[name] for name in MEASURES] for reply in replies]).reshape(-1, 7)


class Answers:
    """A predictor's replies to one kind of request, put for each row of a table."""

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
        table = asked_rows(table, given, with_z=with_z, most=most)
        asked = [request | fields for request in requests(table, given, with_z=with_z)]
        replies: list[Any] = predictor.predict_many(asked)
        answered = np.array(["error" not in reply for reply in replies], bool)
        self.n_asked = len(table)
        self.table: pd.DataFrame = table[answered]
        self.replies: list[Any] = [reply for reply in replies if "error" not in reply]
        self.in_setting = given == "space_group"
        self.true = true_cells(self.table, in_setting=self.in_setting)
        self.replied = _cells_of(self.replies)
        self.cells = comparable(self.replied, self.table, in_setting=self.in_setting)

    def true_as_replied(self) -> np.ndarray:
        """The truth on the axes of the intervals; if those are unknown, only its volume."""
        true = true_cells(self.table.assign(target="dft"), in_setting=self.in_setting)
        is_sorted = (self.table["system"] == CrystalSystem.ORTHORHOMBIC) & (not self.in_setting)
        true[~(self.table["standard_axes"] | is_sorted).to_numpy(bool), :6] = np.nan
        return true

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
        places = [
            (i, k) for i, reply in enumerate(self.replies) for k in range(len(reply["candidates"]))
        ]
        found = [self.replies[i]["candidates"][k] for i, k in places]
        table = self.table.iloc[[i for i, _ in places]]
        cells = comparable(_cells_of(found), table, in_setting=self.in_setting).tolist()
        rows, true = [], self.true.tolist()
        truths = zip(table["space_group"].tolist(), table["n_atoms"].tolist(), strict=True)
        for (i, rank), one, cell, (group, n_atoms) in zip(
            places, found, cells, truths, strict=True
        ):
            reply = self.replies[i]
            same_size = abs(one["z"] * reply["n_atoms"] / reply["z"] / n_atoms - 1) < 1e-4
            label = same_size and one["space_group"] == group
            rows.append((i, rank, one["probability"], label, is_hit(cell, true[i])))
        frame = pd.DataFrame(rows, columns=["reply", "rank", "probability", "label", "hit"])
        return frame.astype({"probability": float, "label": bool, "hit": bool})


def candidate_outcomes(found: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Of `Answers.candidates`: the `probability`, and whether group, z and cell are all right."""
    return found["probability"].to_numpy(), (found["label"] & found["hit"]).to_numpy()
