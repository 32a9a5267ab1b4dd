"""What `fit`, `extend` and `evaluate` do around the science: files, manifest and output."""

import argparse
import json
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlattice import __version__
from mlattice.cli.table_options import table_choices
from mlattice.model import archives, store
from mlattice.model.model import Model
from mlattice_train import evaluation, scoring
from mlattice_train.extend import base_scores, extended, unreturned
from mlattice_train.fitting import pipeline
from mlattice_train.provenance import credit_for, tables_of
from mlattice_train.report import place_of
from mlattice_train.table import Report, read_cells, read_tables


def fit(arguments: argparse.Namespace, report: Report) -> None:
    """Write one model version."""
    archives.check_vacant(arguments.output)
    table = read_tables(arguments.tables, report, choices=table_choices(arguments))
    origin = {"tables": tables_of(table), "credit": credit_for(table, arguments.credit)}
    model = pipeline.fit(
        table,
        arguments.seed,
        report,
        train_only=arguments.train_only,
        fewest_compounds=1 if arguments.rare_types else 2,
    )
    _save(model, origin, arguments.output)
    report(f"Wrote {arguments.output}, with {', '.join(model.manifest['crystal_systems'])}.")


def extend(arguments: argparse.Namespace, report: Report) -> None:
    """Write a base model with more cells as a new version, and print how well it predicted them."""
    archives.check_vacant(arguments.output)
    base = store.load(arguments.models)
    table = read_cells(
        arguments.paths, report, target=arguments.target, choices=table_choices(arguments)
    )
    table = pipeline.drop_non_crystals(table, report)
    training = base.manifest["training"]
    origin = {
        "tables": [*training.get("tables", []), *tables_of(table)],
        "credit": credit_for(table, arguments.credit, training.get("credit", "")),
    }
    model, scores = extended(base, table), base_scores(base, table)
    _save(model, origin, arguments.output)
    _print(scores, as_json=arguments.json)
    for row in unreturned(model, table).itertuples():
        report(
            f"{place_of(row.source, row.line)}: {row.formula} alone does not give this cell. "
            "Ask with its crystal system and z."
        )
    kinds = " and ".join(f"{n:,} {kind}" for kind, n in table["target"].value_counts().items())
    report(f"Wrote {arguments.output}: model {base.manifest['version']} with {kinds} cells added.")
    if (table["target"] != model.targets[-1]).any():
        report("The dft cells lead in requests with the target dft. The default is measured.")
    if model.targets[-1] != base.targets[-1]:
        report("Its default target is now measured: for the base's own cells, ask for dft.")


def evaluate(arguments: argparse.Namespace, report: Report) -> None:
    """Print a model's scores on a table."""
    model = store.load(arguments.models)
    table = read_tables(arguments.tables, report, choices=table_choices(arguments))
    _print(evaluation.evaluate(model, table, arguments.split, report), as_json=arguments.json)


def _save(model: Model, origin: dict[str, Any], folder: Path) -> None:
    manifest = model.manifest | {
        "version": folder.resolve().name,
        "mlattice": __version__,
        "training": model.manifest["training"] | origin,
    }
    store.save(replace(model, manifest=manifest), folder)


def _print(scores: scoring.Scores, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps(scores, indent=1))
    else:
        figures = {name: value for name, value in scores.items() if name != "note"}
        print(textwrap.fill(scores["note"], 100), scoring.as_text(figures), sep="\n\n")
