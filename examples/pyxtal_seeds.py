"""Seeds a structure search: asks a running mlattice for cells, and fills them with PyXtal.

python examples/pyxtal_seeds.py TiO2 --url http://127.0.0.1:8000 --out seeds
"""

import argparse
import os
import sys
from pathlib import Path
from typing import Any

import httpx
from pymatgen.core import Composition
from pyxtal import pyxtal
from pyxtal.lattice import Lattice
from pyxtal.msg import Comp_CompatibilityError


def build(candidate: dict[str, Any], seed: int = 0, *, use_cell: bool = True) -> Any:
    """A random crystal with the candidate's group and contents, in its conventional cell."""
    counts = Composition(candidate["cell_formula"]).get_el_amt_dict()
    parameters = [candidate[name] for name in ("a", "b", "c", "alpha", "beta", "gamma")]
    lattice = Lattice.from_para(*parameters, ltype=candidate["crystal_system"])
    crystal = pyxtal()
    crystal.from_random(
        group=candidate["space_group"],
        species=list(counts),
        numIons=[round(count) for count in counts.values()],
        lattice=lattice if use_cell else None,
        random_state=seed,
    )
    return crystal


def main() -> None:
    """Write a CIF for each candidate."""
    parser = argparse.ArgumentParser(description="Random structures in predicted cells.")
    parser.add_argument("formula", help="with whole counts")
    parser.add_argument("--url", default="http://127.0.0.1:8000")
    parser.add_argument("--out", type=Path, default=Path("seeds"))
    arguments = parser.parse_args()

    reply = httpx.post(
        f"{arguments.url}/predict",
        json={"formula": arguments.formula, "top_k": 3},
        headers={"X-API-Key": os.environ.get("MLATTICE_API_KEY", "")},
        timeout=30,
    )
    if not reply.is_success:
        sys.exit(reply.text)
    arguments.out.mkdir(exist_ok=True)
    for rank, candidate in enumerate(reply.json()["candidates"], 1):
        name = f"{rank}-{candidate['cell_formula']}-{candidate['space_group']}.cif"
        if "." in candidate["cell_formula"]:
            print(f"{name}: PyXtal needs whole counts", file=sys.stderr)
            continue
        try:
            build(candidate).to_file(str(arguments.out / name))
        except (RuntimeError, Comp_CompatibilityError) as error:  # no room for the atoms
            print(f"{name}: {error}", file=sys.stderr)
        else:
            print(f"{arguments.out / name}: probability {candidate['probability']:.2f}")


if __name__ == "__main__":
    main()
