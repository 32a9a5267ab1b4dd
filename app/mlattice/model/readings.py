"""The readings of a formula that the forests are asked about.

As written, each element with a whole count has sites of its own. Merged, all cations share their
sites, and so do all anions: Li4Ti5O12 is then a spinel, M3O4. Fractional counts also have a
parent, the nearest compound with whole ones: that of La0.7Sr0.3MnO3 is LaMnO3.
"""

import math

import numpy as np

from mlattice.jit import compiled
from mlattice.model.cells import ANION, CATION, HYDROGEN, site_kinds
from mlattice.model.features import IONIC_RADIUS, Contents, ElementTable, ascending, length

_ROUNDING, _RELATIVE_ROUNDING = 0.021, 0.004  # a total this near a whole number is that number
_FULLEST_VACANT = 0.85  # where no total is whole, sites this full are taken as partly empty
_ANION_SLACK = 0.06  # or else the anions may miss a whole number by this part
_MOST_CATIONS = 12
_EMPTIEST_SITE = 0.3  # a site less full than this is an interstitial, which the parent lacks


def reductions(elements: ElementTable, contents: Contents) -> np.ndarray:
    """(n, 2): what to multiply each formula by, for its smallest repeat as written and merged."""
    return _reductions(elements.properties, contents.numbers, contents.counts)


def parents(elements: ElementTable, contents: Contents) -> Contents:
    """The parent of each formula, at the formula's own size."""
    scales = reductions(elements, contents)
    return Contents(*_parents(elements.properties, contents.numbers, contents.counts, scales))


@compiled
def _parents(
    table: np.ndarray, all_numbers: np.ndarray, all_counts: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Line up each kind's elements by size, fill its vacancies, and round the running total."""
    numbers, counts = np.zeros(all_numbers.shape, np.int64), np.zeros(all_counts.shape)
    for row in range(len(scales)):
        n, scale, kept = length(all_numbers[row]), scales[row, 0], 0
        kinds, sizes = site_kinds(table, all_numbers[row, :n]), np.empty(n)
        fractional, running = np.zeros(3), np.zeros(3)
        for i in range(n):
            sizes[i] = table[all_numbers[row, i], IONIC_RADIUS]
            fractional[kinds[i]] += (all_counts[row, i] * scale + 1e-9) % 1
        for i in ascending(sizes):
            kind, count = kinds[i], all_counts[row, i] * scale + 1e-9
            before = math.floor(running[kind] + 0.5)
            filled = math.floor(fractional[kind] + 1 - _EMPTIEST_SITE)
            running[kind] += count % 1 * filled / fractional[kind]
            whole = math.floor(count) + math.floor(running[kind] + 0.5) - before
            if whole:
                numbers[row, kept], counts[row, kept] = all_numbers[row, i], whole / scale
                kept += 1
        if not kept:
            numbers[row, 0], counts[row, 0] = all_numbers[row, 0], 1 / scale
    return numbers, counts


@compiled
def _reductions(table: np.ndarray, all_numbers: np.ndarray, all_counts: np.ndarray) -> np.ndarray:
    scales = np.empty((len(all_numbers), 2))
    for row in range(len(scales)):
        n = length(all_numbers[row])
        counts, kinds = all_counts[row], site_kinds(table, all_numbers[row, :n])
        totals, mixed = np.zeros(3), np.zeros(3)
        own_factor = 0
        for i in range(n):
            totals[kinds[i]] += counts[i]
            if _whole(counts[i]):
                own_factor = math.gcd(own_factor, _whole(counts[i]))
            else:
                mixed[kinds[i]] += counts[i]
        merged_factor = 0
        for kind in range(3):
            own_factor = math.gcd(own_factor, _whole(mixed[kind]))
            merged_factor = math.gcd(merged_factor, _whole(totals[kind]))
        scales[row, 0] = 1 / own_factor if own_factor else _rescaling(totals)
        scales[row, 1] = min(1 / merged_factor if merged_factor else math.inf, scales[row, 0])
    return scales


@compiled
def _whole(count: float) -> int:
    """The whole number that `count` stands for, or 0."""
    return round(count) * (abs(count - round(count)) <= max(_ROUNDING, _RELATIVE_ROUNDING * count))


@compiled
def _rescaling(totals: np.ndarray) -> float:
    """For a formula with no whole total, such as Al0.4O0.6 or (ZrO2)0.92(Y2O3)0.08."""
    cations, anions = totals[CATION], totals[ANION]
    if not (cations and anions):
        total = cations + anions or totals[HYDROGEN]
        return 1 / math.ceil(total) if total >= _FULLEST_VACANT * math.ceil(total) else 1 / total
    if min(cations / math.ceil(cations), anions / math.ceil(anions)) >= _FULLEST_VACANT:
        return 1 / math.gcd(math.ceil(cations), math.ceil(anions))
    for n in range(1, _MOST_CATIONS + 1):
        others = anions * n / cations
        if abs(others - round(others)) <= _ANION_SLACK * others:
            return n / cations
    return 1 / cations
