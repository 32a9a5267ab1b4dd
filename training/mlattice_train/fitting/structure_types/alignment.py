"""Lays one arrangement of atoms on another of the same space group, whatever their elements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlattice.jit import compiled
from mlattice.model.structure_types import Orbits
from mlattice.structures.geometry import expand
from mlattice_train.fitting.structure_types.normalizer import normalizer

_ANCHORED_REACH = 1.8
"""Until a polar origin is fitted, one atom fixes it, so the others may be this much farther off."""


class Tolerance(NamedTuple):
    """How far two arrangements may differ, at the same volume."""

    distance: float  # of any atom, over the cube root of the volume per atom
    edge: float  # the log of a ratio
    angle: float  # degrees


@dataclass(frozen=True)
class Arrangement:
    """A crystal without its elements and its size. Roles are in descending order of count."""

    group: int
    metric: np.ndarray  # (3, 3), at any size
    orbits: Orbits

    @cached_property
    def counts(self) -> np.ndarray:
        """The atoms of each role."""
        return np.bincount(self.orbits.roles, self.orbits.multiplicities)

    @cached_property
    def unit_metric(self) -> np.ndarray:
        """The metric at a volume of 1 for each atom."""
        return self.metric * (self.counts.sum() ** 2 / np.linalg.det(self.metric)) ** (1 / 3)

    @cached_property
    def atoms(self) -> tuple[np.ndarray, np.ndarray]:
        """The orbit and the position of every atom."""
        return expand(self.group, self.orbits.positions)

    @property
    def has_its_multiplicities(self) -> bool:
        """Whether the group makes as many distinct atoms of each orbit as it claims."""
        return np.array_equal(np.bincount(self.atoms[0]), self.orbits.multiplicities)

    @cached_property
    def signature(self) -> tuple[int, tuple[tuple[int, ...], ...]]:
        """The group and each role's multiplicities. Only arrangements that share it can align."""
        sizes: list[list[int]] = [[] for _ in self.counts]
        for role, size in zip(*(column.tolist() for column in self.orbits[:2]), strict=True):
            sizes[role].append(size)
        return self.group, tuple(sorted(tuple(sorted(role)) for role in sizes))


class Alignment(NamedTuple):
    """One way in which a template lies on an arrangement."""

    misfit: float  # the mean square of the atoms' distances, plus those of the edges and angles
    basis: np.ndarray  # (3, 3): the template's axes as columns, in terms of the arrangement's
    roles: np.ndarray  # the arrangement's role under each of the template's
    moves: np.ndarray  # (orbit, 3): from the template's atoms to theirs, on the arrangement's axes


class Templates:
    """Arrangements of one signature, stacked so that a kernel can try them in turn."""

    def __init__(self, templates: Sequence[Arrangement] = ()) -> None:
        self.arrangements: list[Arrangement] = []
        self._stacks: list[np.ndarray] = []
        for template in templates:
            self.append(template)

    def append(self, template: Arrangement) -> None:
        """Add a template, to be tried last."""
        n, parts = len(self.arrangements), _parts(template)
        if not n:
            self._stacks = [part[None].copy() for part in parts]
        elif n == len(self._stacks[0]):
            self._stacks = [np.concatenate([stack, stack]) for stack in self._stacks]
        for stack, part in zip(self._stacks, parts, strict=True):
            stack[n] = part
        self.arrangements.append(template)

    def first_fit(self, other: Arrangement, tolerance: Tolerance) -> tuple[int, list[Alignment]]:
        """The first template that lies on `other`, and every way it does: none if none does."""
        if not self.arrangements:
            return 0, []
        stacks = tuple(stack[: len(self.arrangements)] for stack in self._stacks)
        bases, shifts, is_polar = normalizer(other.group)
        target = (*_parts(other)[:3], *other.atoms, other.counts)
        index, found = _first_fit(stacks, target, bases, shifts, is_polar, *tolerance)
        return index, [Alignment(misfit, bases[basis], *rest) for misfit, basis, *rest in found]


def _parts(arrangement: Arrangement) -> tuple[np.ndarray, ...]:
    roles, sizes, positions = arrangement.orbits
    return arrangement.unit_metric, roles.astype(np.int64), sizes.astype(np.int64), positions


@compiled
def _dot(metric: np.ndarray, basis: np.ndarray, first: int, second: int) -> float:
    """The dot product of two columns of `basis`."""
    total = 0.0
    for i in range(3):
        for j in range(3):
            total += basis[i, first] * metric[i, j] * basis[j, second]
    return total


@compiled
def _square(metric: np.ndarray, x: float, y: float, z: float) -> float:
    straight = metric[0, 0] * x * x + metric[1, 1] * y * y + metric[2, 2] * z * z
    return straight + 2 * (metric[0, 1] * x * y + metric[0, 2] * x * z + metric[1, 2] * y * z)


@compiled
def _shape_misfit(
    template: np.ndarray, metric: np.ndarray, basis: np.ndarray, squares: np.ndarray, angle: float
) -> float:
    """The mean square of the strains, or infinity if an angle is over `angle` degrees off."""
    misfit = 0.0
    for i in range(3):
        j = (i + 1) % 3
        own = math.acos(template[i, j] / math.sqrt(template[i, i] * template[j, j]))
        other = math.acos(_dot(metric, basis, i, j) / math.sqrt(squares[i] * squares[j]))
        if abs(own - other) > math.radians(angle):
            return math.inf
        misfit += (own - other) ** 2 + (math.log(squares[i] / template[i, i]) / 2) ** 2
    return misfit / 3


