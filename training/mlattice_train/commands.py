"""What `mlattice-train fit` and `evaluate` do around the science: files, manifest and output."""

import argparse
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mlattice import Predictor, __version__
from mlattice.errors import MlatticeError
from mlattice.model import store
from mlattice_train import scoring
from mlattice_train.fitting import pipeline
from mlattice_train.table import Report, read_tables

MATERIALS_PROJECT_CREDIT = (
    "Materials Project, CC BY 4.0 (A. Jain et al., APL Materials 1, 011002, 2013, "
    "doi:10.1063/1.4812323). DFT cells, about 1.7% larger in volume than measured ones."
)


def _checksum(path: str) -> str | None:
    if not Path(path).is_file():  # standard input or a pipe
        return None
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _provenance(table: pd.DataFrame, credit: str | None) -> dict[str, Any]:
    """Names without their folders, since `/models` shows them."""
    tables = [
        {"name": Path(path).name, "sha256": _checksum(path), "rows": len(rows)}
        for path, rows in table.groupby("source", sort=False)
    ]
    sources = [credit] if credit else []
    if table["material_id"].str.match(r"(mp|mvc)-").any():
        sources.append(MATERIALS_PROJECT_CREDIT)
    return {"tables": tables, "credit": " ".join(sources)}


def fit(arguments: argparse.Namespace, report: Report) -> None:
    """Write one model version."""
    folder: Path = arguments.output
    store.check_vacant(folder)
    table = read_tables(arguments.tables, report)
    model = pipeline.fit(table, arguments.seed, report, train_only=arguments.train_only)
    manifest = model.manifest | {
        "version": folder.resolve().name,
        "mlattice": __version__,
        "training": model.manifest["training"] | _provenance(table, arguments.credit),
    }
    store.save(replace(model, manifest=manifest), folder)
    report(f"Wrote {folder}, with {', '.join(manifest['crystal_systems'])}.")


def evaluate(arguments: argparse.Namespace, report: Report) -> None:
    """Print a model's scores on a table."""
    predictor = Predictor.load(arguments.models)
    table = read_tables(arguments.tables, report)
    has_test = (table["has_split"] & (table["split"] == "test")).any()
    split = arguments.split or ("test" if has_test else "all")
    table = table[~table["void"] & ((table["split"] == split) | (split == "all"))]
    if table.empty:
        raise MlatticeError(f"No cell is in the {split} split.")
    training = predictor.model.manifest["training"]
    fitted_on = {entry["sha256"] for entry in training.get("tables", [])}
    if fitted_on & set(map(_checksum, arguments.tables)) and split in ("all", *training["splits"]):
        report(
            "Warning: this model was fitted on these very rows, so the scores flatter it. "
            "Fit with --train-only, and score the test split."
        )
    report(f"Scoring model {predictor.version} on {len(table):,} cells (split: {split})")
    scores = scoring.score(predictor, table)
    print(json.dumps(scores, indent=1) if arguments.json else scoring.as_text(scores))
