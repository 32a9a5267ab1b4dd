"""`mlattice structures`."""

import argparse
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from mlattice.chemistry.formula import parse
from mlattice.cli.predict import requests_of
from mlattice.cli.running import say
from mlattice.errors import RefusalError
from mlattice.limits import MAX_ATOMS
from mlattice.structures.formats import WRITERS
from mlattice.structures.recasting import from_reply, in_cell_of
from mlattice.tables.writing import draft_of

_SUFFIXES = {"cif": "cif", "poscar": "vasp", "res": "res"}
_LONGEST_STEM = 100


def write_structures(arguments: argparse.Namespace) -> int:
    """Write each formula's structures. The status is 1 if any formula got no file."""
    answer = _answerer(arguments)
    stems = _stems(arguments.formulas)
    status = 0
    for request in {one["formula"]: one for one in requests_of(arguments, "count")}.values():
        formula = request["formula"]
        try:
            reply = answer(request)
        except RefusalError as refusal:
            reply = {"formula": formula, "error": str(refusal)}
        if arguments.json:
            print(json.dumps(reply))
        try:
            _write(reply, stems[formula], arguments)
        except RefusalError as refusal:
            say(f"{formula}: {refusal}")
            status = 1
    return status


def _answerer(arguments: argparse.Namespace) -> Callable[[dict[str, Any]], Any]:
    if arguments.url:
        from mlattice.cli import remote

        return partial(remote.structures, arguments.url)
    from mlattice.cli import local

    return local.load(arguments.models).answer_structures


def _stems(formulas: Iterable[str]) -> dict[str, str]:
    """A start of file names for each formula, distinct even where letter case does not count.

    AIRSS takes a name's first hyphen for the end of its seed's name, and a dot for the suffix.
    """
    stems, taken = {}, set()
    for formula in dict.fromkeys(formulas):
        words = re.findall("[A-Za-z0-9]+", unicodedata.normalize("NFKC", formula))
        stem = plain = "_".join(words)[:_LONGEST_STEM]
        number = 1
        while stem.lower() in taken:
            number += 1
            stem = f"{plain}_v{number}"
        stems[formula] = stem
        taken.add(stem.lower())
    return stems


def _write(reply: dict[str, Any], stem: str, arguments: argparse.Namespace) -> None:
    """Write the structures that the options allow, or raise `RefusalError` and write none."""
    if "error" in reply:
        raise RefusalError(reply["error"])
    formula, structures = reply["formula"], reply["structures"]
    for warning in reply["warnings"]:
        say(f"{formula}: Warning: {warning}")
    n_atoms = arguments.search_z and arguments.search_z * parse(formula).n_atoms
    if n_atoms and n_atoms > MAX_ATOMS:
        raise RefusalError(f"--search-z gives {n_atoms:,.0f} atoms; the limit is {MAX_ATOMS:,}.")

    files: dict[Path, tuple[Any, str]] = {}
    digits = len(str(arguments.count or 1))  # so that names sort by rank
    for rank, structure in enumerate(structures, 1):
        path = arguments.output / f"{stem}-{rank:0{digits}}.{_SUFFIXES[arguments.format]}"
        try:
            files[path] = structure, _text(structure, arguments.format, n_atoms)
        except RefusalError as refusal:
            say(f"{formula}: Structure {rank} is left out. {refusal}")
    if not files:
        raise RefusalError("No structure was written.")
    if not arguments.force and (existing := next(filter(os.path.lexists, files), None)):
        raise RefusalError(f"{existing} exists. Give another -o, or --force to replace it.")

    arguments.output.mkdir(parents=True, exist_ok=True)
    for path, (structure, text) in files.items():
        with draft_of(path) as draft:
            draft.write_bytes(text.encode())
        if not arguments.json:
            group = f"{structure['space_group_symbol']} ({structure['space_group']})"
            print(f"{path}: {group}, probability {structure['probability']:.3f}")


def _text(structure: dict[str, Any], kind: str, n_atoms: float | None) -> str:
    crystal = from_reply(structure)
    wanted = in_cell_of(crystal, n_atoms) if n_atoms else crystal
    if wanted is None:
        raise RefusalError(
            f"No cell of it holds {n_atoms:g} atoms: it is {structure['cell_formula']} "
            f"in {structure['space_group_symbol']}."
        )
    return WRITERS[kind](wanted)
