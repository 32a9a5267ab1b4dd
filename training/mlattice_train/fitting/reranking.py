"""Learns how to reweigh a forest's neighbours, on cells that the forest has not seen.

The loss is the energy score of the proposed edges, in Å. It is a proper scoring rule, and its
best weights are those whose median has the least absolute error.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax

from mlattice.crystal.cell import shapes_of, without_setting
from mlattice.crystal.systems import PARAMETERS, CrystalSystem
from mlattice.model.model import Model
from mlattice.model.proposals import FINGERPRINT_SIZE, N_TERMS, N_VOTE_TERMS
from mlattice_train.table import contents

DEFAULT = np.array([0.5, 0.4, -1.0, 0.3] + [-0.3] * FINGERPRINT_SIZE, np.float32)
# Being in the leaf always helps and being unlike never does, so a known compound leads its vote.
_BOUNDS = [(0.2, 1.5), (0.1, 1.5), (-6, 2), (0, 1)] + [(-4, 0)] * (N_TERMS - N_VOTE_TERMS)
_NEIGHBOURS = 64
_MOST_CELLS = 8000  # of each crystal system


class _Sample(NamedTuple):
    terms: np.ndarray  # (cell, neighbour, term)
    log_priors: np.ndarray  # (cell, neighbour); very low where there is no neighbour
    errors: np.ndarray  # (cell, neighbour): summed over the three edges
    gaps: np.ndarray  # (cell, neighbour, neighbour): the same, between neighbours


def fit_reranking(model: Model, table: pd.DataFrame, with_group: bool) -> np.ndarray:
    """Coefficients (system, term). Each system's are drawn towards those that suit all."""
    samples = {
        int(system): _sample(
            model, rows.sample(min(len(rows), _MOST_CELLS), random_state=0), with_group
        )
        for system, rows in table.groupby("system")
    }
    shared = _minimize(list(samples.values()), DEFAULT, pull=0.5)
    return np.array(
        [
            _minimize([samples[system]], shared, pull=2.0) if system in samples else shared
            for system in CrystalSystem
        ],
        np.float32,
    )


def _sample(model: Model, table: pd.DataFrame, with_group: bool) -> _Sample:
    n, system = len(table), int(table["system"].iloc[0])
    cells = table[list(PARAMETERS)].to_numpy()
    if not with_group:
        cells = np.array([without_setting(cell, system) for cell in cells.tolist()])
    size = np.cbrt(table["volume"].to_numpy())[:, None]
    true = np.exp(shapes_of(cells)[:, :3]) * size
    terms = np.zeros((n, _NEIGHBOURS, N_TERMS), np.float32)
    log_priors = np.full((n, _NEIGHBOURS), -200, np.float32)
    edges = np.zeros((3, n, _NEIGHBOURS), np.float32)
    for i, (cell, group) in enumerate(zip(contents(table), table["space_group"], strict=True)):
        described = model.describe(*cell, system)
        _, values, own_terms, priors = model.evidence(described, system, group * with_group)
        kept = np.argsort(-np.log(priors) - own_terms @ DEFAULT)[:_NEIGHBOURS]
        terms[i, : len(kept)], log_priors[i, : len(kept)] = own_terms[kept], np.log(priors[kept])
        log_size = (described.log_cell_volume + values[6, kept]) / 3
        edges[:, i, : len(kept)] = np.exp(values[:3, kept] + log_size)
    errors = np.abs(edges - true.T[:, :, None].astype(np.float32)).sum(axis=0)
    gaps = sum(np.abs(edge[:, :, None] - edge[:, None, :]) for edge in edges)
    return _Sample(terms, log_priors, errors, np.asarray(gaps))


def _minimize(samples: list[_Sample], start: np.ndarray, pull: float) -> np.ndarray:
    def score(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, np.zeros(N_TERMS)
        for terms, log_priors, errors, gaps in samples:
            flat = terms.reshape(-1, N_TERMS)
            logits = (flat @ coefficients.astype(np.float32)).reshape(errors.shape) + log_priors
            weights = softmax(logits, axis=1)
            spread = (gaps @ weights[:, :, None])[:, :, 0]
            total += (weights * (errors - spread / 2)).sum(dtype=np.float64)
            slopes = errors - spread
            slopes -= (weights * slopes).sum(axis=1, keepdims=True)
            gradient += (weights * slopes).ravel() @ flat
        return total, gradient

    n = sum(len(sample.errors) for sample in samples)
    scale = max(score(start)[0], 1e-9)

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = score(coefficients)
        away = coefficients - start
        return total / scale + pull / n * away @ away, gradient / scale + 2 * pull / n * away

    return minimize(loss, start, jac=True, bounds=_BOUNDS, options={"maxiter": 40}).x
