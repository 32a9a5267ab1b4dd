"""What a lab gains from `extend`: half of one family of test cells is added, and the rest scored.

    python -m benchmarks.extend measured_cells.csv.gz --models trial/1

The family is fixed by rule: the commonest space group and most electronegative element among the
measured test cells with fractional counts. Its compounds are halved by a hash.
"""

import argparse
from pathlib import Path

import pandas as pd

from mlattice import Predictor
from mlattice.chemistry.elements import SYMBOL
from mlattice.cli.running import say
from mlattice.model import store
from mlattice.model.features import ELECTRONEGATIVITY
from mlattice.model.model import Model
from mlattice_train.evaluation import acquaintance
from mlattice_train.extend import extended, figures_of
from mlattice_train.fitting.pipeline import drop_non_crystals
from mlattice_train.table import percentile_of, read_tables

_COLUMNS = {
    "median_edge_error_percent": "Median edge error, %",
    "mean_volume_error_percent": "Mean volume error, %",
    "hits_percent": "Hits, %",
    "volume_coverage_at_0.9_percent": "Volume covered at 0.9, %",
    "system_and_z_percent": "System and `z` from the formula, %",
}


def divide(test: pd.DataFrame, model: Model) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The rows to add, and the groups of rows to score."""
    electronegativity = model.elements.properties[:, ELECTRONEGATIVITY]
    elements = test["parsed"].map(lambda formula: formula.numbers)
    anions = elements.map(lambda numbers: max(numbers, key=electronegativity.item))
    is_solution = test["parsed"].map(lambda formula: not formula.is_whole)
    group, anion = (
        test.assign(anion=anions)[is_solution].value_counts(["space_group", "anion"]).idxmax()
    )
    say(f"The family: solid solutions of {SYMBOL[anion]} in space group {group}")
    in_family = is_solution & (test["space_group"] == group) & (anions == anion)
    is_added = in_family & (test["compound"].map(lambda key: percentile_of(key, "extend")) < 50)
    is_new = ~test["compound"].isin(test["compound"][is_added])
    has_sibling = elements.isin(set(elements[is_added]))
    return test[is_added], {
        "Added": test[is_added],
        "The family's others, with the elements of an added cell": test[
            in_family & is_new & has_sibling
        ],
        "The family's others, with other elements": test[in_family & is_new & ~has_sibling],
        "Outside the family": test[~in_family & is_new],
    }


def main() -> None:
    """Print a Markdown table: each figure before and after."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", help="measured cells, with a test split")
    parser.add_argument("--models", type=Path, required=True, help="from fit --train-only")
    arguments = parser.parse_args()
    base = store.load(arguments.models)
    if base.manifest["training"]["splits"] != ["train"]:
        parser.error("the model has seen the test split: fit one with --train-only")
    table = drop_non_crystals(read_tables([arguments.table], say), say)
    test = table[(table["split"] == "test") & (table["target"] == "measured")]
    added, groups = divide(test[~acquaintance(base, test)["measured"]], base)
    predictors = Predictor(base), Predictor(extended(base, added))
    print(f"| Rows | Cells | {' | '.join(_COLUMNS.values())} |")
    print("| --- " * (len(_COLUMNS) + 2) + "|")
    for name, rows in groups.items():
        before, after = (figures_of(predictor, rows, "measured") for predictor in predictors)
        changes = [
            f"{before[key]:.{digits}f} → {after[key]:.{digits}f}"
            for key in _COLUMNS
            for digits in [2 if "error" in key else 1]
        ]
        print(f"| {name} | {after['cells']:,} | {' | '.join(changes)} |")


if __name__ == "__main__":
    main()
