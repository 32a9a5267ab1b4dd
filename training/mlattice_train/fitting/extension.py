"""Adds cells to a fitted model. Its trees, networks and calibration stay as they are."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlattice.crystal.systems import SYSTEM_NAMES
from mlattice.model.features import to_bins
from mlattice.model.model import Model
from mlattice_train.fitting.insertion import insert
from mlattice_train.fitting.records import cell_records, stored, symmetry_records


def add_cells(model: Model, table: pd.DataFrame, generation: int = 0) -> Model:
    """`model` with the rows of `table` in its leaves. Those of a later `generation` lead."""
    if table.empty:
        return model
    whole = cell_records(table, model.elements)
    reduced = symmetry_records(whole, model.elements)
    whole.cells["generation"] = reduced.cells["generation"] = generation
    bins = to_bins(model.cell_forest.edges, whole.features)
    whole.cells["residual"] = whole.cells["excess"] - model.volume.predict(bins)
    systems = table["system"].to_numpy()
    cell_forest = insert(model.cell_forest, stored(whole, model.cell_network), bins, systems)
    symmetry_forest = insert(
        model.symmetry_forest,
        stored(reduced, model.symmetry_network),
        to_bins(model.symmetry_forest.edges, reduced.features),
        np.zeros(len(reduced.cells), int),
    )
    holding = np.bincount(whole.contents.numbers.ravel(), minlength=len(model.elements.cells))
    holding[0] = 0  # padding
    training = model.manifest["training"]
    training = training | {
        "cells": len(cell_forest.cells),
        "largest_cell_atoms": max(training["largest_cell_atoms"], round(table["n_atoms"].max())),
    }
    names = [SYSTEM_NAMES[system] for system in sorted({*model.systems, *systems})]
    return replace(
        model,
        elements=replace(model.elements, cells=model.elements.cells + holding),
        cell_forest=cell_forest,
        symmetry_forest=symmetry_forest,
        manifest=model.manifest | {"crystal_systems": names, "training": training},
    )
