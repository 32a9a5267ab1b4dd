"""Other programs' readings of the structure files that we write."""

import ase.io
import gemmi
from pymatgen.core import Lattice, Structure
from pymatgen.io.res import ResIO


def read_back(text, kind, folder):
    """What each library that knows the format makes of it."""
    path = folder / f"structure.{kind}"
    path.write_text(text)
    atoms = ase.io.read(path, format={"poscar": "vasp"}.get(kind, kind))
    yield Structure(atoms.cell[:], atoms.get_chemical_symbols(), atoms.get_scaled_positions())
    yield ResIO.structure_from_str(text) if kind == "res" else Structure.from_str(text, kind)
    if kind == "cif":
        small = gemmi.read_small_structure(str(path))
        assert not small.check_spacegroup()
        sites = small.get_all_unit_cell_sites()
        symbols, points = zip(
            *((one.element.name, one.fract.tolist()) for one in sites), strict=True
        )
        yield Structure(Lattice.from_parameters(*small.cell.parameters), symbols, points)
