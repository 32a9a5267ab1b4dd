"""A composition as numbers, from the model's own element table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mlattice.chemistry.formula import Formula
from mlattice.jit import compiled
from mlattice.limits import MAX_ELEMENTS

LAST_ELEMENT = 100
MAGPIE_PROPERTIES = (
    *("MendeleevNumber", "CovalentRadius", "Electronegativity", "Number", "Column", "Row"),
    *("MeltingT", "NValence", "NUnfilled", "NdValence", "GSvolume_pa", "NpValence"),
)
# Columns of the element table: the Magpie properties, then three from pymatgen.
MENDELEEV, RADIUS, ELECTRONEGATIVITY = 0, 1, 2
HIGHEST_CHARGE, LOWEST_CHARGE, IONIC_RADIUS = 12, 13, 14

# An element's volume depends on the anions around it: oxides, fluorides, other halides,
# chalcogenides, nitrides and hydrides are fitted apart. The last family is all the rest.
_FAMILY_ANIONS = ((8,), (9,), (17, 35, 53), (16, 34, 52), (7,), (1,))
N_FAMILIES = len(_FAMILY_ANIONS) + 1
_FAMILY_OF = np.full(LAST_ELEMENT + 1, N_FAMILIES - 1)
for _family, _anions in enumerate(_FAMILY_ANIONS):
    _FAMILY_OF[list(_anions)] = _family
_FAMILY_FRACTION = 0.15  # of the atoms, that its anions must pass for a family to apply
_SMALLEST_VOLUME = 3.0  # Å³ per atom

# A *place* is a rank among the elements: five by abundance, then four from the low end of the
# Mendeleev scale and three from its high end.
_BY_ABUNDANCE, _FROM_LOW_END, _FROM_HIGH_END = 5, 4, 3
N_PLACES = _BY_ABUNDANCE + _FROM_LOW_END + _FROM_HIGH_END

_PADDING = (0,) * MAX_ELEMENTS
_ANION_REACH = 0.5  # how far below the highest electronegativity an anion's may lie
_LARGE_CATION, _SMALL_CATION = 0.9, 0.5  # ionic radii in Å: Ca is large, Si small
_MOST_CHARGE = 8.0  # no cation has more
_HASH_BASE, _HASH_MODULUS = 97, 251  # primes; a hash fits one bin

# The feature vector. Stored models depend on these offsets. The log of a count that may be 0 is
# that of 1 + the count.
LOG_ATOMS = 0
LOG_FACTOR = 1  # the counts' greatest common divisor
ATOMS_MODULO = 2  # 2, 3 and 4
FACTOR_MODULO = 5  # the same
N_ELEMENTS = 8
LOG_REDUCED_ATOMS = 9
PLACE_COUNTS = 10  # for each place: the log count and the atomic fraction
PLACE_CHEMISTRY = 34  # for each place: Mendeleev number, radius, electronegativity and volume
STATISTICS = 82  # for each Magpie property: minimum, maximum, mean and mean deviation
LOG_VOLUME = 130  # per atom, by the linear model
LOG_CELL_VOLUME = 131
ANION_FRACTION = 132
LOG_ANIONS = 133
LOG_CATIONS = 134
CHARGE_BALANCE = 135  # per atom, with every ion at its most extreme common charge
CATION_CHARGE = 136  # the mean charge that would balance the anions
MEAN_CATION_RADIUS = 137
WIDEST_CATION_RADIUS = 138
LARGE_CATION_FRACTION = 139
SMALL_CATION_FRACTION = 140
LOG_LARGE_CATIONS = 141
LOG_SMALL_CATIONS = 142
LOG_MIDDLING_CATIONS = 143
LARGEST_ATOMS = 144  # for each of the three largest elements: the log count and the radius
COUNTS_HASH = 150  # of the counts in falling order, so it names no element
REDUCED_COUNTS_HASH = 151
FAMILY = 152
SYSTEM = 153
ATOMIC_FRACTIONS = 154  # for each element, from hydrogen
MEASURED = ATOMIC_FRACTIONS + LAST_ELEMENT  # 1 for a measured cell, 0 for a computed one
N_FEATURES = MEASURED + 1


class Contents(NamedTuple):
    """The atoms of n cells or formulas. Rows are padded with zeros."""

    numbers: np.ndarray  # (n, element), atomic numbers
    counts: np.ndarray  # (n, element)

    @classmethod
    def of(cls, formulas: Sequence[Formula], multiples: Sequence[float]) -> Self:
        """Each formula, taken as many times as its multiple says."""
        width = max(len(formula.numbers) for formula in formulas)
        numbers = [(formula.numbers + _PADDING)[:width] for formula in formulas]
        counts = [(formula.counts + _PADDING)[:width] for formula in formulas]
        return cls(np.array(numbers), np.array(counts, float) * np.array(multiples)[:, None])

    def take(self, rows: np.ndarray) -> Contents:
        """These rows alone."""
        return Contents(self.numbers[rows], self.counts[rows])


@dataclass(frozen=True)
class ElementTable:
    """What the model knows of each element, indexed by atomic number."""

    properties: np.ndarray  # (element, property)
    volumes: np.ndarray  # (family, element), Å³ per atom
    cells: np.ndarray  # (element,): how many training cells hold it

    def features(self, contents: Contents) -> np.ndarray:
        """The feature vectors (n, feature), with `SYSTEM` and `MEASURED` left at 0."""
        return _features(self.properties, self.volumes, contents.numbers, contents.counts)


@compiled
def family_of(numbers: np.ndarray, counts: np.ndarray) -> int:
    """The first anion family that makes up a fair part of the atoms."""
    for family in range(N_FAMILIES - 1):
        excess = 0.0
        for i in range(len(numbers)):
            excess += counts[i] * ((_FAMILY_OF[numbers[i]] == family) - _FAMILY_FRACTION)
        if excess > 1e-9:
            return family
    return N_FAMILIES - 1


@compiled
def ascending(keys: np.ndarray) -> np.ndarray:
    """A stable argsort for short arrays. NumPy's takes Numba seconds to compile."""
    order = np.empty(len(keys), np.int64)
    for i in range(len(keys)):
        place = i
        while place and keys[order[place - 1]] > keys[i]:
            order[place] = order[place - 1]
            place -= 1
        order[place] = i
    return order


