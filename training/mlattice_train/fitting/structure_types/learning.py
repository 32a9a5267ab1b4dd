"""From a table of cells with sites to structure types, and each row's place among them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mlattice.crystal.cell import build_cell, shapes_of, volume_of
from mlattice.crystal.systems import PARAMETERS, SYSTEM_OF_GROUP
from mlattice.model.structure_types import GRID, NO_TYPE, Orbits, StructureTypes
from mlattice.structures.geometry import LOOSE_SYMPREC, cell_of, find_symmetry, metric_of
from mlattice_train.fitting.structure_types.alignment import Arrangement, Tolerance
from mlattice_train.fitting.structure_types.clustering import (
    Cell,
    Cluster,
    find_clusters,
    join,
    on_sites,
)
from mlattice_train.fitting.structure_types.families import (
    find_families,
    is_pseudosymmetric,
    primitive,
)

CLOSE = Tolerance(distance=0.2, edge=0.12, angle=6.0)
LOOSE = Tolerance(distance=0.35, edge=0.18, angle=8.0)

_STABLE = 0.025  # eV an atom above the hull
_SITE_SLACK = 5e-4  # of an edge: a special position written to four decimals is still found
_STEP = 12  # parts of `GRID` that positions are rounded to, so that `on_sites` stays on the grid


class Memberships(NamedTuple):
    """For each row of a table: its structure type, and how it lies on that type."""

    types: np.ndarray  # (row,): `NO_TYPE` if it has none
    bases: np.ndarray  # (row,): an index into `StructureTypes.bases`
    roles: (
        np.ndarray
    )  # (row, element): by descending count, then Mendeleev number; -1 past the last


class _NewType(NamedTuple):
    cluster: Cluster
    mean: Arrangement  # on the axes and origin that spglib gives it
    letters: str
    basis: np.ndarray  # (3, 3): those axes, in terms of the cluster's


def fit_types(
    table: pd.DataFrame, mendeleev: np.ndarray, fewest_compounds: int
) -> tuple[StructureTypes, Memberships]:
    """The types that at least `fewest_compounds` distinct compounds share.

    `table` has `compound`, `space_group`, `a` … `gamma`, `observed`, `e_hull` and `sites`.
    `mendeleev` holds the Mendeleev number for each atomic number.
    """
    return extend_types(StructureTypes.empty(), table, mendeleev, fewest_compounds)


def extend_types(
    known: StructureTypes, table: pd.DataFrame, mendeleev: np.ndarray, fewest_compounds: int = 1
) -> tuple[StructureTypes, Memberships]:
    """`known`, followed by new types for the cells that fit none of them.

    Known types and bases keep their numbers and their contents, so earlier memberships hold.
    """
    old = [Cluster(_arrangement_of(known, index)) for index in range(len(known))]
    old_by_signature, cells_by_signature = defaultdict(list), defaultdict(list)
    for cluster in old:
        old_by_signature[cluster.centre.signature].append(cluster)
    for cell in sorted(_cells(table, mendeleev), key=lambda cell: -cell.weight):
        cells_by_signature[cell.arrangement.signature].append(cell)
    new = [
        found
        for signature, cells in cells_by_signature.items()
        for found in _learn(old_by_signature[signature], cells, fewest_compounds)
    ]
    new.sort(key=lambda found: (-found.cluster.n_compounds, -found.mean.group))

    numbers = {basis.tobytes(): number for number, basis in enumerate(known.bases)}
    numbers.setdefault(np.eye(3, dtype=np.int8).tobytes(), 0)
    n_roles = max((len(signature[1]) for signature in cells_by_signature), default=0)
    rows = Memberships(
        np.full(len(table), NO_TYPE, np.int32),
        np.zeros(len(table), np.uint16),
        np.full((len(table), n_roles), -1, np.int8),
    )
    axes = [(cluster, np.eye(3)) for cluster in old] + [(n.cluster, n.basis) for n in new]
    for index, (cluster, basis) in enumerate(axes):
        for cell, alignment in cluster.members:
            change = (alignment.basis @ basis).astype(np.int8)
            rows.types[cell.row] = index
            rows.bases[cell.row] = numbers.setdefault(change.tobytes(), len(numbers))
            rows.roles[cell.row, alignment.roles] = range(len(alignment.roles))
    bases = np.frombuffer(b"".join(numbers), np.int8).reshape(-1, 3, 3)
    return dataclasses.replace(_append(known, old, new), bases=bases), rows


def _arrangement_of(types: StructureTypes, index: int) -> Arrangement:
    group = int(types.groups[index])
    shape, volume = types.shapes[index].astype(float), float(types.volumes[index])
    cell = build_cell(shape, volume, SYSTEM_OF_GROUP[group])
    return Arrangement(group, metric_of(cell.tolist()), types.orbits(index))


def _cells(table: pd.DataFrame, mendeleev: np.ndarray) -> Iterator[Cell]:
    """The rows whose sites agree with their group, with their elements as roles."""
    is_observed = (table["observed"] == 1).fillna(value=False).to_numpy(bool)
    # From 1 to 2, so that no compound has over two thirds of a mean that it shares.
    weights = 1 + 0.5 * is_observed + 0.5 * (table["e_hull"] <= _STABLE).to_numpy()
    parameters = table[list(PARAMETERS)].to_numpy().tolist()
    columns = zip(table["compound"], table["space_group"], table["sites"], strict=True)
    for row, (compound, group, sites) in enumerate(columns):
        if sites is None:
            continue
        numbers, sizes = sites[:, :2].T.astype(int)
        counts = np.bincount(numbers, sizes)
        elements = sorted(counts.nonzero()[0], key=lambda n: (-counts[n], mendeleev[n]))
        roles = (numbers[:, None] == elements).argmax(axis=1)
        order = np.lexsort((-sizes, roles))
        positions = on_sites(group, sites[order, 2:], sites[order, 2:], _SITE_SLACK)
        orbits = Orbits(roles[order], sizes[order], positions)
        arrangement = Arrangement(group, metric_of(parameters[row]), orbits)
        if arrangement.has_its_multiplicities:
            yield Cell(row, compound, is_observed[row], weights[row], arrangement)


def _learn(old: Sequence[Cluster], cells: Sequence[Cell], fewest_compounds: int) -> list[_NewType]:
    """Add cells of one signature to the `old` clusters, and make types of the others."""
    new: list[_NewType] = []
    for tolerance in (CLOSE, LOOSE):
        cells = join([*old, *(found.cluster for found in new)], cells, tolerance)
        if len({cell.compound for cell in cells}) < fewest_compounds:
            continue
        clusters, cells = find_clusters(cells, tolerance), []
        for cluster in clusters:
            if cluster.n_compounds >= fewest_compounds and (found := _standardize(cluster)):
                new.append(found)
            else:
                cells += [cell for cell, _ in cluster.members]
    return new


def _standardize(cluster: Cluster) -> _NewType | None:
    """The cluster's mean as spglib would give it; or None if it has another group or contents."""
    mean = cluster.mean()
    group, (roles, sizes, positions) = mean.group, mean.orbits
    orbits, atoms = mean.atoms
    found = find_symmetry(mean.metric, atoms, roles[orbits], LOOSE_SYMPREC)
    if found is None or found.number != group:
        return None
    change = found.transformation_matrix.round()
    if not np.allclose(change, found.transformation_matrix) or round(np.linalg.det(change)) != 1:
        return None  # the same group, in a smaller cell
    positions = (positions @ change.T + found.origin_shift) % 1
    rounded = (positions * GRID / _STEP).round() * _STEP / GRID
    positions = on_sites(group, rounded, positions, _SITE_SLACK)
    basis = np.linalg.inv(change).round()
    standard = Arrangement(group, basis.T @ mean.metric @ basis, Orbits(roles, sizes, positions))
    if not (mean.has_its_multiplicities and standard.has_its_multiplicities):
        return None
    letters = "".join(found.wyckoffs[atom] for atom in np.cumsum(sizes) - 1)
    return _NewType(cluster, standard, letters, basis)


