"""What a model keeps of each training cell, and the same description of a query.

It names no element: each count comes with one of twelve coarse chemical classes.
"""

import math

import numpy as np

from mlattice.jit import compiled
from mlattice.model.features import (
    ELECTRONEGATIVITY,
    LOWEST_CHARGE,
    MENDELEEV,
    Contents,
    ElementTable,
    ascending,
    length,
)

N_SLOTS = 6
"""The most elements that a description keeps apart. Rarer ones join the next most alike."""
CODE_SIZE = 16
SAME_SIZE = 2e-3
"""Cells whose log atom counts are this close hold the same number."""
CATION, ANION, HYDROGEN = range(3)
"""The kinds of site. Elements share sites within a kind. An alloy's atoms all count as cations."""

CELL = np.dtype(
    [
        ("group", "u1"),
        ("measured", "u1"),
        ("z", "u2"),  # reduced formulas in the cell
        ("pattern", "u2"),  # a hash of the reduced counts; 0 unless they are whole
        ("fingerprint", "u2"),  # see `_fingerprint`; 0 if unknown
        ("weights", "f4", 2),  # among its composition's cells: for a dft query, a measured one
        ("type", "i4"),  # see `structure_types`, also for the next two
        ("basis", "u2"),
        ("roles", "i1", N_SLOTS),
        ("generation", "u1"),  # how many times the model had been extended when the cell joined
        ("standard", "u1"),  # whether its axes are known to be the standard setting's
        ("confirmed", "u1"),  # observed, if computed; screened, if measured
        ("n_elements", "u1"),
        ("e_hull", "f4"),
        ("familiarity", "f4"),  # log odds that a lab would find this phase
        ("log_atoms", "f4"),
        ("log_volume", "f4"),  # per atom
        ("excess", "f4"),  # of that, over the linear volume model's
        ("residual", "f4"),  # and over the boosted model's
        ("shape", "f4", 6),  # see `crystal.cell`
        ("kinds", "f4", 3),  # the atomic fraction on each kind of site
        ("fractions", "f4", N_SLOTS),  # of the atoms, by ascending Mendeleev number
        ("classes", "u1", N_SLOTS),
        ("code", "i1", CODE_SIZE),  # the network's encoding of its contents, in 127ths
    ],
    align=True,
)

_CLASSES = (
    (19, 37, 55, 87),  # large alkali metals
    (3, 11, 12),  # Li, Na, Mg
    (20, 38, 56, 63, 70, 88),  # large divalent metals
    (21, 39, *range(57, 63), *range(64, 70), 71, *range(89, 101)),  # rare earths and actinides
    (22, 23, 40, 41, 42, 72, 73, 74),  # early transition metals
    (24, 25, 26, 27, 28, 29, 30),  # the rest of the 3d row
    (43, 44, 45, 46, 47, 75, 76, 77, 78, 79),  # noble metals
    (13, 31, 48, 49, 50, 80, 81, 82, 83, 84),  # post-transition metals
    (4, 5, 6, 14, 15, 32, 33, 51),  # network formers
    (1, 2, 10, 18, 36, 54, 86),  # hydrogen and the noble gases
    (7, 8, 9),  # small anions
    (16, 17, 34, 35, 52, 53, 85),  # large anions
)
N_CLASSES = len(_CLASSES)
_CLASS_OF = np.zeros(101, np.uint8)
for _index, _numbers in enumerate(_CLASSES):
    _CLASS_OF[list(_numbers)] = _index

# Pauling electronegativities. Beside O or F, only N and the halogens are anions too.
_OXIDISING, _ANION_BESIDE_OXYGEN, _ANION = 3.4, 2.6, 2.04
_PRIME = 65521  # the largest that fits 16 bits


def describe(elements: ElementTable, contents: Contents) -> tuple[np.ndarray, np.ndarray]:
    """`CELL` records with all that the contents alone settle, and each slot's atomic number."""
    cells = np.zeros(len(contents.numbers), CELL)
    return cells, _describe(elements.properties, contents.numbers, contents.counts, cells)


@compiled
def site_kinds(table: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """`CATION`, `ANION` or `HYDROGEN` for each element of a compound."""
    highest = 0.0
    for number in numbers:
        highest = max(highest, table[number, ELECTRONEGATIVITY])
    floor = _ANION_BESIDE_OXYGEN if highest > _OXIDISING else _ANION
    kinds = np.empty(len(numbers), np.int64)
    for i, number in enumerate(numbers):
        is_anion = table[number, LOWEST_CHARGE] < 0 and table[number, ELECTRONEGATIVITY] >= floor
        kinds[i] = HYDROGEN if number == 1 else ANION if is_anion else CATION
    return kinds


@compiled
def _describe(
    table: np.ndarray, all_numbers: np.ndarray, all_counts: np.ndarray, cells: np.ndarray
) -> np.ndarray:
    slots = np.zeros((len(cells), N_SLOTS), np.int64)
    for row in range(len(cells)):
        n, cell = length(all_numbers[row]), cells[row]
        numbers, counts = all_numbers[row, :n], all_counts[row, :n]
        atoms, keys = 0.0, np.empty(n)
        for i in range(n):
            atoms += counts[i]
            keys[i] = table[numbers[i], MENDELEEV]
        order, kinds = ascending(keys), site_kinds(table, numbers)
        cell.n_elements, cell.log_atoms = n, math.log(atoms)
        cell.pattern = pattern_of(counts)
        cell.fingerprint = _fingerprint(numbers, counts, atoms, order)
        for i in range(n):
            cell.kinds[kinds[i]] += counts[i] / atoms
            keys[i] = counts[i] / atoms
        while n > N_SLOTS:
            n = _merge_rarest(keys, order, n)
        for slot in range(n):
            slots[row, slot] = numbers[order[slot]]
            cell.fractions[slot] = keys[order[slot]]
            cell.classes[slot] = _CLASS_OF[numbers[order[slot]]]
    return slots


@compiled
def _merge_rarest(fractions: np.ndarray, order: np.ndarray, n: int) -> int:
    """Give the rarest of the first `n` in `order` to the one before it, and count the rest."""
    rarest = 0
    for place in range(n):
        if fractions[order[place]] < fractions[order[rarest]]:
            rarest = place
    fractions[order[rarest - 1 if rarest else 1]] += fractions[order[rarest]]
    for place in range(rarest, n - 1):
        order[place] = order[place + 1]
    return n - 1


@compiled
def pattern_of(counts: np.ndarray) -> int:
    """A 16-bit hash of the reduced counts, whatever their order; 0 unless they are whole."""
    factor = 0
    for count in counts:
        if abs(count - round(count)) > 1e-4 or count < 0.5:
            return 0
        factor = math.gcd(factor, round(count))
    code = 0
    for i in ascending(counts):
        code = (code * 257 + round(counts[i]) // factor) % _PRIME
    return code + 1


@compiled
def _fingerprint(numbers: np.ndarray, counts: np.ndarray, atoms: float, order: np.ndarray) -> int:
    """A 16-bit hash of the composition, whatever the cell's size.

    Among a leaf's few cells it tells the query's own compound. It is too short to name one.
    """
    code = 0
    for i in order:
        code = (code * 7919 + numbers[i]) * 10007 + round(counts[i] / atoms * 9973.3)
        code %= 2**31 - 1
    return code % _PRIME + 1
