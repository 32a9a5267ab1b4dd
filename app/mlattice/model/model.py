"""One model version in memory, and the two questions that it answers for many queries at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import CrystalSystem
from mlattice.model import proposals, symmetry
from mlattice.model.calibration import Calibration
from mlattice.model.cells import describe
from mlattice.model.comparison import Queries
from mlattice.model.features import LOG_VOLUME, MEASURED, SYSTEM, Contents, ElementTable, to_bins
from mlattice.model.forest import (
    HIGHEST_Z,
    IS_MEASURED,
    MERGED,
    NEAR_PARENT,
    NO_COMPOUNDS,
    NOBODY,
    OWN_COMPOSITION,
    PART,
    READING,
    Z_STEP,
    Breadth,
    Forest,
    Neighbours,
)
from mlattice.model.network import Network
from mlattice.model.readings import parents
from mlattice.model.structure_types import NO_TYPE, StructureTypes
from mlattice.model.trees import BoostedTrees

FEW_CELLS = 20
"""An element in fewer training cells than this is scarce."""
TARGETS = ("dft", "measured")
"""The kinds of cell. Arrays of the model are indexed in this order."""

_PARENT_NEIGHBOURS, _MERGED_NEIGHBOURS = 8, 6
_FEW_LEAVES = Breadth(neighbours=24, branch_size=0.0, outsiders=0.0, trees=3)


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
    def typed_cells(self) -> frozenset[tuple[int, int, int]]:
        """The pattern, group (of either hand) and atoms of the cells that have a structure type."""
        cells = self._cells[["pattern", "group", "log_atoms"]][self._cells["type"] != NO_TYPE]
        columns = cells["pattern"], EITHER_HAND[cells["group"]], np.exp(cells["log_atoms"]).round()
        return frozenset(zip(*(column.astype(int).tolist() for column in columns), strict=True))

    def common_labels(self, first: int, last: int) -> list[tuple[int, int]]:
        """The training cells' labels in a range of groups, most frequent first."""
        if (first, last) not in self._labels_in_range:
            groups, zs = self._labels
            inside = (first <= EITHER_HAND[groups]) & (EITHER_HAND[groups] <= last)
            labels = zip(groups[inside].tolist(), zs[inside].tolist(), strict=True)
            self._labels_in_range[first, last] = list(labels)
        return self._labels_in_range[first, last]

    @cached_property
    def _labels_in_range(self) -> dict[tuple[int, int], list[tuple[int, int]]]:
        return {}

    @cached_property
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        keys = self._cells["z"].astype(int) * 256 + self._cells["group"]
        keys, counts = np.unique(keys, return_counts=True)
        zs, groups = np.divmod(keys[np.argsort(-counts, kind="stable")], 256)
        return groups, zs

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
        near = self.cell_neighbours(queries, proposals.BREADTH)
        return proposals.propose(queries, near, self.cell_forest.cells, self.cell_network)

    def vote(self, queries: Queries, merging: np.ndarray) -> symmetry.Labels:
        """Weighted labels for `symmetry_queries`. `merging` scales each to its merged reading."""
        near = self.symmetry_neighbours(queries, merging, symmetry.BREADTH)
        return symmetry.vote(queries, near, self.symmetry_forest.cells, self.symmetry_network)

    def cell_neighbours(
        self, queries: Queries, breadth: Breadth, compounds: np.ndarray = NO_COMPOUNDS
    ) -> Neighbours:
        """Those of each cell, and of its parent. See `Forest.neighbours` for `compounds`."""
        forest = self.cell_forest
        near = forest.neighbours(queries.bins, queries.cells, queries.searches, breadth, compounds)
        self._add_parents(forest, queries, near, breadth, compounds)
        return near

    def symmetry_neighbours(
        self,
        queries: Queries,
        merging: np.ndarray,
        breadth: Breadth,
        compounds: np.ndarray = NO_COMPOUNDS,
    ) -> Neighbours:
        """Those of each reduced formula, of its parent, and of its merged reading."""
        forest, searches = self.symmetry_forest, queries.searches
        near = forest.neighbours(queries.bins, queries.cells, searches, breadth, compounds)
        self._add_parents(forest, queries, near, breadth, compounds)
        is_free = (searches[:, Z_STEP] == 1) & (searches[:, HIGHEST_Z] > 1)
        [rows] = (is_free & (searches[:, IS_MEASURED] > 0) & (merging < 1)).nonzero()
        if len(rows):
            numbers, counts = queries.contents
            merged = Contents(numbers[rows], counts[rows] * merging[rows, None])
            few = breadth._replace(neighbours=_MERGED_NEIGHBOURS, branch_size=3.0)
            more = self._neighbours_of(forest, merged, searches[rows], few, compounds)
            more.votes[..., READING] = MERGED
            places = slice(-_PARENT_NEIGHBOURS - _MERGED_NEIGHBOURS, -_PARENT_NEIGHBOURS)
            near.rows[rows, places], near.votes[rows, places] = more
        return near

    def _add_parents(
        self,
        forest: Forest,
        queries: Queries,
        near: Neighbours,
        breadth: Breadth,
        compounds: np.ndarray,
    ) -> None:
        """For fractional counts, the parent's strongest neighbours take the last places."""
        [rows] = (queries.cells["pattern"] == 0).nonzero()
        if len(rows):
            whole = parents(self.elements, queries.contents.take(rows))
            few = breadth._replace(neighbours=_PARENT_NEIGHBOURS, branch_size=3.0)
            more = self._neighbours_of(forest, whole, queries.searches[rows], few, compounds)
            more.votes[..., READING] = NEAR_PARENT + more.votes[..., OWN_COMPOSITION]
            more.votes[..., OWN_COMPOSITION] = 0
            places = slice(-_PARENT_NEIGHBOURS, None)
            near.rows[rows, places], near.votes[rows, places] = more

    def _neighbours_of(
        self,
        forest: Forest,
        contents: Contents,
        searches: np.ndarray,
        breadth: Breadth,
        compounds: np.ndarray,
    ) -> Neighbours:
        queries = self._queries(contents, searches, forest, with_system=False)
        return forest.neighbours(queries.bins, queries.cells, searches, breadth, compounds)

    def own_phases(self, queries: Queries) -> np.ndarray:
        """(n, phase): the symmetry forest's rows of each query's own composition, or `NOBODY`."""
        forest = self.symmetry_forest
        has_fingerprints = forest.cells["fingerprint"].item(0)  # or else it takes all the trees
        breadth = _FEW_LEAVES if has_fingerprints else _FEW_LEAVES._replace(trees=len(forest.slots))
        near = forest.neighbours(queries.bins, queries.cells, queries.searches, breadth)
        return np.where(near.votes[..., OWN_COMPOSITION], near.rows, NOBODY)
