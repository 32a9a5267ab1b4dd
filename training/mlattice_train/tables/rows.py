"""One row of a training table, checked. docs/training.md lists the columns."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mlattice.chemistry.elements import SYMBOL
from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal.cell import volume_of
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.features import LAST_ELEMENT
from mlattice.tables.reading import is_missing
from mlattice_train.report import Report
from mlattice_train.tables.axes import standard_axes
from mlattice_train.tables.ids import MATERIALS_PROJECT_ID
from mlattice_train.tables.sites import check_sites, parse_sites
from mlattice_train.tables.splits import compound_of
from mlattice_train.tables.values import Row, flag, number, word

FORMULA_COLUMNS = ("cell_formula", "formula")
PAPER_PARAMETERS = tuple(f"paper_{name}" for name in PARAMETERS)
_SPELLINGS = tuple(zip(PARAMETERS, "abcαβγ", strict=True))
OTHER_COLUMNS = (
    *("space_group", *PARAMETERS, "z", "material_id", "crystal_system", "target", "e_hull"),
    *("observed", "screened", "reports", "z_stated", "standard_axes", "void", "split", "sites"),
    *("α", "β", "γ", *PAPER_PARAMETERS),
)
TARGETS = ("measured", "dft")


def record_of(row: Row, orbits: Mapping[str, np.ndarray], note: Report) -> dict[str, Any]:
    """The row's checked values, or a `RefusalError`. `note` hears of guesses and losses."""
    material_id = "" if row.get("material_id") is None else str(row["material_id"]).strip()
    text, formula, z = _contents(row)
    # Capitals that were read as written, as in KHCO3, are no guess.
    if formula.warnings and not (
        text.isupper() and all(SYMBOL[n] in text for n in formula.numbers)
    ):
        note(" ".join(formula.warnings))
    if is_missing(row["space_group"]):
        raise RefusalError("space_group is empty.")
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

    name = str(row["space_group"]).strip().removesuffix(".0")
    given = [number(row, greek if greek in row else key) for key, greek in _SPELLINGS]
    paper = {key: number(row, key) for key in PAPER_PARAMETERS}
    e_hull, stated = number(row, "e_hull"), flag(row, "standard_axes")
    # `download`, `ingest` and tables of computed cells give a number, and standard axes.
    is_generated = (
        "cell_formula" in row
        and name.isdecimal()
        and (
            paper["paper_a"] > 0 or e_hull >= 0 or bool(MATERIALS_PROJECT_ID.fullmatch(material_id))
        )
    )
    axes = standard_axes(
        name, given, vouched=stated is not None or is_generated or sites is not None
    )
    if sites is not None and any(
        abs(x - y) > 0.02 * y for x, y in zip(given, axes.cell, strict=True)
    ):
        note("The cell is kept without its sites: they need the standard setting's axes.")
        sites = None
    z *= axes.scale
    system = SYSTEM_OF_GROUP[axes.group]
    named = row.get("crystal_system")
    if not is_missing(named) and parse_system(str(named)) != system:
        raise RefusalError(f"Space group {axes.group} is {SYSTEM_NAMES[system]}, not {named}.")
    observed, reports = flag(row, "observed"), number(row, "reports")
    return {
        "material_id": material_id,
        "formula": text,
        "parsed": formula,
        "z": z,
        "n_atoms": formula.n_atoms * z,
        "compound": compound_of(formula),
        "space_group": axes.group,
        "system": system,
        "crystal_system": SYSTEM_NAMES[system],
        **dict(zip(PARAMETERS, axes.cell, strict=True)),
        "volume": volume_of(np.array(axes.cell)),
        **paper,
        "target": word(row, "target", TARGETS),
        "e_hull": e_hull,
        "observed": math.nan if observed is None else float(observed),
        "screened": flag(row, "screened") is True,
        "reports": int(min(reports, 1e9)) if reports >= 1 else 1,
        "z_stated": flag(row, "z_stated") is not False,
        "standard_axes": axes.is_standard and stated is not False,
        "void": flag(row, "void") is True,
        "split": word(row, "split", ("train", "test")),
        "sites": sites,
    }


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
