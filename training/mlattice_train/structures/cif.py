"""A CIF's block as a crystal, checked against the group, formula and Z that it states."""

import math
from statistics import median

import numpy as np

from mlattice.errors import RefusalError
from mlattice_train.report import Report
from mlattice_train.structures.cif_symmetry import symmetries_of
from mlattice_train.structures.cif_text import Statement
from mlattice_train.structures.crystal import (
    EXACT_TOLERANCE,
    RELAXED_TOLERANCE,
    Contents,
    Crystal,
    formula_of,
)
from mlattice_train.structures.filling import Filled, fill
from mlattice_train.symmetry import markers_of

_FORMULA_TOLERANCE = 0.03  # of all the atoms but hydrogen
_IDEAL_TOLERANCE = 0.1  # of the number of atoms, for an ideal formula beside real occupancies
# With the wrong origin, silicon's closest contact is 0.82 of the right one.
_CROWDED = 0.9


def crystal_of(statement: Statement, note: Report) -> Crystal:
    """The block's structure. `note` hears of each contradiction, and of how it was settled."""
    symmetries, problems = symmetries_of(statement)
    readings = _likeliest([fill(statement.atoms, s) for s in symmetries], statement)
    filled, symmetry = readings[0], readings[0].symmetry
    groups = {s.group for s in symmetries}
    if len(readings) > 1 and not all(_holds_the_same(filled, other) for other in readings):
        other = next(other for other in readings if not _holds_the_same(filled, other))
        raise RefusalError(
            f"{symmetry.name} and {other.symmetry.name} give {formula_of(filled.contents)} and "
            f"{formula_of(other.contents)}, and no formula and Z decide: state them"
        )
    if len(groups) > 1:
        problems.append(f"it states the groups {' and '.join(map(str, sorted(groups)))}")
    if problems:
        note(f"{problems[0]}; it is read by {symmetry.name}")

    is_settled = all(_is_the_same(filled, other) for other in readings[1:])
    if not is_settled and len({reading.symmetry.group for reading in readings}) > 1:
        raise RefusalError(f"{problems[-1]}, and its formula and Z fit either")
    if not is_settled:
        note("it does not say which setting its atoms are in, so only its cell is kept")
    contents, is_located = _contents(filled, statement, note)
    is_stated = symmetry.group > 1 or len(symmetry.operations[0]) > 1 or statement.is_refined
    tolerance = EXACT_TOLERANCE if is_stated else RELAXED_TOLERANCE
    stated_group = symmetry.group if is_stated else None
    if not is_settled or (is_stated and not is_located):
        # Atoms that are missing or in doubt say nothing against the stated group.
        names = {reading.symmetry.name.split(":")[0] for reading in readings}
        points, kinds = markers_of(symmetry.operations)
        has_known_axes = is_settled or len(names) == 1
        return Crystal(symmetry.vectors, points, kinds, contents, False, tolerance, has_known_axes)

    occupancies = np.round(filled.occupancies, 3)
    is_ordered = is_located and bool(
        ((occupancies == 0) | (occupancies == 1)).all() and (occupancies.sum(axis=1) == 1).all()
    )
    kinds = (
        filled.numbers[occupancies.argmax(axis=1)]
        if is_ordered
        else np.unique(np.round(filled.occupancies, 8), axis=0, return_inverse=True)[1]
    )
    return Crystal(
        symmetry.vectors, filled.points, kinds, contents, is_ordered, tolerance, True, stated_group
    )


def _likeliest(readings: list[Filled], statement: Statement) -> list[Filled]:
    """Those that agree with the formula, then with Z, and then do not crowd their atoms."""
    if len(readings) == 1:
        return readings
    agreeing = [r for r in readings if _units(r.contents, statement.formula)]
    with_z = [r for r in agreeing if _is_near(_units(r.contents, statement.formula), statement.z)]
    readings = with_z or agreeing or readings
    contacts = [reading.closest_contact() for reading in readings]
    return [r for r, c in zip(readings, contacts, strict=True) if c >= _CROWDED * max(contacts)]


def _holds_the_same(one: Filled, other: Filled) -> bool:
    return np.allclose(one.occupancies.sum(axis=0), other.occupancies.sum(axis=0), rtol=1e-3)


def _is_the_same(one: Filled, other: Filled) -> bool:
    """Whether two readings put the same atoms in the same places."""
    first, second = (
        sorted(np.column_stack([np.round(r.points + 1e-7, 3) % 1, r.occupancies.round(3)]).tolist())
        for r in (one, other)
    )
    return first == second


def _heavy(contents: Contents) -> Contents:
    """X-rays barely see hydrogen."""
    return {number: count for number, count in contents.items() if number > 1} or contents


def _is_near(value: float, other: float, tolerance: float = _FORMULA_TOLERANCE) -> bool:
    return abs(value - other) <= tolerance * other


def _units(held: Contents, formula: Contents) -> float:
    """How many of the formula the sites hold; 0 if they hold another compound, or it has none."""
    if not formula:
        return 0
    held, formula = _heavy(held), _heavy(formula)
    units = sum(held.values()) / sum(formula.values())
    gap = sum(abs(held.get(n, 0) - units * formula.get(n, 0)) for n in held | formula)
    return units if gap <= _FORMULA_TOLERANCE * sum(held.values()) else 0


def _contents(filled: Filled, statement: Statement, note: Report) -> tuple[Contents, bool]:
    """What the cell holds, and whether the sites hold all of that."""
    held, formula, z = filled.contents, statement.formula, statement.z
    if not formula:
        is_located = 1 in held or not filled.hydrogens
        return (held if is_located else held | {1: filled.hydrogens}), is_located

    if units := _units(held, formula):
        # pymatgen writes the whole cell as the formula, beside the Z of the reduced formula.
        if z > 0 and not (_is_near(units, z) or _is_near(units, 1)):
            note(f"it states Z = {z:g}, but its sites give {units:.4g}: they are believed")
    else:
        ratios = [held[n] / count for n, count in _heavy(formula).items() if n in held]
        contradiction = (
            f"its sites hold {formula_of(held)}, but its formula is {formula_of(formula)}"
        )
        if not ratios:
            raise RefusalError(contradiction)
        units = z if z > 0 else max(1, round(median(ratios)))
        n_held, n_stated = (sum(_heavy(atoms).values()) for atoms in (held, formula))
        is_partial = (np.abs(filled.occupancies - np.rint(filled.occupancies)) > 1e-3).any()
        if not (is_partial and _is_near(n_held, units * n_stated, _IDEAL_TOLERANCE)):
            if not any(_is_near(ratio, units, _IDEAL_TOLERANCE) for ratio in ratios):
                raise RefusalError(f"{contradiction}, and Z does not settle it")
            note(f"{contradiction}: the formula is believed")
            return {number: count * units for number, count in formula.items()}, False
        note(f"{contradiction}: the occupancies are believed")

    hydrogen = formula.get(1, 0) * (round(units) if _is_near(round(units), units) else units)
    if hydrogen and not math.isclose(hydrogen, held.get(1, 0), rel_tol=1e-3):
        return held | {1: hydrogen}, False
    return held, True
