"""Fills a cell from its listed sites and its symmetry."""

from typing import NamedTuple

import gemmi
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mlattice.errors import RefusalError
from mlattice_train.structures.cif_symmetry import Symmetry
from mlattice_train.structures.cif_text import Atoms
from mlattice_train.structures.crystal import Contents
from mlattice_train.symmetry import images_of

_ROUNDING = 0.0025  # of an edge: images this close are one atom, as with 0.333 for a third
_SPLIT = 0.4  # Å: atoms this close are one site, which they share or are split around
_FULL = 1.02  # occupancies are rounded too
_MOST_IMAGES, _MOST_PAIRS = 1_000_000, 5_000_000
_CONTACTS_FROM = 200  # sites


class Filled(NamedTuple):
    """Every site of the cell."""

    symmetry: Symmetry
    points: np.ndarray
    numbers: np.ndarray
    """The atomic numbers that occur."""
    occupancies: np.ndarray
    """(site, element)."""
    hydrogens: float
    """How many the labels imply."""

    @property
    def contents(self) -> Contents:
        """The atoms on the sites."""
        return dict(zip(self.numbers.tolist(), self.occupancies.sum(axis=0).tolist(), strict=True))

    def closest_contact(self) -> float:
        """The least distance between two mostly filled sites, over their covalent radii."""
        is_filled = self.occupancies.sum(axis=1) > 0.6
        points, occupancies = self.points[is_filled], self.occupancies[is_filled]
        radii = np.array([gemmi.Element(int(n)).covalent_r for n in self.numbers])[
            occupancies.argmax(axis=1)
        ]
        some = slice(None, None, len(points) // _CONTACTS_FROM + 1)
        distances = _lengths(points[some, None] - points, self.symmetry.vectors)
        return float((distances / (radii[some, None] + radii))[distances > 0].min(initial=1))


def _lengths(offsets: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm((offsets - np.rint(offsets)) @ vectors, axis=-1)


def fill(atoms: Atoms, symmetry: Symmetry) -> Filled:
    """A site that is more than full, as where a file lists an atom twice, is scaled back to 1."""
    n_operations = len(symmetry.operations[0])
    if len(atoms.points) * n_operations > _MOST_IMAGES:
        raise RefusalError(f"its sites and operations make more than {_MOST_IMAGES:,} atoms")
    listed = atoms.points @ np.linalg.inv(symmetry.vectors) if atoms.is_cartesian else atoms.points
    images = images_of(listed, symmetry.operations)
    offsets = images - listed[:, None]
    repeats = (np.abs(offsets - np.rint(offsets)) < _ROUNDING).all(axis=2).sum(axis=1)
    weights = np.repeat(atoms.occupancies / repeats, n_operations)
    sites, points = _merged(images.reshape(-1, 3), symmetry.vectors)

    numbers, elements = np.unique(atoms.numbers, return_inverse=True)
    occupancies = np.zeros((len(points), len(numbers)))
    np.add.at(occupancies, (sites, np.repeat(elements, n_operations)), weights)
    # Some files put a hydroxyl's hydrogen on its oxygen.
    total = np.maximum(occupancies[:, numbers > 1].sum(axis=1), occupancies.max(axis=1))
    excess = np.where(total > _FULL, total, 1)
    hydrogens = (weights / excess[sites]) @ np.repeat(atoms.hydrogens, n_operations)
    return Filled(symmetry, points, numbers, occupancies / excess[:, None], float(hydrogens))


def _merged(images: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each image's site, and each site's centre."""
    grid = 2**20
    steps = np.rint(images * grid).astype(np.int64) % grid
    _, first, inverse = np.unique(
        steps @ grid ** np.arange(3), return_index=True, return_inverse=True
    )
    # Scaled by the spacings of the cell's faces, no coordinate differs by more than the distance.
    spacings = 1 / np.linalg.norm(np.linalg.inv(vectors), axis=0)
    tree = KDTree(steps[first] / grid * spacings, boxsize=spacings)
    if len(first) ** 2 > _MOST_PAIRS and tree.count_neighbors(tree, _SPLIT, p=np.inf) > _MOST_PAIRS:
        raise RefusalError("its atoms lie on top of one another")
    pairs = tree.query_pairs(_SPLIT, p=np.inf, output_type="ndarray")
    pairs = pairs[
        _lengths(images[first[pairs[:, 0]]] - images[first[pairs[:, 1]]], vectors) < _SPLIT
    ]
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(first), len(first)))
    sites = connected_components(links, directed=False)[1][inverse]

    anchors = images[np.unique(sites, return_index=True)[1]]
    offsets = images - anchors[sites]
    shifts = np.zeros_like(anchors)
    np.add.at(shifts, sites, offsets - np.rint(offsets))
    return sites, (anchors + shifts / np.bincount(sites)[:, None]) % 1
