"""Reads training tables, and checks every row. docs/training.md lists the columns."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from mlattice.chemistry.formula import Formula, parse
from mlattice.crystal.cell import impose_system, volume_of
from mlattice.crystal.space_groups import parse_group
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP, parse_system
from mlattice.errors import MlatticeError, RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.model.features import LAST_ELEMENT
from mlattice.tables.reading import is_blank, is_missing, open_table

PAPER_PARAMETERS = tuple(f"paper_{name}" for name in PARAMETERS)
_REQUIRED = ("space_group", *PARAMETERS)
_OPTIONAL = ("material_id", "z", "crystal_system", "e_hull", "void", "split", *PAPER_PARAMETERS)
_EDGE_TOLERANCE, _ANGLE_TOLERANCE = 0.01, 1.0
_LONGEST_EDGE = 2000.0
TEST_PERCENT = 20

Report = Callable[[str], None]


def compound_of(formula: Formula) -> str:
    """A key that all cells of one reduced formula share."""
    total = formula.n_atoms
    return " ".join(f"{n}:{count / total:.5f}" for n, count in zip(*formula[:2], strict=True))


def percentile_of(compound: str, salt: str = "") -> int:
    """A number from 0 to 99 that is fixed for a compound, and looks random."""
    return int.from_bytes(hashlib.sha256((salt + compound).encode()).digest()[:8]) % 100


def read_tables(paths: Sequence[str], report: Report) -> pd.DataFrame:
    """The good rows of all the tables, in order. Each bad row goes to `report`.

    `parsed` holds each formula, and the cell holds `z` of it. `system` is a `CrystalSystem`.
    """
    records = [record for path in paths for record in _read(path, report)]
    if not records:
        raise MlatticeError(f"No usable row in {', '.join(paths)}.")
    table = pd.DataFrame(records)
    # A compound keeps to one side, even if only another table says which.
    stated = table.groupby("compound")["split"].transform("first")
    drawn = np.where(table["compound"].map(percentile_of) < TEST_PERCENT, "test", "train")
    table["has_split"] = table["split"].notna()
    table["split"] = np.where(
        table["has_split"], table["split"], np.where(stated.isna(), drawn, stated)
    )
    return table


def _read(path: str, report: Report) -> list[dict[str, Any]]:
    records = []
    with open_table(path, ["cell_formula", "formula"], [*_REQUIRED, *_OPTIONAL]) as table:
        columns = table.columns
        if missing := [name for name in _REQUIRED if name not in columns]:
            raise MlatticeError(f"{path} lacks the column {', '.join(missing)}.")
        if "cell_formula" not in columns and "z" not in columns:
            raise MlatticeError(
                f"{path} has `formula` without `z`. If each formula lists every atom of the "
                "conventional cell, name the column cell_formula."
            )
        for line, cells in table.rows:
            try:
                if len(cells) > len(table.header):
                    raise RefusalError("The row has more cells than the header.")
                record = _record({name: _plain(name, cells[i]) for name, i in columns.items()})
            except RefusalError as refusal:
                report(f"{path}, line {line}: {refusal}")
            else:
                records.append(record | {"source": path, "line": line})
    return records


def _plain(name: str, cell: Any) -> Any:
    """Full-width text as ASCII. Formulas have their own rules, since ³ is no count."""
    is_other_text = isinstance(cell, str) and not cell.isascii() and "formula" not in name
    return normalize("NFKC", cell) if is_other_text else cell


def _number(row: dict[str, Any], name: str, *, required: bool = True) -> float:
    cell = row.get(name)
    try:
        value = float(str(cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        value = math.nan
    if math.isfinite(value) or (not required and is_missing(cell)):
        return value
    raise RefusalError(
        f"{name} is empty." if is_blank(cell) else f"{name} is not a number: {cell!r}."
    )


def _record(row: dict[str, Any]) -> dict[str, Any]:
    is_cell = "cell_formula" in row
    text = str(row["cell_formula" if is_cell else "formula"] or "").strip()
    formula = parse(text)
    z = 1.0 if is_cell else _number(row, "z")
    if z < 1 or z % 1 or z * formula.n_atoms > MAX_ATOMS:
        raise RefusalError(f"z must be a whole number from 1, for at most {MAX_ATOMS:,} atoms.")
    if max(formula.numbers) > LAST_ELEMENT:
        raise RefusalError(f"There is no element data past atomic number {LAST_ELEMENT}.")
    if is_missing(row["space_group"]):
        raise RefusalError("space_group is empty.")
    group, other_setting = parse_group(row["space_group"])
    if other_setting:
        raise RefusalError(f"{row['space_group']} is not the standard setting of group {group}.")
    system = SYSTEM_OF_GROUP[group]
    named = row.get("crystal_system")
    if not is_missing(named) and parse_system(str(named)) != system:
        raise RefusalError(f"Space group {group} is {SYSTEM_NAMES[system]}, not {named}.")
    split = None if is_missing(row.get("split")) else str(row["split"]).strip().lower()
    if split not in (None, "train", "test"):
        raise RefusalError(f"split must be train or test, not {row['split']!r}.")
    cell = _cell([_number(row, name) for name in PARAMETERS], system)
    return {
        "material_id": str(row.get("material_id") or "").strip(),
        "formula": text,
        "parsed": formula,
        "z": int(z),
        "n_atoms": formula.n_atoms * z,
        "compound": compound_of(formula),
        "space_group": group,
        "system": system,
        "crystal_system": SYSTEM_NAMES[system],
        **dict(zip(PARAMETERS, cell.tolist(), strict=True)),
        "volume": volume_of(cell),
        **{name: _number(row, name, required=False) for name in PAPER_PARAMETERS},
        "e_hull": _number(row, "e_hull", required=False),
        "void": str(row.get("void")).strip().lower() in ("1", "1.0", "1,0", "true", "yes"),
        "split": split,
    }


def _cell(given: list[float], system: int) -> np.ndarray:
    cell = np.array(given)
    if not (min(given) > 0 and max(given[:3]) < _LONGEST_EDGE and max(given[3:]) < 180):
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


def contents(table: pd.DataFrame) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each cell's atomic numbers and counts."""
    return [
        (np.array(formula.numbers), np.array(formula.counts, np.float64) * z)
        for formula, z in zip(table["parsed"], table["z"], strict=True)
    ]


def ground_states(table: pd.DataFrame, by: Sequence[str] = ("compound",)) -> pd.DataFrame:
    """Each group's row with the lowest `e_hull`. Empty is highest; ties go to the lowest id."""
    number = pd.to_numeric(table["material_id"].str.extract(r"(\d{1,15})$")[0])
    ordered = table.assign(id_number=number).sort_values(["e_hull", "id_number"], kind="stable")
    return ordered.drop_duplicates(list(by)).sort_index()
