"""A solid solution as a weighted mean of whole-count end members.

Anions, hydrogen and cations each fill their own sites. Within such a class the elements are lined
up by size, and the running total of their counts is rounded at every possible offset. That gives
at most one end member more than there are elements, whose weighted mean is the composition itself
and whose weights change continuously with it. Vacancies are filled, and a small excess dropped.
"""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from mlattice.chemistry.formula import Formula
from mlattice.errors import RefusalError
from mlattice.model.features import ELECTRONEGATIVITY, IONIC_RADIUS, LOWEST_CHARGE

_MOST_MEMBERS = 8
_ANION_SHARE = 0.76  # of the highest electronegativity: beside O, Cl is an anion and S is not
_EMPTIEST_SITE = 0.3  # a site less full than this is an interstitial
_LARGEST_UNIT = 24


class Member(NamedTuple):
    """Whole counts (float) of the elements `numbers` (int), and this member's weight."""

    numbers: np.ndarray
    counts: np.ndarray
    weight: float


class Mixture(NamedTuple):
    """End members, heaviest first. Each stands for `unit` formulas as written."""

    members: list[Member]
    unit: int
    sites: tuple[float, ...]
    """Whole counts that a space group's positions must hold: by element, or by class if mixed."""


def split(formula: Formula, properties: np.ndarray, z: int | None) -> Mixture:
    """The end members of `formula`; itself, if its counts are whole."""
    if formula.is_whole:
        member = Member(np.array(formula.numbers), np.array(formula.counts, np.float64), 1.0)
        return Mixture([member], 1, formula.counts)

    classes = _site_classes(formula, properties)
    unit = _unit(formula, [sum(counts.values()) for counts in classes], z)
    filled = [_fill({number: n * unit for number, n in counts.items()}) for counts in classes]
    totals = [[0.0, *(round(total, 9) for total in accumulate(part.values()))] for part in filled]
    numbers = [number for part in filled for number in part]
    cuts = sorted({0.0, 1.0, *(round(-total % 1, 9) for part in totals for total in part)})
    members = []
    widest = sorted(pairwise(cuts), key=lambda cut: cut[0] - cut[1])[:_MOST_MEMBERS]
    for low, high in widest:
        offset = (low + high) / 2
        counts = [
            math.floor(after + offset) - math.floor(before + offset)
            for part in totals
            for before, after in pairwise(part)
        ]
        present = sorted((number, n) for number, n in zip(numbers, counts, strict=True) if n > 0)
        if not present:
            raise RefusalError("The cell holds less than one atom: raise the counts or z.")
        weight = (high - low) / sum(end - start for start, end in widest)
        elements, whole = zip(*present, strict=True)
        members.append(Member(np.array(elements), np.array(whole, np.float64), weight))
    return Mixture(members, unit, tuple(part[-1] for part in totals if part[-1]))


def _site_classes(formula: Formula, properties: np.ndarray) -> list[dict[int, float]]:
    """Counts by atomic number for each class of site, the largest ion first."""
    rows = dict(zip(formula.numbers, properties[list(formula.numbers)].tolist(), strict=True))
    floor = _ANION_SHARE * max(row[ELECTRONEGATIVITY] for row in rows.values())
    classes: dict[str, dict[int, float]] = {}
    pairs = zip(formula.numbers, formula.counts, strict=True)
    for number, count in sorted(pairs, key=lambda pair: -rows[pair[0]][IONIC_RADIUS]):
        is_anion = rows[number][LOWEST_CHARGE] < 0 and rows[number][ELECTRONEGATIVITY] >= floor
        kind = "hydrogen" if number == 1 else "anion" if is_anion else "cation"
        classes.setdefault(kind, {})[number] = count
    return list(classes.values())


def _unit(formula: Formula, totals: list[float], z: int | None) -> int:
    """How many formulas it takes for the sites to come out nearly whole: 5 for Al0.4O0.6."""

    def misfit(unit: int) -> float:
        return sum(abs(n * unit - round(n * unit)) for n in totals) / (sum(totals) * unit)

    # One whole count shows that the formula is already written per site, as Li0.5CoO2 is.
    tolerance = 0.17 if any(count % 1 == 0 for count in formula.counts) else 0.05
    units = [unit for unit in range(1, _LARGEST_UNIT + 1) if not z or z % unit == 0]
    units += [z] if z else [math.ceil(1 / sum(totals))]
    return next((unit for unit in units if misfit(unit) <= tolerance), min(units, key=misfit))


def _fill(counts: dict[int, float]) -> dict[int, float]:
    """Stretch or shrink the fractional parts, until the class's total is whole."""
    total = sum(counts.values())
    partial = sum(count % 1 for count in counts.values())
    if partial < 1e-9:
        return counts
    change = math.floor(total + 1 - _EMPTIEST_SITE) - total
    return {number: count + change * (count % 1) / partial for number, count in counts.items()}
