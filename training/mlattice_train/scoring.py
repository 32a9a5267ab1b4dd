"""Scores a model on a table. docs/accuracy.md defines each figure."""

from typing import Any, SupportsFloat

import numpy as np
import pandas as pd

from mlattice import Predictor
from mlattice.crystal.cell import is_hit
from mlattice.crystal.systems import FREE_PARAMETERS, SYSTEM_NAMES
from mlattice.model.model import TARGETS
from mlattice_train.answers import MEASURES, Answers, candidate_outcomes

CONFIDENCES = (0.5, 0.9, 0.99)
type Scores = dict[str, Any]


def score(predictor: Predictor, table: pd.DataFrame) -> Scores:
    """The figures of the computed rows, and then those of the measured ones."""
    computed, measured = (table[table["target"] == target] for target in TARGETS)
    scores: Scores = {}
    if len(computed):
        scores["system_given"] = _cell_task(predictor, computed, "crystal_system")
        scores["group_given"] = _cell_task(predictor, computed, "space_group")
        scores["formula_only"] = _formula_task(predictor, computed)
    if len(measured):
        scores["measured_system_given"] = _cell_task(predictor, measured, "crystal_system")
        scores["measured_group_given"] = _cell_task(predictor, measured, "space_group")
        scores["measured_z_from_group"] = _formula_task(predictor, measured, "space_group")
        scores["measured_formula_only"] = _formula_task(predictor, measured)
    return scores


def _percent(part: SupportsFloat) -> float:
    return round(100 * float(part), 2)


def cell_errors(cells: np.ndarray, true: np.ndarray) -> Scores:
    """The errors of `cells` (n, 7): a … gamma and the volume."""
    errors = np.abs(cells - true)
    return {
        "cells": len(true),
        "median_edge_error_percent": _percent(np.median(errors[:, :3] / true[:, :3])),
        "mean_edge_error_angstrom": round(float(errors[:, :3].mean()), 3),
        "hits_percent": _percent(
            np.mean(list(map(is_hit, cells.tolist(), true.tolist(), strict=True)))
        ),
        "mean_volume_error_percent": _percent(np.mean(errors[:, 6] / true[:, 6])),
    }


def calibration_error(probabilities: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error, over ten bins of equal width."""
    bins = np.minimum(probabilities * 10, 9).astype(int)
    return round(np.abs(np.bincount(bins, probabilities - right)).sum() / max(len(bins), 1), 4)


def _candidate_scores(answers: Answers) -> Scores:
    found, n = answers.candidates(), len(answers.replies)
    first = found[found["rank"] == 0]
    return {
        "first_candidate_hits_percent": _percent(first["hit"].sum() / n),
        "any_of_five_hits_percent": _percent(found[found["hit"]]["reply"].nunique() / n),
        "first_group_and_z_percent": _percent(first["label"].sum() / n),
        "any_of_five_group_and_z_percent": _percent(found[found["label"]]["reply"].nunique() / n),
        "candidate_calibration_error": calibration_error(*candidate_outcomes(found)),
    }


def _cell_task(predictor: Predictor, table: pd.DataFrame, given: str) -> Scores:
    by_level = {
        level: Answers(
            predictor, table, given, with_z=True, confidence=level, top_k=5 * (level == 0.9)
        )
        for level in CONFIDENCES
    }
    main = by_level[0.9]
    scores: Scores = {"refused": main.n_asked - len(main.replies)}
    if not main.replies:
        return scores
    scores = cell_errors(main.cells, main.true) | scores | _candidate_scores(main)
    bounds = {
        level: np.array([[r["intervals"][name] for name in MEASURES] for r in answers.replies])
        for level, answers in by_level.items()
    }
    true = main.true_as_replied()
    scores["by_system"] = {}
    for system, rows in sorted(main.table.groupby("system").indices.items()):
        own = {level: values[rows] for level, values in bounds.items()}
        scores["by_system"][SYSTEM_NAMES[system]] = cell_errors(
            main.cells[rows], main.true[rows]
        ) | _interval_scores(own, main.replied[rows], true[rows], system)
    if (main.table["target"] == "measured").all():
        scores["by_kind"] = _by_kind(main, bounds[0.9], true)
    return scores


def _by_kind(answers: Answers, bounds: np.ndarray, true: np.ndarray) -> Scores:
    """For compounds that the model has a cell of, and for the others by their counts."""
    is_known = np.array([reply["known"] for reply in answers.replies])
    is_whole = answers.table["parsed"].map(lambda formula: formula.is_whole).to_numpy(bool)
    kinds = {"known": is_known, "whole": ~is_known & is_whole, "fractional": ~is_known & ~is_whole}
    inside = (bounds[..., 0] <= true) & (true <= bounds[..., 1])
    return {
        name: cell_errors(answers.cells[rows], answers.true[rows])
        | {
            "volume_coverage_at_0.9_percent": _percent(inside[rows, 6].mean()),
            "edge_coverage_at_0.9_percent": _percent(
                inside[rows, :3][~np.isnan(true[rows, :3])].mean()
            ),
        }
        for name, rows in kinds.items()
        if rows.any()
    }


def _interval_scores(
    bounds: dict[float, np.ndarray], cells: np.ndarray, true: np.ndarray, system: int
) -> Scores:
    has_axes = ~np.isnan(true).any(axis=1)
    if not has_axes.any():
        return {}
    bounds = {level: values[has_axes] for level, values in bounds.items()}
    cells, true = cells[has_axes], true[has_axes]
    free = [MEASURES.index(name) for name in (*FREE_PARAMETERS[system], "volume")]
    edges = [index for index in free if index < 3]
    inside = {level: (b[..., 0] <= true) & (true <= b[..., 1]) for level, b in bounds.items()}
    scores: Scores = {
        f"coverage_at_{level}_percent": _percent(covered[:, free].mean())
        for level, covered in inside.items()
    }
    errors = np.abs(cells - true)[:, edges]
    return scores | {
        "lowest_coverage_at_0.9_percent": _percent(inside[0.9][:, free].mean(axis=0).min()),
        "highest_coverage_at_0.9_percent": _percent(inside[0.9][:, free].mean(axis=0).max()),
        "median_edge_width_angstrom": round(float(np.median(np.diff(bounds[0.9][:, edges]))), 3),
        "fixed_edge_width_angstrom": round(
            2 * np.quantile(errors, inside[0.9][:, edges].mean()), 3
        ),
    }


def _formula_task(predictor: Predictor, table: pd.DataFrame, given: str | None = None) -> Scores:
    answers = Answers(predictor, table, given, with_z=False, top_k=5)
    scores: Scores = {
        "compounds": len(answers.replies),
        "refused": answers.n_asked - len(answers.replies),
    }
    if not answers.replies:
        return scores
    right = answers.inferred()
    return scores | {
        "system_percent": _percent(right[:, 0].mean()),
        "z_percent": _percent(right[:, 1].mean()),
        "system_and_z_percent": _percent(right.all(axis=1).mean()),
        "calibration_error": calibration_error(*answers.inference_outcomes()),
        **_candidate_scores(answers),
    }


def as_text(scores: Scores) -> str:
    """The scores as tables for a terminal."""
    blocks = []
    for task, figures in scores.items():
        lines = [task.replace("_", " ").capitalize()]
        for name, value in figures.items():
            if isinstance(value, dict):
                table = pd.DataFrame(value, dtype=object).to_string()
                lines += ["", *(f"  {line}" for line in table.splitlines())]
            else:
                lines.append(f"  {name:<36}{value:>8}")
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)