def _append(
    known: StructureTypes, old: Sequence[Cluster], new: Sequence[_NewType]
) -> StructureTypes:
    """`known` with the arrays of the `new` types after its own."""
    cells = {index: primitive(found.mean) for index, found in enumerate(new, len(known))}
    heads = {head: primitive(old[head].centre) for head in np.unique(known.families).tolist()}
    columns = defaultdict(list)
    for (cluster, mean, letters, _), cell, kinship in zip(
        new, cells.values(), find_families(heads, cells), strict=True
    ):
        parameters = np.array(cell_of(mean.metric))
        observed = {member.compound for member, _ in cluster.members if member.is_observed}
        for name, values in {
            "groups": [mean.group],
            "families": [kinship.head],
            "compounds": [cluster.n_compounds],
            "observed": [len(observed)],
            "shapes": shapes_of(parameters[None]),
            "volumes": [volume_of(parameters)],
            "pseudosymmetric": [is_pseudosymmetric(mean.group, cell)],
            "n_orbits": [len(letters)],
            "roles": mean.orbits.roles,
            "letters": list(letters.encode()),
            "multiplicities": mean.orbits.multiplicities,
            "positions": (mean.orbits.positions * GRID).round() % GRID,
            "n_family_roles": [kinship.roles.size],
            "family_roles": kinship.roles.ravel(),
        }.items():
            columns[name].append(values)
    arrays = {
        name: np.concatenate([getattr(known, name), *parts]).astype(getattr(known, name).dtype)
        for name, parts in columns.items()
    }
    return dataclasses.replace(known, **arrays)
