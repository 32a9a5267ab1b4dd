"""Which of a compound's cells a lab would find at room temperature.

No table says so. One linear score of the evidence ranks a compound's phases, and another the
measurements of each phase. `benchmarks.familiar --refit` fits both, on its model-labelled list.
"""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mlattice.crystal.handedness import EITHER_HAND
from mlattice_train.answers import MEASURES, comparable

PHASE_WEIGHTS = {
    "observed": 2.46,
    "screened": 2.9,
    "log_reports": 1.57,
    "log_relatives": 1.64,
    "e_hull": -1.19,
    "most_stable": 1.52,
    "log_polytypes": -1.04,
    "log_atoms": -0.25,
    "expansion": -0.84,
}
ROW_WEIGHTS = {"screened": 0.81, "coarse": -1.69, "from_computed": -0.92, "from_median": -1.17}

_UNKNOWN_E_HULL, _E_HULL_SCALE = 0.03, 0.02  # eV an atom
_KINSHIP = 0.28  # a relative's summed differences, in the atomic fractions and the log volume
_COMPUTED_EXCESS = 0.005  # of a computed log edge over the measured one
_SCATTER = 0.002  # of a log edge, between labs
_MEASURED_LEAD = 16.0  # in log odds, over the computed cells of the same phase


def phases_of(table: pd.DataFrame) -> pd.Series:
    """A number that rows share if they have one compound, group (of either hand) and cell size."""
    keys = ["compound", EITHER_HAND[table["space_group"]], table["n_atoms"].round(2)]
    return table.groupby(keys).ngroup()


def phase_evidence(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `PHASE_WEIGHTS`, alike for the rows of one phase."""
    is_measured, is_observed = table["target"] == "measured", table["observed"] == 1
    phase, compound = phases_of(table), table.groupby("compound").ngroup()
    group = table.groupby([compound, EITHER_HAND[table["space_group"]]]).ngroup()

    def of_phase(values: pd.Series, how: str) -> pd.Series:
        return values.astype(float).groupby(phase).transform(how)

    # A hypothetical phase often lies below the real ones, so energies count from an observed one.
    lowest = table["e_hull"].where(is_observed).groupby(compound).transform("min")
    above = of_phase(table["e_hull"], "min") - lowest
    # `reports` counts a whole space group's, so its polytypes share them.
    sharers = phase.where(is_measured).groupby(group).transform("nunique").clip(1)
    log_volume = np.log(table["volume"] / table["n_atoms"])
    usual = log_volume.where(is_measured | is_observed).groupby(compound).transform("median")
    has_rivals = phase.groupby(compound).transform("nunique") > 1
    return pd.DataFrame(
        {
            "observed": of_phase(is_observed, "max"),
            "screened": of_phase(table["screened"] & is_measured, "max"),
            "log_reports": np.log1p(of_phase(table["reports"] * is_measured, "max") / sharers),
            "log_relatives": np.log1p(of_phase(_relatives(table, has_rivals), "max")),
            "e_hull": np.log1p(above.clip(0).fillna(_UNKNOWN_E_HULL) / _E_HULL_SCALE),
            "most_stable": (above <= 0).astype(float),
            "log_polytypes": np.log(phase.groupby(group).transform("nunique")),
            "log_atoms": np.log(table["n_atoms"]),
            # Computed energies favour open structures. Far denser ones are made under pressure.
            "expansion": 10 * (of_phase(log_volume, "median") - usual).fillna(0).clip(-0.1, 0.3),
        }
    )


def _relatives(table: pd.DataFrame, is_asked: pd.Series) -> pd.Series:
    """How many measured cells of other compounds have nearly this composition, group and volume.

    Labs dope and substitute the phase that they have, and minerals are seldom pure.
    """
    counts = pd.Series(0.0, table.index)
    is_measured = table["target"] == "measured"
    rows = table.assign(is_asked=is_asked)[is_asked | is_measured]
    for _, cells in rows.groupby(EITHER_HAND[rows["space_group"]]):
        points = np.zeros((len(cells), max(max(one.numbers) for one in cells["parsed"]) + 1))
        points[:, 0] = np.log(cells["volume"])
        for point, formula in zip(points, cells["parsed"], strict=True):
            point[list(formula.numbers)] = np.divide(formula.counts, formula.n_atoms)
        known, asked = (cells["target"] == "measured").to_numpy(), cells["is_asked"].to_numpy()
        compounds = cells["compound"].factorize()[0]
        near = KDTree(points[known]).query_ball_point(points[asked], _KINSHIP, p=1)
        theirs = compounds[known]
        pairs = zip(near, compounds[asked], strict=True)
        others = [np.count_nonzero(theirs[found] != own) for found, own in pairs]
        counts.loc[cells.index[asked]] = np.array(others, float)
    return counts


def row_evidence(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each of `ROW_WEIGHTS`, and a row for each measured cell."""
    phase, is_measured = phases_of(table), table["target"] == "measured"
    cells = table[is_measured.groupby(phase).transform("any")].assign(target="measured")
    on_axes = comparable(cells[MEASURES].to_numpy(), cells, in_setting=False)
    edges = pd.DataFrame(np.log(on_axes[:, :3]), cells.index)
    measured, computed = edges[is_measured[edges.index]], edges[~is_measured[edges.index]]
    median = measured.groupby(phase[measured.index]).transform("median")
    pairs = pd.merge(
        phase[measured.index].rename_axis("row").reset_index(name="phase"),
        phase[computed.index].rename_axis("twin").reset_index(name="phase"),
    )
    gaps = measured.loc[pairs["row"]] - computed.loc[pairs["twin"]].to_numpy() + _COMPUTED_EXCESS
    nearest = gaps.abs().max(axis=1).groupby(level=0).min().reindex(measured.index, fill_value=0)
    hundredths = 100 * table.loc[measured.index, ["a", "b", "c"]]
    return pd.DataFrame(
        {
            "screened": table["screened"][is_measured],
            # Edges given to 0.01 Å mark an old or rough measurement.
            "coarse": ((hundredths - hundredths.round()).abs() < 1e-6).all(axis=1),
            "from_computed": 100 * nearest.clip(0, 0.05),
            "from_median": np.log1p((measured - median).abs().max(axis=1) / _SCATTER),
        },
        dtype=float,
    )


def familiarity(table: pd.DataFrame) -> pd.Series:
    """Each row's log odds of being the familiar cell, among those of its compound."""
    of_row = row_evidence(table) @ pd.Series(ROW_WEIGHTS) + _MEASURED_LEAD
    odds = np.exp(of_row.reindex(table.index, fill_value=0))
    shares = odds / odds.groupby(phases_of(table)).transform("sum")
    return phase_evidence(table) @ pd.Series(PHASE_WEIGHTS) + np.log(shares)
