"""Times `mlattice screen` as users run it, small and large, beside `predict_many`."""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path

import psutil

from benchmarks import formulas
from mlattice import Predictor


def _run(*arguments: object) -> tuple[float, float]:
    """Seconds, and the peak memory in MB of all its processes, with shared pages counted once."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "mlattice", *map(str, arguments)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                process.wait(1)
            with suppress(psutil.Error):
                family = [process, *process.children()]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
    if process.wait():
        raise RuntimeError(f"{command} failed")
    return time.perf_counter() - started, peak / 1e6


def main() -> None:
    """Print one line for each trial."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the largest table")
    largest = parser.parse_args().rows
    predictor = Predictor.load()
    predictor.warm_up()
    sample = list(islice(formulas.requests("given", 1), 30_000))
    started = time.perf_counter()
    for start in range(0, len(sample), 1000):
        predictor.predict_many(sample[start : start + 1000])
    in_process = len(sample) / (time.perf_counter() - started)
    print(f"predict_many: {in_process:,.0f} formulas a second")
    del predictor

    trials = [(10, "csv"), (largest // 10, "csv"), (largest, "csv")]
    with tempfile.TemporaryDirectory() as folder:
        for rows, form in [*trials, (largest // 10, "parquet"), (largest // 10, "xlsx")]:
            with Path(folder, "in.csv").open("w", newline="") as file:
                writer = csv.DictWriter(file, list(sample[0]))
                writer.writeheader()
                writer.writerows(islice(formulas.requests("given"), rows))
            seconds, memory = _run("screen", file.name, "-o", Path(folder, f"out.{form}"))
            print(f"screen, {rows:,} rows to {form}: {seconds:.1f} s, {memory:.0f} MB")


if __name__ == "__main__":
    main()
