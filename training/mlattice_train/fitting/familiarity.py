"""Which of a compound's phases a lab would find at room temperature.

No table says so. A linear score of the evidence for each phase ranks them.
"""

import numpy as np
import pandas as pd

from mlattice.crystal.wyckoff import LOG_OPERATIONS

WEIGHTS = {
    "observed": 2.0,
    "measured": 1.0,
    "screened": 1.5,
    "e_hull": -2.0,
    "ground_state": 0.5,
    "log_rows": 0.5,
    "log_reports": 0.7,
    "compression": -1.0,
    "log_atoms": -0.3,
    "log_operations": 0.0,
}
"""Fitted by `benchmarks.familiar`, on its model-labelled list of well-known materials."""

_SCREENED_ROW = 4.0  # within a phase, a cell from a paper on neither heat nor pressure leads
_UNKNOWN_E_HULL = 0.03  # eV an atom, for a phase with no computed cell


def phase_evidence(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `WEIGHTS`, alike for the rows of one compound, group and cell size."""
    is_measured = table["target"] == "measured"
    phase = table.groupby(["compound", "space_group", table["n_atoms"].round(2)]).ngroup()
    compound = table.groupby("compound").ngroup()

    def of_phase(values: pd.Series, how: str) -> pd.Series:
        return values.astype(float).groupby(phase).transform(how)

    e_hull = of_phase(table["e_hull"], "min")
    above = e_hull - e_hull.groupby(compound).transform("min")
    log_volume = np.log(table["volume"] / table["n_atoms"])
    usual = log_volume.where(is_measured | (table["observed"] == 1)).groupby(compound)
    compression = usual.transform("median") - of_phase(log_volume, "median")
    return pd.DataFrame(
        {
            "observed": of_phase(table["observed"] == 1, "max"),
            "measured": of_phase(is_measured, "max"),
            "screened": of_phase(table["screened"] & is_measured, "max"),
            "e_hull": np.log1p(above.fillna(_UNKNOWN_E_HULL) / 0.02),
            "ground_state": (above == 0).astype(float),
            "log_rows": np.log1p(of_phase(is_measured, "sum")),
            "log_reports": np.log1p(of_phase(table["reports"] * is_measured, "max")),
            "compression": 10 * compression.fillna(0).clip(0, 0.3),
            "log_atoms": np.log(table["n_atoms"]),
            "log_operations": LOG_OPERATIONS[table["space_group"]],
        }
    )


def familiarity(table: pd.DataFrame) -> pd.Series:
    """Each row's log odds of being the familiar cell, among those of its compound."""
    scores = phase_evidence(table)[list(WEIGHTS)] @ np.array(list(WEIGHTS.values()))
    phase = [table["compound"], table["space_group"], table["n_atoms"].round(2)]
    is_measured = table["target"] == "measured"
    odds = np.exp(_SCREENED_ROW * (is_measured * 1.0 + (is_measured & table["screened"])))
    return scores + np.log(odds / odds.groupby(phase).transform("sum"))
