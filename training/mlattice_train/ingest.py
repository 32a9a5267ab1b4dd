"""`mlattice-train ingest`: folders and archives of CIF and POSCAR files to a training table."""

import gzip
import io
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

from joblib import Parallel, delayed
from tqdm import tqdm

from mlattice.errors import MlatticeError
from mlattice.tables.reading import encoding_of
from mlattice_train.structure_files import read_cif, read_poscar
from mlattice_train.structures import check_output, row_of, write_table
from mlattice_train.table import Report

MAX_FILE_BYTES = 32 * 1024 * 1024
_STRUCTURE = re.compile(
    r"(\.(cif|vasp|poscar)$|^(poscar|contcar)|(poscar|contcar)$)", re.IGNORECASE
)
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


class _Source(NamedTuple):
    """A structure file's bytes, or the reason that it has none."""

    place: str
    content: bytes
    problem: str = ""


def ingest(paths: Sequence[Path], output: Path, report: Report, *, force: bool = False) -> None:
    """Write a row for each structure under `paths`. An unreadable file goes to `report`."""
    check_output(output, force=force)
    if missing := [str(path) for path in paths if not path.exists()]:
        raise MlatticeError(f"No such file or folder: {', '.join(missing)}.")
    skipped: list[str] = []
    sources = (source for path in paths for source in _sources(path, skipped))
    results = Parallel(-1, return_as="generator")(map(delayed(_rows), sources))
    rows, n_failed = [], 0
    for found, problem in tqdm(results, "structures", unit=" files", disable=None):
        rows += found
        n_failed += not found
        if problem:
            report(problem)
    if skipped:
        report(
            f"Passed over {len(skipped):,} files not named as CIF or POSCAR, such as {skipped[0]}"
        )
    if not rows:
        raise MlatticeError("No structure could be read, so no table was written.")
    write_table(rows, output)
    report(f"Wrote {len(rows):,} cells to {output}; {n_failed:,} files could not be read.")


def _sources(root: Path, skipped: list[str]) -> Iterator[_Source]:
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        if path.is_dir():
            continue
        try:
            for place, open_file in _members(path):
                name = PurePath(place).name
                is_named = _STRUCTURE.search(name.removesuffix(".gz")) and not name.startswith("._")
                if is_named or place == str(root):
                    yield _load(place, open_file)
                else:
                    skipped.append(place)
        except _READ_ERRORS as error:
            yield _Source(str(path), b"", f"the archive is damaged ({error})")


def _members(path: Path) -> Iterator[tuple[str, Callable[[], Any]]]:
    """The file itself, or each file in an archive. Nothing is unpacked to disk."""
    if not _ARCHIVE.search(path.name):
        yield str(path), partial(path.open, "rb")
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    yield f"{path}/{entry.filename}", partial(archive.open, entry)
    else:
        with tarfile.open(path) as tar:
            for member in tar:
                if member.isfile():
                    yield f"{path}/{member.name}", partial(tar.extractfile, member)


def _load(place: str, open_file: Callable[[], IO[bytes]]) -> _Source:
    try:
        with open_file() as file:
            stream = gzip.open(file) if place.endswith(".gz") else file  # noqa: SIM115
            content = stream.read(MAX_FILE_BYTES + 1)
    except _READ_ERRORS as error:
        return _Source(place, b"", str(error))
    if len(content) > MAX_FILE_BYTES:
        return _Source(place, b"", f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return _Source(place, content, "" if content.strip() else "it is empty")


def _rows(source: _Source) -> tuple[list[dict[str, Any]], str]:
    """The file's rows and any doubt about them, or no rows and the reason."""
    if source.problem:
        return [], f"{source.place}: {source.problem}"
    path = PurePath(source.place.removesuffix(".gz"))
    try:
        text = io.TextIOWrapper(io.BytesIO(source.content), encoding_of(source.content), "replace")
        is_cif = path.suffix.lower() == ".cif"
        found = read_cif(text.read()) if is_cif else [read_poscar(text.read())]
        rows = [
            row_of(structure, contents, f"{path.stem}#{block + 1}" if block else path.stem)
            for block, (structure, contents, _) in enumerate(found)
        ]
        doubts = "; ".join(read.doubt for read in found if read.doubt)
        return rows, doubts and f"{source.place}: {doubts}"
    except Exception as error:  # noqa: BLE001 - pymatgen raises all kinds for a bad file
        reason = " ".join(str(error).split())[:300] or "it is not a structure"
        return [], f"{source.place}: {reason} ({type(error).__name__})"
