"""Vegard's law: a solid solution's cell as the weighted mean of its end members' cells.

That keeps a series smooth, and ties it to the cells of its ends. An end member has one element on
each site. On set-aside cells, the law did as well as the network where the model knew every end
member, and worse where it did not or sites were partly empty. So there the network's cell stands.
"""

import math
from collections.abc import Sequence
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, from_counts
from mlattice.crystal.cell import DEGREES_PER_UNIT, build_cell
from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.limits import MAX_ATOMS
from mlattice.model.model import Model
from mlattice.prediction.cells import Cell, Task, answer_tasks
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import are_known_compounds
from mlattice.prediction.sharing import Site, share_sites

_MOST_MEMBERS = 4
_CELLS_OF_MEMBER = 3
_LIKE_SHAPE = 0.12  # how far an end member's shape may lie from the solution's, in shape units
_LIKE_VOLUME = 0.07  # and the law's log volume from the network's, or the sites were misjudged
_FULL = 0.97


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
    formulas = [member.formula for members in mixtures for member in members]
    if not formulas:
        return list(cells)
    known = set(compress(formulas, are_known_compounds(formulas, model)))
    mixtures = [members if all(m.formula in known for m in members) else [] for members in mixtures]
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
        _mean(cell, members, [next(found) for _ in members]) if members else cell
        for cell, members in zip(cells, mixtures, strict=True)
    ]


def _members(query: Query, cell: Cell, model: Model) -> list[Member]:
    if cell.generation > 0:  # a lab's own cell stands
        return []
    sites = share_sites(query.formula, cell.z, query.scale, cell.group, model.elements.properties)
    n_members = math.prod(len(site.atoms) for site in sites)
    is_full = all(site.filling >= _FULL for site in sites)
    is_in_range = sum(site.places for site in sites) <= MAX_ATOMS and n_members <= _MOST_MEMBERS
    return end_members(sites) if is_full and is_in_range else []


def _shape(cell: Cell, like: Cell) -> np.ndarray:
    """The shape of `cell`. Orthorhombic edges take the order of those of `like`."""
    logs = np.log(cell.parameters[:3])
    if SYSTEM_OF_GROUP[like.group] == CrystalSystem.ORTHORHOMBIC:
        logs[np.argsort(like.parameters[:3])] = np.sort(logs)
    return np.r_[logs - logs.mean(), np.divide(cell.parameters[3:6], DEGREES_PER_UNIT)]


def _mean(cell: Cell, members: list[Member], found: list[list[Cell]]) -> Cell:
    own = _shape(cell, cell)
    shape, size = np.zeros(6), 0.0
    for member, options in zip(members, found, strict=True):
        alike = (one for one in options if np.abs(_shape(one, cell) - own).max() < _LIKE_SHAPE)
        end = next(alike, None)
        if end is None:
            return cell
        shape += member.weight * _shape(end, cell)
        size += member.weight * end.parameters[6] ** (1 / 3)
    if abs(math.log(size**3 / cell.parameters[6])) > _LIKE_VOLUME:
        return cell
    return cell._replace(
        parameters=build_cell(shape, size**3, SYSTEM_OF_GROUP[cell.group]).tolist()
    )
