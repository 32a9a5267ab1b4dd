"""Scores a model's cells for the bare formulas of well-known materials, or fits their ranking.

familiar.csv is model-labelled: room-temperature cells from recall, good to about 0.1%. A formula
with several rows has that many equally familiar forms. A hash splits the compounds in two, and the
weights of `mlattice_train.fitting.familiarity` are fitted on the `tune` half alone.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mlattice import Predictor
from mlattice.chemistry.formula import parse
from mlattice.crystal.cell import is_hit, volume_of
from mlattice.crystal.handedness import EITHER_HAND
from mlattice.crystal.systems import PARAMETERS, SYSTEM_OF_GROUP, CrystalSystem
from mlattice_train.answers import MEASURES, comparable
from mlattice_train.fitting.familiarity import phase_evidence, phases_of, row_evidence
from mlattice_train.fitting.pipeline import drop_non_crystals
from mlattice_train.table import percentile_of, read_tables
from mlattice_train.tables.splits import compound_of

MATERIALS = Path(__file__).with_suffix(".csv")
PENALTY = 0.5  # on the squared weights, against the summed log likelihood
AS_GOOD = 0.001  # a row whose worst edge is this close to the best row's counts as right too


def read_materials() -> pd.DataFrame:
    """The list, with each form's `compound`, `half`, `n_atoms` and whole cell."""
    forms = pd.read_csv(MATERIALS)
    parsed = [parse(formula) for formula in forms["formula"]]
    systems = forms["space_group"].map(SYSTEM_OF_GROUP)
    is_hexagonal = systems.isin([CrystalSystem.TRIGONAL, CrystalSystem.HEXAGONAL])
    forms = forms.assign(
        compound=[compound_of(formula) for formula in parsed],
        n_atoms=forms["z"] * [formula.n_atoms for formula in parsed],
        alpha=90.0,
        gamma=np.where(is_hexagonal, 120.0, 90.0),
    )
    return forms.assign(
        volume=[volume_of(cell) for cell in forms[list(PARAMETERS)].to_numpy()],
        half=["tune" if percentile_of(one, "familiar") < 50 else "check" for one in forms.compound],
    )


def _on_lattice_axes(cells: pd.DataFrame) -> list[list[float]]:
    kinds = cells.assign(target="measured", system=cells["space_group"].map(SYSTEM_OF_GROUP))
    return comparable(cells[MEASURES].to_numpy(), kinds, in_setting=False).tolist()


def judged(cells: pd.DataFrame, forms: pd.DataFrame) -> pd.DataFrame:
    """`cells`, each held against the nearest of its compound's familiar `forms`.

    `hit` is for the cell alone, and `phase` asks for the space group too. `errors` are the edges'.
    """
    truths = forms.assign(true=_on_lattice_axes(forms), group=EITHER_HAND[forms["space_group"]])
    pairs = cells.assign(cell=_on_lattice_axes(cells), row=cells.index).merge(
        truths[["compound", "half", "true", "group", "n_atoms"]],
        on="compound",
        suffixes=("", "_true"),
    )
    errors = np.abs(np.array(pairs["cell"].tolist()) / np.array(pairs["true"].tolist()) - 1)[:, :3]
    pairs["hit"] = list(map(is_hit, pairs["cell"], pairs["true"], strict=True))
    pairs["phase"] = pairs["hit"] & (EITHER_HAND[pairs["space_group"]] == pairs["group"])
    pairs["same_size"] = np.isclose(pairs["n_atoms"], pairs["n_atoms_true"], rtol=0.01)
    pairs = pairs.assign(errors=list(errors), worst=errors.max(axis=1))
    pairs = pairs.sort_values(["phase", "hit", "worst"], ascending=[False, False, True])
    return pairs.drop_duplicates("row").set_index("row").sort_index()


def conditional_logit(
    evidence: pd.DataFrame, choices: pd.Series, is_right: pd.Series
) -> dict[str, float]:
    """The weights under which each choice most likely falls on one of its right rows."""
    is_decidable = is_right.groupby(choices).transform("any")
    x, right = evidence[is_decidable].to_numpy(), is_right[is_decidable].to_numpy()
    choice = choices[is_decidable].factorize()[0]

    def loss(weights: np.ndarray) -> float:
        odds = np.exp(x @ weights)
        chances = np.bincount(choice, odds * right) / np.bincount(choice, odds)
        return PENALTY * weights @ weights / 2 - np.log(chances).sum()

    weights = minimize(loss, np.zeros(x.shape[1])).x
    return dict(zip(evidence, weights.round(2).tolist(), strict=True))


def refit(table: pd.DataFrame, forms: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Both sets of weights, from the cells that `table` has of the `tune` half."""
    forms = forms[forms["half"] == "tune"]
    cells = judged(table[table["compound"].isin(forms["compound"])], forms)
    phase, is_measured = phases_of(cells), cells["target"] == "measured"
    is_familiar = (cells["phase"] & cells["same_size"]).groupby(phase).transform("any")
    phases, rows = cells[~phase.duplicated()], cells[is_measured & is_familiar]
    least = rows["worst"].groupby(phase).transform("min")
    return {
        "PHASE_WEIGHTS": conditional_logit(
            phase_evidence(table).loc[phases.index], phases["compound"], is_familiar[phases.index]
        ),
        "ROW_WEIGHTS": conditional_logit(
            row_evidence(cells).loc[rows.index], phase[rows.index], rows["worst"] < least + AS_GOOD
        ),
    }


def answered(predictor: Predictor, forms: pd.DataFrame) -> pd.DataFrame:
    """The judged reply to each compound's bare formula. A refusal raises its error."""
    asked = forms.drop_duplicates("compound")
    replies: list[Any] = [predictor.predict(formula, z="auto") for formula in asked["formula"]]
    cells = pd.DataFrame(replies)[["predicted_space_group", "n_atoms", *MEASURES]]
    cells = cells.rename(columns={"predicted_space_group": "space_group"})
    return judged(cells.assign(**asked[["formula", "compound"]].to_dict("list")), forms)


def report(answers: pd.DataFrame) -> None:
    """Print each half's scores, and its misses."""
    for half, cells in answers.groupby("half"):
        print(
            f"{half}: {len(cells)} materials, {cells['hit'].mean():.1%} hits, "
            f"{cells['phase'].mean():.1%} with the space group too, "
            f"median edge error {np.median(cells['errors'].tolist()):.3%}"
        )
        for miss in cells[~cells["hit"]].itertuples():
            edges = f"{miss.a:.3f} {miss.b:.3f} {miss.c:.3f}"
            print(f"  {miss.formula}: {edges} in group {miss.space_group}, not {miss.group}")


def main() -> None:
    """Score a model, or print refitted weights."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a model's folder; the shipped one if absent")
    parser.add_argument("--refit", nargs="+", metavar="TABLE", help="fit on these training tables")
    options = parser.parse_args()
    forms = read_materials()
    if options.refit:
        table = drop_non_crystals(read_tables(options.refit, print), print)
        for name, weights in refit(table, forms).items():
            print(f"{name} = {weights}")
    else:
        report(answered(Predictor.load(options.models), forms))


if __name__ == "__main__":
    main()
