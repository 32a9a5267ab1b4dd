"""A structure search: mlattice's structures first, then PyXtal's in the candidate cells.

python examples/pyxtal_seeds.py TiO2 --url http://127.0.0.1:8000 --out seeds --relax
"""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import numpy as np
from pymatgen.analysis.structure_matcher import StructureMatcher
from pymatgen.core import Composition, Structure
from pyxtal import pyxtal
from pyxtal.lattice import Lattice
from pyxtal.msg import Comp_CompatibilityError

CANDIDATES = 10
MOST_REPEATS = 3
"""A candidate is dropped after this many draws in a row that repeat an earlier start."""
Cell = Mapping[str, Any]


class Start(NamedTuple):
    """A structure to relax, and the structure or candidate of the reply that it came from."""

    structure: Structure
    origin: Cell


def random_structure(candidate: Cell, random: np.random.Generator) -> Structure | None:
    """Random atoms in the candidate's group and conventional cell. None if they find no room."""
    counts = Composition(candidate["cell_formula"]).get_el_amt_dict()
    parameters = [candidate[name] for name in ("a", "b", "c", "alpha", "beta", "gamma")]
    lattice = Lattice.from_para(*parameters, ltype=candidate["crystal_system"], random_state=random)
    crystal = pyxtal()
    try:
        crystal.from_random(
            group=candidate["space_group"],
            species=list(counts),
            numIons=[round(count) for count in counts.values()],
            lattice=lattice,
            random_state=random,
            max_count=1,  # 400 attempts; ten times as many take minutes where there is no room
        )
    except RuntimeError, Comp_CompatibilityError:
        return None
    return crystal.to_pymatgen()


def starts(structures: Sequence[Cell], candidates: Sequence[Cell]) -> Iterator[Start]:
    """The structures, and then new random ones. Candidates get turns by their probability.

    Cells with shared sites are passed over, since a relaxation needs whole atoms.
    """
    tried: list[Structure] = []
    for one in structures:
        if one["ordered"]:
            tried.append(Structure.from_str(one["cif"], "cif").relabel_sites())
            yield Start(tried[-1], one)

    random, matcher = np.random.default_rng(0), StructureMatcher()
    turns = {index: 1 for index, candidate in enumerate(candidates) if candidate["ordered"]}
    repeats = dict.fromkeys(turns, 0)
    while turns:
        index = max(turns, key=lambda index: candidates[index]["probability"] / turns[index])
        turns[index] += 1
        structure = random_structure(candidates[index], random)
        if structure is not None and not any(matcher.fit(structure, old) for old in tried):
            tried.append(structure)
            repeats[index] = 0
            yield Start(structure, candidates[index])
        else:
            repeats[index] += 1
            if structure is None or repeats[index] == MOST_REPEATS:
                del turns[index]


def relax(paths: Sequence[Path]) -> None:
    """Relax each file's structure with CHGNet, and list the results from the lowest energy."""
    from chgnet.model import StructOptimizer

    optimizer, energies = StructOptimizer(), {}
    for path in paths:
        start = Structure.from_file(path, primitive=True)
        result: Any = optimizer.relax(start, fmax=0.05, steps=200, verbose=False)
        relaxed = path.with_stem(f"{path.stem}-relaxed")
        result["final_structure"].to(relaxed)
        energies[relaxed] = result["trajectory"].energies[-1] / len(start)
    for path in sorted(energies, key=energies.__getitem__):
        print(f"{path}: {energies[path]:.3f} eV/atom")


def main() -> None:
    """Write a CIF for each start, in the order in which to relax them."""
    parser = argparse.ArgumentParser(description="A structure search from mlattice's starts.")
    parser.add_argument("formula", help="with whole counts")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--out", type=Path, default=Path("seeds"))
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--target", choices=("measured", "dft"))
    parser.add_argument("--relax", action="store_true", help="needs `pip install chgnet`")
    arguments = parser.parse_args()
    request = {"formula": arguments.formula}
    request |= {"target": arguments.target} if arguments.target else {}

    def ask(route: str, **fields: Any) -> Any:
        reply = httpx.post(
            f"{arguments.url}/{route}",
            json=request | fields,
            headers={"X-API-Key": os.environ.get("MLATTICE_API_KEY", "")},
            timeout=30,
        )
        return reply.json() if reply.is_success else sys.exit(reply.text)

    found, predicted = ask("structures"), ask("predict", top_k=CANDIDATES)
    for warning in found["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    arguments.out.mkdir(parents=True, exist_ok=True)
    chosen = islice(starts(found["structures"], predicted["candidates"]), arguments.starts)
    paths = []
    for rank, (structure, origin) in enumerate(chosen, 1):
        paths.append(arguments.out / f"{rank}-{origin['cell_formula']}-{origin['space_group']}.cif")
        structure.to(paths[-1])
        kind = "structure" if "sites" in origin else "random, in a candidate"
        print(f"{paths[-1]}: {kind} of probability {origin['probability']:.2f}")
    if not paths:
        sys.exit("No start has whole atoms on its sites.")
    if arguments.relax:
        relax(paths)


if __name__ == "__main__":
    main()
