"""What the scores in `/models` mean."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlattice.crystal.systems import SYSTEM_NAMES

INTERVALS = (
    "An interval bounds one parameter or the volume, not all at once. It assumes that whatever was "
    "inferred is right, and that the compound is like those that the model was calibrated on. Its "
    "coverage is an average over such compounds: expect less for unusual chemistry, scarce "
    "elements and very large cells. A measured cell is one at room temperature and pressure."
)

_HIT = "a hit: all edges within 5% and all angles within 5° of the true cell's"
_CALIBRATION = "the mean gap between stated probability and share right, over ten equal bins"

DEFINITIONS = {
    "note": "Which fit was scored, and on which cells.",
    # Tasks
    "system_given": "Computed cells, with the cell's contents and crystal system given.",
    "group_given": "Computed cells, with the cell's contents and space group given.",
    "formula_only": "Computed ground states, from the reduced formula alone.",
    "measured_system_given": "Measured cells, with the cell's contents and crystal system given.",
    "measured_group_given": "Measured cells, with the cell's contents and space group given.",
    "measured_z_from_group": "Measured cells, from the reduced formula and the space group.",
    "measured_formula_only": "Measured cells, from the reduced formula alone.",
    "by_system": "The scores for each true crystal system.",
    "by_kind": "The scores for each of three kinds of compound: known, whole and fractional.",
    "known": "Compounds that the model has a cell of. A test compound's is a computed one.",
    "whole": "Other compounds whose counts are whole.",
    "fractional": "Other compounds, which have fractional counts.",
    # Counts
    "cells": "How many cells were scored.",
    "compounds": "How many compounds were scored.",
    "refused": "How many more were asked for and refused.",
    # The top-level cell
    "median_edge_error_percent": "The median relative error of a, b and c, pooled.",
    "mean_edge_error_angstrom": "The mean absolute error of a, b and c, pooled.",
    "mean_volume_error_percent": "The mean relative error of the volume, without its sign.",
    "hits_percent": f"How often the cell is {_HIT}.",
    "system_percent": "How often the inferred crystal system is right.",
    "z_percent": "How often the inferred z is right.",
    "system_and_z_percent": "How often both are right.",
    "calibration_error": f"For the inferred system and z, {_CALIBRATION}.",
    # Candidates
    "first_candidate_hits_percent": f"How often the first candidate is {_HIT}.",
    "any_of_five_hits_percent": f"How often one of five candidates is {_HIT}.",
    "first_group_and_z_percent": "How often the first candidate has the true space group and z.",
    "any_of_five_group_and_z_percent": "How often one of five has the true space group and z.",
    "candidate_calibration_error": f"For candidates, {_CALIBRATION}.",
    # Intervals
    **{
        f"coverage_at_{level}_percent": f"How often a {level:.0%} interval holds the true value, "
        "over the parameters that symmetry leaves free, and the volume."
        for level in (0.5, 0.9, 0.99)
    },
    "edge_coverage_at_0.9_percent": "How often a 90% interval holds the true a, b or c.",
    "volume_coverage_at_0.9_percent": "How often a 90% interval holds the true volume.",
    "lowest_coverage_at_0.9_percent": "The 90% coverage of the least covered free parameter.",
    "highest_coverage_at_0.9_percent": "The 90% coverage of the most covered free parameter.",
    "median_edge_width_angstrom": "The median width of an edge's 90% interval.",
    "fixed_edge_width_angstrom": "The width that intervals all of one size would need, to cover "
    "the edges as often.",
}
"""Every name that scoring writes needs an entry: a test holds scoring to that."""


def score_names(scores: Mapping[str, Any]) -> Iterator[str]:
    """The names at every depth, less those of the crystal systems."""
    for name, value in scores.items():
        if name not in SYSTEM_NAMES:
            yield name
        if isinstance(value, Mapping):
            yield from score_names(value)


def definitions(scores: Mapping[str, Any]) -> dict[str, str]:
    """The definitions of the names in `scores`."""
    return {name: DEFINITIONS[name] for name in score_names(scores) if name in DEFINITIONS}
