"""One row of a training table, checked. docs/training.md lists the columns."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal.cell import impose_system, volume_of
from mlattice.crystal.space_groups import parse_group
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.features import LAST_ELEMENT
from mlattice.tables.reading import is_missing
from mlattice_train.report import Report
from mlattice_train.tables.sites import check_sites, parse_sites
from mlattice_train.tables.splits import compound_of
from mlattice_train.tables.values import Row, flag, number, word

FORMULA_COLUMNS = ("cell_formula", "formula")
PAPER_PARAMETERS = tuple(f"paper_{name}" for name in PARAMETERS)
OTHER_COLUMNS = (
    *("space_group", *PARAMETERS, "z", "material_id", "crystal_system", "target", "e_hull"),
    *("observed", "screened", "reports", "z_stated", "standard_axes", "void", "split", "sites"),
    *PAPER_PARAMETERS,
)
TARGETS = ("measured", "dft")
COMPUTED_ID = re.compile(r"(mp|mvc)-\w+|.*(poscar|contcar).*", re.IGNORECASE)
"""The Materials Project's ids, and the names of VASP's files."""

_EDGE_TOLERANCE, _ANGLE_TOLERANCE = 0.01, 1.0
_LONGEST_EDGE = 2000.0


def record_of(row: Row, orbits: Mapping[str, np.ndarray], note: Report) -> dict[str, Any]:
    """The row's checked values, or a `RefusalError`. `note` hears of sites that are dropped."""
    material_id = "" if row.get("material_id") is None else str(row["material_id"]).strip()
    text, formula, z = _contents(row)
    if is_missing(row["space_group"]):
        raise RefusalError("space_group is empty.")
    group, other_setting = _group(row["space_group"])
    if other_setting:
        raise RefusalError(f"{row['space_group']} is not the standard setting of group {group}.")
    system = SYSTEM_OF_GROUP[group]
    named = row.get("crystal_system")
    if not is_missing(named) and parse_system(str(named)) != system:
        raise RefusalError(f"Space group {group} is {SYSTEM_NAMES[system]}, not {named}.")
    cell = _cell([number(row, name) for name in PARAMETERS], system)
    try:
        sites = (
            orbits.get(material_id)
            if is_missing(row.get("sites"))
            else parse_sites(str(row["sites"]))
        )
        if sites is not None:
            check_sites(sites, formula, z)
    except RefusalError as refusal:
        note(f"The cell is kept without its sites: {refusal}.")
        sites = None
    observed, reports = flag(row, "observed"), number(row, "reports")
    return {
        "material_id": material_id,
        "formula": text,
        "parsed": formula,
        "z": z,
        "n_atoms": formula.n_atoms * z,
        "compound": compound_of(formula),
        "space_group": group,
        "system": system,
        "crystal_system": SYSTEM_NAMES[system],
        **dict(zip(PARAMETERS, cell.tolist(), strict=True)),
        "volume": volume_of(cell),
        **{name: number(row, name) for name in PAPER_PARAMETERS},
        "target": word(row, "target", TARGETS),
        "e_hull": number(row, "e_hull"),
        "observed": math.nan if observed is None else float(observed),
        "screened": flag(row, "screened") is True,
        "reports": int(min(reports, 1e9)) if reports >= 1 else 1,
        "z_stated": flag(row, "z_stated") is not False,
        "standard_axes": flag(row, "standard_axes") is not False,
        "void": flag(row, "void") is True,
        "split": word(row, "split", ("train", "test")),
        "sites": sites,
    }


_group = lru_cache(4096)(parse_group)


def _contents(row: Row) -> tuple[str, Formula, float]:
    """The formula's text, the formula, and how many of it the cell holds."""
    is_cell = "cell_formula" in row
    text = str(row["cell_formula" if is_cell else "formula"] or "").strip()
    formula = parse(text)
    z = 1.0 if is_cell else number(row, "z")
    if math.isnan(z):
        raise RefusalError("z is empty.")
    if not 0 < z * formula.n_atoms <= MAX_ATOMS:
        raise RefusalError(f"z must be positive, for at most {MAX_ATOMS:,} atoms.")
    if max(formula.numbers) > LAST_ELEMENT:
        raise RefusalError(f"There is no element data past atomic number {LAST_ELEMENT}.")
    return text, formula, z


def _cell(given: list[float], system: int) -> np.ndarray:
    cell = np.array(given)
    if not (
        all(value > 0 for value in given)
        and max(given[:3]) < _LONGEST_EDGE
        and max(given[3:]) < 180
    ):
        raise RefusalError("Edges must be positive, in Å, and angles between 0 and 180 degrees.")
    if volume_of(cell) < 0.01 * math.prod(given[:3]):
        raise RefusalError("No cell has these three angles.")
    impose_system(cell, system)
    for axis, (before, after) in enumerate(zip(given, cell.tolist(), strict=True)):
        limit = _EDGE_TOLERANCE * before if axis < 3 else _ANGLE_TOLERANCE
        # A monoclinic β below 90° is the same cell, seen from the other side.
        if abs(after - before) > limit and not (axis == 4 and abs(180 - before - after) <= limit):
            raise RefusalError(
                f"{PARAMETERS[axis]} = {before:g} does not fit the conventional "
                f"{SYSTEM_NAMES[system]} cell (R groups on hexagonal axes; monoclinic b unique)."
            )
    return cell
