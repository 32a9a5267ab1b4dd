"""A table's rows as the records that the two forests keep."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from mlattice.crystal.cell import shapes_of
from mlattice.crystal.systems import PARAMETERS
from mlattice.model import network
from mlattice.model.cells import N_SLOTS, describe
from mlattice.model.features import LOG_VOLUME, MEASURED, SYSTEM, Contents, ElementTable
from mlattice.model.network import Network
from mlattice.model.readings import reductions
from mlattice.model.structure_types import NO_TYPE
from mlattice_train.fitting.familiarity import familiarity
from mlattice_train.fitting.structure_types.learning import Memberships
from mlattice_train.table import ground_states

_MOST_PHASES = 16  # of one compound and kind, in the symmetry forest
_CELL_TEMPERATURE, _PHASE_TEMPERATURE = 0.2, 0.05  # eV an atom, over which a weight falls by e
_MEASURED_FOR_DFT = 0.3  # what a measured cell weighs for a computed query
_CONFIRMED_LEAD = 4.0  # and an observed or screened one, over the others, for a measured query
_STEPS = {
    **dict.fromkeys(("log_atoms", "residual", "shape", "fractions", "kinds"), 2**-12),
    "log_volume": 2**-6,
    "excess": 2**-11,
    "e_hull": 2**-10,
    "familiarity": 2**-4,
}
"""Stored numbers are multiples of these, since fewer digits compress better."""


class Records(NamedTuple):
    """Rows of a table, as one forest sees them."""

    table: pd.DataFrame
    contents: Contents
    features: np.ndarray
    cells: np.ndarray

    def take(self, rows: np.ndarray) -> Records:
        """These rows alone, in this order."""
        contents = Contents(*(values[rows] for values in self.contents))
        return Records(self.table.iloc[rows], contents, self.features[rows], self.cells[rows])


def stored(records: Records, weights: Network | None) -> np.ndarray:
    """The cells as a model stores them: rounded, and with the code that the network gives each."""
    cells = records.cells.copy()
    for name, step in _STEPS.items():
        cells[name] = (cells[name] / step).round() * step
    cells["weights"] = cells["weights"].astype(np.float16)
    if weights:
        codes = network.encode(np, weights, network.standardize(np, weights, records.features))
        cells["code"] = (127 * codes).round()
    return cells


def with_types(table: pd.DataFrame, members: Memberships) -> pd.DataFrame:
    """`table` with the columns `type`, `basis` and `roles` of a `CELL` record."""
    roles = np.pad(members.roles, ((0, 0), (0, N_SLOTS + 1)), constant_values=-1)
    types = np.where(roles[:, N_SLOTS] < 0, members.types, NO_TYPE)
    return table.assign(type=types, basis=members.bases, roles=list(roles[:, :N_SLOTS]))


def cell_records(table: pd.DataFrame, elements: ElementTable) -> Records:
    """Every row's whole cell. Its `residual` and `code` are left for the models that give them."""
    table = table.reset_index(drop=True)
    contents = Contents.of(table["parsed"].tolist(), table["z"].tolist())
    features = elements.features(contents)
    features[:, SYSTEM], features[:, MEASURED] = table["system"], table["target"] == "measured"
    cells, _ = describe(elements, contents)
    cells["z"] = (1 / _scales(table, elements, contents)).round().clip(1)
    cells["log_volume"] = np.log(table["volume"] / table["n_atoms"])
    cells["excess"] = cells["log_volume"] - features[:, LOG_VOLUME]
    cells["shape"] = shapes_of(table[list(PARAMETERS)].to_numpy())
    cells["standard"] = table["standard_axes"]
    cells["type"] = table.get("type", NO_TYPE)
    if "type" in table:
        cells["basis"], cells["roles"] = table["basis"], np.array(table["roles"].tolist())
    odds = familiarity(table) - table.get("handicap", 0)  # see `extend`
    table = table.assign(familiarity=odds, type=cells["type"], reduced_z=cells["z"])
    _add_evidence(cells, table, ["n_atoms", "system"], _CELL_TEMPERATURE)
    return Records(table, contents, features, cells)


