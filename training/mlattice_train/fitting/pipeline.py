"""The whole of a fit: clean, fit, calibrate, score, and fit on everything."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.model import store
from mlattice.model.model import Model
from mlattice.model.network import Network
from mlattice.model.structure_types import StructureTypes
from mlattice_train.fitting.calibration import FEWEST_CELLS, calibrate
from mlattice_train.fitting.extension import add_cells
from mlattice_train.fitting.parts import (
    TEACHING_SHARE,
    fit_networks,
    grow_forests,
    learn_types,
    with_networks,
)
from mlattice_train.scoring import Scores, score
from mlattice_train.table import Report
from mlattice_train.tables.splits import families, percentile_of
from mlattice_train.tables.volumes import plausible_cells

FEWEST_FOR_NETWORKS = 5000
"""With fewer cells the forests' own votes do as well, and a model has no networks."""
_CALIBRATION_PERCENT, _SMALL_TABLE_PERCENT = 8, 20
_SMALL_TABLE = 20_000


def drop_non_crystals(table: pd.DataFrame, report: Report) -> pd.DataFrame:
    """`table` without the cells that are mostly vacuum, or too small for their atoms."""
    return plausible_cells(table, store.load().elements, report)


def set_aside(table: pd.DataFrame, seed: int) -> pd.Series:
    """The rows to calibrate on. Compounds with no computed cell are few, so twice as many go."""
    percentile = families(table).map(lambda key: percentile_of(key, f"calibration {seed}"))
    has_computed = table["compound"].isin(table["compound"][table["target"] == "dft"])
    percent = np.where(has_computed, 1, 2) * _CALIBRATION_PERCENT
    is_aside = percentile < (percent if len(table) > _SMALL_TABLE else _SMALL_TABLE_PERCENT)
    return is_aside & (FEWEST_CELLS <= is_aside.sum() < len(table))


def fit_calibrated(
    table: pd.DataFrame, seed: int, report: Report, fewest_compounds: int = 2
) -> Model:
    """A model of all of `table`. Its networks and calibration are fitted without some compounds."""
    report(f"Learning structure types from {table['sites'].notna().sum():,} cells with sites")
    types, table = learn_types(table, fewest_compounds)
    is_aside = set_aside(table, seed)
    rest = table[~is_aside]
    networks: tuple[Network | None, Network | None] = None, None
    if len(rest) >= FEWEST_FOR_NETWORKS:
        report(f"Fitting the networks on {len(rest):,} cells")
        networks = fit_networks(grow_forests(rest, types, seed, TEACHING_SHARE), seed)
    # The forests that taught the networks have larger leaves, so their calibration would not fit.
    report(f"Growing forests on {len(rest):,} cells")
    model = with_networks(grow_forests(rest, types, seed), *networks)
    model.manifest["training"]["calibration_cells"] = int(is_aside.sum())
    if not is_aside.any():
        return model
    report(f"Calibrating on {is_aside.sum():,} other cells")
    model = replace(model, calibration=calibrate(model, table[is_aside]))
    report(f"Growing forests on {len(table):,} cells")
    return _regrown(model, types, table, seed)


def score_unseen(model: Model, table: pd.DataFrame, crystals: pd.DataFrame) -> Scores:
    """The scores on `table`. Its measured cells are scored with its computed `crystals` known."""
    scores = score(Predictor(model), table[table["target"] == "dft"])
    measured = table[table["target"] == "measured"]
    if len(measured):
        informed = add_cells(model, crystals[crystals["target"] == "dft"])
        scores |= score(Predictor(informed), measured)
    return scores


def _regrown(model: Model, types: StructureTypes, table: pd.DataFrame, seed: int) -> Model:
    """`model`'s networks and calibration, over new forests of a table from `learn_types`."""
    forests = grow_forests(table, types, seed)
    grown = with_networks(forests, model.cell_network, model.symmetry_network)
    grown.manifest["training"]["calibration_cells"] = model.manifest["training"][
        "calibration_cells"
    ]
    return replace(grown, calibration=model.calibration)


def fit(
    table: pd.DataFrame,
    seed: int,
    report: Report,
    *,
    train_only: bool = False,
    fewest_compounds: int = 2,
) -> Model:
    """A model of `table`, with the scores of a fit on its `train` rows alone.

    It keeps the structure types that `fewest_compounds` share.
    """
    crystals = drop_non_crystals(table, report)
    is_test = crystals["split"] == "test"
    train, test = crystals[~is_test], crystals[is_test]
    scores: dict[str, Any] = {"note": "Not scored: the tables have no train rows or no test rows."}
    if train.empty and train_only:
        raise MlatticeError("No cell is in the train split.")
    model = fit_calibrated(crystals if train.empty else train, seed, report, fewest_compounds)
    if len(train) and len(test):
        # Where the tables mark void cells themselves, scores follow their marks and not our rule.
        scored = table[(table["split"] == "test") & ~table["void"]] if table["void"].any() else test
        report(f"Scoring on {len(scored):,} test cells")
        scores = {
            "note": "Scores of a fit on the train split alone, on the test split.",
            **score_unseen(model, scored, test),
        }
        if not train_only:
            report(f"Growing forests on all {len(crystals):,} cells")
            model = _regrown(model, *learn_types(crystals, fewest_compounds), seed)
            scores["note"] += " This model's forests were then grown on both splits."
    training = model.manifest["training"] | {
        "splits": ["train"] if train_only else sorted(set(crystals["split"])),
        "cells_left_out": len(table) - len(crystals),
    }
    if not training["calibration_cells"]:
        report(
            "Too few cells to calibrate on: intervals are wide, and probabilities are raw votes."
        )
    return replace(
        model, manifest=model.manifest | {"training": training, "seed": seed, "scores": scores}
    )
