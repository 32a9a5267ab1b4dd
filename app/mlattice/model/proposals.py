"""From the cell forest's neighbours to weighted proposals for a cell.

Each neighbour proposes its own shape and volume, which the network corrects for the query's
chemistry. A training cell of the very same contents and kind is recalled as it is.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.frames import MONOCLINIC, ORTHORHOMBIC, to_lattice_axes
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import CrystalSystem
from mlattice.jit import compiled, shared
from mlattice.model import network
from mlattice.model.cells import SAME_SIZE
from mlattice.model.comparison import (
    N_SHARED_TERMS,
    UNHEARD,
    Comparison,
    Queries,
    compare,
)
from mlattice.model.forest import (
    BRANCH,
    NOBODY,
    OWN_COMPOSITION,
    PART,
    PATTERN,
    Breadth,
    Neighbours,
)
from mlattice.model.matrices import Array, product
from mlattice.model.network import Network, Outputs
from mlattice.model.occupancy import ORDERED, SHARED, occupancy
from mlattice.model.recall import recall
from mlattice.model.structure_types import NO_TYPE

BREADTH = Breadth(neighbours=28, branch_size=3.0, outsiders=0.25, other_sizes=0.4, weight_floor=0.1)

VOLUME = 6
"""Where a proposal's log volume per atom follows the six numbers of its shape."""
N_OUTPUTS = 16
_SHAPE, _GATES, _WIDTHS = 2, 8, 11  # where each kind of output starts
ANGLE_WIDTH, VOLUME_WIDTH = 3, 4
"""They follow the widths of the three edges."""

_STRETCH_BIAS = 1.5  # how strongly extra atoms prefer the longest axis; 0 spreads them evenly
_LIKE_SHAPES = 0.06  # the distance between shapes at which their likeness halves
# The units of the network's outputs, and the limits of a width.
_SHAPE_STEP, _VOLUME_STEP, _USUAL_WIDTH = np.array([0.04, 0.02, 0.015], np.float32)
_NARROWEST, _WIDEST_OUTPUT = np.array([3e-4, 4], np.float32)
_UNCORRECTED = network.constant(np.arange(N_OUTPUTS) == _GATES + 2)  # each keeps its residual
_CREDIBLE_VOLUME, _CREDIBLE_WIDTHS = (0.05, 0.12), 3.0
"""How far a measured log volume may lie from the one that its computed cell implies: unscreened
and screened, or else in the network's widths."""
_SCREENED_LEAD = 1.5  # a hot cell can lie nearer the computed one than the room-temperature cell
_RECALLED_WIDTH = (5e-4, 1.5e-3)  # of a computed cell, and between two labs' measurements


def _free_shapes() -> np.ndarray:
    """(system, 6, 6): projections onto the changes of shape that a system allows."""
    projections = np.zeros((len(CrystalSystem), 6, 6), np.float32)
    projections[: CrystalSystem.TETRAGONAL, :3, :3] = np.eye(3) - 1 / 3
    projections[CrystalSystem.TETRAGONAL : CrystalSystem.CUBIC, :3, :3] = np.outer(
        [1, 1, -2], [1 / 6, 1 / 6, -2 / 6]
    )
    projections[CrystalSystem.TRICLINIC, 3:, 3:] = np.eye(3)
    projections[CrystalSystem.MONOCLINIC, 4, 4] = 1
    return projections


_STEPS = _SHAPE_STEP * _free_shapes()


class Borrowed(NamedTuple):
    """What a query's k neighbours say before any correction."""

    shapes: Array  # (k, 6), stretched to the query's number of atoms
    log_volume: Array  # per atom, by the boosted model
    departures: Array  # (k, 2): from that, by a neighbour's excess and by its residual
    steps: Array  # (6, 6): the changes of shape that the network's outputs stand for
    seats: Array  # (k,): see `Evidence`, also for the next
    recalled: Array


class Proposals(NamedTuple):
    """What k neighbours say of each of n cells; or of one, without the first axis."""

    values: Array  # (n, k, 7): the shape, then the log volume per atom
    widths: Array  # (n, k, 5): the scale of each proposal's error
    weights: Array  # (n, k, 2): for the shape; and for the space group or, given one, the type
    confidence: Array  # (n, 2): the chance that some neighbour is right, in the same two senses


class Evidence(NamedTuple):
    """Proposals, and the neighbours that made them."""

    proposals: Proposals
    neighbours: Neighbours
    seats: np.ndarray  # (n, k): the `occupancy` of the query in the neighbour's group
    recalled: np.ndarray  # (n, k): whether it is a training cell of these very contents