@compiled
def _pair_orbits(
    template: tuple,
    target: tuple,
    shift: np.ndarray,
    reach: float,
    pairing: tuple,
) -> bool:
    """Pair each template orbit with the nearest free one, so that roles map one to one."""
    roles, sizes, positions = template
    metric, their_roles, their_sizes, orbit_of, atoms, counts = target
    role_under, role_over, is_taken, moves = pairing
    role_under[:] = -1
    role_over[:] = -1
    is_taken[:] = False
    for orbit in range(len(roles) - 1, -1, -1):  # the rarest role first, since it fails soonest
        role, nearest, least = roles[orbit], -1, reach * reach
        for atom in range(len(atoms)):
            other = orbit_of[atom]
            their_role = their_roles[other]
            if role_under[role] >= 0:
                if their_role != role_under[role]:
                    continue
            elif role_over[their_role] >= 0 or counts[their_role] != counts[role]:
                continue
            if is_taken[other] or their_sizes[other] != sizes[orbit]:
                continue
            x = atoms[atom, 0] - positions[orbit, 0] - shift[0]
            y = atoms[atom, 1] - positions[orbit, 1] - shift[1]
            z = atoms[atom, 2] - positions[orbit, 2] - shift[2]
            x, y, z = x - np.rint(x), y - np.rint(y), z - np.rint(z)
            square = _square(metric, x, y, z)
            if square < least:
                nearest, least = other, square
                moves[orbit, 0], moves[orbit, 1], moves[orbit, 2] = x, y, z
        if nearest < 0:
            return False
        is_taken[nearest] = True
        role_under[role], role_over[their_roles[nearest]] = their_roles[nearest], role
    return True


@compiled
def _atom_misfit(
    metric: np.ndarray, sizes: np.ndarray, moves: np.ndarray, is_polar: np.ndarray, distance: float
) -> float:
    """Take any polar drift out of `moves`. Their mean square, or infinity if one is too long."""
    atoms, misfit = sizes.sum(), 0.0
    for axis in range(3):
        if is_polar[axis]:
            drift = 0.0
            for orbit in range(len(sizes)):
                drift += sizes[orbit] * moves[orbit, axis] / atoms
            for orbit in range(len(sizes)):
                moves[orbit, axis] -= drift
    for orbit in range(len(sizes)):
        square = _square(metric, moves[orbit, 0], moves[orbit, 1], moves[orbit, 2])
        if square > distance * distance:
            return math.inf
        misfit += square * sizes[orbit] / atoms
    return misfit


@compiled
def _overlay(
    template: tuple, target: tuple, shifts: np.ndarray, is_polar: np.ndarray, distance: float
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """The misfit, roles and moves at each origin where a template fits, on the target's axes."""
    roles, sizes, positions = template
    metric, their_roles, _, orbit_of, atoms, counts = target
    role_under, moves = np.empty(len(counts), np.int64), np.empty((len(roles), 3))
    pairing = (role_under, role_under.copy(), np.empty(len(roles), np.bool_), moves)
    is_anchored = is_polar.any()
    reach = distance * (_ANCHORED_REACH if is_anchored else 1.0)
    shift = np.empty(3)
    found = []
    for origin in range(len(shifts)):
        for anchor in range(len(atoms) if is_anchored else 1):
            if is_anchored and counts[their_roles[orbit_of[anchor]]] != counts[roles[-1]]:
                continue
            for axis in range(3):
                onto_anchor = atoms[anchor, axis] - positions[-1, axis]
                shift[axis] = onto_anchor if is_polar[axis] else shifts[origin, axis]
            if _pair_orbits(template, target, shift, reach, pairing):
                misfit = _atom_misfit(metric, sizes, moves, is_polar, distance)
                if misfit < math.inf:
                    found.append((misfit, role_under.copy(), moves.copy()))
    return found


@compiled
def _first_fit(
    templates: tuple,
    target: tuple,
    bases: np.ndarray,
    shifts: np.ndarray,
    is_polar: np.ndarray,
    distance: float,
    edge: float,
    angle: float,
) -> tuple[int, list[tuple[float, int, np.ndarray, np.ndarray]]]:
    metrics, roles, sizes, positions = templates
    metric, stretch = target[0], math.exp(2 * edge)
    squares = np.empty((len(bases), 3))  # of the target's edges, on each basis
    for basis in range(len(bases)):
        for i in range(3):
            squares[basis, i] = _square(
                metric, bases[basis, 0, i], bases[basis, 1, i], bases[basis, 2, i]
            )
    turned = np.empty(positions.shape[1:])
    found = []
    for index in range(len(metrics)):
        for basis in range(len(bases)):
            for i in range(3):
                own, other = metrics[index, i, i], squares[basis, i]
                if own > stretch * other or other > stretch * own:
                    break
            else:
                strain = _shape_misfit(metrics[index], metric, bases[basis], squares[basis], angle)
                if strain == math.inf:
                    continue
                turned[:] = 0
                for orbit in range(len(turned)):
                    for i in range(3):
                        for j in range(3):
                            turned[orbit, i] += bases[basis, i, j] * positions[index, orbit, j]
                template = (roles[index], sizes[index], turned)
                for misfit, under, moves in _overlay(
                    template, target, shifts[basis], is_polar, distance
                ):
                    found.append((strain + misfit, basis, under, moves))
        if found:
            return index, found
    return len(metrics), found
