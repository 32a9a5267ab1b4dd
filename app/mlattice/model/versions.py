"""Chooses one model version from a folder of them."""

import re
from pathlib import Path

from packaging.version import InvalidVersion, Version

from mlattice.errors import ModelError

MANIFEST = "manifest.json"


def find_version(folder: Path) -> Path:
    """`folder` if it is a model version, or else the newest release inside it."""
    if (folder / MANIFEST).exists():
        return folder
    # A version that has lost its manifest still counts, so that no older one answers in silence.
    files = [*folder.glob(f"[!.]*/{MANIFEST}"), *folder.glob("[!.]*/elements.npz")]
    if not files:
        raise ModelError(f"No model in {folder}: {folder / MANIFEST} is missing.")
    return max({file.parent for file in files}, key=lambda path: _rank(path.name))


def _rank(name: str) -> tuple[bool, bool, Version, bool, list[int], str]:
    """Releases lead, then pre-releases, then names such as lab-9 and lab-10 by their numbers."""
    numbers = [int(number) for number in re.findall(r"[0-9]+", name)]
    try:
        version, is_exact = Version(name), True
    except InvalidVersion:
        labelled = re.match(r"v?[0-9]+(\.[0-9]+)+", name)  # 1.1.0-lab comes just below 1.1.0
        if not labelled:
            return False, False, Version("0"), False, numbers, name
        version, is_exact = Version(labelled[0]), False
    return True, not version.is_prerelease, version, is_exact, numbers, name