def propose(queries: Queries, near: Neighbours, cells: np.ndarray, w: Network | None) -> Evidence:
    """The proposals of neighbours among `cells`. With no network, their votes weigh them."""
    n, k = near.rows.shape
    sizes = (n, k, 7), (n, k, 5), (n, k, 2), (n, 2)
    proposals = Proposals(*(np.empty(size, np.float32) for size in sizes))
    evidence = Evidence(proposals, near, np.empty((n, k), np.uint8), np.empty((n, k), np.bool_))
    _propose(queries, cells, w or _UNCORRECTED, evidence)
    return evidence


@compiled
def _propose(queries: Queries, cells: np.ndarray, w: Network, evidence: Evidence) -> None:
    near = evidence.neighbours
    values, widths, weights, confidence = evidence.proposals
    for i in range(len(near.rows)):
        seen, borrowed = compare_cells(queries, near, i, cells)
        own = corrected(np, w, network.run(np, w, seen), borrowed)
        if borrowed.recalled.any():
            _recall_cells(queries.cells[i], cells, near.rows[i], near.votes[i], borrowed, own)
        values[i], widths[i], weights[i], confidence[i] = own
        evidence.seats[i], evidence.recalled[i] = borrowed.seats, borrowed.recalled


@shared
def corrected(xp: Any, w: Network, outputs: Outputs, borrowed: Borrowed) -> Proposals:
    """Apply the network's outputs for one query. A fit calls this too."""
    out = outputs.neighbours
    by_excess = borrowed.departures[:, :1] + product(outputs.differences, w.code_to_volume)
    gates = out[:, _GATES:_WIDTHS]
    volumes = borrowed.log_volume + _VOLUME_STEP * gates[:, :1] + gates[:, 1:2] * by_excess
    volumes += gates[:, 2:] * borrowed.departures[:, 1:]
    shapes = borrowed.shapes + product(out[:, _SHAPE:_GATES].copy(), borrowed.steps)
    widths = _NARROWEST + _USUAL_WIDTH * xp.exp(xp.minimum(out[:, _WIDTHS:], _WIDEST_OUTPUT))
    return Proposals(xp.concatenate((shapes, volumes), axis=1), widths, *outputs[:2])


@compiled
def on_lattice_axes(query: Any, system: int) -> bool:
    """Whether shapes are compared free of any setting.

    Many measured cells have no known setting, and no group means none for an orthorhombic cell.
    """
    if system == ORTHORHOMBIC:
        return query.measured > 0 or query.group == 0
    return system == MONOCLINIC and query.measured > 0


@compiled
def compare_cells(
    queries: Queries, near: Neighbours, i: int, cells: np.ndarray
) -> tuple[Comparison, Borrowed]:
    """The network's inputs for query `i`, and its uncorrected proposals."""
    seen = compare(queries, near, i, cells)
    query, counts, search = queries.cells[i], queries.contents.counts[i], queries.searches[i]
    rows, votes, system, wants_type = near.rows[i], near.votes[i], search[PART], search[PATTERN] > 0
    k, flags = len(rows), seen.flags
    shapes, departures = np.zeros((k, 6), np.float32), np.zeros((k, 2), np.float32)
    seats, recalled, labels = np.zeros(k, np.uint8), np.zeros(k, np.bool_), np.empty(k, np.int64)
    flags[system] = flags[7 + query.measured] = 1
    flags[9], flags[10], flags[11] = query.group > 0, query.pattern == 0, wants_type
    flags[12] = 10 * query.excess
    for j in range(k):
        labels[j] = -j - 1
        if rows[j] == NOBODY:
            for axis in range(6):
                shapes[j, axis] = shapes[0, axis]
            continue
        cell, shape = cells[rows[j]], shapes[j]
        growth = query.log_atoms - cell.log_atoms
        for axis in range(6):
            shape[axis] = cell.shape[axis]
        if on_lattice_axes(query, system):
            to_lattice_axes(shape, system)
        if abs(growth) >= SAME_SIZE:
            _stretch(shape, growth)
        elif votes[j, OWN_COMPOSITION] and cell.measured == query.measured:
            recalled[j] = votes[j, BRANCH] > 0
            seen.priors[j] += UNHEARD / 2 * recalled[j]
        departures[j, 0], departures[j, 1] = cell.excess - query.excess, cell.residual
        seats[j] = occupancy(query.group or cell.group, counts, query, 1.0)
        labels[j] = _type_label(cell, labels[j]) if wants_type else EITHER_HAND[cell.group]
        own = seen.terms[j, N_SHARED_TERMS:]
        for axis in range(3):
            own[axis], own[axis + 3] = 2 * shape[axis], 5 * (shape[axis + 3] - 0.9)
        own[6] = min(max(8 * departures[j, 0], -3), 3)
        own[7] = min(max(20 * cell.residual, -3), 3)
        own[8] = min(max(4 * (query.log_volume - cell.log_volume), -3), 3)
        own[9], own[10] = abs(own[7]), abs(own[8])
        own[11], own[12] = seats[j] == ORDERED, seats[j] >= SHARED
        own[13] = not cell.standard
    _set_likeness(shapes, labels, seen.likeness)
    steps = _STEPS[system].copy()
    return seen, Borrowed(shapes, query.log_volume, departures, steps, seats, recalled)


