"""Calibrates a model on compounds set aside from its fit: intervals and probabilities."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit

from mlattice import Predictor
from mlattice.crystal.cell import DEGREES_PER_UNIT
from mlattice.crystal.systems import FREE_PARAMETERS, PARAMETERS, CrystalSystem
from mlattice.model.calibration import (
    COMPUTED,
    FIRST_CANDIDATE,
    IDENTITY,
    INFERENCE,
    LATER_CANDIDATE,
    LEVELS,
    N_BASES,
    N_CLASSES,
    STRUCTURE,
    Calibration,
    mode_of,
    probability_terms,
)
from mlattice.model.model import TARGETS, Model
from mlattice.model.modes import N_SPREADS
from mlattice.model.structure_types import NO_TYPE
from mlattice.prediction.predictor import CHUNK
from mlattice.prediction.recognition import read_queries
from mlattice.prediction.reply import interval_case, top_level
from mlattice.prediction.solution import solve
from mlattice.prediction.structures import find_structures
from mlattice.schemas import StructuresRequest
from mlattice_train.answers import MEASURES, Answers, asked_rows, candidate_outcomes, requests
from mlattice_train.fitting.extension import add_cells

FEWEST_CELLS = 50
"""With fewer cells set aside, the defaults stay: intervals that are wide on purpose."""
_OWN_QUANTILE_FROM = 15  # cells expected outside the interval, for a system to set its own width
_CURVE_CELLS, _STRUCTURE_CELLS = 10_000, 1000
_KINDS = ([0, 1, 2], [3, 4, 5], [6])  # edges, angles and the volume each share their slopes
_IS_FREE = np.array([[name in free for name in PARAMETERS] + [True] for free in FREE_PARAMETERS])
_REQUESTS_OF_BASIS = (("crystal_system", True), ("space_group", True), (None, False))
_GIVENS = tuple(product((None, "crystal_system", "space_group"), (False, True)))


def calibrate(model: Model, table: pd.DataFrame) -> Calibration:
    """The calibration of `model` on `table`, none of whose compounds it has seen.

    Measured cells are predicted with the table's computed cells known, as they mostly are.
    """
    calibration = Calibration.default()
    computed = table[table["target"] == "dft"]
    for target, name in enumerate(TARGETS):
        rows = table[table["target"] == name]
        if len(rows) >= FEWEST_CELLS and name in model.targets:
            informed = add_cells(model, computed) if target else model
            classes = range(COMPUTED + 1, N_CLASSES) if target else [COMPUTED]
            for basis in range(N_BASES):
                _fit_widths(
                    calibration.widths[:, basis], classes, *_residuals(informed, rows, basis)
                )
            _fit_curves(calibration.curves[target], Predictor(informed), rows)
        if len(model.types) and name in model.targets:
            known = computed[computed["observed"] == 1] if target else computed
            _fit_structure_curves(calibration.curves[target], model, known.assign(target=name))
    return calibration


def _residuals(model: Model, table: pd.DataFrame, basis: int) -> tuple[np.ndarray, ...]:
    """Spreads (n, 7, spread), log errors (n, 7), which of them count (n, 7), and cases (n, 3)."""
    given, with_z = _REQUESTS_OF_BASIS[basis]
    table = asked_rows(table, given, with_z=with_z)
    asked = requests(table, given, with_z=with_z)
    rows, spreads, cells, cases, groups, atoms = [], [], [], [], [], []
    for start in range(0, len(asked), CHUNK):
        chunk = asked[start : start + CHUNK]
        queries, reduced, refusals = read_queries(chunk, model)
        if reduced:
            solutions = solve(queries, reduced, model)
            rows += [start + place for place in range(len(chunk)) if place not in refusals]
            spreads += list(solutions.spreads)
            for query, [cell] in zip(queries, solutions.cells, strict=True):
                cells.append(top_level(query, cell))
                cases.append(interval_case(query, cell))
                groups.append(cell.group)
                atoms.append(cell.z * query.formula.n_atoms)
    table, predicted = table.iloc[rows], np.reshape(cells, (-1, 7))
    systems, true = table["system"].to_numpy(), table[MEASURES].to_numpy(copy=True)
    case_array = np.array(cases, int).reshape(-1, 3)
    has_axes = table["standard_axes"].to_numpy() & ((table["space_group"] == groups) | with_z)
    if given == "crystal_system":
        is_sorted = systems == CrystalSystem.ORTHORHOMBIC
        true[is_sorted, :3], has_axes = np.sort(true[is_sorted, :3]), has_axes | is_sorted
    counts = _IS_FREE[systems]
    counts[:, :6] &= np.asarray(has_axes | (systems > CrystalSystem.ORTHORHOMBIC))[:, None]
    counts &= ((case_array[:, 2] == systems) & np.isclose(atoms, table["n_atoms"], 1e-3))[:, None]
    errors = np.abs(np.log(predicted / true))
    errors[:, 3:6] = np.abs(predicted - true)[:, 3:6] / DEGREES_PER_UNIT
    return np.reshape(spreads, (-1, 7, N_SPREADS)), np.log(errors + 1e-5), counts, case_array


def _fit_widths(
    widths: np.ndarray,
    classes: range | list[int],
    spreads: np.ndarray,
    errors: np.ndarray,
    counts: np.ndarray,
    cases: np.ndarray,
) -> None:
    """Quantile regression gives the slopes, and a conformal quantile the intercept.

    That quantile is the narrowest group's that has enough cells: the parameter's in its class and
    system, the class's, or all.
    """
    for kind, (index, level) in product(_KINDS, enumerate(LEVELS)):
        used = counts & np.isin(np.arange(7), kind)
        if used.any(axis=1).sum() < FEWEST_CELLS:
            continue
        slopes = _quantile_slopes(spreads[used], errors[used], level)
        excess = errors - spreads @ slopes
        for own_class, system, parameter in product(classes, CrystalSystem, kind):
            in_class = cases[:, 0] == own_class
            own = excess[used[:, parameter] & in_class & (cases[:, 2] == system), parameter]
            sample = (
                own
                if len(own) * (1 - level) >= _OWN_QUANTILE_FROM
                else excess[used & in_class[:, None]]
            )
            sample = sample if len(sample) >= FEWEST_CELLS else excess[used]
            conformal = min(1.0, level * (len(sample) + 1) / len(sample))
            widths[own_class, system, parameter, index] = [*slopes, np.quantile(sample, conformal)]


def _quantile_slopes(terms: np.ndarray, errors: np.ndarray, level: float) -> np.ndarray:
    design = np.c_[terms - terms.mean(axis=0), np.ones(len(terms))]
    softness = 0.05

    def pinball(line: np.ndarray) -> tuple[float, np.ndarray]:
        over = (errors - design @ line) / softness
        loss = softness * (np.logaddexp(0, -over) + level * over).mean()
        return loss, design.T @ (expit(-over) - level) / len(errors)

    start = np.r_[np.full(N_SPREADS, 0.2), np.quantile(errors, level)]
    bounds = [(0, 1.5)] * N_SPREADS + [(None, None)]  # more doubt never narrows an interval
    return minimize(pinball, start, jac=True, bounds=bounds).x[:N_SPREADS]


def _fit_curves(curves: np.ndarray, predictor: Predictor, table: pd.DataFrame) -> None:
    for given, with_z in _GIVENS:
        answers = Answers(predictor, table, given, with_z=with_z, top_k=5, most=_CURVE_CELLS)
        mode = mode_of(given is not None, given == "space_group", with_z)
        found = answers.candidates()
        is_first = found["rank"] == 0
        curves[FIRST_CANDIDATE, mode] = _fit_curve(*candidate_outcomes(found[is_first]))
        curves[LATER_CANDIDATE, mode] = _fit_curve(*candidate_outcomes(found[~is_first]))
        if given is None or not with_z:
            curves[INFERENCE, mode] = _fit_curve(*answers.inference_outcomes())


def _fit_structure_curves(curves: np.ndarray, model: Model, table: pd.DataFrame) -> None:
    """A structure is right if it is in the true one's family, with the elements on like sites.

    A type that only one other compound has counts as missed: without this one, it would not exist.
    """
    table = table[table["sites"].notna()]
    for given, with_z in _GIVENS:
        rows = asked_rows(
            table, given, with_z=with_z, most=_STRUCTURE_CELLS // (1 + 2 * bool(given))
        )
        raw, right = [], []
        asked = requests(rows, given, with_z=with_z)
        for request, index, roles in zip(asked, rows["type"], rows["roles"], strict=True):
            queries, reduced, _ = read_queries([request], model, StructuresRequest)
            true = None
            if index != NO_TYPE and model.types.compounds[index] > 2:
                true = model.types.structure_key(index, np.argsort(roles[roles >= 0]).tolist())
            for found in find_structures(queries, reduced, model)[0] if reduced else []:
                raw.append(found.cell.chance)
                right.append(found.key == true)
        mode = mode_of(given is not None, given == "space_group", with_z)
        curves[STRUCTURE, mode] = _fit_curve(np.array(raw), np.array(right))


def _fit_curve(raw: np.ndarray, right: np.ndarray) -> np.ndarray:
    terms = np.array([probability_terms(share) for share in raw]).reshape(-1, 3)

    def log_loss(line: np.ndarray) -> tuple[float, np.ndarray]:
        logits, away = terms @ line, line - IDENTITY
        loss = (np.logaddexp(0, logits) - right * logits).sum() + away @ away
        return loss, terms.T @ (expit(logits) - right) + 2 * away

    return minimize(log_loss, IDENTITY, jac=True, bounds=[(0.1, 5), (0.1, 5), (None, None)]).x
