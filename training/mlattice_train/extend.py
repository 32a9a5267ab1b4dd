"""`mlattice-train extend`: a base model with a lab's cells, and how well it predicted them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.errors import MlatticeError
from mlattice.model.cells import CELL
from mlattice.model.features import MENDELEEV
from mlattice.model.model import Model
from mlattice_train.answers import MEASURES, Answers
from mlattice_train.evaluation import acquaintance
from mlattice_train.fitting.extension import add_cells
from mlattice_train.fitting.records import with_types
from mlattice_train.fitting.structure_types.learning import extend_types
from mlattice_train.gaps import fill_gaps
from mlattice_train.scoring import Scores, cell_errors
from mlattice_train.spellings import with_spellings

_MOST_ASKED = 2000  # of each group of rows
_SAME_VOLUME = 0.005
# In log odds. A stated `screened` outranks the base's opinion, which outranks the other evidence.
# Together they stay well below the lead that `recall` gives a later generation.
_SCREENED_LEAD, _BASE_WEIGHT, _UNLISTED = 18.0, 2.0, 0.01


def extended(base: Model, table: pd.DataFrame) -> Model:
    """`base` with the cells of `table`, which lead its own, and with their structure types."""
    generation = int(base.cell_forest.cells["generation"].max()) + 1
    if generation > np.iinfo(CELL["generation"]).max:
        raise MlatticeError(
            f"This model has been extended {generation - 1} times, which is the limit: "
            "extend its first base with all the tables at once."
        )
    model = fill_gaps(base, table)
    rows = with_spellings(table.assign(handicap=_handicaps(base, table)), base.elements)
    if table["sites"].notna().any():
        types, members = extend_types(base.types, rows, base.elements.properties[:, MENDELEEV])
        model, rows = replace(model, types=types), with_types(rows, members)
    model = add_cells(model, rows, generation)
    name = base.manifest["version"]
    training = model.manifest["training"] | {
        "cells": base.manifest["training"]["cells"] + len(table),
        "base": name,
        "cells_added": len(table),
    }
    note = f"Not scored. This is model {name} with {len(table):,} cells added: see that model."
    manifest = model.manifest | {"training": training, "scores": {"note": note}}
    return replace(model, manifest=manifest)


def _handicaps(base: Model, table: pd.DataFrame) -> pd.Series:
    """How far each measured cell falls behind the lab's likeliest one of its compound.

    A lab's table alone cannot tell quartz from stishovite, but the base can.
    """
    measured = table[table["target"] == "measured"]
    rivals = measured[measured["compound"].duplicated(keep=False)]
    chances = pd.Series(_UNLISTED, rivals.index)
    if len(rivals):
        answers = Answers(
            Predictor(base), rivals, None, with_z=False, top_k=5, target=base.targets[-1]
        )
        listed = answers.candidates().query("label").groupby("reply")["probability"].sum()
        chances[answers.table.index[listed.index.astype(int)]] += listed.to_numpy()
    leads = _SCREENED_LEAD * rivals["screened"] + _BASE_WEIGHT * np.log(chances)
    behind = leads.groupby(rivals["compound"]).transform("max") - leads
    return behind.reindex(table.index, fill_value=0.0)


def unreturned(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """Rows of the compounds whose formula alone gives none of their cells in `table`."""
    answers = Answers(Predictor(model), table, None, with_z=False, most=_MOST_ASKED)
    asked = answers.table.assign(replied=answers.cells[:, MEASURES.index("volume")])
    pairs = asked[["compound", "target", "replied"]].merge(table, on=["compound", "target"])
    returned = pairs["compound"][np.isclose(pairs["replied"], pairs["volume"], _SAME_VOLUME)]
    return asked[~asked["compound"].isin(returned)]


def base_scores(base: Model, table: pd.DataFrame) -> Scores:
    """How well `base` gives the cells of `table`, by kind and by what it had of each compound."""
    lead = (
        f"How well model {base.manifest['version']} gave these cells before they were added. "
        "Columns: it had no cell of the compound (new), one of the other kind only, or one of "
        "this kind (known). Only the first two are predictions."
    )
    notes = [lead]
    scores: Scores = {}
    for target, rows in table.groupby("target"):
        asked = target if target in base.targets else base.targets[0]
        if asked != target:
            notes.append(f"It has no {target} cells, so its {asked} ones stand in.")
        has = acquaintance(base, rows)
        groups = {
            "new": ~has.any(axis=1),
            "other_kind": has.any(axis=1) & ~has[target],
            "known": has[target],
        }
        figures = {
            name: figures_of(Predictor(base), rows[chosen], asked)
            for name, chosen in groups.items()
            if chosen.any()
        }
        scores[f"{target}_cells"] = {"by_compound": figures}
    return {"note": " ".join(notes), **scores}


def figures_of(predictor: Predictor, table: pd.DataFrame, target: str) -> Scores:
    """Errors with the system and z given; and how often it infers those from the formula alone."""
    given, bare = (
        Answers(predictor, table, what, with_z=bool(what), most=_MOST_ASKED, target=target)
        for what in ("crystal_system", None)
    )
    figures: Scores = {"refused": given.n_asked - len(given.replies)}
    if given.replies:
        low, high = np.transpose([reply["intervals"]["volume"] for reply in given.replies])
        volumes = given.true[:, MEASURES.index("volume")]
        covered = np.mean((low <= volumes) & (volumes <= high))
        figures = cell_errors(given.cells, given.true) | figures
        figures["volume_coverage_at_0.9_percent"] = round(100 * covered, 2)
    if bare.replies:
        figures["system_and_z_percent"] = round(100 * bare.inferred().all(axis=1).mean(), 2)
    return figures