@compiled
def _type_label(cell: Any, otherwise: int) -> int:
    """A number that cells share if they put the query's elements on the same sites."""
    if cell.type == NO_TYPE:
        return otherwise
    label: Any = np.int64(cell.type)
    for role in cell.roles:
        label = 8 * label + role + 1
    return label


@compiled
def _stretch(shape: np.ndarray, growth: float) -> None:
    """More atoms than the neighbour has lengthen its long axis most, as in a polytype."""
    a = math.exp(_STRETCH_BIAS * (shape[0] - shape[2]))
    b = math.exp(_STRETCH_BIAS * (shape[1] - shape[2]))
    grow = min(max(growth, -1.0), 1.0)
    shape[0] += grow * (a / (a + b + 1) - 1 / 3)
    shape[1] += grow * (b / (a + b + 1) - 1 / 3)
    shape[2] += grow * (1 / (a + b + 1) - 1 / 3)


@compiled
def _set_likeness(shapes: np.ndarray, labels: np.ndarray, likeness: np.ndarray) -> None:
    k = len(labels)
    by_axis = np.empty((6, k), np.float32)
    for j in range(k):
        for axis in range(6):
            by_axis[axis, j] = shapes[j, axis] * np.float32(1 / _LIKE_SHAPES)
    for j in range(k):
        squares = likeness[0, j]
        for axis in range(6):
            for other in range(k):
                squares[other] += (by_axis[axis, other] - by_axis[axis, j]) ** 2
        for other in range(k):
            squares[other] = np.float32(1) / (np.float32(1) + squares[other] * squares[other])
            likeness[1, j, other] = labels[other] == labels[j]


@compiled
def _is_contradicted(
    query: Any,
    cells: np.ndarray,
    rows: np.ndarray,
    votes: np.ndarray,
    j: int,
    values: np.ndarray,
    widths: np.ndarray,
) -> bool:
    """Whether a measured cell is far from what each computed cell of its phase implies.

    It was then taken under pressure, or is filed under the wrong formula. A lab's own cell stands.
    """
    cell, has_computed = cells[rows[j]], False
    for other in range(len(rows)):
        if votes[other, OWN_COMPOSITION]:
            own = cells[rows[other]]
            is_same_size = abs(own.log_atoms - cell.log_atoms) < SAME_SIZE
            if is_same_size and own.group == cell.group and not own.measured:
                gap = abs(query.log_volume + cell.residual - values[other, VOLUME])
                if gap < max(
                    _CREDIBLE_VOLUME[cell.confirmed], _CREDIBLE_WIDTHS * widths[other, VOLUME_WIDTH]
                ):
                    return False
                has_computed = True
    return has_computed and not cell.generation


@compiled
def _recall_cells(
    query: Any,
    cells: np.ndarray,
    rows: np.ndarray,
    votes: np.ndarray,
    borrowed: Borrowed,
    proposals: Proposals,
) -> None:
    values, widths, weights, confidence = proposals
    recalled = borrowed.recalled
    for j in range(len(rows)):
        if recalled[j] and query.measured:
            recalled[j] = not _is_contradicted(query, cells, rows, votes, j, values, widths)
    recall(cells, rows, recalled, query.measured, _SCREENED_LEAD, weights, confidence)
    for j in range(len(rows)):
        if recalled[j]:
            for axis in range(6):
                values[j, axis] = borrowed.shapes[j, axis]
            values[j, VOLUME] = query.log_volume + cells[rows[j]].residual
            widths[j] = _RECALLED_WIDTH[query.measured]
