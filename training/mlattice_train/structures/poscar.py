"""VASP's POSCAR and CONTCAR files."""

import re
import warnings
from dataclasses import replace

import numpy as np

from mlattice.errors import RefusalError
from mlattice_train.structures.crystal import Crystal

_SCALES = re.compile(r"(?:\s*[-+]?[0-9.]+(?:[eE][-+]?[0-9]+)?){1,3}")
_SYMBOLS_LINE = 5


def read_poscar(text: str) -> Crystal:
    """pymatgen reads the file at a scale of 1, since it mistakes VASP's other kinds of scale."""
    from pymatgen.io.vasp.inputs import Poscar  # slow to import, and CIFs do without it

    lines = text.splitlines()
    if len(lines) <= _SYMBOLS_LINE + 2 or not (match := _SCALES.match(lines[1][:200])):
        raise RefusalError("it is neither a CIF nor a POSCAR")
    if lines[_SYMBOLS_LINE].lstrip()[:1].isdecimal():  # pymatgen would make up H, He and so on
        raise RefusalError("it names no elements: add the line of symbols, as VASP 5 does")
    with warnings.catch_warnings(action="ignore"):
        unscaled = Poscar.from_str("\n".join(["title", "1", *lines[2:]]), read_velocities=False)
    crystal = Crystal.from_pymatgen(unscaled.structure)
    scales = np.array(match[0].split(), float)
    if len(scales) == 1 and scales[0] < 0:  # the cell's volume
        scales = np.cbrt(-scales / unscaled.structure.volume)
    if len(scales) == 2 or scales.min() <= 0:
        raise RefusalError("its second line must hold one scale, three scales, or minus the volume")
    return replace(crystal, vectors=crystal.vectors * scales)
