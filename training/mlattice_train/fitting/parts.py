"""Fits the parts of a model, all but its calibration."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import cpu_count

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.model.calibration import Calibration
from mlattice.model.features import MENDELEEV
from mlattice.model.forest import Forest
from mlattice.model.model import Model
from mlattice.model.network import Network
from mlattice.model.structure_types import StructureTypes
from mlattice.model.trees import BoostedTrees
from mlattice_train.fitting.elements import element_properties, fit_elements
from mlattice_train.fitting.forests import Grown, grow_cell_forest, grow_symmetry_forest
from mlattice_train.fitting.records import cell_records, stored, symmetry_records, with_types
from mlattice_train.fitting.structure_types.learning import fit_types
from mlattice_train.fitting.trees import Binned, boost

TEACHING_SHARE = 0.7
"""Of the trees, that are grown on a compound. The others find its neighbours as if it were new."""
_FOLDS = 3


class Forests(NamedTuple):
    """A model that lacks only its networks and calibration, and its forests as they were grown."""

    model: Model
    cells: Grown
    symmetry: Grown


def learn_types(table: pd.DataFrame, fewest_compounds: int) -> tuple[StructureTypes, pd.DataFrame]:
    """The structure types of `table`, and the table with each row's place among them."""
    types, members = fit_types(table, element_properties()[:, MENDELEEV], fewest_compounds)
    return types, with_types(table, members)


def grow_forests(
    table: pd.DataFrame, types: StructureTypes, seed: int, share: float = 1.0
) -> Forests:
    """The element table, the volume model and the forests, of a table from `learn_types`.

    Each tree is grown on a `share` of the compounds, and holds them all.
    """
    cell_rng, symmetry_rng = np.random.default_rng(seed).spawn(2)
    elements, _ = fit_elements(table)
    records = cell_records(table, elements)
    binned = Binned(records.features)
    with ThreadPoolExecutor(1) as pool:
        boosted = pool.submit(boost, binned.bins, records.cells["excess"], seed)
        symmetry = grow_symmetry_forest(symmetry_records(records, elements), share, symmetry_rng)
        volume = BoostedTrees(*boosted.result())
    records.cells["residual"] = records.cells["excess"] - volume.predict(binned.bins)
    cells = grow_cell_forest(records, binned, share, cell_rng)
    model = Model(
        elements=elements,
        volume=volume,
        cell_forest=cells.forest,
        cell_network=None,
        symmetry_forest=symmetry.forest,
        symmetry_network=None,
        types=types,
        calibration=Calibration.default(),
        manifest={
            "version": "",
            "crystal_systems": [SYSTEM_NAMES[system] for system in sorted(set(table["system"]))],
            "training": {"cells": len(table), "largest_cell_atoms": round(table["n_atoms"].max())},
        },
    )
    return Forests(model, cells, symmetry)


def fit_networks(forests: Forests, seed: int) -> tuple[Network, Network]:
    """The cell network and the symmetry network, side by side."""
    from mlattice_train.fitting.cell_network import fit_cell_network
    from mlattice_train.fitting.symmetry_network import fit_symmetry_network

    model, cells, symmetry = forests
    folds, excess = cells.compounds % _FOLDS, cells.forest.cells["excess"]

    def without(fold: int) -> np.ndarray:
        """The network must see the volume model's errors on compounds that are new to it."""
        others = folds != fold
        return BoostedTrees(*boost(cells.bins[others], excess[others], seed)).predict(cells.bins)

    cell_rng, symmetry_rng = np.random.default_rng([seed, 1]).spawn(2)
    with ThreadPoolExecutor(cpu_count()) as pool:
        symmetry_network = pool.submit(fit_symmetry_network, model, symmetry, symmetry_rng)
        excesses = np.array(list(pool.map(without, range(_FOLDS))))
        return fit_cell_network(model, cells, excesses, folds, cell_rng), symmetry_network.result()


def with_networks(forests: Forests, cell: Network | None, symmetry: Network | None) -> Model:
    """The model with these networks, and each cell with its network's code."""

    def finished(grown: Grown, weights: Network | None) -> Forest:
        return replace(grown.forest, cells=stored(grown.records, weights))

    return replace(
        forests.model,
        cell_forest=finished(forests.cells, cell),
        cell_network=cell,
        symmetry_forest=finished(forests.symmetry, symmetry),
        symmetry_network=symmetry,
    )
