"""The element table, the linear volume model, and the rule for cells that are mostly vacuum."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from pymatgen.core import Element

from mlattice.model.features import (
    LAST_ELEMENT,
    MAGPIE_PROPERTIES,
    N_FAMILIES,
    ElementTable,
    family_of,
)
from mlattice_train.table import contents

_HUBER = 0.05
_PULL = 0.02  # towards the prior volumes, as a part of one cell's weight


@cache
def _element_data() -> tuple[np.ndarray, np.ndarray]:
    """Properties (element, property), 0 where undefined; and a first guess of each volume."""
    from matminer.utils.data import MagpieData

    properties = np.zeros((LAST_ELEMENT + 1, len(MAGPIE_PROPERTIES) + 3), np.float32)
    volumes = np.full(LAST_ELEMENT + 1, np.nan)
    with warnings.catch_warnings(action="ignore"):  # both libraries warn of each gap
        magpie = MagpieData(impute_nan=False)
        for number in range(1, LAST_ELEMENT + 1):
            element = Element.from_Z(number)
            charges = element.common_oxidation_states or (0,)
            properties[number] = [
                *(magpie.get_elemental_property(element, name) for name in MAGPIE_PROPERTIES),
                max(charges),
                min(charges),
                element.ionic_radii.get(max(charges), element.average_ionic_radius),
            ]
            volumes[number] = magpie.get_elemental_property(element, "ICSDVolume")
    return np.nan_to_num(properties), np.nan_to_num(volumes, nan=np.nanmedian(volumes))


def element_properties() -> np.ndarray:
    """`ElementTable.properties`, which no fit changes."""
    return _element_data()[0]


def _robust_fit(fractions: np.ndarray, volumes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """One volume for each element, by relative error, with outliers' pull bounded."""
    fitted = prior
    pull = _PULL / np.maximum(np.abs(prior), 10) ** 2
    for _ in range(12):
        predicted = np.maximum(fractions @ fitted, 3)
        ratio = volumes / predicted
        weights = 1 / predicted**2 / np.maximum(np.abs(ratio - 1) / _HUBER, 1)
        weights /= np.maximum(ratio / 2, 1) ** 3  # vacuum must not inflate a rare element
        weighted = fractions.T * weights
        fitted = np.linalg.solve(
            weighted @ fractions + np.diag(pull), weighted @ volumes + pull * prior
        )
    return fitted


def fit_elements(table: pd.DataFrame) -> tuple[ElementTable, np.ndarray]:
    """The element table, and each cell's volume over what its atoms usually fill."""
    properties, prior = _element_data()
    fractions = np.zeros((len(table), LAST_ELEMENT + 1))
    families = np.zeros(len(table), int)
    for row, (numbers, counts) in enumerate(contents(table)):
        fractions[row, numbers] = counts / counts.sum()
        families[row] = family_of(numbers, counts)
    per_atom = (table["volume"] / table["n_atoms"]).to_numpy()
    overall = _robust_fit(fractions, per_atom, prior)
    members = [families == family for family in range(N_FAMILIES)]
    volumes = np.array([_robust_fit(fractions[rows], per_atom[rows], overall) for rows in members])
    usual = np.maximum((fractions * volumes[families]).sum(axis=1), 3)
    elements = ElementTable(properties, volumes.astype(np.float32), (fractions > 0).sum(axis=0))
    return elements, per_atom / usual
