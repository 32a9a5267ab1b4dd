"""Scores a finished model on a table, so that recall never passes for prediction."""

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.model.features import Contents
from mlattice.model.forest import NOBODY, searches_from
from mlattice.model.model import Model
from mlattice.model.readings import reductions
from mlattice_train.answers import Answers
from mlattice_train.fitting.pipeline import drop_non_crystals, score_unseen
from mlattice_train.report import Report
from mlattice_train.scoring import Scores, cell_errors

_RECALLED_SAMPLE = 2000


def acquaintance(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """For each row: whether the model has a `dft` cell of its composition, and a `measured` one."""
    numbers, counts = written = Contents.of(table["parsed"].tolist(), table["z"].tolist())
    reduced = Contents(numbers, (counts * reductions(model.elements, written)[:, :1]).round(9))
    searches = searches_from(measured=(table["target"] == "measured").to_numpy())
    rows = model.own_phases(model.symmetry_queries(reduced, searches))
    is_measured = model.symmetry_forest.cells["measured"][rows] > 0
    kinds = {"dft": ~is_measured, "measured": is_measured}
    return pd.DataFrame(
        {kind: np.any(own & (rows != NOBODY), axis=1) for kind, own in kinds.items()}, table.index
    )


def evaluate(model: Model, table: pd.DataFrame, split: str | None, report: Report) -> Scores:
    """The scores on the rows of `split` that are new to `model`, and a `note` that explains them.

    The rows that it was fitted on are scored apart, under `recalled`.
    """
    has_marks = table["void"].any()  # then scores follow the marks, as those of a fit do
    crystals = drop_non_crystals(table, (lambda _: None) if has_marks else report)
    has_test = (table["has_split"] & (table["split"] == "test")).any()
    split = split or ("test" if has_test else "all")
    rows = table[~table["void"]] if has_marks else crystals
    rows = rows[(rows["split"] == split) | (split == "all")]
    if rows.empty:
        raise MlatticeError(f"No cell is in the {split} split.")
    rows, notes = _of_its_targets(model, rows)

    # A computed twin is fair help for a measured cell: most compounds have one.
    has = acquaintance(model, rows)
    is_recalled = has["measured"] | (has["dft"] & (rows["target"] == "dft"))
    unseen, recalled = rows[~is_recalled], rows[is_recalled]
    report(f"Scoring model {model.manifest['version']} on {len(rows):,} cells (split: {split})")
    is_trial = model.manifest["training"].get("splits") == ["train"]
    is_twin = is_trial & (unseen["target"] == "dft") & (unseen["split"] == "test")
    twins = unseen[is_twin & unseen.index.isin(crystals.index)]
    scores = score_unseen(model, unseen, twins)
    if len(twins) and (unseen["target"] == "measured").any():
        notes.append(
            f"Measured cells are scored with the tables' {len(twins):,} computed test cells added "
            "to the model, as a fit on both splits has them."
        )
    if len(recalled):
        notes.append(
            f"The model was fitted on the compounds of {len(recalled):,} rows, which would flatter "
            "it: they count only under 'recalled', which is no test score. To test on them, fit "
            "with --train-only and score the test split."
        )
        scores["recalled"] = _recall_scores(model, recalled)
    lead = f"Scores on {len(unseen):,} cells that the model was not fitted on (split: {split})."
    return {"note": " ".join([lead if len(unseen) else "No test score.", *notes]), **scores}


def _of_its_targets(model: Model, table: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The rows of a kind that the model gives, and a note on the others."""
    is_given = table["target"].isin(model.targets)
    if is_given.all():
        return table, []
    lack = (
        f"Model {model.manifest['version']} was fitted on {model.targets[0]} cells alone, so it "
        f"cannot be scored on the {(~is_given).sum():,} {table['target'][~is_given].iloc[0]} rows"
    )
    if not is_given.any():
        raise MlatticeError(
            f"{lack}. To compare the two kinds all the same, give the table a target column that "
            f"says {model.targets[0]}."
        )
    return table[is_given], [f"{lack}: they are left out."]


def _recall_scores(model: Model, table: pd.DataFrame) -> Scores:
    answers = Answers(Predictor(model), table, "crystal_system", with_z=True, most=_RECALLED_SAMPLE)
    errors = cell_errors(answers.cells, answers.true) if answers.replies else {}
    return {"rows": len(table), **errors}
