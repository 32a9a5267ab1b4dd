"""Vegard's law: a solid solution's cell as the weighted mean of its end members' cells.

That keeps a series smooth, and ties it to the cells of its ends. An end member has one element on
each site, and no vacancies.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, from_counts
from mlattice.crystal.cell import DEGREES_PER_UNIT, build_cell
from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.limits import MAX_ATOMS
from mlattice.model.features import LOG_CELL_VOLUME, Contents
from mlattice.model.model import Model
from mlattice.prediction.cells import Cell, Task, answer_tasks
from mlattice.prediction.query import Query
from mlattice.prediction.sharing import Site, share_sites

_MOST_MEMBERS = 4
_CELLS_OF_MEMBER = 3
_LIKE_SHAPE = 0.12  # how far an end member's shape may lie from the solution's, in shape units
_EMPTIEST = 0.45  # a site less full than this makes another structure than the filled one
_VACANCY_RELAXATION = 0.3
"""The part of a missing atom's volume that the cell gives up, and of an extra one's it gains."""


class Member(NamedTuple):
    """An end member's cell contents, and its weight in the solution."""

    formula: Formula
    weight: float


def end_members(sites: Sequence[Site]) -> list[Member]:
    """Every way to fill each site with one of its elements."""
    return [_member(sites, numbers) for numbers in product(*(site.atoms for site in sites))]


def heaviest_member(sites: Sequence[Site]) -> Formula:
    """The cell contents with each site filled by its commonest element."""
    return _member(sites, [site.leader for site in sites]).formula


def _member(sites: Sequence[Site], numbers: Sequence[int]) -> Member:
    counts, weight = {}, 1.0
    for site, number in zip(sites, numbers, strict=True):
        counts[SYMBOL[number]] = float(site.places)
        weight *= site.atoms[number] / sum(site.atoms.values())
    return Member(from_counts(counts, []), weight)


def interpolate(queries: Sequence[Query], cells: Sequence[Cell], model: Model) -> list[Cell]:
    """Each query's disordered cell by Vegard's law, or as it was where that does not apply."""
    mixtures = [_members(query, cell, model) for query, cell in zip(queries, cells, strict=True)]
    tasks = [
        Task(
            one.formula,
            1,
            True,
            query.measured,
            SYSTEM_OF_GROUP[cell.group],
            cell.group,
            _CELLS_OF_MEMBER,
        )
        for query, cell, members in zip(queries, cells, mixtures, strict=True)
        for one in members
    ]
    found = iter(answer_tasks(tasks, model).cells if tasks else [])
    return [
        _mean(query, cell, members, [next(found) for _ in members], model) if members else cell
        for query, cell, members in zip(queries, cells, mixtures, strict=True)
    ]


def _members(query: Query, cell: Cell, model: Model) -> list[Member]:
    if cell.generation > 0:  # a lab's own cell stands
        return []
    sites = share_sites(query.formula, cell.z, query.scale, cell.group, model.elements.properties)
    n_members = math.prod(len(site.atoms) for site in sites)
    is_too_large = sum(site.places for site in sites) > MAX_ATOMS
    if is_too_large or n_members > _MOST_MEMBERS or min(s.filling for s in sites) < _EMPTIEST:
        return []
    return end_members(sites)


def _shape(cell: Cell, like: Cell) -> np.ndarray:
    """The shape of `cell`. Orthorhombic edges take the order of those of `like`."""
    logs = np.log(cell.parameters[:3])
    if SYSTEM_OF_GROUP[like.group] == CrystalSystem.ORTHORHOMBIC:
        logs[np.argsort(like.parameters[:3])] = np.sort(logs)
    return np.r_[logs - logs.mean(), np.divide(cell.parameters[3:6], DEGREES_PER_UNIT)]


def _mean(
    query: Query, cell: Cell, members: list[Member], found: list[list[Cell]], model: Model
) -> Cell:
    own = _shape(cell, cell)
    shape, size = np.zeros(6), 0.0
    for member, options in zip(members, found, strict=True):
        alike = (one for one in options if np.abs(_shape(one, cell) - own).max() < _LIKE_SHAPE)
        end = next(alike, None)
        if end is None:
            return cell
        shape += member.weight * _shape(end, cell)
        size += member.weight * end.parameters[6] ** (1 / 3)
    contents = Contents.of(
        [query.formula, *(member.formula for member in members)], [cell.z, *[1] * len(members)]
    )
    true, *filled = np.exp(model.elements.features(contents)[:, LOG_CELL_VOLUME]).tolist()
    filling = true / sum(member.weight * v for member, v in zip(members, filled, strict=True))
    is_full = abs(query.formula.n_atoms * cell.z - members[0].formula.n_atoms) < 1e-6
    volume = size**3 * (1 if is_full else filling**_VACANCY_RELAXATION)
    return cell._replace(parameters=build_cell(shape, volume, SYSTEM_OF_GROUP[cell.group]).tolist())
