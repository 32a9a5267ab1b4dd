"""The ways to start a search. Each is given the true structure, and says what it reads of it."""

import zlib
from collections.abc import Iterator

import numpy as np
from pymatgen.core import Structure
from pyxtal import pyxtal
from pyxtal.lattice import Lattice
from pyxtal.msg import Error as PyxtalError
from pyxtal.symmetry import Group

from mlattice import Predictor
from mlattice.exports.codes import CODES
from mlattice.exports.seeds import seed_for


def by_default(true: Structure, _: Predictor) -> Iterator[Structure]:
    """The true primitive contents in random groups, at PyXtal's own guess of the volume."""
    return _in_random_groups(true, None)


def at_exported_volume(true: Structure, predictor: Predictor) -> Iterator[Structure]:
    """The same contents and groups, at the volume that an export gives for them."""
    request = {"formula": true.formula, "z": 1}
    return _in_random_groups(true, seed_for(CODES["cryspy"], request, predictor.answer).volume)


def _in_random_groups(true: Structure, volume: float | None) -> Iterator[Structure]:
    counts = true.composition.get_el_amt_dict()
    seed = zlib.crc32(true.formula.encode())
    for draw, number in enumerate(np.random.default_rng(seed).integers(1, 231, 1000).tolist()):
        group, random = Group(number), np.random.default_rng([seed, draw])
        crystal = pyxtal()
        try:
            crystal.from_random(
                group=group,
                species=list(counts),
                numIons=[round(count) for count in counts.values()],
                conventional=False,
                lattice=volume
                and Lattice(group.lattice_type, volume * group.cellsize(), random_state=random),
                random_state=random,
            )
        except (RuntimeError, ValueError, PyxtalError):  # no room for the atoms
            continue
        yield crystal.to_pymatgen()
