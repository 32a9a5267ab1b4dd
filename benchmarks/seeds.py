"""How close PyXtal's starting cells come to the true ones, with and without mlattice.

Both sides get the true space group and contents, so that only the cell differs. Use a model that
was fitted with --train-only.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from pyxtal.msg import Error as PyxtalError

from examples.pyxtal_seeds import build
from mlattice import Predictor
from mlattice_train.answers import MEASURES, requests
from mlattice_train.scoring import cell_errors
from mlattice_train.table import ground_states, read_tables


def held_out(path: str, n: int) -> list[tuple[str, Any]]:
    """The reduced formula and most stable row of `n` compounds of the table's test split."""
    table = read_tables([path], print)
    rows = ground_states(table[(table["split"] == "test") & ~table["void"]]).sample(
        n, random_state=0
    )
    asked = requests(rows, None, with_z=False)
    return [
        (request["formula"], row) for request, row in zip(asked, rows.itertuples(), strict=True)
    ]


def main() -> None:
    """Print the errors of both sides' starting cells, with edges sorted."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--models", type=Path, required=True)
    arguments = parser.parse_args()
    predictor = Predictor.load(arguments.models)
    cells: dict[str, list[list[float]]] = {"without": [], "with": [], "true": []}
    for _, row in held_out(arguments.table, 200):
        reply = predictor.predict(row.formula, z=row.z, space_group=row.space_group)
        cells["true"].append([getattr(row, name) for name in MEASURES])
        for side in ("without", "with"):
            try:
                lattice = build(dict(reply), use_cell=side == "with").lattice
                cells[side].append([*lattice.get_para(degree=True), lattice.volume])
            except (RuntimeError, PyxtalError):
                cells[side].append([np.nan] * 7)
    arrays = {side: np.array(values) for side, values in cells.items()}
    for array in arrays.values():
        array[:, :3].sort(axis=1)  # PyXtal alone draws its axes in any order
    for side in ("without", "with"):
        built = ~np.isnan(arrays[side][:, 0])
        print(side, "mlattice:", cell_errors(arrays[side][built], arrays["true"][built]))


if __name__ == "__main__":
    main()
