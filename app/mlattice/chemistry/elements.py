"""Element symbols and masses, from pymatgen."""

import math

from pymatgen.core import Element

ISOTOPES = {"D": "deuterium", "T": "tritium"}

_ELEMENTS = [element for element in Element if element.name not in ISOTOPES]

SYMBOL = {element.Z: element.symbol for element in _ELEMENTS}
NUMBER = {name: element.Z for name, element in Element.__members__.items()}
MASS = {name: float(element.atomic_mass) for name, element in Element.__members__.items()}
"""In atomic mass units, by symbol. Deuterium and tritium have their own."""

BY_NAME = {element.long_name.lower(): element.symbol for element in _ELEMENTS}
BY_NAME |= {"aluminium": "Al", "caesium": "Cs", "sulphur": "S"}


def _electronegativity(element: Element) -> float:
    return element.data.get("X") or math.inf


WRITING_ORDER = {
    element.Z: place for place, element in enumerate(sorted(_ELEMENTS, key=_electronegativity))
}
"""Each atomic number's place in a written formula: the least electronegative comes first."""
