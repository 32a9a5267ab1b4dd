"""The arguments of `mlattice`."""

import argparse
import gc
import os
from collections.abc import Sequence
from pathlib import Path

from mlattice import __version__
from mlattice.cli import running
from mlattice.cli.table_options import add_table_options, table_choices
from mlattice.exports.codes import CODES


def add_models_option(parser: argparse.ArgumentParser) -> None:
    """Add `--models`."""
    parser.add_argument(
        "--models",
        type=Path,
        default=os.environ.get("MLATTICE_MODELS") or None,
        metavar="DIR",
        help="a model version, or a folder of them (default: the shipped model)",
    )


def _serve(arguments: argparse.Namespace) -> None:
    from mlattice.settings import read_settings
    from mlattice.web.server import serve

    names = ("host", "port", "workers", "models")
    serve(read_settings(**{name: getattr(arguments, name) for name in names}))


def _predict(arguments: argparse.Namespace) -> int:
    from mlattice.cli.predict import predict

    return predict(arguments)


def _structures(arguments: argparse.Namespace) -> int:
    from mlattice.cli.structures import write_structures

    return write_structures(arguments)


def _screen(arguments: argparse.Namespace) -> None:
    from mlattice.screen.run import screen

    defaults = {"confidence": arguments.confidence, "target": arguments.target}
    summary = screen(
        arguments.input,
        arguments.output,
        choices=table_choices(arguments),
        defaults={name: value for name, value in defaults.items() if value is not None},
        models=arguments.models,
        workers=arguments.workers,
        scheduler=arguments.scheduler,
    )
    running.say(summary)


def _confidence(text: str) -> float:
    if not 0.5 <= float(text) <= 0.99:
        raise argparse.ArgumentTypeError("must be from 0.5 to 0.99")
    return float(text)


def _add_request_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("formulas", nargs="+", metavar="FORMULA", help="such as NaCl or Na4Cl4")
    command.add_argument("-s", "--crystal-system", metavar="SYSTEM", help="default: inferred")
    command.add_argument("--space-group", metavar="G", help="a number, or a symbol such as P21/c")
    command.add_argument("-z", help="formula units in the conventional cell, or auto")
    command.add_argument("--url", help="ask this running service, with MLATTICE_API_KEY if set")


def _add_structure_options(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "-n", "--count", type=running.positive, help="at most this many (default: 5; to 50)"
    )
    command.add_argument(
        "-o", "--output", type=Path, default=Path(), metavar="DIR", help="default: this folder"
    )
    command.add_argument(
        "--format",
        type=str.lower,
        choices=("cif", "poscar", "res"),
        default="cif",
        help="default: cif, which alone holds shared sites",
    )
    command.add_argument(
        "--search-z",
        type=running.positive,
        metavar="N",
        help="write cells of N formula units, as seeds of a search (default: conventional cells)",
    )
    command.add_argument("--force", action="store_true", help="replace files of the same names")
    command.add_argument("--json", action="store_true", help="print one line of JSON a formula")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mlattice", description="Unit cells from formulas.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    serve = commands.add_parser("serve", help="run the service")
    serve.set_defaults(run=_serve)
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", type=int, help="default: 8000")
    serve.add_argument("--workers", type=running.positive, metavar="N", help="default: one a core")

    predict = commands.add_parser("predict", help="predict the cells of formulas")
    predict.set_defaults(run=_predict)
    _add_request_options(predict)
    predict.add_argument("--top-k", type=int, metavar="K", help="list up to K candidates (to 20)")
    form = predict.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one line of JSON a formula")
    form.add_argument(
        "--export", type=str.lower, choices=CODES, help="print input for a search code"
    )

    structures = commands.add_parser("structures", help="write starting structures of formulas")
    structures.set_defaults(run=_structures)
    _add_request_options(structures)
    _add_structure_options(structures)

    screen = commands.add_parser("screen", help="add cells to a table or list of formulas")
    screen.set_defaults(run=_screen)
    screen.add_argument(
        "input",
        nargs="?",
        default="-",
        metavar="IN",
        help="CSV, TSV, .xlsx, Parquet or one formula a line (default: standard input)",
    )
    screen.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help=".csv, .tsv, .xlsx or .parquet (default: CSV on standard output)",
    )
    add_table_options(screen)
    where = screen.add_mutually_exclusive_group()
    where.add_argument("--workers", type=running.positive, metavar="N", help="default: one a core")
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="use a Dask cluster; OUT is a new folder of Parquet"
    )

    for command in (predict, structures, screen):
        command.add_argument(
            "--target",
            type=str.lower,
            choices=("measured", "dft"),
            help="the cell that a lab would measure (default), or the computed one",
        )
        command.add_argument(
            "--confidence", type=_confidence, default=0.9, help="of the intervals (default: 0.9)"
        )
    for command in (serve, predict, structures, screen):
        add_models_option(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run `mlattice`."""
    # Nothing here multiplies large matrices, and idle BLAS threads count against CPU limits.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and replies make many objects and few cycles, so frequent collection only costs time.
    gc.set_threshold(100_000)
    return running.run(_parser(), argv)
