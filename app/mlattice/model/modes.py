"""From weighted proposals to distinct cells: the modes of their mixture, each in a space group.

The answer is the heaviest mode. A mean or median of two structure types is no real cell.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from mlattice.crystal.cell import DEGREES_PER_UNIT, HIT_EDGE, build_cell
from mlattice.crystal.frames import ORTHORHOMBIC, to_setting_of
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.jit import compiled
from mlattice.model.comparison import Queries
from mlattice.model.forest import NOBODY, PART
from mlattice.model.occupancy import worst_inferred
from mlattice.model.proposals import ANGLE_WIDTH, VOLUME, VOLUME_WIDTH, Evidence, on_lattice_axes

# The columns of a found cell: a … gamma and the volume come first.
GROUP, CHANCE, OCCUPANCY, GENERATION, CONFIRMED = range(7, 12)
"""`GROUP` is 0 if no neighbour's can hold the atoms. `GENERATION` is -1 unless it is recalled."""
N_SPREADS = 4

_FIRST_RADIUS = 1.5 * HIT_EDGE  # the first cell is the mean of the proposals this near its seed
_GROUP_RADIUS = 2.5 * HIT_EDGE  # and takes the group of one this near
_MODE_RADIUS = 0.8 * HIT_EDGE  # with the group open, proposals this far apart are two cells
_APART = 1.2 * HIT_EDGE  # between one group's cells, so that few true cells are a hit of two
_CAUTION = 0.15  # the chance of a hit that the first cell gives up for 1 Å less expected error
_REACH = 2 * HIT_EDGE  # a proposal adds to the density of others within this distance
_STEPS = 3  # of Weiszfeld's iteration for the median volume
_SOFTNESS = 0.03  # within this distance, that median acts as a mean
_OTHER_MODES = 0.5  # what they count for the heaviest mode's volume
_OTHER_GROUPS = 0.05  # what a mode's members of other groups count, after the first cell
_NEW_GROUP_WORTH, _REPEAT_WORTH = 0.1, 0.02  # of a new group and of any cell, beside a new shape
_FIRST_JOINT_WORTH = 0.3  # for the first cell's group: its weight in the mode, beside that in all
_AGREEMENT = 0.012  # in shape and log volume, between measurements that are averaged
_SPREAD_FLOOR = 2e-4
_SHORTEST_PREDICTED, _LONGEST_PREDICTED = 2.2, 200.0  # Å
_VOLUME_REACH = 0.3  # how far a guessed log volume may lie from the boosted model's
_FLATTEST = 0.2  # of the product of its edges, that a cell's volume must reach


class Found(NamedTuple):
    """The distinct cells of n queries, in their groups' standard settings, the best first."""

    cells: np.ndarray  # (n, cell, column); `CHANCE` is 0 past the last
    spreads: np.ndarray  # (n, 7, N_SPREADS): see `_set_spreads`, about the first cell


def find_cells(
    queries: Queries, evidence: Evidence, cells: np.ndarray, most: np.ndarray, longest: int
) -> Found:
    """Up to `most[i]` ≤ `longest` cells for each query, to cover different shapes and groups."""
    return Found(
        *_find_cells(
            queries.cells, queries.searches, cells, evidence.neighbours.rows, *evidence.proposals,
            evidence.seats, evidence.recalled, most, longest,
        )
    )  # fmt: skip