@compiled
def length(numbers: np.ndarray) -> int:
    """How many elements a padded row of atomic numbers holds."""
    n = 0
    while n < len(numbers) and numbers[n]:
        n += 1
    return n


@compiled
def _features(
    table: np.ndarray, volumes: np.ndarray, numbers: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    x = np.zeros((len(numbers), N_FEATURES), np.float32)
    for row in range(len(x)):
        n = length(numbers[row])
        _fill(x[row], table, volumes, numbers[row, :n], counts[row, :n])
    return x


@compiled
def _fill(
    x: np.ndarray, table: np.ndarray, volumes: np.ndarray, numbers: np.ndarray, counts: np.ndarray
) -> None:
    n = len(numbers)
    family = family_of(numbers, counts)
    atoms, factor, volume = 0.0, 0, 0.0
    keys = np.empty((3, n))
    for i in range(n):
        atoms += counts[i]
        factor = math.gcd(factor, round(counts[i]))
        volume += counts[i] * volumes[family, numbers[i]]
        keys[1, i] = table[numbers[i], MENDELEEV]
        keys[0, i] = -counts[i] * 1e6 - keys[1, i]
        keys[2, i] = -table[numbers[i], RADIUS]
    factor = max(factor, 1)
    abundant, mendeleev, largest = ascending(keys[0]), ascending(keys[1]), ascending(keys[2])

    x[LOG_ATOMS], x[LOG_FACTOR] = math.log(atoms), math.log(factor)
    x[N_ELEMENTS], x[LOG_REDUCED_ATOMS] = n, math.log(atoms / factor)
    for k in range(3):
        x[ATOMS_MODULO + k], x[FACTOR_MODULO + k] = round(atoms) % (k + 2), factor % (k + 2)
    for place in range(N_PLACES):
        i = _in_place(place, abundant, mendeleev)
        if i >= 0:
            x[PLACE_COUNTS + 2 * place] = math.log1p(counts[i])
            x[PLACE_COUNTS + 2 * place + 1] = counts[i] / atoms
            for column in range(3):
                x[PLACE_CHEMISTRY + 4 * place + column] = table[numbers[i], column]
            x[PLACE_CHEMISTRY + 4 * place + 3] = volumes[family, numbers[i]]
    for rank in range(min(3, n)):
        x[LARGEST_ATOMS + 2 * rank] = math.log1p(counts[largest[rank]])
        x[LARGEST_ATOMS + 2 * rank + 1] = table[numbers[largest[rank]], RADIUS]
    counts_hash = reduced_hash = 0
    for i in abundant:
        counts_hash = (counts_hash * _HASH_BASE + round(counts[i])) % _HASH_MODULUS
        reduced_hash = (reduced_hash * _HASH_BASE + round(counts[i] / factor)) % _HASH_MODULUS
        x[ATOMIC_FRACTIONS + numbers[i] - 1] = counts[i] / atoms
    x[COUNTS_HASH], x[REDUCED_COUNTS_HASH] = counts_hash, reduced_hash
    x[FAMILY] = family
    x[LOG_VOLUME] = math.log(max(volume / atoms, _SMALLEST_VOLUME))
    x[LOG_CELL_VOLUME] = x[LOG_VOLUME] + x[LOG_ATOMS]
    _add_statistics(x, table, numbers, counts, atoms)
    _add_ions(x, table, numbers, counts, atoms)


@compiled
def _in_place(place: int, by_abundance: np.ndarray, by_mendeleev: np.ndarray) -> int:
    """The index of the element in `place`, or -1 if the formula has too few elements."""
    n = len(by_abundance)
    if place < _BY_ABUNDANCE:
        return by_abundance[place] if place < n else -1
    rank = place - _BY_ABUNDANCE
    if rank < _FROM_LOW_END:
        return by_mendeleev[rank] if rank < n else -1
    rank -= _FROM_LOW_END
    return by_mendeleev[n - 1 - rank] if rank < n else -1


@compiled
def _add_statistics(
    x: np.ndarray, table: np.ndarray, numbers: np.ndarray, counts: np.ndarray, atoms: float
) -> None:
    for column in range(len(MAGPIE_PROPERTIES)):
        low, high, mean, deviation = math.inf, -math.inf, 0.0, 0.0
        for i in range(len(numbers)):
            value = table[numbers[i], column]
            low, high = min(low, value), max(high, value)
            mean += value * counts[i] / atoms
        for i in range(len(numbers)):
            deviation += abs(table[numbers[i], column] - mean) * counts[i] / atoms
        start = STATISTICS + 4 * column
        x[start], x[start + 1], x[start + 2], x[start + 3] = low, high, mean, deviation


@compiled
def _add_ions(
    x: np.ndarray, table: np.ndarray, numbers: np.ndarray, counts: np.ndarray, atoms: float
) -> None:
    """An ionic picture: anions, and cations large, middling and small."""
    anion_floor = x[STATISTICS + 4 * ELECTRONEGATIVITY + 1] - _ANION_REACH
    anions = negative = positive = radii = widest = large = small = 0.0
    for i in range(len(numbers)):
        element, count = table[numbers[i]], counts[i]
        if element[LOWEST_CHARGE] < 0 and element[ELECTRONEGATIVITY] >= anion_floor:
            anions += count
            negative -= count * element[LOWEST_CHARGE]
        else:
            radius = element[IONIC_RADIUS]
            positive += count * element[HIGHEST_CHARGE]
            radii += count * radius
            widest = max(widest, radius)
            large += count * (radius > _LARGE_CATION)
            small += count * (radius < _SMALL_CATION)
    cations = max(atoms - anions, 1e-3)
    x[ANION_FRACTION] = anions / atoms
    x[LOG_ANIONS], x[LOG_CATIONS] = math.log1p(anions), math.log1p(cations)
    x[CHARGE_BALANCE] = (positive - negative) / atoms
    x[CATION_CHARGE] = min(negative / cations, _MOST_CHARGE)
    x[MEAN_CATION_RADIUS], x[WIDEST_CATION_RADIUS] = radii / cations, widest
    x[LARGE_CATION_FRACTION], x[SMALL_CATION_FRACTION] = large / atoms, small / atoms
    x[LOG_LARGE_CATIONS], x[LOG_SMALL_CATIONS] = math.log1p(large), math.log1p(small)
    x[LOG_MIDDLING_CATIONS] = math.log1p(max(cations - large - small, 0.0))


@compiled
def to_bins(edges: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """One byte for each feature, which the trees split on. `edges` (feature, 256) ascend."""
    result = np.zeros(vectors.shape, np.uint8)
    present = np.empty(N_FEATURES, np.uint8)  # most atomic fractions are zero: skip them
    for row in range(len(vectors)):
        x, bins, n = vectors[row], result[row], 0
        for feature in range(N_FEATURES):
            present[n] = feature
            n += feature < ATOMIC_FRACTIONS or x[feature] > 0
        step = 128
        while step:  # every feature's binary search at once, so that memory reads overlap
            for feature in present[:n]:
                bins[feature] += step * (x[feature] > edges[feature, bins[feature] + step - 1])
            step //= 2
    return result
