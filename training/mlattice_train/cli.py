"""The arguments of `mlattice-train`. Heavy modules load late, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from mlattice.cli import running
from mlattice.cli.main import add_models_option
from mlattice.cli.table_options import add_table_options


def _report(message: str) -> None:
    """A line on standard error, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(message, sys.stderr)


def _fit(arguments: argparse.Namespace) -> None:
    from mlattice_train.commands import fit

    fit(arguments, _report)


def _extend(arguments: argparse.Namespace) -> None:
    from mlattice_train.commands import extend

    extend(arguments, _report)


def _evaluate(arguments: argparse.Namespace) -> None:
    from mlattice_train.commands import evaluate

    evaluate(arguments, _report)


def _ingest(arguments: argparse.Namespace) -> None:
    from mlattice_train.ingest import ingest

    ingest(
        arguments.paths, arguments.output, _report, target=arguments.target, force=arguments.force
    )


def _download(arguments: argparse.Namespace) -> None:
    from mlattice_train.download import download
    from mlattice_train.materials_project import API_URL, MaterialsProject

    key = os.environ.get("MP_API_KEY", "").strip()
    with closing(MaterialsProject(key, arguments.url or API_URL, _report)) as api:
        download(api, arguments.output, _report, force=arguments.force)


def _reproduce(arguments: argparse.Namespace) -> None:
    from mlattice_train.paper.reproduce import reproduce

    reproduce(
        arguments.tables,
        arguments.output,
        _report,
        cache=arguments.cache,
        repeats=arguments.repeats,
        cubic_repeats=arguments.cubic_repeats or arguments.repeats,
        random_splits=arguments.duels,
        sample=arguments.sample,
    )


def _seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**31:
        raise argparse.ArgumentTypeError("must be a whole number from 0 to 2147483647")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mlattice-train", description="Build and score models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, summary: str, run: object) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(run=run)
        return added

    fit = command("fit", "fit one model version on tables of cells", _fit)
    fit.add_argument("tables", nargs="+", metavar="TABLE")
    fit.add_argument("--seed", type=_seed, default=0, help="default: 0")
    fit.add_argument("--train-only", action="store_true", help="leave out the test split")
    fit.add_argument(
        "--rare-types", action="store_true", help="keep structure types that only one compound has"
    )

    extend = command("extend", "add your own cells to a model, as a new version", _extend)
    extend.add_argument(
        "paths", nargs="+", metavar="PATH", help="table, structure file, folder or archive"
    )
    add_models_option(extend)
    for writer in (fit, extend):
        writer.add_argument(
            "-o", "--output", type=Path, required=True, metavar="DIR",
            help="a new folder, whose name is the version: my-models/2.1.0",
        )  # fmt: skip
        writer.add_argument("--credit", metavar="TEXT", help="whose data it is, for /models")

    evaluate = command("evaluate", "score a model on tables of cells", _evaluate)
    evaluate.add_argument("tables", nargs="+", metavar="TABLE")
    add_models_option(evaluate)
    evaluate.add_argument(
        "--split", choices=["train", "test", "all"], help="default: test if the table marks one"
    )
    for scorer in (extend, evaluate):
        scorer.add_argument("--json", action="store_true", help="print the scores as JSON")
    for reader in (fit, extend, evaluate):
        add_table_options(reader)

    ingest = command("ingest", "build a table from CIF and POSCAR files", _ingest)
    ingest.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="file, folder, archive")
    for reader in (extend, ingest):
        reader.add_argument(
            "--target",
            choices=["measured", "dft"],
            help="what the cells are (default: dft for POSCARs, Materials Project files and "
            "tables with energies)",
        )
    download = command(
        "download", "build a table from the Materials Project (MP_API_KEY)", _download
    )
    download.add_argument("--url", help="the API's address, if not the public one")
    for builder in (ingest, download):
        builder.add_argument(
            "-o", "--output", type=Path, required=True, metavar="TABLE", help=".csv or .csv.gz"
        )
        builder.add_argument("--force", action="store_true", help="replace TABLE if it exists")

    paper = command("reproduce", "reproduce the MLatticeABC paper, beside mlattice", _reproduce)
    paper.add_argument(
        "tables", nargs="+", metavar="TABLE", help="computed cells, and measured ones if any"
    )
    paper.add_argument(
        "-o", "--output", type=Path, default=Path("reproduction"), metavar="DIR",
        help="for paper.md, head-to-head.md and their figures (default: reproduction)",
    )  # fmt: skip
    paper.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="finished fits, to resume from (default: DIR/.cache)",
    )
    for flag, default, summary in [
        ("--repeats", 10, "random splits (default: the paper's 10)"),
        ("--cubic-repeats", None, "random splits for the cubic forests (default: --repeats)"),
        ("--duels", 1, "random splits for the head-to-head with mlattice (default: 1)"),
        ("--sample", None, "use only N rows of each kind, for a quick trial"),
    ]:
        paper.add_argument(flag, type=running.positive, default=default, metavar="N", help=summary)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `mlattice-train`."""
    return running.run(_parser(), argv)
