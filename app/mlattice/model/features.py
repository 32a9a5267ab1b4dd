"""A composition as numbers, from the model's own element table."""

import math
from dataclasses import dataclass

import numpy as np

from mlattice.jit import compiled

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
_FAMILY_SHARE = 0.15
_SMALLEST_VOLUME = 3.0  # Å³ per atom

# A *place* is a rank among the elements: five by abundance, then four from the low end of the
# Mendeleev scale and three from its high end.
N_PLACES = 12

# Where each block of the feature vector starts.
STOICHIOMETRY = 0  # 10 of the whole cell, then the count and share in each place
PLACE_CHEMISTRY = 34  # Mendeleev number, radius, electronegativity and volume in each place
STATISTICS = 82  # minimum, maximum, mean and deviation of each Magpie property
LOG_VOLUME = 130  # of the linear model: per atom, then of the cell
IONS = 132  # 12 of charge balance and ion sizes, then count and radius of the 3 largest atoms
PATTERNS = 150  # hashes of the counts and of the shares, which name no element
FAMILY = 152
SYSTEM = 153
SHARES = 154  # each element's share of the atoms
N_FEATURES = SHARES + LAST_ELEMENT


@dataclass(frozen=True)
class ElementTable:
    """What the model knows of each element, indexed by atomic number."""

    properties: np.ndarray  # (element, property)
    volumes: np.ndarray  # (family, element), Å³ per atom
    cells: np.ndarray  # (element,): how many training cells hold it

    def features(self, numbers: np.ndarray, counts: np.ndarray, system: int = 0) -> np.ndarray:
        """The feature vector of a cell with `counts` (float) atoms of `numbers` (int)."""
        return _features(self.properties, self.volumes, numbers, counts, system)


@compiled
def family_of(numbers: np.ndarray, counts: np.ndarray) -> int:
    """The first anion family that makes up a fair share of the atoms."""
    for family in range(N_FAMILIES - 1):
        excess = 0.0
        for i in range(len(numbers)):
            excess += counts[i] * ((_FAMILY_OF[numbers[i]] == family) - _FAMILY_SHARE)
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
def _features(
    table: np.ndarray, volumes: np.ndarray, numbers: np.ndarray, counts: np.ndarray, system: int
) -> np.ndarray:
    x = np.empty(N_FEATURES, np.float32)
    x[:] = 0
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

    x[0], x[1], x[8], x[9] = math.log(atoms), math.log(factor), n, math.log(atoms / factor)
    for divisor in range(2, 5):
        x[divisor] = round(atoms) % divisor
        x[divisor + 3] = factor % divisor
    for place in range(N_PLACES):
        rank = place if place < 5 else place - 5 if place < 9 else place - 9
        if rank < n:
            i = abundant[rank] if place < 5 else mendeleev[rank if place < 9 else n - 1 - rank]
            x[10 + 2 * place], x[11 + 2 * place] = math.log1p(counts[i]), counts[i] / atoms
            for column in range(3):
                x[PLACE_CHEMISTRY + 4 * place + column] = table[numbers[i], column]
            x[PLACE_CHEMISTRY + 4 * place + 3] = volumes[family, numbers[i]]
    for rank in range(min(3, n)):
        x[IONS + 12 + 2 * rank] = math.log1p(counts[largest[rank]])
        x[IONS + 13 + 2 * rank] = table[numbers[largest[rank]], RADIUS]
    count_hash = share_hash = 0
    for i in abundant:
        count_hash = (count_hash * 97 + round(counts[i])) % 251
        share_hash = (share_hash * 97 + round(counts[i] / factor)) % 251
        x[SHARES + numbers[i] - 1] = counts[i] / atoms
    x[PATTERNS], x[PATTERNS + 1], x[FAMILY], x[SYSTEM] = count_hash, share_hash, family, system
    x[LOG_VOLUME] = math.log(max(volume / atoms, _SMALLEST_VOLUME))
    x[LOG_VOLUME + 1] = x[LOG_VOLUME] + x[0]
    _add_statistics(x, table, numbers, counts, atoms)
    _add_ions(x, table, numbers, counts, atoms)
    return x


@compiled
def _add_statistics(
    x: np.ndarray, table: np.ndarray, numbers: np.ndarray, counts: np.ndarray, atoms: float
) -> None:
    for column in range(HIGHEST_CHARGE):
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
    anion_floor = x[STATISTICS + 4 * ELECTRONEGATIVITY + 1] - 0.5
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
            large += count * (radius > 0.9)
            small += count * (radius < 0.5)
    cations = max(atoms - anions, 1e-3)
    x[IONS], x[IONS + 1], x[IONS + 2] = anions / atoms, math.log1p(anions), math.log1p(cations)
    x[IONS + 3], x[IONS + 4] = (positive - negative) / atoms, min(negative / cations, 8.0)
    x[IONS + 5], x[IONS + 6] = radii / cations, widest
    x[IONS + 7], x[IONS + 8] = large / atoms, small / atoms
    x[IONS + 9], x[IONS + 10] = math.log1p(large), math.log1p(small)
    x[IONS + 11] = math.log1p(max(cations - large - small, 0.0))


@compiled
def to_bins(edges: np.ndarray, x: np.ndarray) -> np.ndarray:
    """One byte for each feature, which the trees split on. `edges` (feature, 256) ascend."""
    bins = np.empty(N_FEATURES, np.uint8)
    bins[:] = 0
    step = 128
    present = np.empty(N_FEATURES, np.uint8)  # most element shares are zero: skip them
    n = 0
    for feature in range(N_FEATURES):
        present[n] = feature
        n += feature < SHARES or x[feature] > 0
    while step:  # every feature's binary search at once, so that memory reads overlap
        for feature in present[:n]:
            bins[feature] += step * (x[feature] > edges[feature, bins[feature] + step - 1])
        step //= 2
    return bins
