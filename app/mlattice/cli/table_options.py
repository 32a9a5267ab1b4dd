"""The options of every command that reads users' tables."""

import argparse
import re

from mlattice.tables.table import Choices


def _column(text: str) -> tuple[str, str]:
    name, equals, header = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=HEADER, as in formula=Compound")
    return re.sub(r"[\s-]+", "_", name.strip().lower()), header.strip()


def add_table_options(parser: argparse.ArgumentParser) -> None:
    """Add `--encoding`, `--sheet` and `--column`."""
    parser.add_argument(
        "--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or Windows-1252"
    )
    parser.add_argument(
        "--sheet", metavar="NAME", help="default: the first visible one with a formula column"
    )
    parser.add_argument(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="NAME=HEADER",
        help="read NAME from your column HEADER, or from none with NAME= (may be repeated)",
    )


def table_choices(arguments: argparse.Namespace) -> Choices:
    """What those options say, for `open_table`."""
    return Choices(arguments.encoding, arguments.sheet, dict(arguments.column))
