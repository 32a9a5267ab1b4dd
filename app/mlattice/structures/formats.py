"""A crystal as the text of a CIF, POSCAR or SHELX .res file."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cache

import gemmi
import numpy as np

from mlattice.chemistry.elements import SYMBOL, WRITING_ORDER
from mlattice.crystal.space_groups import space_group
from mlattice.errors import RefusalError
from mlattice.structures.crystal import Crystal
from mlattice.structures.geometry import lattice_of, metric_of

_CIF_CELL = """\
_cell_length_a {:.4f}
_cell_length_b {:.4f}
_cell_length_c {:.4f}
_cell_angle_alpha {:.4f}
_cell_angle_beta {:.4f}
_cell_angle_gamma {:.4f}
_cell_volume {:.4f}"""
_CIF_SITES = """\
loop_
_atom_site_label
_atom_site_type_symbol
_atom_site_symmetry_multiplicity
_atom_site_Wyckoff_symbol
_atom_site_fract_x
_atom_site_fract_y
_atom_site_fract_z
_atom_site_occupancy"""


def _formula(crystal: Crystal) -> str:
    return " ".join(f"{symbol}{round(n, 4):g}" for symbol, n in crystal.contents.items())


@cache
def _cif_symmetry(group: int) -> str:
    setting = gemmi.SpaceGroup(group)
    lines = [
        f"_space_group_IT_number {group}",
        f"_space_group_name_H-M_alt '{setting.xhm().replace(':', ' :')}'",
        f"_space_group_name_Hall {gemmi.cif.quote(setting.hall)}",
        "loop_",
        "_space_group_symop_operation_xyz",
        *(operation.triplet() for operation in setting.operations()),
    ]
    return "\n".join(lines)


def to_cif(crystal: Crystal) -> str:
    """The group's operations, and one row for each element of each orbit."""
    formula = _formula(crystal)
    lines = [
        f"data_{formula.replace(' ', '')}",
        f"_chemical_formula_sum '{formula}'",
        _CIF_CELL.format(*crystal.cell, crystal.volume),
        _cif_symmetry(crystal.space_group),
        _CIF_SITES,
    ]
    labels: dict[str, int] = {}
    for site in crystal.sites:
        wyckoff = site["wyckoff"]
        place = f"{wyckoff[:-1]} {wyckoff[-1]} {site['x']:.6f} {site['y']:.6f} {site['z']:.6f}"
        for symbol, occupancy in site["species"].items():
            labels[symbol] = number = labels.get(symbol, 0) + 1
            # Rounded down, because readers refuse a site that is more than full.
            millionths = math.floor(occupancy * 1e6 + 1e-6)
            lines.append(f"{symbol}{number} {symbol} {place} {millionths / 1e6:g}")
    return "\n".join(lines) + "\n"


def _ordered_atoms(crystal: Crystal, file_kind: str) -> tuple[list[str], list[str]]:
    """Each atom's element and coordinates. Isotopes become their element.

    Elements are in an export's order for every structure, so that one POTCAR serves them all.
    """
    if not crystal.is_ordered:
        raise RefusalError(
            f"{_formula(crystal)} has shared or partly empty sites, which {file_kind} cannot "
            "hold. Use the format cif.",
            "format",
        )
    numbers = [gemmi.Element(*one).atomic_number for one in crystal.species]
    roles, positions = crystal.atoms()
    order = np.argsort([WRITING_ORDER[numbers[role]] for role in roles], kind="stable")
    places = [f"{x:.10f} {y:.10f} {z:.10f}" for x, y, z in positions[order].tolist()]
    return [SYMBOL[numbers[role]] for role in roles[order]], places


def to_poscar(crystal: Crystal) -> str:
    """Every atom of the cell, as VASP 5 reads it."""
    symbols, places = _ordered_atoms(crystal, "a POSCAR")
    counts = Counter(symbols)
    lattice = lattice_of(metric_of(crystal.cell)).tolist()
    lines = [
        f"{_formula(crystal)} {space_group(crystal.space_group).symbol}",
        "1.0",
        *(f"{x:.10f} {y:.10f} {z:.10f}" for x, y, z in lattice),
        " ".join(counts),
        " ".join(map(str, counts.values())),
        "Direct",
        *places,
    ]
    return "\n".join(lines) + "\n"


def to_res(crystal: Crystal) -> str:
    """Every atom of the cell, as AIRSS reads it. Pressure, enthalpy and spin are 0."""
    symbols, places = _ordered_atoms(crystal, "AIRSS's .res files")
    numbers = {symbol: number for number, symbol in enumerate(dict.fromkeys(symbols), 1)}
    name, group = _formula(crystal).replace(" ", ""), space_group(crystal.space_group).symbol
    lines = [
        f"TITL {name} 0.0 {crystal.volume:.4f} 0.0 0 0 {len(symbols)} ({group}) n - 1",
        "CELL 1.0 " + " ".join(f"{value:.4f}" for value in crystal.cell),
        "LATT -1",
        "SFAC " + " ".join(numbers),
        *(f"{one} {numbers[one]} {place} 1.0" for one, place in zip(symbols, places, strict=True)),
        "END",
    ]
    return "\n".join(lines) + "\n"


WRITERS: dict[str, Callable[[Crystal], str]] = {"cif": to_cif, "poscar": to_poscar, "res": to_res}
