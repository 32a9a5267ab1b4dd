"""What the scores in `/models` mean."""

from collections.abc import Iterator, Mapping
from typing import Any

from mlattice.crystal.systems import SYSTEM_NAMES

INTERVALS = (
    "An interval bounds one parameter or the volume, not all at once. It assumes that whatever was "
    "inferred is right, and that the compound is like those that the model was calibrated on. Its "
    "coverage is an average over such compounds: expect less for unusual chemistry, scarce "
    "elements and very large cells. Heat and pressure are not allowed for."
)

_HIT = "a hit: all edges within 5% and all angles within 5° of the true cell's"
_CALIBRATION = "the mean gap between stated probability and share right, over ten equal bins"

DEFINITIONS = {
    "note": "Which fit was scored, and on which cells.",
    # Tasks
    "system_given": "Scores when the cell's contents and crystal system are given.",
    "group_given": "Scores when the cell's contents and space group are given.",
    "formula_only": "Scores when only the reduced formula is given.",
    "by_system": "The scores for each true crystal system.",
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
    "lowest_coverage_at_0.9_percent": "The 90% coverage of the least covered of those.",
    "highest_coverage_at_0.9_percent": "The 90% coverage of the most covered of those.",
    "median_edge_width_angstrom": "The median width of an edge's 90% interval.",
    "fixed_edge_width_angstrom": "The width that intervals all of one size would need, to cover "
    "the edges as often.",
}
"""Every name that scoring writes needs an entry: a test holds the shipped model to that."""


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
