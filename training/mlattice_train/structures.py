"""From a crystal structure to a row of the training table."""

import gzip
import warnings
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pymatgen.core import Composition, Lattice, Structure
from pymatgen.symmetry.analyzer import SpacegroupAnalyzer

from mlattice.chemistry.elements import NUMBER, WRITING_ORDER
from mlattice.chemistry.formula import write
from mlattice.crystal.systems import PARAMETERS, SYSTEM_NAMES, SYSTEM_OF_GROUP
from mlattice.errors import MlatticeError
from mlattice.tables.writing import delimited, draft_of, inert
from mlattice_train.table import PAPER_PARAMETERS

COLUMNS = (
    *("material_id", "cell_formula", "space_group", "crystal_system"),
    *PARAMETERS,
    *PAPER_PARAMETERS,
    *("e_hull", "void", "split"),
)
SYMPREC, ANGLE_TOLERANCE = 0.1, 5
"""In Å and degrees: the Materials Project's own tolerances."""


def row_of(
    structure: Structure, contents: Composition, material_id: str, e_hull: float | None = None
) -> dict[str, Any]:
    """The conventional cell, in the standard setting, of a structure that holds `contents`."""
    with warnings.catch_warnings(action="ignore"):
        analyzer = SpacegroupAnalyzer(structure, SYMPREC, ANGLE_TOLERANCE)
        symmetry: Any = analyzer.get_symmetry_dataset()
        paper = analyzer.get_conventional_standard_structure().lattice
    lattice = Lattice(symmetry.std_lattice)
    # The structure may be a primitive cell or a supercell: counts scale with the number of sites.
    scale = len(symmetry.std_types) / len(structure)
    counts: dict[int, float] = defaultdict(float)
    for species, amount in contents.items():
        if species.symbol not in NUMBER:
            raise ValueError(f"'{species.symbol}' is not an element")
        counts[NUMBER[species.symbol]] += amount * scale
    numbers = sorted(counts, key=WRITING_ORDER.__getitem__)
    # Occupancies such as 0.3333 are rounded thirds, not vacancies.
    amounts = [
        round(n) if abs(n - round(n)) < 1e-3 * n else round(n, 4)
        for n in map(counts.__getitem__, numbers)
    ]
    formula = write(numbers, amounts)
    values = [
        material_id,
        formula,
        symmetry.number,
        SYSTEM_NAMES[SYSTEM_OF_GROUP[symmetry.number]],
        *(round(float(value), 4) for value in (*lattice.parameters, *paper.parameters)),
        None if e_hull is None else round(e_hull, 4),
        None,  # `fit` finds the void cells,
        None,  # and draws a split that agrees with its other tables
    ]
    return dict(zip(COLUMNS, values, strict=True))


def check_output(path: Path, *, force: bool) -> None:
    """Refuse a table that could not be written, or would replace another, before any work."""
    if not path.name.lower().endswith((".csv", ".csv.gz")) or not path.resolve().parent.is_dir():
        raise MlatticeError(f"Cannot write {path}: name a .csv or .csv.gz in a folder that exists.")
    if path.exists() and not force:
        raise MlatticeError(f"{path} already exists: name another file, or add --force.")


def write_table(rows: Iterable[dict[str, Any]], path: Path) -> None:
    """Write the rows as CSV, compressed if `path` ends in .gz. It appears whole or not at all."""
    content = delimited([COLUMNS, *([inert(row[name]) for name in COLUMNS] for row in rows)])
    with draft_of(path) as draft:
        draft.write_bytes(
            gzip.compress(content, mtime=0) if path.suffix.lower() == ".gz" else content
        )
