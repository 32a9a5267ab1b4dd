"""Finds structure files in folders and archives, and loads their bytes."""

import gzip
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePath
from typing import IO, Any, NamedTuple

_TABLE = re.compile(r"\.(csv|tsv|xlsx|parquet)$", re.IGNORECASE)
MAX_FILE_BYTES = 32 * 1024 * 1024
_STRUCTURE = re.compile(
    r"(\.(cif|vasp|poscar)$|^(poscar|contcar)|(poscar|contcar)$)", re.IGNORECASE
)
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


class Source(NamedTuple):
    """A structure file's bytes, or the reason that it has none."""

    place: str
    content: bytes
    problem: str = ""


def holds_structures(path: Path) -> bool:
    """Whether `path` is a folder, or is named as a structure file or an archive."""
    return path.is_dir() or _is_named(path.name) or bool(_ARCHIVE.search(path.name))


def _is_named(name: str) -> bool:
    name = name.lower().removesuffix(".gz")
    return bool(_STRUCTURE.search(name)) and not name.startswith("._") and not _TABLE.search(name)


def sources_of(root: Path, skipped: list[str]) -> Iterator[Source]:
    """The structure files at or under `root`. The other files' names are added to `skipped`."""
    for path in sorted(root.rglob("*")) if root.is_dir() else [root]:
        if path.is_dir():
            continue
        try:
            for place, open_file in _members(path):
                if _is_named(PurePath(place).name) or place == str(root):
                    yield _load(place, open_file)
                else:
                    skipped.append(place)
        except _READ_ERRORS as error:
            yield Source(str(path), b"", f"the archive is damaged ({error})")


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


def _load(place: str, open_file: Callable[[], IO[bytes]]) -> Source:
    try:
        with open_file() as file:
            stream = gzip.open(file) if place.lower().endswith(".gz") else file  # noqa: SIM115
            content = stream.read(MAX_FILE_BYTES + 1)
    except _READ_ERRORS as error:
        return Source(place, b"", str(error))
    if len(content) > MAX_FILE_BYTES:
        return Source(place, b"", f"it is larger than {MAX_FILE_BYTES >> 20} MiB")
    return Source(place, content, "" if content.strip() else "it is empty")
