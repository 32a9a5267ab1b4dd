"""Calibrates a model on compounds set aside from its fit: weights, intervals, probabilities."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from mlattice import Predictor
from mlattice.crystal.cell import DEGREES_PER_UNIT
from mlattice.crystal.systems import FREE_PARAMETERS, PARAMETERS, CrystalSystem
from mlattice.model.calibration import (
    CANDIDATE,
    INFERENCE,
    LEVELS,
    N_MODES,
    Calibration,
    mode_of,
    probability_terms,
)
from mlattice.model.model import Model
from mlattice.prediction.estimate import Estimator
from mlattice.prediction.query import read_query
from mlattice_train.answers import Answers, requests, true_cells
from mlattice_train.fitting.reranking import DEFAULT, fit_reranking

FEWEST_CELLS = 50
"""With fewer cells set aside, the defaults stay: intervals that are wide on purpose."""
_OWN_QUANTILE_FROM = 5  # cells expected outside the interval, for a system to set its own width
_CURVE_CELLS = 5000
_IDENTITY = np.array([1.0, 1.0, 0.0])
_KINDS = ([0, 1, 2], [3, 4, 5], [6])  # edges, angles and the volume each share their slopes


def uncalibrated() -> Calibration:
    """The forests' own probabilities, and intervals of fixed width: ±75% for 90% coverage."""
    widths = np.zeros((2, len(CrystalSystem), 7, len(LEVELS), 5))
    widths[..., 4] = np.log(-0.24 * np.log(1 - LEVELS))
    widths[:, :, 3:6, :, 4] -= np.log(2)
    return Calibration(
        reranking=np.tile(DEFAULT, (2, len(CrystalSystem), 1)),
        curves=np.tile(_IDENTITY, (2, N_MODES, 1)),
        widths=widths,
    )


def usable(model: Model, table: pd.DataFrame) -> pd.DataFrame:
    """The rows whose elements and crystal system `model` has been fitted on."""
    known = model.known_elements
    has_elements = table["parsed"].map(lambda formula: known.issuperset(formula.numbers))
    return table[has_elements.astype(bool) & table["system"].isin(list(model.forests))]


def calibrate(model: Model, table: pd.DataFrame) -> Calibration:
    """The calibration of `model` on `table`, none of whose compounds it has seen."""
    table = usable(model, table)
    calibration = uncalibrated()
    if len(table) < FEWEST_CELLS:
        return calibration
    reranking = np.array([fit_reranking(model, table, group) for group in (False, True)])
    model = replace(model, calibration=replace(calibration, reranking=reranking))
    widths = np.array([_fit_widths(model, table, group) for group in (False, True)])
    return Calibration(reranking, _fit_curves(Predictor(model), table), widths)


def _fit_widths(model: Model, table: pd.DataFrame, with_group: bool) -> np.ndarray:
    """Quantile regression gives the slopes; each system's conformal quantile, the intercept."""
    terms, errors, systems = _residuals(model, table, with_group)
    is_free = np.array([[name in free for name in PARAMETERS] + [True] for free in FREE_PARAMETERS])
    widths = uncalibrated().widths[0]
    for kind, (index, level) in product(_KINDS, enumerate(LEVELS)):
        used = is_free[systems] & np.isin(np.arange(7), kind)
        if used.any(axis=1).sum() < FEWEST_CELLS:
            continue
        slopes = _quantile_slopes(terms[used], errors[used], level)
        excess = errors - terms @ slopes
        for system, parameter in product(CrystalSystem, kind):
            own = excess[used[:, parameter] & (systems == system), parameter]
            sample = own if len(own) * (1 - level) >= _OWN_QUANTILE_FROM else excess[used]
            conformal = min(1.0, level * (len(sample) + 1) / len(sample))
            widths[system, parameter, index] = [*slopes, np.quantile(sample, conformal)]
    return widths


def _residuals(
    model: Model, table: pd.DataFrame, with_group: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The width's terms (cell, 7, 4), the log of each error (cell, 7), and the systems."""
    terms, cells = np.zeros((len(table), 7, 4)), np.zeros((len(table), 7))
    pairs = zip(requests(table, "crystal_system", with_z=True), table["space_group"], strict=True)
    for i, (fields, group) in enumerate(pairs):
        query = read_query(fields, model)
        estimator = Estimator(query, query.system or 0, fields["z"], model)
        cells[i], terms[i, :, :3], terms[i, :, 3] = estimator.best(group * with_group)
    true = true_cells(table, in_setting=with_group)
    errors = np.abs(np.log(cells / true))
    errors[:, 3:6] = np.abs(cells - true)[:, 3:6] / DEGREES_PER_UNIT
    return terms, np.log(errors + 1e-5), table["system"].to_numpy()


def _quantile_slopes(terms: np.ndarray, errors: np.ndarray, level: float) -> np.ndarray:
    design = np.c_[terms - terms.mean(axis=0), np.ones(len(terms))]
    softness = 0.05

    def pinball(line: np.ndarray) -> tuple[float, np.ndarray]:
        over = (errors - design @ line) / softness
        loss = softness * (np.logaddexp(0, -over) + level * over).mean()
        return loss, design.T @ (expit(-over) - level) / len(errors)

    start = np.array([0.1, 0.3, 0.1, 0.1, np.quantile(errors, level)])
    bounds = [(0, 1.5)] * 4 + [(None, None)]  # more doubt never narrows an interval
    return minimize(pinball, start, jac=True, bounds=bounds).x[:4]


def _fit_curves(predictor: Predictor, table: pd.DataFrame) -> np.ndarray:
    curves = np.tile(_IDENTITY, (2, N_MODES, 1))
    for given, with_z in product((None, "crystal_system", "space_group"), (False, True)):
        answers = Answers(predictor, table, given, with_z=with_z, top_k=5, most=_CURVE_CELLS)
        mode = mode_of(given is not None, given == "space_group", with_z)
        curves[CANDIDATE, mode] = _fit_curve(*answers.candidate_outcomes())
        if given is None or not with_z:
            curves[INFERENCE, mode] = _fit_curve(*answers.inference_outcomes())
    return curves


def _fit_curve(raw: np.ndarray, right: np.ndarray) -> np.ndarray:
    terms = np.array([probability_terms(share) for share in raw]).reshape(-1, 3)

    def log_loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits, away = terms @ line, line - _IDENTITY
        loss = (np.logaddexp(0, logits) - right * logits).sum() + away @ away
        return loss, terms.T @ (expit(logits) - right) + 2 * away

    return minimize(log_loss, _IDENTITY, jac=True, bounds=[(0.1, 5), (0.1, 5), (None, None)]).x
