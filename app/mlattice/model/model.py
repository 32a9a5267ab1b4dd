"""One model version in memory, and the two questions that it answers for many queries at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlattice.crystal.systems import CrystalSystem
from mlattice.limits import MAX_ATOMS
from mlattice.model import proposals, symmetry
from mlattice.model.calibration import Calibration
from mlattice.model.cells import describe
from mlattice.model.comparison import Queries
from mlattice.model.features import LOG_VOLUME, MEASURED, SYSTEM, Contents, ElementTable, to_bins
from mlattice.model.forest import (
    HIGHEST_Z,
    IS_MEASURED,
    MERGED_READING,
    NO_COMPOUNDS,
    NOBODY,
    OWN_COMPOSITION,
    PART,
    Z_STEP,
    Breadth,
    Forest,
    Neighbours,
)
from mlattice.model.network import Network
from mlattice.model.structure_types import StructureTypes
from mlattice.model.trees import BoostedTrees

FEW_CELLS = 20
"""An element in fewer training cells than this is scarce."""
TARGETS = ("dft", "measured")
"""The kinds of cell. Arrays of the model are indexed in this order."""

_LEAVES_ONLY = Breadth(neighbours=24, branch_size=0.0, outsiders=0.0)


@dataclass(frozen=True, kw_only=True)
class Model:
    """The forests and the parts that they share."""

    elements: ElementTable
    volume: BoostedTrees
    """Corrects the log of the linear volume model. It splits on the cell forest's bins."""
    cell_forest: Forest
    """With a part for each `CrystalSystem`, which is empty where the training data lacks it."""
    cell_network: Network | None
    symmetry_forest: Forest
    """Over reduced formulas, with a cell for each phase of each compound."""
    symmetry_network: Network | None
    types: StructureTypes
    calibration: Calibration
    manifest: dict[str, Any]

    @cached_property
    def systems(self) -> list[int]:
        """The crystal systems that the model has training cells of."""
        return [int(s) for s in CrystalSystem if np.diff(self.cell_forest.starts)[s]]

    @cached_property
    def targets(self) -> list[str]:
        """The kinds of cell that the model was fitted on. The last is the default."""
        return [TARGETS[kind] for kind in np.flatnonzero(np.bincount(self._cells["measured"]))]

    @cached_property
    def known_elements(self) -> frozenset[int]:
        """The atomic numbers that the model has training data for."""
        return frozenset(np.flatnonzero(self.elements.cells).tolist())

    @cached_property
    def scarce_elements(self) -> frozenset[int]:
        """Those of them that few training cells hold."""
        return frozenset(n for n in self.known_elements if self.elements.cells[n] < FEW_CELLS)

    @cached_property
    def known_groups(self) -> frozenset[int]:
        """The space groups of the training cells."""
        return frozenset(np.flatnonzero(np.bincount(self._cells["group"])).tolist())

    @cached_property
    def common_labels(self) -> np.ndarray:
        """(label, 2): each space group and z of the training cells, most frequent first."""
        keys = self._cells["z"].astype(int) * 256 + self._cells["group"]
        keys, counts = np.unique(keys, return_counts=True)
        keys = keys[np.argsort(-counts, kind="stable")]
        return np.c_[keys % 256, keys // 256]

    @property
    def _cells(self) -> np.ndarray:
        return self.cell_forest.cells

    def cell_queries(self, contents: Contents, searches: np.ndarray) -> Queries:
        """Cells of these contents, each with its `Search` and the boosted model's volume."""
        queries = self._queries(contents, searches, self.cell_forest, with_system=True)
        queries.cells["excess"] = excess = self.volume.predict(queries.bins)
        queries.cells["log_volume"] = excess + queries.features[:, LOG_VOLUME]
        return queries

    def symmetry_queries(self, reduced: Contents, searches: np.ndarray) -> Queries:
        """Reduced formulas, each with its `Search`."""
        return self._queries(reduced, searches, self.symmetry_forest, with_system=False)

    def _queries(
        self, contents: Contents, searches: np.ndarray, forest: Forest, *, with_system: bool
    ) -> Queries:
        features = self.elements.features(contents)
        if with_system:
            features[:, SYSTEM], features[:, MEASURED] = searches[:, PART], searches[:, IS_MEASURED]
        cells, slots = describe(self.elements, contents)
        bins = to_bins(forest.edges, features)
        return Queries(contents, features, bins, cells, slots, searches).asking(searches)

    def propose(self, queries: Queries) -> proposals.Evidence:
        """Weighted proposals for `cell_queries`."""
        forest = self.cell_forest
        near = forest.neighbours(queries.bins, queries.cells, queries.searches, proposals.BREADTH)
        return proposals.propose(queries, near, forest.cells, self.cell_network)

    def vote(self, queries: Queries, merging: np.ndarray) -> symmetry.Labels:
        """Weighted labels for `symmetry_queries`. `merging` scales each to its merged reading."""
        near = self.symmetry_neighbours(queries, merging)
        return symmetry.vote(queries, near, self.symmetry_forest.cells, self.symmetry_network)

    def symmetry_neighbours(
        self, queries: Queries, merging: np.ndarray, compounds: np.ndarray = NO_COMPOUNDS
    ) -> Neighbours:
        """Those of each reduced formula, and last a few of its merged reading."""
        forest, searches = self.symmetry_forest, queries.searches
        near = forest.neighbours(queries.bins, queries.cells, searches, symmetry.BREADTH, compounds)
        may_share = (searches[:, IS_MEASURED] > 0) & (searches[:, Z_STEP] == 1)
        may_share &= (merging < 1) & (searches[:, HIGHEST_Z] > 1)
        if may_share.any():
            numbers, counts = queries.contents
            contents = Contents(numbers[may_share], counts[may_share] * merging[may_share, None])
            wider = searches[may_share]
            wider[:, HIGHEST_Z] = MAX_ATOMS
            merged = self.symmetry_queries(contents, wider)
            breadth = symmetry.MERGED_BREADTH
            more = forest.neighbours(merged.bins, merged.cells, wider, breadth, compounds)
            more.votes[..., MERGED_READING] = more.rows != NOBODY
            near.rows[may_share, -breadth.neighbours :] = more.rows
            near.votes[may_share, -breadth.neighbours :] = more.votes
        return near

    def own_phases(self, queries: Queries) -> np.ndarray:
        """(n, phase): the symmetry forest's rows of each query's own composition, or `NOBODY`."""
        forest = self.symmetry_forest
        near = forest.neighbours(queries.bins, queries.cells, queries.searches, _LEAVES_ONLY)
        return np.where(near.votes[..., OWN_COMPOSITION], near.rows, NOBODY)
