"""CIF and POSCAR text to structures, by pymatgen, less the ways in which it misreads them."""

import re
import warnings
from statistics import median
from typing import Any, NamedTuple

from pymatgen.core import Composition, Structure
from pymatgen.io.cif import CifBlock, CifFile, CifParser
from pymatgen.io.vasp.inputs import BadPoscarWarning, Poscar
from pymatgen.symmetry.groups import SpaceGroup

# Old files list atoms that symmetry already gives, so a site can be full many times over.
# pymatgen then scales it back to 1.
_OCCUPANCY_TOLERANCE = 200
_FORMULA_TOLERANCE = 0.03  # of all the atoms
_GROUP_NAMES = ("_symmetry_space_group_name_H-M", "_space_group_name_H-M_alt")
_MARKERS = [("H", (0.113, 0.271, 0.397)), ("He", (0.419, 0.067, 0.183)), ("Li", (0.31, 0.44, 0.07))]
_HYDROXYL = re.compile(r"^O-?H")


class Read(NamedTuple):
    """A structure, the atoms that it truly holds, and any doubt about them."""

    structure: Structure
    contents: Composition
    doubt: str = ""


class _Parser(CifParser):
    def get_symops(self, data: CifBlock) -> list[Any]:
        """pymatgen applies an R group's hexagonal operations even to rhombohedral axes."""
        name = next((data.data[key] for key in _GROUP_NAMES if key in data.data), "")
        lists_operations = any(key.lower().rstrip("_").endswith("xyz") for key in data.data)
        if name.startswith("R") and not lists_operations:
            lattice: Any = self.get_lattice(data)
            if abs(lattice.alpha - lattice.gamma) < 1:
                symbol = name.replace(" ", "").split(":")[0].removesuffix("R")
                return list(SpaceGroup(f"{symbol}:R").symmetry_ops)
        return super().get_symops(data)


def read_cif(text: str) -> list[Read]:
    """The structure of each data block that has atoms."""
    with warnings.catch_warnings(action="ignore"):
        blocks = [b for b in CifFile.from_str(text).data.values() if "_atom_site_fract_x" in b.data]
        if not blocks:
            raise ValueError("it has no atom sites")
        return [_read_block(block) for block in blocks]


def _read_block(block: CifBlock) -> Read:
    # pymatgen drops the oxygen of a site that is labelled OH.
    for key in ("_atom_site_label", "_atom_site_type_symbol"):
        if isinstance(block.data.get(key), list):
            block.data[key] = [_HYDROXYL.sub("O_", label) for label in block.data[key]]
    parser = _Parser.from_str(str(block), occupancy_tolerance=_OCCUPANCY_TOLERANCE)
    [structure] = parser.parse_structures(primitive=False, on_error="raise")
    contents = structure.composition.element_composition
    try:
        stated = Composition(block.data["_chemical_formula_sum"], strict=True)
    except (KeyError, ValueError, TypeError):
        return Read(structure, contents)

    # X-rays barely see hydrogen, so its count comes from the formula, if the rest agrees.
    heavy, stated_heavy = (
        Composition({element: n for element, n in atoms.items() if element.Z > 1})
        for atoms in (contents, stated)
    )
    if not (heavy and stated_heavy):
        return Read(structure, contents)
    units = heavy.num_atoms / stated_heavy.num_atoms
    gap = sum(
        abs(heavy[element] - units * stated_heavy[element]) for element in heavy + stated_heavy
    )
    if gap > _FORMULA_TOLERANCE * heavy.num_atoms:
        return _as_stated(structure, stated, parser.symmetry_operations)
    hydrogen = (stated.num_atoms - stated_heavy.num_atoms) * units
    return Read(structure, heavy + Composition({"H": hydrogen}) if hydrogen else contents)


def _as_stated(structure: Structure, stated: Composition, operations: list[Any]) -> Read:
    """Where the sites contradict the formula, the stated cell, group and formula are believed.

    Markers on general positions stand in for the sites, and have exactly the stated symmetry.
    """
    found = structure.composition.element_composition
    ratios = [found[element] / n for element, n in stated.items() if element in found]
    if not ratios:
        raise ValueError(f"its sites hold {found.formula}, but its formula is {stated.formula}")
    markers = [(name, op.operate(point) % 1) for name, point in _MARKERS for op in operations]
    names, points = zip(*markers, strict=True)
    return Read(
        Structure(structure.lattice, names, points),
        stated * max(1, round(median(ratios))),
        f"its sites hold {found.formula}, not {stated.formula}: the header is believed",
    )


def read_poscar(text: str) -> Read:
    """Without element names pymatgen only warns, and makes up hydrogen, helium and so on."""
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings(
            "error", "Elements in POSCAR cannot be determined", BadPoscarWarning
        )
        try:
            structure = Poscar.from_str(text, read_velocities=False).structure
        except BadPoscarWarning as warning:
            if "Elements" not in str(warning):
                raise
            raise ValueError(
                "it names no elements: add the line of symbols, as VASP 5 does"
            ) from None
    return Read(structure, structure.composition)
