"""Takes recognized queries through the model: symmetry, then cells, then their refinement."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from mlattice.crystal.cell import build_cell, shapes_of
from mlattice.crystal.systems import GROUP_RANGES, SYSTEM_OF_GROUP
from mlattice.model.comparison import Queries
from mlattice.model.model import Model
from mlattice.model.occupancy import ORDERED
from mlattice.prediction.candidates import choose
from mlattice.prediction.cells import Cell, Task, answer_tasks
from mlattice.prediction.end_members import interpolate, may_be_solution
from mlattice.prediction.query import Query
from mlattice.prediction.recognition import Reduced, reduced_formula
from mlattice.prediction.symmetry import Label, Symmetry, infer_symmetries, unseen_labels

_CELLS_OF_LABEL = 3
_AMBIENT_RANGE = math.log(1.09)
"""How far, for a given z alone, the volume per atom may lie from the compound's ambient one."""
_USUAL_FORMS, _LIKELY_FORM = 4, 0.08  # how many of its forms are looked at, and their least chance


class Solutions(NamedTuple):
    """For each query: its cells, led by the top-level one, and what their calibration needs."""

    cells: list[list[Cell]]
    chances: list[float]
    """Raw, that what was inferred is right."""
    spreads: np.ndarray


def solve(queries: Sequence[Query], reduced: Queries, model: Model) -> Solutions:
    """The cells of `queries`, whose reduced formulas `recognize` gave. Nothing is refused."""
    symmetries = _symmetries(queries, reduced, model)
    tasks = [_tasks(query, symmetry) for query, symmetry in zip(queries, symmetries, strict=True)]
    answers = answer_tasks([task for own in tasks for task in own], model)
    firsts, cells, place = [], [], 0
    for query, symmetry, own in zip(queries, symmetries, tasks, strict=True):
        found = answers.cells[place : place + len(own)]
        cells.append(choose(symmetry.labels, found, query.wanted) if symmetry else found[0])
        firsts.append(place)
        place += len(own)
    _add_unseen_groups(queries, reduced, cells, model)
    _interpolate_solutions(queries, cells, model)
    _hold_to_ambient(queries, reduced, cells, model)
    chances = [symmetry.chance if symmetry else 1.0 for symmetry in symmetries]
    return Solutions(cells, chances, answers.spreads[firsts])


def _symmetries(queries: Sequence[Query], reduced: Queries, model: Model) -> list[Symmetry | None]:
    rows = [i for i, query in enumerate(queries) if query.is_open]
    if not rows:
        return [None] * len(queries)
    most = [max(queries[i].wanted, 1) for i in rows]
    inferred = iter(infer_symmetries([queries[i] for i in rows], reduced.take(rows), model, most))
    return [next(inferred) if query.is_open else None for query in queries]


def task_of(query: Query, label: Label, most: int) -> Task:
    """The cell of `query` with this label's group and z."""
    system = SYSTEM_OF_GROUP[label.group]
    return Task(query.formula, label.z, query.is_whole, query.measured, system, label.group, most)


def _tasks(query: Query, symmetry: Symmetry | None) -> list[Task]:
    most = max(query.wanted, 1)
    if symmetry:
        most = most if query.group else min(most, _CELLS_OF_LABEL)
        return [task_of(query, label, most) for label in symmetry.labels]
    z, system = query.z or 1, query.system or 0
    return [Task(query.formula, z, query.is_whole, query.measured, system, query.group, most)]


def _add_unseen_groups(
    queries: Sequence[Query], reduced: Queries, cells: list[list[Cell]], model: Model
) -> None:
    """Where the neighbours name too few groups that hold the atoms, take common ones that do."""
    extra: list[tuple[int, Label]] = []
    for i, (query, own) in enumerate(zip(queries, cells, strict=True)):
        if query.is_open or query.group or (own[0].group and len(own) >= query.wanted):
            continue
        formula = reduced_formula(reduced, i)
        seen = [Label(cell.group, cell.z, cell.chance) for cell in own]
        labels = unseen_labels(query, formula, model, seen)
        if not own[0].group:
            own[0] = _in_group(query, formula, own[0], next(labels, None))
        extra += [(i, label) for label in islice(labels, max(query.wanted - len(own), 0))]
    if extra:
        found = answer_tasks([task_of(queries[i], label, 1) for i, label in extra], model).cells
        for (i, label), [cell] in zip(extra, found, strict=True):
            cells[i].append(cell._replace(chance=label.chance * cell.chance))


def _in_group(query: Query, formula: Reduced, cell: Cell, label: Label | None) -> Cell:
    """`cell` in the label's group; or else in its system's lowest, which has the most room."""
    group = label.group if label else GROUP_RANGES[query.system or 0][0]
    is_ordered = formula.occupancy(group, cell.z / query.scale) == ORDERED
    return cell._replace(group=group, is_ordered=is_ordered, chance=label.chance if label else 1e-9)


def _interpolate_solutions(queries: Sequence[Query], cells: list[list[Cell]], model: Model) -> None:
    mixed = [
        (i, k)
        for i, own in enumerate(cells)
        for k, cell in enumerate(own)
        if may_be_solution(queries[i], cell)
    ]
    if mixed:
        refined = interpolate(
            [queries[i] for i, _ in mixed], [cells[i][k] for i, k in mixed], model
        )
        for (i, k), cell in zip(mixed, refined, strict=True):
            cells[i][k] = cell


def _hold_to_ambient(
    queries: Sequence[Query], reduced: Queries, cells: list[list[Cell]], model: Model
) -> None:
    """With z alone given, a high-pressure or hypothetical form must not set the density.

    So the top-level cell stays near the volume per atom of the bare formula's. It is left alone if
    it is a lab's own, or a form that the compound may well have (diamond, beside graphite), or an
    observed cell that the formula itself spells out.
    """
    rows = [
        i
        for i, (query, [cell, *_]) in enumerate(zip(queries, cells, strict=True))
        if query.z and query.system is None and cell.generation < 1
        if not (cell.is_confirmed and query.request.z is None)
    ]
    if not rows:
        return
    bare = [
        replace(queries[i], z=None, z_step=1, wanted=_USUAL_FORMS * cells[i][0].is_confirmed)
        for i in rows
    ]
    for i, usual in zip(rows, solve(bare, reduced.take(rows), model).cells, strict=True):
        cell, ambient = cells[i][0], usual[0]
        likely = (one for one in usual if one.chance > _LIKELY_FORM)
        if any(one.group == cell.group and math.isclose(one.z, cell.z) for one in likely):
            continue
        excess = math.log(cell.parameters[6] / cell.z / (ambient.parameters[6] / ambient.z))
        if abs(excess) > _AMBIENT_RANGE:
            volume = cell.parameters[6] * math.exp(math.copysign(_AMBIENT_RANGE, excess) - excess)
            shape = shapes_of(np.array([cell.parameters[:6]]))[0]
            held = build_cell(shape, volume, SYSTEM_OF_GROUP[cell.group])
            cells[i][0] = cell._replace(parameters=held.tolist())
