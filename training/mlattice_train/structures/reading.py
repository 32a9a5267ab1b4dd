"""Reads many structure files, on all cores. One bad file or block never loses the others."""

import io
import json
import re
from collections.abc import Sequence
from functools import partial
from itertools import chain, islice
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from gemmi import cif
from joblib import Parallel, delayed
from tqdm import tqdm

from mlattice.errors import MlatticeError, RefusalError
from mlattice_train.report import Report
from mlattice_train.structures.cif import crystal_of
from mlattice_train.structures.cif_text import blocks_of, statement_of
from mlattice_train.structures.crystal import Crystal, row_of
from mlattice_train.structures.poscar import read_poscar
from mlattice_train.structures.sources import Source, sources_of
from mlattice_train.tables.ids import COMPUTED_NAME

_FEW = 200  # files, which one core reads before others could start


class _File(NamedTuple):
    rows: list[dict[str, Any]]
    messages: list[str]


def read_structures(
    paths: Sequence[Path], report: Report, *, target: str | None, with_paper_cell: bool
) -> list[dict[str, Any]]:
    """A table's row for each structure, with its file as `source`. The rest goes to `report`.

    Without `target`, POSCARs and files named by a Materials Project id are computed cells, and
    other CIFs are measured ones.
    """
    if missing := [str(path) for path in paths if not path.exists()]:
        raise MlatticeError(f"No such file or folder: {', '.join(missing)}.")
    skipped: list[str] = []
    sources = (source for path in paths for source in sources_of(path, skipped))
    first = list(islice(sources, _FEW))
    read = delayed(partial(_read, target=target, with_paper_cell=with_paper_cell))
    parallel = Parallel(-1 if len(first) == _FEW else 1, return_as="generator")
    rows, n_failed = [], 0
    for file in tqdm(
        parallel(map(read, chain(first, sources))), "structures", unit=" files", disable=None
    ):
        rows += file.rows
        n_failed += not file.rows
        for message in file.messages:
            report(message)
    if skipped:
        report(
            f"Passed over {len(skipped):,} files not named as CIF or POSCAR, such as {skipped[0]}"
        )
    n_computed = sum(row["target"] == "dft" for row in rows)
    report(
        f"Read {len(rows) - n_computed:,} structures as measured and {n_computed:,} as computed; "
        f"{n_failed:,} files could not be read."
    )
    return rows


def _read(source: Source, *, target: str | None, with_paper_cell: bool) -> _File:
    if source.problem:
        return _File([], [f"{source.place}: {source.problem}"])
    path = PurePath(re.sub(r"(?i)\.gz$", "", source.place))
    # Only ASCII matters in either format, so the byte-order mark is all there is to go by.
    encoding = json.detect_encoding(source.content)
    text = io.TextIOWrapper(io.BytesIO(source.content), encoding, "replace").read()
    is_cif = path.suffix.lower() == ".cif" or bool(re.search(r"(?i)_cell[_.]length_a", text))
    is_computed = not is_cif or COMPUTED_NAME.search(path.stem)
    shared = {"source": source.place, "target": target or ("dft" if is_computed else "measured")}
    parts: list[cif.Block | str | None] = list(blocks_of(text)) if is_cif else [None]

    file = _File([], [] if parts else [f"{source.place}: it has no atom sites"])
    for index, part in enumerate(parts, 1):
        notes: list[str] = []
        try:
            row = _row(_crystal(part, text, notes.append), notes.append, with_paper_cell)
            name = f"{path.stem}#{index}" if index > 1 else path.stem
            file.rows.append(row | shared | {"material_id": name})
        except RefusalError as refusal:
            notes = [str(refusal)]
        except Exception as error:  # noqa: BLE001 - the libraries raise all kinds for a bad file
            reason = " ".join(str(error).split())[:300] or "it is not a structure"
            notes = [f"{reason} ({type(error).__name__})"]
        place = f"{source.place}, block {index}" if len(parts) > 1 else source.place
        file.messages.extend(f"{place}: {note}" for note in notes)
    return file


def _crystal(part: cif.Block | str | None, text: str, note: Report) -> Crystal:
    if isinstance(part, str):
        raise RefusalError(part)
    return read_poscar(text) if part is None else crystal_of(statement_of(part), note)


def _row(crystal: Crystal, note: Report, with_paper_cell: bool) -> dict[str, Any]:
    row = row_of(crystal, with_paper_cell=with_paper_cell)
    if crystal.stated_group not in (None, row["space_group"]):
        note(
            f"it states group {crystal.stated_group}, but its atoms have exactly the symmetry "
            f"of group {row['space_group']}: they are believed"
        )
    return row
