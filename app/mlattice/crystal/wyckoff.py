"""Whether a cell's atoms can fill a space group's Wyckoff positions."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from mlattice.crystal.wyckoff_positions import wyckoff_positions
from mlattice.jit import compiled

_PERIOD = 192
"""Every multiplicity divides this, so past 2 * _PERIOD what free positions can hold repeats."""
_MOST_SETS, _DIGIT_BITS = 63, 5


def _build_tables() -> tuple[np.ndarray, np.ndarray, dict[int, int]]:
    free = np.zeros((231, 3 * _PERIOD), np.bool_)
    fixed = np.zeros((231, _MOST_SETS, 2), np.int32)
    free[:, 0] = True
    for group, positions in wyckoff_positions().items():
        for size in {one.multiplicity for one in positions if one.free_coordinates}:
            free[group] = np.logical_or.accumulate(free[group].reshape(-1, size)).ravel()
        sets = [(0, 0)]
        points = Counter(one.multiplicity for one in positions if not one.free_coordinates)
        for kind, (size, number) in enumerate(points.items()):
            sets = [
                (atoms + n * size, digits + (n << _DIGIT_BITS * kind))
                for n in range(number + 1)
                for atoms, digits in sets
            ]
        fixed[group, : len(sets)] = sets
    general = {group: each[-1].multiplicity for group, each in wyckoff_positions().items()}
    return free, fixed, general


FREE, FIXED, OPERATIONS = _build_tables()
"""FREE[group, n]: whether positions with a free coordinate, usable many times, can hold n atoms.

FIXED[group, set]: a choice among the other positions, each usable once: the atoms that it holds,
and a digit for how many it takes of each multiplicity. Two sets can both be taken when the set
at the sum of their indices has the sum of their digits.

OPERATIONS[group]: how many symmetry operations its conventional cell has.
"""

_N_SETS = 1 + np.count_nonzero(FIXED[..., 0], axis=1)
LOG_OPERATIONS = np.log([OPERATIONS.get(group, 1) for group in range(231)])


@compiled
def holds(group: int, counts: np.ndarray, z: int) -> bool:
    """Whether the group's positions hold `z` times `counts`, each element on its own positions."""
    n_sets = _N_SETS[group]
    options = 1  # a bit for each set that the elements so far could have taken
    for count in counts:
        atoms = round(count * z)
        atoms = min(atoms, 2 * _PERIOD + atoms % _PERIOD)
        if FREE[group, atoms]:
            continue
        before, options = options, 0
        for more in range(1, n_sets):
            rest = atoms - FIXED[group, more, 0]
            if rest >= 0 and FREE[group, rest]:
                for taken in range(n_sets - more):
                    digits = FIXED[group, taken, 1] + FIXED[group, more, 1]
                    if before >> taken & 1 and FIXED[group, taken + more, 1] == digits:
                        options |= 1 << taken + more
        if not options:
            return False
    return True


def fits(group: int, counts: Sequence[float], z: int) -> bool:
    """Whether `group` can hold `z` times these whole counts."""
    return holds(group, np.array(counts, np.float64), z)


@lru_cache(maxsize=8192)
def fewest_places(group: int, atoms: int) -> int:
    """The smallest number, from `atoms` up, that the group's positions hold of one element."""
    return next(places for places in itertools.count(atoms) if fits(group, [places], 1))