@compiled
def _find_cells(
    queries: np.ndarray,
    searches: np.ndarray,
    cells: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    widths: np.ndarray,
    weights: np.ndarray,
    confidence: np.ndarray,
    seats: np.ndarray,
    recalled: np.ndarray,
    most: np.ndarray,
    longest: int,
) -> tuple[np.ndarray, np.ndarray]:
    n, k = rows.shape
    found, spreads = np.zeros((n, longest, 12)), np.zeros((n, 7, N_SPREADS))
    groups, members = np.empty(k, np.int64), np.empty(k, np.float32)
    points = np.empty((longest, 7), np.float32)
    for i in range(n):
        query, system = queries[i], searches[i, PART]
        for j in range(k):
            is_seated = rows[i, j] != NOBODY and seats[i, j] >= worst_inferred(
                query, recalled[i, j]
            )
            is_seated |= recalled[i, j] and cells[rows[i, j]].generation > 0
            groups[j] = query.group or EITHER_HAND[cells[rows[i, j]].group] * is_seated
        caution = _CAUTION * math.exp(query.log_atoms / 3) / max(confidence[i, 0], 0.05)
        radius, n_modes = HIT_EDGE if query.group else _MODE_RADIUS, k if most[i] > 1 else 1
        modes, gaps = _modes(values[i], weights[i], rows[i], caution, radius, n_modes)
        leaders, chances = _choose(modes, gaps, groups, weights[i], query.group > 0, most[i])
        for place, leader in enumerate(leaders):
            for j in range(k):
                is_member = modes[j] == modes[leader] if place else gaps[j] <= _FIRST_RADIUS
                members[j] = (weights[i, j, 0] + 1e-12) * (
                    is_member or (j == leader and recalled[i, j])
                )
                members[j] *= _OTHER_GROUPS if place and groups[j] != groups[leader] else 1.0
            if recalled[i, leader]:
                _keep_repeats(cells, rows[i], values[i], recalled[i], leader, members)
            point = centre(values[i], widths[i], members)
            if place == 0 and not recalled[i, leader]:
                for j in range(k):
                    members[j] = members[j] or weights[i, j, 0] * _OTHER_MODES
                point[VOLUME] = _median_volume(values[i], members)
            if not recalled[i, leader]:
                for earlier in range(place):
                    if groups[leaders[earlier]] == groups[leader]:
                        _move_apart(point, points[earlier])
                excess = point[VOLUME] - query.log_volume
                point[VOLUME] = query.log_volume + min(max(excess, -_VOLUME_REACH), _VOLUME_REACH)
            for axis in range(7):
                points[place, axis] = point[axis]
            like = cells[rows[i, _setting_giver(cells, rows[i], modes, members, leader, query)]]
            if place == 0:
                _set_spreads(
                    values[i], widths[i], weights[i], point, like, query, system, spreads[i]
                )
            cell, own = found[i, place], cells[rows[i, leader]]
            for axis, value in enumerate(to_cell(point, like, query, system)):
                cell[axis] = value
            cell[GROUP], cell[OCCUPANCY] = own.group * (groups[leader] > 0), seats[i, leader]
            cell[CHANCE] = max(chances[place] * confidence[i, 0], 1e-9)
            cell[CONFIRMED] = own.confirmed * recalled[i, leader]
            cell[GENERATION] = own.generation if recalled[i, leader] else -1
    return found, spreads


@compiled
def _move_apart(point: np.ndarray, earlier: np.ndarray) -> None:
    """Move `point` straight away from an `earlier` cell that covers much of what it would."""
    size, gap = (point[VOLUME] - earlier[VOLUME]) / 3, _APART / 3  # so it moves at most threefold
    for axis in range(6):
        gap = max(gap, abs(point[axis] - earlier[axis] + size * (axis < 3)))
    for axis in range(7):
        point[axis] += (point[axis] - earlier[axis]) * max(_APART / gap - 1, 0.0)


@compiled
def _keep_repeats(
    cells: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    recalled: np.ndarray,
    leader: int,
    members: np.ndarray,
) -> None:
    """Leave in `members` the recalled `leader`, and other labs' measurements that agree with it."""
    first = cells[rows[leader]]
    for j in range(len(rows)):
        cell, gap = cells[rows[j]], 0.0
        for axis in range(7):
            gap = max(gap, abs(values[j, axis] - values[leader, axis]))
        is_repeat = recalled[j] and cell.measured and not first.generation and gap < _AGREEMENT
        members[j] = math.sqrt(members[j]) * (
            j == leader or (is_repeat and cell.group == first.group)
        )


