"""Times mlattice, the plain service and an echo route, in turns within one run."""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks import baselines, formulas, harness
from mlattice import Predictor

_CONNECTIONS = 8
_BATCH = 1000
_MOST_A_SECOND = 25_000
# What is timed: the path, the kind of request, and the row that it is compared with.
_ROWS = {
    "echo route": ("/echo", "given", None),
    "plain service": ("/plain", "given", None),
    "system and z given": ("/predict", "given", "plain service"),
    "the same, over one connection": ("/predict", "given", "plain service"),
    "formula only": ("/predict", "formula", "system and z given"),
    "formula only, top_k 5": ("/predict", "top5", "system and z given"),
    "space group given": ("/predict", "group", "system and z given"),
    "solid solution": ("/predict", "solution", "system and z given"),
    "export": ("/export/airss", "given", "system and z given"),
    "five structures, system and z given": ("/structures", "given", "system and z given"),
    "five structures, formula only": ("/structures", "formula", "formula only"),
    "plain batch": ("/plain/batch", "given", None),
    "batch, system and z given": ("/predict/batch", "given", "plain batch"),
    "batch, formula only": ("/predict/batch", "formula", "plain batch"),
}
# The plain service's threads would only fight over the GIL, so it gets one connection.
_LONE_ROWS = ("plain service", "the same, over one connection")
_RELEASE_ROWS = (
    "system and z given",
    "the same, over one connection",
    "formula only",
    "batch, system and z given",
    "batch, formula only",
)


def _rate(
    server: harness.Server, row: str, requests: Iterator[dict[str, Any]], seconds: float
) -> float:
    """Formulas a second. Every reply must be a 200."""
    path = _ROWS[row][0]
    size = _BATCH if path.endswith("batch") else 1
    bodies = list(islice(requests, max(size, int(seconds * _MOST_A_SECOND))))
    if size > 1:
        bodies = [{"items": bodies[i : i + size]} for i in range(0, len(bodies) - size + 1, size)]
    messages = [harness.post(path, body) for body in bodies]
    connections = 1 if size > 1 or row in _LONE_ROWS else _CONNECTIONS
    statuses, elapsed = harness.load(server, messages, connections, seconds)
    if set(statuses) != {200}:
        raise RuntimeError(f"{path} answered {dict(statuses)}")
    return statuses[200] * size / elapsed


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path)
    parser.add_argument("--release", type=Path, help="a checkout of 1.0.0, to time beside")
    parser.add_argument("--seconds", type=float, default=2, help="for each row in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plain-cells", type=int, default=2000, help="to fit its forests on")
    arguments = parser.parse_args()

    rates = defaultdict(list)
    streams = {
        name: formulas.requests(kind, seed)
        for seed, (name, (_, kind, _)) in enumerate(_ROWS.items())
    }
    with tempfile.TemporaryDirectory() as folder:
        forests = Path(folder, "forests.joblib")
        sample = list(islice(formulas.requests("given", 99), arguments.plain_cells))
        baselines.fit(sample, Predictor.load(arguments.models).predict_many(sample), forests)
        command = ["uvicorn", "benchmarks.baselines:app", "--no-access-log"]
        with (
            harness.running(command, {"PLAIN_FORESTS": str(forests)}) as plain,
            harness.mlattice(arguments.models) as ours,
            harness.release(arguments.release) if arguments.release else nullcontext() as old,
        ):
            harness.load(plain, [harness.post("/plain", sample[0])], 1, 60)  # loads its forests
            for _ in range(arguments.rounds):
                for name, (path, _, _) in _ROWS.items():
                    server = plain if path.startswith(("/plain", "/echo")) else ours
                    rates[name].append(_rate(server, name, streams[name], arguments.seconds))
                    if old and name in _RELEASE_ROWS:
                        rates[f"1.0.0 {name}"].append(
                            _rate(old, name, streams[name], arguments.seconds)
                        )
            memory = psutil.Process(ours.process.pid).children()[0].memory_full_info()

    rate = {name: median(values) for name, values in rates.items()}
    print("| | Formulas a second | Ratio |\n| --- | --- | --- |")
    for name, (_, _, other) in _ROWS.items():
        ratio = f"{rate[name] / rate[other]:.2f} × {other}" if other else ""
        if other == "plain service":
            ratio += f"; {rate[name] / rate['echo route']:.2f} × echo route"
        if f"1.0.0 {name}" in rate:
            ratio += f"; {rate[name] / rate[f'1.0.0 {name}']:.2f} × release 1.0.0"
        print(f"| {name} | {rate[name]:,.0f} | {ratio} |")
    print(
        f"\nReady in {ours.seconds_to_ready:.1f} s. The worker holds {memory.rss / 1e6:.0f} MB, "
        f"of which {memory.uss / 1e6:.0f} MB are not shared."
    )


if __name__ == "__main__":
    main()
