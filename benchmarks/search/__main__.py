"""Counts the relaxations that each kind of start needs to find a held-out compound's structure.

A start finds it if it relaxes to no more than 5 meV an atom above the relaxed true structure. A
compound's search ends there. Use a model that was fitted with --train-only. A run that was stopped
resumes from the cache, which runs of different rows can share.
"""

import argparse
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import islice
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from pymatgen.core import Structure

from benchmarks.search import starts
from benchmarks.search.compounds import held_out
from benchmarks.search.relaxation import relax
from mlattice import Predictor

FOUND_WITHIN = 0.005  # eV/atom
BUDGETS = (1, 3, 10)
COLUMNS = ["Starts", "Found by the first", "Within three", "Within ten"]
COLUMNS += ["Relaxations in all", "Steps for each"]
ROWS = {
    "defaults": ("PyXtal's defaults", starts.by_default),
    "volume": ("PyXtal at the volume of an export", starts.at_exported_volume),
    "candidates": ("PyXtal in the candidates' groups and cells", starts.in_candidates),
    "structures": ("mlattice's structures, and then the candidates", starts.from_structures),
}


class Search(NamedTuple):
    """One compound's search."""

    is_found: bool
    steps: list[int]  # of each start


def search(true: Structure, tried: Iterator[Structure], cache: Path) -> Search:
    """Relax starts until one finds `true`, or the largest budget is spent."""
    goal = relax(true, cache).energy + FOUND_WITHIN
    steps = []
    for start in islice(tried, BUDGETS[-1]):
        relaxed = relax(start, cache)
        steps.append(relaxed.steps)
        if relaxed.energy <= goal:
            return Search(True, steps)
    return Search(False, steps)


def table_row(title: str, searches: list[Search]) -> str:
    """The finds within each budget, and what all the searches cost."""
    found = [sum(one.is_found and len(one.steps) <= n for one in searches) for n in BUDGETS]
    steps = [steps for one in searches for steps in one.steps]
    return f"| {title} | {' | '.join(map(str, found))} | {len(steps)} | {mean(steps):.0f} |"


def main() -> None:
    """Print the table, and each search's outcome on standard error."""
    parser = argparse.ArgumentParser("python -m benchmarks.search", description=__doc__)
    parser.add_argument("tables", nargs="+", help="cells with `split` and `observed`, and sites")
    parser.add_argument("--cache", type=Path, required=True, help="a folder for the relaxations")
    parser.add_argument("--models", type=Path, help="needed by every row but `defaults`")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--compounds", type=int, default=40)
    arguments = parser.parse_args()
    if not arguments.models and arguments.rows != ["defaults"]:
        parser.error("give --models: the shipped model has seen the test compounds")
    predictor = Predictor.load(arguments.models)
    compounds = held_out(arguments.tables, arguments.compounds)
    arguments.cache.mkdir(parents=True, exist_ok=True)

    print(f"| {' | '.join(COLUMNS)} |\n|{' --- |' * len(COLUMNS)}", flush=True)
    for name in arguments.rows:
        title, starts_of = ROWS[name]
        searches = []
        with redirect_stdout(sys.stderr):  # where CHGNet and PyXtal then print too
            for true in compounds:
                searches.append(search(true, starts_of(true, predictor), arguments.cache))
                print(name, true.formula, searches[-1], flush=True)
        print(table_row(title, searches), flush=True)


if __name__ == "__main__":
    main()
