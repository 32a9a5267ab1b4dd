"""Fits the parts of a model, all but its calibration."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from tqdm import tqdm

from mlattice.chemistry.formula import common_factor
from mlattice.crystal.cell import shapes_of
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, CrystalSystem
from mlattice.model.features import LOG_ATOMS, LOG_VOLUME, ElementTable
from mlattice.model.model import Model, VolumeModel
from mlattice.model.proposals import LOG_ATOMS_UNIT, VALUE_UNIT, CellForest, fingerprint
from mlattice.model.symmetry import SymmetryForest
from mlattice.model.trees import BoostedTrees
from mlattice_train.fitting.calibration import uncalibrated
from mlattice_train.fitting.elements import fit_elements
from mlattice_train.fitting.trees import Binned, boost, grow_forest
from mlattice_train.table import contents, ground_states

CELL_TREES, SYMMETRY_TREES = 56, 40
_MOST_POLYMORPHS = 16  # of one compound, in the symmetry forest
_FOURIER_FEATURES, _FOURIER_BANDWIDTH = 16, 0.15


def fit_parts(table: pd.DataFrame, seed: int) -> Model:
    """An uncalibrated model of the cells in `table`."""
    rng = np.random.default_rng(seed)
    elements, _ = fit_elements(table)
    cells = contents(table)
    table = table.assign(factor=[common_factor(counts.tolist()) for _, counts in cells])
    table = table.reset_index(drop=True)
    pairs = zip(cells, table["system"], strict=True)
    x = np.array([elements.features(*cell, system) for cell, system in pairs])
    binned = Binned(x)

    log_volumes = np.log(table["volume"] / table["n_atoms"]).to_numpy()
    excess = log_volumes - x[:, LOG_VOLUME]
    boosted = BoostedTrees(*boost(binned.bins, excess, seed))
    residuals = excess - [boosted.predict(bins) for bins in binned.bins]

    shapes = shapes_of(table[list(PARAMETERS)].to_numpy())
    values = np.c_[shapes / VALUE_UNIT, residuals / VALUE_UNIT, x[:, LOG_ATOMS] / LOG_ATOMS_UNIT]
    values = values.round().clip(-32767, 32767).astype(np.int16)
    fingerprints = np.array([fingerprint(*pair) for pair in zip(x, log_volumes, strict=True)])
    polymorph_weights = _polymorph_weights(table, ["compound", "n_atoms", "system"], 0.2)
    forests = {}
    for system, rows in sorted(table.groupby("system").indices.items()):
        own, groups = shapes[rows], table["space_group"].to_numpy(np.uint8)[rows]
        if system == CrystalSystem.ORTHORHOMBIC:
            own[:, :3].sort(axis=1)
        draw = partial(_cell_targets, own, groups, residuals[rows], rng)
        trees = grow_forest(binned, rows, draw, None, CELL_TREES, rng)
        forests[int(system)] = CellForest(
            slots=_gather(trees, SYSTEM_NAMES[system], CELL_TREES),
            groups=groups,
            zs=table["factor"].to_numpy(np.uint16)[rows],
            polymorph_weights=polymorph_weights[rows],
            values=values[rows],
            fingerprints=fingerprints[rows],
        )
    return Model(
        elements=elements,
        volume=VolumeModel(boosted.slots, boosted.values, binned.edges),
        symmetry=_fit_symmetry(table, elements, rng),
        forests=forests,
        calibration=uncalibrated(),
        manifest={
            "version": "",
            "crystal_systems": [SYSTEM_NAMES[system] for system in forests],
            "training": {"cells": len(table), "largest_cell_atoms": round(table["n_atoms"].max())},
        },
    )


def _gather(trees: Iterator[np.ndarray], name: str, total: int) -> np.ndarray:
    return np.array(list(tqdm(trees, f"{name} forest", total, leave=False, disable=None)))


def _polymorph_weights(table: pd.DataFrame, same: list[str], temperature: float) -> np.ndarray:
    """Each row's part among the rows alike in the columns `same`.

    Parts fall with `e_hull` over `temperature` (eV/atom), and a compound's ground state outweighs
    the others together. With no `e_hull`, all are equal.
    """
    family = table.groupby(same).ngroup()
    above = table["e_hull"] - table["e_hull"].groupby(family).transform("min")
    weights = 0.03 + np.exp(-above.fillna(1) / temperature)
    leads = table.index.isin(ground_states(table).index) & table["e_hull"].notna()
    others = weights.where(~leads, 0).groupby(family).transform("sum")
    weights = weights.where(~leads, np.maximum(weights, 1.5 * others))
    weights /= weights.groupby(family).transform("sum")
    return weights.to_numpy(np.float16).astype(np.float32)  # fewer digits compress better


def _random_code(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random vector of about unit length for each distinct label."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    return (rng.normal(size=(len(distinct), size)) / np.sqrt(size))[inverse]


def _cell_targets(
    shapes: np.ndarray, groups: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Fourier features make a split part structure types, and not only move the mean shape."""
    waves = rng.normal(size=(6, _FOURIER_FEATURES)) / _FOURIER_BANDWIDTH
    fourier = np.cos(shapes @ waves + rng.uniform(0, 2 * np.pi, _FOURIER_FEATURES))
    return np.c_[4 * shapes, 0.7 * fourier, _random_code(groups, 6, rng), 8 * residuals]


def _fit_symmetry(
    table: pd.DataFrame, elements: ElementTable, rng: np.random.Generator
) -> SymmetryForest:
    label = ["space_group", "factor"]
    common = np.array(
        table.value_counts(label, sort=False)
        .sort_values(ascending=False, kind="stable")
        .index.tolist()
    )
    table = ground_states(table, ["compound", *label]).sort_values("e_hull", kind="stable")
    table = table.groupby("compound").head(_MOST_POLYMORPHS).sort_index()
    groups, zs, systems = (table[name].to_numpy() for name in [*label, "system"])
    pairs = zip(contents(table), zs, strict=True)
    x = np.array([elements.features(numbers, counts / z) for (numbers, counts), z in pairs])
    binned, polymorph_weights = Binned(x), _polymorph_weights(table, ["compound"], 0.05)

    def draw() -> np.ndarray:
        codes = [(zs * 256 + groups, 8), (zs * 256 + systems, 6), (systems, 4)]
        # The trace of volume keeps a branch of one label splitting, so that leaves stay small.
        return np.c_[*(_random_code(*code, rng) for code in codes), 0.05 * x[:, LOG_VOLUME]]

    trees = grow_forest(binned, np.arange(len(x)), draw, polymorph_weights, SYMMETRY_TREES, rng)
    return SymmetryForest(
        slots=_gather(trees, "symmetry", SYMMETRY_TREES),
        groups=groups.astype(np.uint8),
        zs=zs.astype(np.uint16),
        polymorph_weights=polymorph_weights,
        edges=binned.edges,
        common=common,
    )
