"""What a model's manifest says of the tables behind it. `/models` shows this to everyone."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd

from mlattice_train.tables.ids import MATERIALS_PROJECT_ID

_CREDIT_OF_IDS = {
    MATERIALS_PROJECT_ID.pattern: (
        "Materials Project, CC BY 4.0 (A. Jain et al., APL Materials 1, 011002, 2013, "
        "doi:10.1063/1.4812323)."
    ),
    r"(?i)cod[-_]?[0-9]+": (
        "Crystallography Open Database, CC0 (S. Gražulis et al., Nucleic Acids Res. 40, D420, "
        "2012)."
    ),
    r"(?i)amcsd[-_]?[0-9]+": (
        "American Mineralogist Crystal Structure Database (R. T. Downs and M. Hall-Wallace, "
        "American Mineralogist 88, 247, 2003)."
    ),
}


def tables_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each table's name, without its folder. Structure files are only counted: names may tell."""
    is_structure = table["line"] == 0
    tables = [
        {"name": Path(path).name, "sha256": _checksum(path), "rows": len(rows)}
        for path, rows in table[~is_structure].groupby("source", sort=False)
    ]
    if is_structure.any():
        tables.append({"name": "structure files", "sha256": None, "rows": int(is_structure.sum())})
    return tables


def credit_for(table: pd.DataFrame, own: str | None, inherited: str = "") -> str:
    """The user's `own` credit, a base model's, and that of each database whose ids are here."""
    public = [
        credit
        for ids, credit in _CREDIT_OF_IDS.items()
        if table["material_id"].str.match(ids).any()
    ]
    added = [credit for credit in (own, *public) if credit and credit not in inherited]
    return " ".join([*added, inherited]).strip()


def _checksum(path: str) -> str | None:
    if not Path(path).is_file():  # standard input or a pipe
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
