"""Prints what serving needs: every dependency but pymatgen, which only Python callers use."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))
print(*(name for name in project["project"]["dependencies"] if "pymatgen" not in name), sep="\n")
