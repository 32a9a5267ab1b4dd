"""`mlattice-train reproduce`: runs the fits, then writes the pages and their figures."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from string import Template

import joblib
import numpy as np
import pandas as pd

import mlattice
from mlattice.chemistry.elements import SYMBOL
from mlattice.crystal.cell import volume_of
from mlattice.crystal.systems import PARAMETERS
from mlattice.errors import MlatticeError
from mlattice_train import fitting
from mlattice_train.answers import MEASURES, true_cells
from mlattice_train.fitting.pipeline import drop_non_crystals
from mlattice_train.paper import comparison, figures, tables, trials
from mlattice_train.paper.features import FULL_SET, cached_features, feature_sets
from mlattice_train.scoring import Scores
from mlattice_train.table import PAPER_PARAMETERS, Report, read_tables

_FEWEST_ROWS = 100
_PAGES = ("paper.md", "head-to-head.md")


def reproduce(
    paths: Sequence[str],
    output: Path,
    report: Report,
    *,
    cache: Path | None,
    repeats: int,
    cubic_repeats: int,
    random_splits: int,
    sample: int | None,
) -> None:
    """Write the `_PAGES` and `figures/` into `output`."""
    cells, measured = _by_kind(read_tables(paths, report), sample)
    measured = drop_non_crystals(measured, report) if len(measured) else measured
    table = _prepare(cells, report)
    (output / "figures").mkdir(parents=True, exist_ok=True)
    memory, jobs = joblib.Memory(cache or output / ".cache", verbose=0), joblib.cpu_count()
    counts = [
        tuple(sorted((SYMBOL[n], float(count * z)) for n, count in zip(*formula[:2], strict=True)))
        for formula, z in zip(table["parsed"], table["z"], strict=True)
    ]
    features = cached_features(counts, memory, jobs)
    planned = list(trials.paper_trials(table, repeats, cubic_repeats))
    report(f"Fitting {len(planned)} of the paper's models")
    outcomes = trials.run(planned, table, features, memory, jobs)

    def compare(
        train: np.ndarray, test: np.ndarray, others: pd.DataFrame, seed: int
    ) -> tuple[comparison.Comparison, Scores]:
        report(f"Head to head on {len(test):,} test cells")
        planned = list(trials.recipe_trials(table, train, test, seed))
        recipe = trials.run(planned, table, features, memory, jobs)
        rows = cells.iloc[train], cells.iloc[test], others
        contents = list(map(_contents_digest, rows))
        key = joblib.hash([contents, seed, _product_digest()])
        cached = memory.cache(_try_mlattice, ignore=["rows", "seed", "report"])
        ours, scores = cached(key, rows, seed, report)
        return comparison.compare(table, recipe, ours), scores

    crystals, is_test = ~table["void"], table["split"] == "test"
    if not ((crystals & is_test).any() and (crystals & ~is_test).any()):
        raise MlatticeError("The head-to-head needs both train and test rows.")
    by_formula, measured_scores = compare(
        np.flatnonzero(crystals & ~is_test), np.flatnonzero(crystals & is_test), measured, 0
    )
    # On a random split, a measured twin would tell mlattice what the recipe is not told.
    by_row = [
        compare(*trials.random_split(np.flatnonzero(crystals), seed), measured[:0], seed)[0]
        for seed in range(random_splits)
    ]

    folder = output / "figures"
    figures.head_to_head(by_formula, folder / "head-to-head.png")
    figures.edge_histograms(table, folder / "edges.png")
    figures.parity(outcomes, folder / "parity.png")
    figures.edge_by_atoms(table, folder / "atoms.png")
    names = feature_sets(list(features.columns))[FULL_SET]
    figures.importances(outcomes, names, folder / "importances.png")
    options = f"--repeats {repeats} --cubic-repeats {cubic_repeats} --duels {random_splits}"
    options += f" --sample {sample}" if sample else ""
    splits = {"By formula": [by_formula], "Random": by_row}
    parts = {
        "cells": f"{len(table):,}",
        "command": f"mlattice-train reproduce {' '.join(Path(p).name for p in paths)} {options}",
        "random_splits": f"means over {random_splits} splits"
        if random_splits > 1
        else "those of one split",
        "recipe_overall": tables.overall(splits, ["recipe"]),
        "recipe_by_parameter": tables.by_parameter(splits, ["recipe"]),
        "overall": tables.overall(splits, tables.METHODS),
        "by_formula": tables.by_parameter({"By formula": [by_formula]}, tables.METHODS),
        "by_row": tables.by_parameter({"Random": by_row}, tables.METHODS),
        "measured": tables.measured(measured_scores),
        "by_system": tables.by_system(outcomes),
        "learners": tables.learners(outcomes),
        "other_systems": tables.other_systems(outcomes),
    }
    for name in _PAGES:
        page = Template(Path(__file__).with_name(name).read_text(encoding="utf-8"))
        (output / name).write_text(page.substitute(parts), encoding="utf-8")
        report(f"Wrote {output / name}.")


def _by_kind(table: pd.DataFrame, sample: int | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The paper's cells, which are the computed ones if there are any, and the others."""
    if sample:
        table = table.sample(frac=1, random_state=0).groupby("target").head(sample).sort_index()
    is_other = (table["target"] == "measured") & (table["target"] == "dft").any()
    return table[~is_other].reset_index(drop=True), table[is_other]


def _prepare(table: pd.DataFrame, report: Report) -> pd.DataFrame:
    """Add the paper's targets, and sort the benchmark's orthorhombic edges."""
    if len(table) < _FEWEST_ROWS:
        raise MlatticeError(f"Reproducing the paper needs at least {_FEWEST_ROWS} cells.")
    table = table.copy()
    paper = table[list(PAPER_PARAMETERS)].to_numpy(copy=True)
    lacking = np.isnan(paper).any(axis=1)
    if lacking.any():
        report(f"{lacking.sum():,} rows have no paper_ cell: their standard cell stands in")
        paper[lacking] = table.loc[lacking, list(PARAMETERS)]
    table[list(PAPER_PARAMETERS)] = paper
    table["paper_volume"] = [volume_of(cell) for cell in np.ascontiguousarray(paper)]
    table[MEASURES] = true_cells(table, in_setting=False)
    return table


def _contents_digest(table: pd.DataFrame) -> str:
    sites = b"".join(orbits.tobytes() for orbits in table["sites"].dropna())
    others = table.drop(columns=["parsed", "sites", "source", "line"]).to_csv()
    return hashlib.sha256(others.encode() + sites).hexdigest()


def _product_digest() -> str:
    """Changes with the code that decides mlattice's cells, so that no stale fit is reused."""
    folders = [Path(mlattice.__file__).with_name(name) for name in ("model", "prediction")]
    sources = sorted(p for f in [*folders, Path(fitting.__file__).parent] for p in f.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _try_mlattice(
    key: str,  # noqa: ARG001 - stands for the other arguments in joblib's cache
    rows: tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame],
    seed: int,
    report: Report,
) -> tuple[pd.DataFrame, Scores]:
    return comparison.try_mlattice(*rows, seed, report)
