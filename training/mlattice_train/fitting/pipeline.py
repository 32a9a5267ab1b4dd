"""The whole of a fit: clean, fit, calibrate, score."""

from dataclasses import replace
from typing import Any

import pandas as pd

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.model import store
from mlattice.model.model import Model
from mlattice_train.fitting.calibration import FEWEST_CELLS, calibrate, usable
from mlattice_train.fitting.parts import fit_parts
from mlattice_train.scoring import score
from mlattice_train.table import Report, percentile_of
from mlattice_train.tables.volumes import plausible_cells

_CALIBRATION_PERCENT = 20


def drop_non_crystals(table: pd.DataFrame, report: Report) -> pd.DataFrame:
    """`table` without the cells that are mostly vacuum, or too small for their atoms."""
    return plausible_cells(table, store.load().elements, report)


def fit_calibrated(table: pd.DataFrame, seed: int, report: Report) -> Model:
    """A model of all of `table`, calibrated by a first fit that sets some compounds aside."""
    aside = table["compound"].map(lambda key: percentile_of(key, f"calibration {seed}"))
    is_aside = aside < _CALIBRATION_PERCENT
    first = None
    if FEWEST_CELLS <= is_aside.sum() < len(table):
        report(f"Fitting on {(~is_aside).sum():,} cells, to calibrate on {is_aside.sum():,} others")
        first = fit_parts(table[~is_aside], seed)
    report(f"Fitting on {len(table):,} cells")
    model = fit_parts(table, seed)
    return _calibrated(model, first, table[is_aside], report) if first else model


def _calibrated(model: Model, earlier: Model, unseen: pd.DataFrame, report: Report) -> Model:
    """`model` with the calibration of `earlier`, a fit without the compounds in `unseen`."""
    n = len(usable(earlier, unseen))
    report(f"Calibrating on {n:,} cells")
    training = model.manifest["training"] | {"calibration_cells": n * (n >= FEWEST_CELLS)}
    return replace(
        model,
        calibration=calibrate(earlier, unseen),
        manifest=model.manifest | {"training": training},
    )


def fit(table: pd.DataFrame, seed: int, report: Report, *, train_only: bool = False) -> Model:
    """A model of `table`, with the scores of a fit on its `train` rows alone."""
    crystals = drop_non_crystals(table, report)
    is_test = crystals["split"] == "test"
    train, test = crystals[~is_test], crystals[is_test]
    scores: dict[str, Any] = {"note": "Not scored: the tables have no train rows or no test rows."}
    if train.empty and train_only:
        raise MlatticeError("No cell is in the train split.")
    if train.empty or test.empty:
        model = fit_calibrated(crystals, seed, report)
    else:
        model = fit_calibrated(train, seed, report)
        # Where the tables mark void cells themselves, scores follow their marks and not our rule.
        scored = table[(table["split"] == "test") & ~table["void"]] if table["void"].any() else test
        report(f"Scoring on {len(scored):,} test cells")
        scores = {
            "note": "Scores of a fit on the train split alone, on the test split.",
            **score(Predictor(model), scored),
        }
        if not train_only:
            report(f"Fitting on all {len(crystals):,} cells")
            model = _calibrated(fit_parts(crystals, seed), model, test, report)
            scores["note"] += " This model was then fitted on both splits."
    training = {"calibration_cells": 0} | model.manifest["training"]
    training |= {"splits": ["train"] if train_only else sorted(set(crystals["split"]))}
    training |= {"cells_left_out": len(table) - len(crystals)}
    if not training["calibration_cells"]:
        report(
            "Too few cells to calibrate on: intervals are wide, and probabilities are raw votes."
        )
    return replace(
        model, manifest=model.manifest | {"training": training, "seed": seed, "scores": scores}
    )
