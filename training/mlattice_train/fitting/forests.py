"""Grows the cell forests, one for each crystal system, and the symmetry forest."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from mlattice.crystal.frames import to_lattice_axes
from mlattice.crystal.systems import SYSTEM_NAMES, CrystalSystem
from mlattice.model.features import LOG_VOLUME
from mlattice.model.forest import Forest
from mlattice.model.trees import ROW_SHIFT
from mlattice_train.fitting.records import Records
from mlattice_train.fitting.trees import Binned, draw_growers, grow_forest
from mlattice_train.tables.splits import families

CELL_TREES, SYMMETRY_TREES = 56, 40
_FOURIER_FEATURES, _FOURIER_BANDWIDTH = 16, 0.15


class Grown(NamedTuple):
    """A forest, and what a network needs to learn from it. All follow the forest's cells."""

    forest: Forest
    records: Records
    bins: np.ndarray
    compounds: np.ndarray  # a number that a compound's cells share, as do a solid solution's
    growers: np.ndarray  # a bit for each tree that was grown on the cell


def grow_cell_forest(
    records: Records, binned: Binned, share: float, rng: np.random.Generator
) -> Grown:
    """Trees that part the cells of each system by shape, space group and volume."""
    cells, systems = records.cells, records.table["system"].to_numpy()
    shapes = cells["shape"].copy()
    for row in np.flatnonzero((systems == CrystalSystem.ORTHORHOMBIC) | (cells["standard"] == 0)):
        to_lattice_axes(shapes[row], systems[row])
    parts = {}
    for system, name in enumerate(SYSTEM_NAMES):
        rows = np.flatnonzero(systems == system)
        parts[name] = rows, partial(_cell_targets, shapes[rows], cells[rows])
    return _grow(records, binned, parts, np.ones(len(cells)), CELL_TREES, share, rng)


def grow_symmetry_forest(records: Records, share: float, rng: np.random.Generator) -> Grown:
    """Trees that part reduced formulas by space group and z."""
    groups, zs = (records.cells[name].astype(int) for name in ("group", "z"))
    systems = records.table["system"].to_numpy()

    def draw(rng: np.random.Generator) -> np.ndarray:
        codes = [(zs * 256 + groups, 8), (zs * 256 + systems, 6), (systems, 4)]
        # The trace of volume keeps a branch of one label splitting, so that leaves stay small.
        trace = 0.05 * records.features[:, LOG_VOLUME]
        return np.c_[*(_random_code(*code, rng) for code in codes), trace]

    parts = {"symmetry": (np.arange(len(zs)), draw)}
    weights = records.cells["weights"].max(axis=1)
    return _grow(records, Binned(records.features), parts, weights, SYMMETRY_TREES, share, rng)


def _grow(
    records: Records,
    binned: Binned,
    parts: Mapping[str, tuple[np.ndarray, Callable[[np.random.Generator], np.ndarray]]],
    weights: np.ndarray,
    n_trees: int,
    share: float,
    rng: np.random.Generator,
) -> Grown:
    compounds = families(records.table).factorize()[0].astype(np.int32)
    growers = draw_growers(compounds.max() + 1, n_trees, share, rng)[compounds]
    grown = [
        _gather(
            grow_forest(binned, rows, draw, weights[rows], growers[rows], rng.spawn(n_trees)),
            name,
            n_trees,
        )
        for name, (rows, draw) in parts.items()
        if len(rows)
    ]
    slots, starts = np.hstack(grown), np.cumsum([0, *(len(rows) for rows, _ in parts.values())])
    # In the first tree's order, neighbours lie together in memory, and their rows compress.
    order = slots[0] >> ROW_SHIFT
    slots = slots & (1 << ROW_SHIFT) - 1 | np.argsort(order)[slots >> ROW_SHIFT] << ROW_SHIFT
    records = records.take(order)
    forest = Forest(slots, starts, binned.edges, records.cells)
    return Grown(forest, records, binned.bins[order], compounds[order], growers[order])


def _gather(trees: Iterator[np.ndarray], name: str, total: int) -> np.ndarray:
    return np.array(list(tqdm(trees, f"{name} forest", total, leave=False, disable=None)))


def _random_code(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random vector of about unit length for each distinct label."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    return (rng.normal(size=(len(distinct), size)) / np.sqrt(size))[inverse]


def _cell_targets(shapes: np.ndarray, cells: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Fourier features make a split part structure types, and not only move the mean shape."""
    waves = rng.normal(size=(6, _FOURIER_FEATURES)) / _FOURIER_BANDWIDTH
    fourier = np.cos(shapes @ waves + rng.uniform(0, 2 * np.pi, _FOURIER_FEATURES))
    codes = _random_code(cells["group"], 6, rng)
    return np.c_[4 * shapes, 0.7 * fourier, codes, 8 * cells["residual"]]
