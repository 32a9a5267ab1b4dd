"""Vegard's law: a solid solution's cell as a weighted mean of the cells of fixed compositions.

That keeps a series smooth, and ties it to the cells of its ends. Where the model knows every end
member, which has one element on each site, those are the fixed compositions. An unknown end may
be far from any real compound, so then they are the nearest ones whose occupancies are in steps.
"""

import math
from collections.abc import Sequence
from itertools import accumulate, compress, pairwise, product
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, from_counts
from mlattice.crystal.cell import DEGREES_PER_UNIT, build_cell
from mlattice.crystal.systems import SYSTEM_OF_GROUP, CrystalSystem
from mlattice.limits import MAX_ATOMS
from mlattice.model.model import Model
from mlattice.model.occupancy import FULL
from mlattice.prediction.cells import Cell, Task, answer_tasks
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import are_known_compounds
from mlattice.prediction.sharing import Site, share_sites

_MOST_MEMBERS = 4
_STEPS = 4  # of a site's occupancy, between unknown ends
MOST_UNLIKE = 1.7  # whole counts are taken for a point in a series only if its elements are alike
_CELLS_OF_MEMBER = 3
_LIKE_SHAPE = 0.12  # how far a member's shape may lie from the solution's, in shape units
_REACH_OF_ENDS, _REACH_OF_STEPS = 0.2, 0.07
"""How far the law's log volume may lie from the network's, or the sites were misjudged."""


class Member(NamedTuple):
    """A fixed composition's cell contents, and its weight in the solution."""

    formula: Formula
    weight: float
    is_end: bool


def members_of(sites: Sequence[Site], steps: int) -> list[Member]:
    """The compositions around that of `sites`, with each occupancy a multiple of 1/`steps`.

    Their weighted mean is that composition, and the weights change continuously with it. A site
    that is partly empty stays as empty. There are none if the sites pass the limit on atoms.
    """
    if sum(site.places for site in sites) > MAX_ATOMS:
        return []
    members = []
    for fillings in product(*(_fillings(site, steps) for site in sites)):
        counts = {symbol: n for atoms, _ in fillings for symbol, n in atoms.items()}
        formula = from_counts(counts, [])
        weight = math.prod(weight for _, weight in fillings)
        members.append(Member(formula, weight, formula.is_whole and len(counts) == len(sites)))
    return members


def _fillings(site: Site, steps: int) -> list[tuple[dict[str, float], float]]:
    """Rounds the running total of the site's occupancies at every offset that matters."""
    atoms = sum(site.atoms.values())
    step = (site.places if site.filling >= FULL else atoms) / steps
    totals = [0.0, *(round(total / atoms * steps, 9) for total in accumulate(site.atoms.values()))]
    cuts = sorted({0.0, 1.0, *(round(-total % 1, 9) for total in totals)})
    fillings = []
    for low, high in pairwise(cuts):
        rounded = [math.floor(total + (low + high) / 2) for total in totals]
        parts = zip(site.atoms, pairwise(rounded), strict=True)
        counts = {SYMBOL[number]: float((b - a) * step) for number, (a, b) in parts if b > a}
        fillings.append((counts, high - low))
    return fillings


def heaviest_member(sites: Sequence[Site]) -> Formula:
    """The cell contents with each site filled by its commonest element."""
    return from_counts({SYMBOL[site.leader]: float(site.places) for site in sites}, [])


def may_be_solution(query: Query, cell: Cell) -> bool:
    """Whether `interpolate` may change `cell`. A lab's own cell stands.

    Whole counts that could be ordered are looked at too if the group is given, so that a series
    stays smooth where it passes through them, as olivine does at MgFeSiO4.
    """
    if not cell.is_ordered:
        return cell.generation < 1
    return bool(query.group and query.measured) and cell.generation < 0


def interpolate(queries: Sequence[Query], cells: Sequence[Cell], model: Model) -> list[Cell]:
    """Each query's cell by Vegard's law, or as it was where that does not apply."""
    solutions = [_sites(query, cell, model) for query, cell in zip(queries, cells, strict=True)]
    mixtures = [members_of(sites, 1) if sites else [] for sites in solutions]
    ends = [member.formula for members in mixtures for member in members if member.is_end]
    known = set(compress(ends, are_known_compounds(ends, model))) if ends else set()
    reaches = [_REACH_OF_ENDS] * len(cells)
    for i, (query, cell) in enumerate(zip(queries, cells, strict=True)):
        if not all(member.formula in known for member in mixtures[i]):
            is_in_series = not cell.is_ordered and (not query.is_whole or query.group > 0)
            mixtures[i] = members_of(solutions[i], _STEPS) if is_in_series else []
            reaches[i] = _REACH_OF_STEPS
    tasks = [
        Task(
            formula,
            1,
            is_end,
            query.measured,
            SYSTEM_OF_GROUP[cell.group],
            cell.group,
            _CELLS_OF_MEMBER,
        )
        for query, cell, members in zip(queries, cells, mixtures, strict=True)
        for formula, _, is_end in members
    ]
    found = iter(answer_tasks(tasks, model).cells if tasks else [])
    return [
        _mean(cell, members, [next(found) for _ in members], reach) if members else cell
        for cell, members, reach in zip(cells, mixtures, reaches, strict=True)
    ]


def _sites(query: Query, cell: Cell, model: Model) -> list[Site]:
    """The cell's sites, or none if the law does not apply."""
    formula, properties = query.formula, model.elements.properties
    sites = share_sites(
        formula, cell.z, query.scale, cell.group, properties, at_least_one=cell.is_ordered
    )
    n_members = math.prod(len(site.atoms) for site in sites)
    if n_members == 1:  # only rounded counts, such as Sc6F18.0004, have a member to go to
        is_worthwhile = not cell.is_ordered and all(site.filling >= FULL for site in sites)
    else:
        are_alike = max(site.unlikeness for site in sites) < MOST_UNLIKE
        is_worthwhile = n_members <= _MOST_MEMBERS and (are_alike or not query.is_whole)
    return sites if is_worthwhile else []


def _shape(cell: Cell, like: Cell) -> list[float]:
    """The shape of `cell`. Orthorhombic edges take the order of those of `like`."""
    edges = cell.parameters[:3]
    if SYSTEM_OF_GROUP[like.group] == CrystalSystem.ORTHORHOMBIC:
        order, ascending = sorted(range(3), key=like.parameters.__getitem__), sorted(edges)
        edges = [ascending[order.index(axis)] for axis in range(3)]
    size = math.prod(edges) ** (1 / 3)
    angles = (angle / DEGREES_PER_UNIT for angle in cell.parameters[3:6])
    return [*(math.log(edge / size) for edge in edges), *angles]


def _mean(cell: Cell, members: list[Member], found: list[list[Cell]], reach: float) -> Cell:
    own, shapes, size = _shape(cell, cell), [], 0.0
    for member, options in zip(members, found, strict=True):
        alike = (one for one in options if math.dist(_shape(one, cell), own) < _LIKE_SHAPE)
        end = next(alike, None)
        # A compound that could be ordered is a solution only between ends that were measured so.
        if end is None or (cell.is_ordered and end.generation < 0):
            return cell
        shapes.append(_shape(end, cell))
        size += member.weight * end.parameters[6] ** (1 / 3)
    if abs(math.log(size**3 / cell.parameters[6])) > reach:
        return cell
    shape = np.dot([member.weight for member in members], shapes)
    return cell._replace(
        parameters=build_cell(shape, size**3, SYSTEM_OF_GROUP[cell.group]).tolist()
    )
