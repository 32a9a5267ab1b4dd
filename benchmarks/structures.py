"""Scores starting structures against held-out true ones, from the formula alone and unrelaxed.

A structure is right if pymatgen's StructureMatcher, at its defaults, fits it to the true one.
With --ids, the compounds of those entries are scored; otherwise observed `test` compounds. The
model must not have been fitted on them, so any that it knows is an error.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from pymatgen.analysis.structure_matcher import StructureMatcher

from benchmarks.search.compounds import structure_of
from mlattice import Predictor
from mlattice_train.answers import requests
from mlattice_train.scoring import calibration_error
from mlattice_train.table import ground_states, read_tables

MOST_ATOMS = 52
"""In the primitive cell."""


def main() -> None:
    """Print the share found by the first structure and by any of five."""
    parser = argparse.ArgumentParser("python -m benchmarks.structures", description=__doc__)
    parser.add_argument("tables", nargs="+", help="cells with `split` and `observed`, and sites")
    parser.add_argument("--models", type=Path, required=True)
    parser.add_argument("--ids", type=Path, help="a file of material ids, one a line")
    parser.add_argument("--compounds", type=int, default=1000)
    parser.add_argument("--target", choices=["measured", "dft"], default="measured")
    arguments = parser.parse_args()
    table = read_tables(arguments.tables, lambda message: print(message, file=sys.stderr))
    table = table[table["sites"].notna()]
    if arguments.ids:
        table = table[table["material_id"].isin(arguments.ids.read_text().split())]
    else:
        table = ground_states(table[(table["split"] == "test") & (table["observed"] == 1)])
        table = table.sample(frac=1, random_state=0)
    most_atoms = sys.maxsize if arguments.ids else MOST_ATOMS
    predictor = Predictor.load(arguments.models)
    print(report(predictor, table.assign(target=arguments.target), arguments.compounds, most_atoms))


def report(predictor: Predictor, table: pd.DataFrame, compounds: int, most_atoms: int) -> str:
    """The scores on the first `compounds` rows that have at most `most_atoms`."""
    matcher, outcomes = StructureMatcher(), []
    for request, row in zip(requests(table, None, with_z=False), table.itertuples(), strict=True):
        true = structure_of(row)
        if len(true) > most_atoms:
            continue
        if predictor.answer(request)["known"]:
            raise SystemExit(f"The model was fitted on {row.formula}: leave it out of the fit.")
        found = predictor.structures(**request, count=5)
        outcomes.append([(one.properties["probability"], matcher.fit(true, one)) for one in found])
        if len(outcomes) == compounds:
            break
    first = np.mean([bool(own) and own[0][1] for own in outcomes])
    any_of_five = np.mean([any(right for _, right in own) for own in outcomes])
    none = np.mean([not own for own in outcomes])
    chances, right = np.array([pair for own in outcomes for pair in own], float).T
    return (
        f"{len(outcomes)} compounds: first {first:.1%}, any of five {any_of_five:.1%}, "
        f"no structure {none:.1%}, calibration error {calibration_error(chances, right):.3f}"
    )


if __name__ == "__main__":
    main()
