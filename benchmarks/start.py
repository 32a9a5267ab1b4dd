"""Times an install, the first `mlattice predict NaCl` after it, and later ones, for checkouts."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

_LATER_RUNS = 31


def _seconds(*command: object, folder: Path) -> float:
    started = time.perf_counter()
    subprocess.run([*map(str, command)], check=True, stdout=subprocess.DEVNULL, cwd=folder)
    return time.perf_counter() - started


def _install(checkout: Path, venv: Path) -> float:
    """Of a fresh clone, so that no compiled code comes along."""
    clone = venv.with_suffix(".clone")
    _seconds("git", "clone", "--quiet", checkout.resolve(), clone, folder=venv.parent)
    _seconds(sys.executable, "-m", "venv", venv, folder=venv.parent)
    return _seconds(venv / "bin/pip", "install", "--constraint=constraints.txt", ".", folder=clone)


def _predict(venv: Path) -> float:
    return _seconds(venv / "bin/mlattice", "predict", "NaCl", folder=venv)


def main() -> None:
    """Print a Markdown table. The later runs are taken in turns."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="+", type=Path)
    checkouts = parser.parse_args().checkouts
    with tempfile.TemporaryDirectory() as folder:
        venvs = [Path(folder, str(number)) for number in range(len(checkouts))]
        installs = list(map(_install, checkouts, venvs, strict=True))
        firsts = list(map(_predict, venvs))
        rounds = [list(map(_predict, venvs)) for _ in range(_LATER_RUNS)]
    laters = map(median, zip(*rounds, strict=True))
    print("| | `pip install .` | First run | Later runs |\n| --- | --- | --- | --- |")
    for checkout, install, first, later in zip(checkouts, installs, firsts, laters, strict=True):
        print(f"| {checkout} | {install:.0f} s | {first:.2f} s | {later:.2f} s |")


if __name__ == "__main__":
    main()
