"""Groups cells of one signature around their mean arrangements."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mlattice.model.structure_types import Orbits
from mlattice.structures.geometry import images_of
from mlattice_train.fitting.structure_types.alignment import (
    Alignment,
    Arrangement,
    Templates,
    Tolerance,
)

_ROUNDS = 3  # of assigning cells and moving to their mean


class Cell(NamedTuple):
    """A row of the table. Its roles are its elements, in the canonical order."""

    row: int
    compound: str
    is_observed: bool
    weight: float
    arrangement: Arrangement


@dataclass
class Cluster:
    """Cells that lie on one arrangement, each with its best alignment."""

    centre: Arrangement
    members: list[tuple[Cell, Alignment]] = field(default_factory=list)

    @property
    def n_compounds(self) -> int:
        """How many distinct compounds the members are."""
        return len({cell.compound for cell, _ in self.members})

    def mean(self) -> Arrangement:
        """The members' weighted mean. A compound counts once, however many cells it has."""
        cells, alignments = zip(*self.members, strict=True)
        _, compound, copies = np.unique(
            [cell.compound for cell in cells], return_inverse=True, return_counts=True
        )
        weights = np.array([cell.weight for cell in cells]) / copies[compound]
        weights /= weights.sum()
        bases = np.array([alignment.basis for alignment in alignments])
        moves = np.array([alignment.moves for alignment in alignments]) @ np.linalg.inv(bases).mT
        metrics = bases.mT @ np.array([cell.arrangement.metric for cell in cells]) @ bases
        sizes = np.cbrt(np.linalg.det(metrics))
        metric = np.einsum("m,mij->ij", weights / sizes, metrics) * np.prod(sizes**weights)
        group, (roles, multiplicities, positions) = self.centre.group, self.centre.orbits
        moved = on_sites(group, positions + np.einsum("m,moi->oi", weights, moves), positions)
        return Arrangement(group, metric, Orbits(roles, multiplicities, moved))


def on_sites(group: int, points: np.ndarray, sites: np.ndarray, slack: float = 1e-6) -> np.ndarray:
    """Each point, moved onto the Wyckoff position that its nearby site is within `slack` of."""
    offsets = images_of(group, sites) - sites[:, None]
    cells = offsets.round()
    fixes = (np.abs(offsets - cells) < slack).all(axis=2, keepdims=True)
    return ((images_of(group, points) - cells) * fixes).sum(axis=1) / fixes.sum(axis=1)


def best_of(alignments: Sequence[Alignment]) -> Alignment:
    """The closest alignment; among equals, the one with its roles in order, on the first axes."""
    return min(alignments, key=lambda found: (round(found.misfit, 7), found.roles.tolist()))


def join(clusters: Sequence[Cluster], cells: Sequence[Cell], tolerance: Tolerance) -> list[Cell]:
    """Add each cell to the first cluster that it fits. Returns those that fit none."""
    templates, strays = Templates([cluster.centre for cluster in clusters]), []
    for cell in cells:
        index, alignments = templates.first_fit(cell.arrangement, tolerance)
        if alignments:
            clusters[index].members.append((cell, best_of(alignments)))
        else:
            strays.append(cell)
    return strays


def find_clusters(cells: Sequence[Cell], tolerance: Tolerance) -> list[Cluster]:
    """Clusters that hold all the cells, largest first. Earlier cells are the first seeds."""
    clusters: list[Cluster] = []
    for _ in range(_ROUNDS):
        before = [len(cluster.members) for cluster in clusters]
        centres = [cluster.mean() for cluster in clusters if len(cluster.members) > 1]
        clusters = _assign(centres, cells, tolerance)
        if len(clusters) == len(cells) or before == [len(found.members) for found in clusters]:
            break
    return clusters


def _assign(
    centres: Sequence[Arrangement], cells: Sequence[Cell], tolerance: Tolerance
) -> list[Cluster]:
    """Give each cell to the first centre that it fits, or make it a centre."""
    templates, clusters = Templates(centres), [Cluster(centre) for centre in centres]
    for cell in cells:
        own = cell.arrangement
        index, alignments = templates.first_fit(own, tolerance)
        if alignments:
            clusters[index].members.append((cell, best_of(alignments)))
        else:
            unmoved = np.zeros_like(own.orbits.positions)
            itself = Alignment(0.0, np.eye(3), np.arange(len(own.counts)), unmoved)
            clusters.append(Cluster(own, [(cell, itself)]))
            templates.append(own)
    filled = [cluster for cluster in clusters if cluster.members]
    return sorted(filled, key=lambda cluster: -cluster.n_compounds)
