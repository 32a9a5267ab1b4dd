"""One model version in memory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.systems import CrystalSystem
from mlattice.model.calibration import Calibration
from mlattice.model.features import LOG_ATOMS, LOG_VOLUME, ElementTable, to_bins
from mlattice.model.proposals import CellForest, Proposals, rerank
from mlattice.model.symmetry import SymmetryForest
from mlattice.model.trees import BoostedTrees

_ORTHORHOMBIC = int(CrystalSystem.ORTHORHOMBIC)

FEW_CELLS = 20
"""An element in fewer training cells than this is scarce."""


class Described(NamedTuple):
    """A cell's contents, as the forests take them."""

    features: np.ndarray
    bins: np.ndarray
    log_volume: float
    """Per atom, by the volume model."""

    @property
    def log_cell_volume(self) -> float:
        """The same, of the whole cell."""
        return self.log_volume + self.features.item(LOG_ATOMS)


@dataclass(frozen=True)
class VolumeModel(BoostedTrees):
    """Corrects the log of the linear volume model. The cell forests share its bins."""

    edges: np.ndarray  # (feature, 256)


@dataclass(frozen=True, kw_only=True)
class Model:
    """The forests and the parts that they share."""

    elements: ElementTable
    volume: VolumeModel
    symmetry: SymmetryForest
    forests: dict[int, CellForest]
    """By `CrystalSystem`. A system that the training data lacks has none."""
    calibration: Calibration
    manifest: dict[str, Any]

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
        return frozenset(self.symmetry.common[:, 0].tolist())

    def describe(self, numbers: np.ndarray, counts: np.ndarray, system: int) -> Described:
        """What `propose` needs to know of a cell's contents."""
        x = self.elements.features(numbers, counts, system)
        bins = to_bins(self.volume.edges, x)
        return Described(x, bins, x.item(LOG_VOLUME) + self.volume.predict(bins))

    def evidence(self, cell: Described, system: int, group: int) -> tuple[np.ndarray, ...]:
        """See `CellForest.evidence`."""
        sort_edges = system == _ORTHORHOMBIC and not group
        return self.forests[system].evidence(*cell, group, sort_edges)

    def propose(self, cell: Described, system: int, group: int) -> Proposals:
        """Weighted proposals for a cell of this system and, unless it is 0, this space group."""
        rows, values, terms, priors = self.evidence(cell, system, group)
        weights, novelty = rerank(terms, priors, self.calibration.reranking[min(group, 1), system])
        return Proposals(values, weights, novelty, cell.log_cell_volume, rows)
