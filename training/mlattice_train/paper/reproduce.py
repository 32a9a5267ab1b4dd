"""`mlattice-train reproduce`: runs the fits, then writes the page and its figures."""

import hashlib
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
from mlattice_train.paper import comparison, figures, tables, trials
from mlattice_train.paper.features import FULL_SET, cached_features, feature_sets
from mlattice_train.table import PAPER_PARAMETERS, Report, read_tables

_FEWEST_ROWS = 100


def reproduce(
    path: str,
    output: Path,
    report: Report,
    *,
    cache: Path | None,
    repeats: int,
    cubic_repeats: int,
    random_splits: int,
    sample: int | None,
) -> None:
    """Write `paper.md` and `figures/` into `output`."""
    table = _prepare(read_tables([path], report), sample, report)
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

    def compare(train: np.ndarray, test: np.ndarray, seed: int) -> comparison.Comparison:
        report(f"Head to head on {len(test):,} test cells")
        planned = list(trials.recipe_trials(table, train, test, seed))
        recipe = trials.run(planned, table, features, memory, jobs)
        columns = table[["formula", "z", "space_group", "e_hull", "material_id", *MEASURES]]
        key = joblib.hash([columns.to_csv(), train, test, seed, _product_digest()])
        ours = memory.cache(_mlattice_cells, ignore=["rows", "seed", "report"])(
            key, (table.iloc[train], table.iloc[test]), seed, report
        )
        return comparison.compare(table, recipe, ours)

    crystals, is_test = ~table["void"], table["split"] == "test"
    if not ((crystals & is_test).any() and (crystals & ~is_test).any()):
        raise MlatticeError("The head-to-head needs both train and test rows.")
    by_formula = [
        compare(np.flatnonzero(crystals & ~is_test), np.flatnonzero(crystals & is_test), 0)
    ]
    by_row = [
        compare(*trials.random_split(np.flatnonzero(crystals), seed), seed)
        for seed in range(random_splits)
    ]

    folder = output / "figures"
    figures.head_to_head(by_formula[0], folder / "head-to-head.png")
    figures.edge_histograms(table, folder / "edges.png")
    figures.parity(outcomes, folder / "parity.png")
    figures.edge_by_atoms(table, folder / "atoms.png")
    names = feature_sets(list(features.columns))[FULL_SET]
    figures.importances(outcomes, names, folder / "importances.png")
    options = f"--repeats {repeats} --cubic-repeats {cubic_repeats} --duels {random_splits}"
    options += f" --sample {sample}" if sample else ""
    page = Template(Path(__file__).with_name("page.md").read_text(encoding="utf-8")).substitute(
        cells=f"{len(table):,}",
        command=f"mlattice-train reproduce {Path(path).name} {options} -o {output.name}",
        random_splits=f"means over {random_splits} splits"
        if random_splits > 1
        else "those of one split",
        overall=tables.overall({"By formula": by_formula, "Random": by_row}),
        by_formula=tables.by_parameter(by_formula),
        by_row=tables.by_parameter(by_row),
        by_system=tables.by_system(outcomes),
        learners=tables.learners(outcomes),
        other_systems=tables.other_systems(outcomes),
    )
    (output / "paper.md").write_text(page, encoding="utf-8")
    report(f"Wrote {output / 'paper.md'}.")


def _prepare(table: pd.DataFrame, sample: int | None, report: Report) -> pd.DataFrame:
    """Add the paper's targets, and sort the benchmark's orthorhombic edges."""
    if sample and sample < len(table):
        table = table.sample(sample, random_state=0).sort_index()
    if len(table) < _FEWEST_ROWS:
        raise MlatticeError(f"Reproducing the paper needs at least {_FEWEST_ROWS} cells.")
    table = table.reset_index(drop=True)
    paper = table[list(PAPER_PARAMETERS)].to_numpy(copy=True)
    lacking = np.isnan(paper).any(axis=1)
    if lacking.any():
        report(f"{lacking.sum():,} rows have no paper_ cell: their standard cell stands in")
        paper[lacking] = table.loc[lacking, list(PARAMETERS)]
    table[list(PAPER_PARAMETERS)] = paper
    table["paper_volume"] = [volume_of(cell) for cell in np.ascontiguousarray(paper)]
    table[MEASURES] = true_cells(table, in_setting=False)
    return table


def _product_digest() -> str:
    """Changes with the code that decides mlattice's cells, so that no stale fit is reused."""
    folders = [Path(mlattice.__file__).with_name(name) for name in ("model", "prediction")]
    sources = sorted(p for f in [*folders, Path(fitting.__file__).parent] for p in f.glob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def _mlattice_cells(
    key: str,  # noqa: ARG001 - stands for the other arguments in joblib's cache
    rows: tuple[pd.DataFrame, pd.DataFrame],
    seed: int,
    report: Report,
) -> pd.DataFrame:
    return comparison.mlattice_cells(*rows, seed, report)
