"""Relaxes a structure with CHGNet, once: each result is kept on disk under its start."""

import hashlib
import json
import os
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ase.filters import FrechetCellFilter
from ase.optimize import FIRE
from pymatgen.core import Structure

POTENTIAL = "0.3.0"
LARGEST_FORCE = 0.05  # eV/Å
MOST_STEPS = 200


class Relaxed(NamedTuple):
    """Where a relaxation ended."""

    energy: float  # eV/atom
    steps: int


@cache
def _calculator() -> Any:
    import torch
    from chgnet.model import CHGNet, CHGNetCalculator

    torch.set_num_threads(1)
    model = CHGNet.load(model_name=POTENTIAL, use_device="cpu", verbose=False)
    return CHGNetCalculator(model, use_device="cpu", on_isolated_atoms="ignore")


def _relax(start: Structure) -> dict[str, Any]:
    atoms = start.to_ase_atoms()
    atoms.calc = _calculator()
    movable: Any = FrechetCellFilter(atoms)
    optimizer = FIRE(movable, logfile=None)
    optimizer.run(fmax=LARGEST_FORCE, steps=MOST_STEPS)
    return {
        "energy": float(atoms.get_potential_energy()) / len(atoms),
        "steps": optimizer.nsteps,
    }


def relax(start: Structure, folder: Path) -> Relaxed:
    """Relax the positions and the cell of `start`'s primitive cell, unless `folder` has it."""
    start = start.get_primitive_structure(tolerance=0.01)
    numbers = [*start.lattice.parameters, *start.frac_coords.flat]
    key = (POTENTIAL, LARGEST_FORCE, MOST_STEPS, start.atomic_numbers)
    text = json.dumps([key, [round(number * 1e5) for number in numbers]])
    path = folder / f"{hashlib.sha256(text.encode()).hexdigest()[:24]}.json"
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}.part")
        unfinished.write_text(json.dumps(_relax(start)))
        unfinished.replace(path)
    kept = json.loads(path.read_text())
    return Relaxed(kept["energy"], kept["steps"])
