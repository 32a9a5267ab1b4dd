"""The paper's feature sets, from matminer's own featurizers."""

import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from pymatgen.core import Composition
from tqdm import tqdm

type Counts = tuple[tuple[str, float], ...]
"""(element symbol, atoms in the cell) pairs, sorted by symbol."""

ATOM_COUNTS = ["total atoms", "largest count", "smallest count", "mean count", "count variance"]
FULL_SET = "Atom counts + enhanced"
_CHUNK = 2000


@cache
def _featurizers() -> list[Any]:
    from matminer.featurizers import composition as matminer

    magpie = matminer.ElementProperty.from_preset("magpie", impute_nan=False)
    magpie.features = [name for name in magpie.features if name != "SpaceGroupNumber"]
    return [
        magpie,
        matminer.Stoichiometry(),
        matminer.ValenceOrbital(props=["frac"], impute_nan=False),
        matminer.IonProperty(fast=True, impute_nan=False),
        matminer.BandCenter(impute_nan=False),
        matminer.ElementFraction(),
    ]


def feature_row(cell: Counts) -> list[float]:
    """Every feature of one cell. One that matminer has no data for is NaN."""
    composition, row = Composition(dict(cell)), []
    for part in _featurizers():
        row.extend(part.featurize_wrapper((composition,), ignore_errors=True))
    counts = np.array([count for _, count in cell])
    return [*row, len(cell), counts.sum(), counts.max(), counts.min(), counts.mean(), counts.var()]


def featurize(cells: Sequence[Counts]) -> pd.DataFrame:
    """A row for each cell. As in the paper, a missing value becomes 0."""
    with warnings.catch_warnings(action="ignore"):  # matminer warns of each missing value
        labels = [label for part in _featurizers() for label in part.feature_labels()]
        rows = list(map(feature_row, cells))
    frame = pd.DataFrame(rows, columns=[*labels, "number of elements", *ATOM_COUNTS])
    return frame.astype(np.float32).fillna(0)


def cached_features(cells: Sequence[Counts], memory: Memory, jobs: int) -> pd.DataFrame:
    """`featurize` on all cores, in chunks that an interrupted run finds again."""
    distinct = sorted(set(cells))
    chunks = [distinct[start : start + _CHUNK] for start in range(0, len(distinct), _CHUNK)]
    parts = Parallel(jobs, return_as="generator")(map(delayed(memory.cache(featurize)), chunks))
    frame = pd.concat(tqdm(parts, "matminer features", len(chunks), disable=None))
    position = {cell: index for index, cell in enumerate(distinct)}
    return frame.iloc[[position[cell] for cell in cells]].reset_index(drop=True)


def feature_sets(columns: Sequence[str]) -> dict[str, list[str]]:
    """The columns of each feature set that the paper compares."""
    magpie = [name for name in columns if name.startswith("MagpieData")]
    enhanced = [name for name in columns if name not in ATOM_COUNTS]
    return {
        "Magpie": magpie,
        "Enhanced": enhanced,
        "Atom counts": ATOM_COUNTS,
        "Atom counts + Magpie": magpie + ATOM_COUNTS,
        FULL_SET: enhanced + ATOM_COUNTS,
    }