@compiled
def to_cell(point: np.ndarray, like: Any, query: Any, system: int) -> np.ndarray:
    """A proposal as a … gamma and the volume, in the setting of the training cell `like`."""
    if on_lattice_axes(query, system):
        to_setting_of(point, like.shape, system)
    volume = math.exp(point[VOLUME] + query.log_atoms)
    shortest = min(_SHORTEST_PREDICTED, 0.9 * volume ** (1 / 3))
    longest = max(_LONGEST_PREDICTED, 2 * volume ** (1 / 3))
    for _ in range(30):  # a shape from a cell of another size can be absurd for this one
        cell = build_cell(point, volume, system)
        a, b, c = cell[0], cell[1], cell[2]
        if shortest <= min(a, b, c) and max(a, b, c) <= longest and cell[6] > _FLATTEST * a * b * c:
            break
        for axis in range(6):
            point[axis] = 0.9 * point[axis] + (0 if axis < 3 else 0.1 * 90 / DEGREES_PER_UNIT)
    return cell


@compiled
def _modes(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    caution: float,
    radius: float,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each proposal's mode, or -1 past the first `most`; and its distance from the first's seed.

    Modes are taken from the densest. Between like ones, the first is the one that is less wrong
    if it misses: `caution` is what its expected error costs it, for edges scaled to one atom.
    """
    k = len(rows)
    cells = np.empty((6, k), np.float32)  # log edges with the volume in them, and angles
    edges, left = np.empty((3, k), np.float32), np.empty(k, np.float32)
    for j in range(k):
        left[j] = (weights[j, 0] + 1e-12) * (rows[j] != NOBODY)
        for axis in range(3):
            cells[axis, j] = values[j, axis] + values[j, VOLUME] / 3
            cells[axis + 3, j], edges[axis, j] = values[j, axis + 3], math.exp(cells[axis, j])
    gaps, risks = np.zeros((k, k), np.float32), np.zeros(k, np.float32)
    for j in range(k):
        for axis in range(6):
            for other in range(k):
                gaps[j, other] = max(gaps[j, other], abs(cells[axis, other] - cells[axis, j]))
        for axis in range(3):
            for other in range(k):
                risks[j] += left[other] * abs(edges[axis, other] - edges[axis, j])
    modes, first = np.full(k, -1), 0
    for mode in range(most):
        best, densest = -1, -math.inf
        for seed in range(k):
            density = np.float32(0)
            for j in range(k):
                density += left[j] * max(np.float32(_REACH**2) - gaps[seed, j] ** 2, np.float32(0))
            worth = float(density / _REACH**2 - (0.0 if mode else caution * risks[seed] / 3))
            if left[seed] and worth > densest:
                best, densest = seed, worth
        if best < 0:
            break
        first = first if mode else best
        for j in range(k):
            if left[j] and gaps[best, j] <= radius:
                modes[j], left[j] = mode, 0
    for j in range(k):
        gaps[first, j] += rows[j] == NOBODY
    return modes, gaps[first]


@compiled
def _choose(
    modes: np.ndarray,
    gaps: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    has_group: bool,
    most: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For up to `most` pairs of a mode and a group: its heaviest member, and its weight.

    The first mode takes the likeliest group among the proposals near it, by their `gaps`. Each
    next pair adds the most in a new shape or a new group.
    """
    k = len(modes)
    of_group, of_first, best = np.zeros(k), np.zeros(k), -1
    for j in range(k):
        in_all = in_first = 0.0
        for other in range(k):
            is_same = groups[other] == groups[j]
            in_all += weights[other, 1] * is_same
            in_first += weights[other, 0] * (is_same & (gaps[other] <= HIT_EDGE))
        of_group[j], of_first[j] = in_all * (groups[j] > 0 and not has_group), in_first
    most_worth = -math.inf
    for j in range(k):
        worth = of_group[j] + _FIRST_JOINT_WORTH * of_first[j] - (groups[j] == 0)
        worth += 1e-3 * weights[j, 0] - 1e-3 * (gaps[j] > HIT_EDGE)
        if gaps[j] <= _GROUP_RADIUS and worth > most_worth:
            best, most_worth = j, worth
    modes[best] = 0
    of_mode, joint, is_open = np.zeros(k), np.zeros(k), np.empty(k, np.bool_)
    for j in range(k):
        is_open[j] = modes[j] >= 0 and groups[j] > 0
        for other in range(k if is_open[j] and most > 1 else 0):
            if modes[other] == modes[j]:
                of_mode[j] += weights[other, 0]
                joint[j] += weights[other, 0] * (groups[other] == groups[j])
    joint[best] = of_first[best]
    leaders, chances = np.empty(most, np.int64), np.empty(most)
    for place in range(most):
        if best < 0:
            return leaders[:place], chances[:place]
        leaders[place], chances[place] = best, joint[best]
        mode, group, best, most_worth = modes[best], groups[best], -1, -math.inf
        for j in range(k):
            same_mode, same_group = modes[j] == mode, groups[j] == group
            of_mode[j], of_group[j] = of_mode[j] * (not same_mode), of_group[j] * (not same_group)
            is_open[j] &= not (same_mode and same_group)
            worth = of_mode[j] + _NEW_GROUP_WORTH * of_group[j] + _REPEAT_WORTH * joint[j]
            if is_open[j] and worth + 1e-4 * weights[j, 0] > most_worth:
                best, most_worth = j, worth + 1e-4 * weights[j, 0]
    return leaders, chances


@compiled
def centre(values: np.ndarray, widths: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The mean of the proposals, by their weights `members` and their precision."""
    point, total = np.zeros(7, np.float32), 0.0
    for j in range(len(members)):
        total += members[j] / (widths[j, 0] + widths[j, 1] + widths[j, 2])
    for j in range(len(members)):
        share = members[j] / (widths[j, 0] + widths[j, 1] + widths[j, 2]) / total
        for axis in range(7):
            point[axis] += share * values[j, axis]
    return point


@compiled
def _median_volume(values: np.ndarray, weights: np.ndarray) -> float:
    volume = 0.0
    for step in range(_STEPS + 1):
        moment = total = 0.0
        for j in range(len(weights)):
            gap = (values[j, VOLUME] - volume) * (step > 0)
            pull = weights[j] / math.sqrt(gap * gap + _SOFTNESS**2)
            moment, total = moment + pull * values[j, VOLUME], total + pull
        volume = moment / total
    return volume


@compiled
def _setting_giver(
    cells: np.ndarray,
    rows: np.ndarray,
    modes: np.ndarray,
    weights: np.ndarray,
    leader: int,
    query: Any,
) -> int:
    """The neighbour that best shows the standard setting of the `leader`'s cell and group."""
    group = query.group or EITHER_HAND[cells[rows[leader]].group]
    best, highest = leader, -1.0
    for j in range(len(rows)):
        if rows[j] != NOBODY:
            cell = cells[rows[j]]
            is_standard = cell.standard and EITHER_HAND[cell.group] == group
            score = 4.0 * (modes[j] == modes[leader]) + 2.0 * is_standard + weights[j]
            if score > highest:
                best, highest = j, score
    return best


@compiled
def _set_spreads(
    values: np.ndarray,
    widths: np.ndarray,
    weights: np.ndarray,
    point: np.ndarray,
    like: Any,
    query: Any,
    system: int,
    spreads: np.ndarray,
) -> None:
    """How far the proposals lie from `point`, for each log edge, angle and the log volume.

    The columns are logs of means of the distance plus the width (harmonic, arithmetic and
    quadratic), and of the width alone. Orthorhombic edges ascend unless a group is given.
    """
    in_setting = on_lattice_axes(query, system) and (query.group > 0 or system != ORTHORHOMBIC)
    middle, value = point.copy(), np.empty(7, np.float32)
    if in_setting:
        to_setting_of(middle, like.shape, system)
    for j in range(len(weights)):
        weight = weights[j, 0]
        if weight < 1e-4:
            continue
        for axis in range(7):
            value[axis] = values[j, axis]
        if in_setting:
            to_setting_of(value, like.shape, system)
        for axis in range(7):
            size = (value[VOLUME] - middle[VOLUME]) / 3 if axis < 3 else 0.0
            width = widths[j, axis if axis < 3 else ANGLE_WIDTH if axis < 6 else VOLUME_WIDTH]
            gap = abs(value[axis] - middle[axis] + size) + width + _SPREAD_FLOOR
            spreads[axis, 0] += weight / gap
            spreads[axis, 1] += weight * gap
            spreads[axis, 2] += weight * gap * gap
            spreads[axis, 3] += weight * width
    for axis in range(7):
        for column, power in enumerate((-1.0, 1.0, 0.5, 1.0)):
            spreads[axis, column] = power * math.log(spreads[axis, column])
