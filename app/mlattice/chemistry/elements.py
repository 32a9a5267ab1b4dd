"""The periodic table. elements.csv holds pymatgen's values, so that serving need not import it."""

import csv
from pathlib import Path

ISOTOPES = {"D": "deuterium", "T": "tritium"}

_TABLE = Path(__file__).with_suffix(".csv").read_text(encoding="ascii")
_ROWS = list(csv.DictReader(_TABLE.splitlines()))
_ELEMENTS = [row for row in _ROWS if row["symbol"] not in ISOTOPES]

SYMBOL = {int(row["number"]): row["symbol"] for row in _ELEMENTS}
NUMBER = {row["symbol"]: int(row["number"]) for row in _ROWS}
MASS = {row["symbol"]: float(row["mass"]) for row in _ROWS}
"""In atomic mass units, by symbol. Deuterium and tritium have their own."""

BY_NAME = {row["name"]: row["symbol"] for row in _ELEMENTS}
BY_NAME |= {"aluminium": "Al", "caesium": "Cs", "sulphur": "S"}

OXIDATION_STATES = {
    row["symbol"]: [int(state) for state in row["oxidation_states"].split()] or [0] for row in _ROWS
}
"""The common ones and those found in crystals, lowest first."""

_BY_ELECTRONEGATIVITY = sorted(_ELEMENTS, key=lambda row: float(row["electronegativity"] or "inf"))
WRITING_ORDER = {int(row["number"]): place for place, row in enumerate(_BY_ELECTRONEGATIVITY)}
"""Each atomic number's place in a written formula: the least electronegative comes first."""

NOBLE_GASES = frozenset({"He", "Ne", "Ar", "Kr", "Xe", "Rn"})
METALLOIDS = frozenset({"B", "Si", "As", "Te"})
NONMETALS = frozenset({"C", "N", "O", "F", "P", "S", "Cl", "Se", "Br", "I"})
"""Without hydrogen and the noble gases."""