def symmetry_records(whole: Records, elements: ElementTable) -> Records:
    """One reduced formula for each phase of each compound, computed and measured."""
    phase = ["compound", "target", "space_group", "reduced_z"]
    table = whole.table.assign(row=range(len(whole.table)))
    odds = np.exp(table["familiarity"]).groupby([table[name] for name in phase]).transform("sum")
    table = table.assign(familiarity=np.log(odds))
    table = table.sort_values(["screened", "observed"], ascending=False, kind="stable")
    table = table.sort_values("e_hull", kind="stable").drop_duplicates(phase)
    table = table.sort_values("observed", ascending=False, kind="stable", key=lambda v: v == 1)
    is_ground_state = table.index.isin(ground_states(table, ["compound", "target"]).index)
    is_leading = table.groupby(["compound", "target"]).cumcount() < 2 * _MOST_PHASES
    is_leading &= (table["observed"] == 1) | (table["target"] == "measured")
    by_energy = table.groupby(["compound", "target"])["e_hull"].rank("first", na_option="bottom")
    table = table[is_ground_state | is_leading | (by_energy <= _MOST_PHASES)].sort_values("row")

    numbers, counts = (values[table["row"]] for values in whole.contents)
    scales = _scales(table, elements, Contents(numbers, counts))[:, None]
    contents = Contents(numbers, (counts * scales).round(9))
    cells, _ = describe(elements, contents)
    cells["z"], cells["type"] = table["reduced_z"], np.where(table["type"] == NO_TYPE, NO_TYPE, 0)
    _add_evidence(cells, table, [], _PHASE_TEMPERATURE)
    table = table.assign(exact_z=1 / scales[:, 0])
    return Records(table, contents, elements.features(contents), cells)


def _scales(table: pd.DataFrame, elements: ElementTable, contents: Contents) -> np.ndarray:
    """The reduced formula over the cell's contents: the smallest repeat, or a row's own `scale`."""
    stated = np.asarray(table.get("scale", np.nan), float)
    return np.where(np.isnan(stated), reductions(elements, contents)[:, 0], stated)


def _add_evidence(
    cells: np.ndarray, table: pd.DataFrame, same: list[str], temperature: float
) -> None:
    """Fill in what the table says of each cell, and its weights among those alike in `same`.

    For a computed query, weights fall with `e_hull`, and the ground state outweighs the others
    together. With no `e_hull`, all are equal.
    """
    is_measured = table["target"] == "measured"
    is_confirmed = table["screened"].where(is_measured, table["observed"] == 1).astype(bool)
    cells["group"], cells["measured"] = table["space_group"], is_measured
    cells["confirmed"], cells["familiarity"] = is_confirmed, table["familiarity"]
    cells["e_hull"] = table["e_hull"].fillna(0.1).where(~is_measured, 0).clip(0, 1)

    family = table.groupby(["compound", "target", *same]).ngroup()
    above = table["e_hull"] - table["e_hull"].groupby(family).transform("min")
    stability = 0.03 + np.exp(-above.fillna(1) / temperature)
    leads = table.index.isin(ground_states(table).index) & table["e_hull"].notna()
    others = stability.where(~leads, 0).groupby(family).transform("sum")
    for_dft = stability.where(~leads, np.maximum(stability, 1.5 * others))
    for_measured = stability * np.where(is_confirmed, _CONFIRMED_LEAD, 1)
    for target, weights in enumerate([for_dft, for_measured]):
        cells["weights"][:, target] = weights / weights.groupby(family).transform("sum")
    cells["weights"][:, 0] *= np.where(is_measured, _MEASURED_FOR_DFT, 1)
