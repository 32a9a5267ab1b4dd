"""The distinct cells of given contents in a given crystal system or space group."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import GROUP_RANGES
from mlattice.limits import MAX_ATOMS
from mlattice.model.comparison import Queries
from mlattice.model.features import Contents
from mlattice.model.model import Model
from mlattice.model.modes import CHANCE, CONFIRMED, GENERATION, GROUP, OCCUPANCY, find_cells
from mlattice.model.occupancy import ORDERED

_SEARCHES_OF_GROUP = {
    group: (either, either, 1, MAX_ATOMS, 0, 0, -1)
    for group, either in enumerate(EITHER_HAND.tolist())
}
_SEARCHES_OF_SYSTEM = [(*groups, 1, MAX_ATOMS, 0, 0, -1) for groups in GROUP_RANGES]


class Task(NamedTuple):
    """A cell to find: `z` of `formula`, in `system` and, unless it is 0, in `group`."""

    formula: Formula
    z: float
    is_whole: bool
    """Whether the reduced formula's counts are. Those of the cell may be whole by chance."""
    measured: int
    system: int
    group: int
    most: int


class Cell(NamedTuple):
    """One answer to a task."""

    parameters: list[float]
    """a … gamma and the volume, in the group's standard setting."""
    group: int
    """0 if no neighbour's space group can hold the atoms."""
    z: float
    chance: float
    is_ordered: bool
    generation: int = -1
    """That of the training cell that it repeats, if it does."""
    is_confirmed: bool = False
    """Whether that training cell is an observed or screened one."""


class Answers(NamedTuple):
    """For each task: its cells, best first, and the spreads of the proposals about the first."""

    cells: list[list[Cell]]
    spreads: np.ndarray


def cell_queries(tasks: Sequence[Task], model: Model) -> Queries:
    """The tasks as the cell forest takes them."""
    formulas, zs, are_whole, *_ = zip(*tasks, strict=True)
    searches = [
        (task.measured, task.system)
        + (_SEARCHES_OF_GROUP[task.group] if task.group else _SEARCHES_OF_SYSTEM[task.system])
        for task in tasks
    ]
    queries = model.cell_queries(Contents.of(formulas, zs), np.array(searches))
    queries.cells["pattern"] *= np.array(are_whole)
    return queries


def answer_tasks(tasks: Sequence[Task], model: Model) -> Answers:
    """Find the cells of all the tasks at once."""
    queries, most = cell_queries(tasks, model), [task.most for task in tasks]
    evidence = model.propose(queries)
    found = find_cells(queries, evidence, model.cell_forest.cells, np.array(most), max(most))
    cells = [
        [
            Cell(
                row[:7],
                task.group or int(row[GROUP]),
                task.z,
                row[CHANCE],
                row[OCCUPANCY] == ORDERED,
                int(row[GENERATION]),
                row[CONFIRMED] > 0,
            )
            for row in rows
            if row[CHANCE]
        ]
        for task, rows in zip(tasks, found.cells.tolist(), strict=True)
    ]
    return Answers(cells, found.spreads)
