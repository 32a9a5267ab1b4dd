"""The ways to start a search. Each is given the true structure, and says what it reads of it."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from pymatgen.core import Structure
from pyxtal import pyxtal
from pyxtal.lattice import Lattice
from pyxtal.msg import Error as PyxtalError
from pyxtal.symmetry import Group

from examples.pyxtal_seeds import CANDIDATES, starts
from mlattice import Predictor
from mlattice.chemistry.formula import common_factor, write_symbols
from mlattice.exports.codes import CODES
from mlattice.exports.seeds import seed_for

TARGET = "dft"
"""A search minimises a computed energy, and the true structures are computed ones."""


def by_default(true: Structure, _: Predictor) -> Iterator[Structure]:
    """The true primitive contents in random groups, at PyXtal's own guess of the volume."""
    return _in_random_groups(true, None)


def at_exported_volume(true: Structure, predictor: Predictor) -> Iterator[Structure]:
    """The same contents and groups, at the volume that an export gives for them."""
    request = {"formula": true.formula, "z": 1, "target": TARGET}
    return _in_random_groups(true, seed_for(CODES["cryspy"], request, predictor.answer).volume)


def in_candidates(true: Structure, predictor: Predictor) -> Iterator[Structure]:
    """From the formula alone: random crystals in the candidates' groups and cells."""
    return (start.structure for start in starts([], _candidates(true, predictor)))


def from_structures(true: Structure, predictor: Predictor) -> Iterator[Structure]:
    """From the formula alone: the example's search."""
    structures = predictor.answer_structures(_bare_request(true))["structures"]
    return (start.structure for start in starts(structures, _candidates(true, predictor)))


def _bare_request(true: Structure) -> dict[str, Any]:
    counts = true.composition.get_el_amt_dict()
    factor = common_factor(counts.values())
    formula = write_symbols(counts, [count / factor for count in counts.values()])
    return {"formula": formula, "z": "auto", "target": TARGET}


def _candidates(true: Structure, predictor: Predictor) -> list[Any]:
    return predictor.answer(_bare_request(true) | {"top_k": CANDIDATES})["candidates"]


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
                max_count=1,  # 400 attempts; ten times as many take minutes where there is no room
            )
        except RuntimeError, ValueError, PyxtalError:  # no room for the atoms
            continue
        yield crystal.to_pymatgen()
