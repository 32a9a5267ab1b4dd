"""The service under load and bad input, with its memory capped. Linux only."""

import argparse
import random
import resource
import socket
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import numpy as np
import psutil

from benchmarks import formulas, harness
from benchmarks.harness import post
from mlattice.chemistry.elements import SYMBOL

_HEADROOM = 512 << 20
_BAD = [b"{", b"[]", {"formula": "Zz"}, {"formula": "Fe3+"}, {"formula": "KF", "z": 0}, {"f": 1}]
_BAD += [{"formula": "KF", "space_group": 225, "z": 3}, {"formula": "(" * 400}]


def _mixed() -> Iterator[bytes]:
    rng = random.Random(0)
    weights = {"given": 60, "formula": 20, "group": 4, "top5": 3, "solution": 3, "bad": 10}
    streams = {kind: formulas.requests(kind) for kind in weights}
    while True:
        [kind] = rng.choices(list(weights), list(weights.values()))
        body = rng.choice(_BAD) if kind == "bad" else next(streams[kind])
        is_rare = kind in ("given", "formula", "bad") and rng.random() < 0.05
        yield post(rng.choice(("/export/cryspy", "/structures")) if is_rare else "/predict", body)


def _soak(server: harness.Server, worker: psutil.Process, total: int) -> None:
    statuses, memory, seconds, messages = Counter[int](), [], 0.0, _mixed()
    for _ in range(10):
        counts, elapsed = harness.load(server, islice(messages, total // 10), 64, 600)
        statuses, seconds = statuses + counts, seconds + elapsed
        memory.append(round(worker.memory_info().rss / 1e6))
    print(f"{statuses.total():,} mixed requests in {seconds:.0f} s: {dict(statuses)}")
    print(f"The worker's memory after each tenth, in MB: {memory}")
    if max(statuses) >= 500:
        raise SystemExit("There were server errors.")


def _tables(server: harness.Server, worker: psutil.Process) -> None:
    rows = formulas.formulas(1)
    messages = [
        post(f"/screen?format={form}", "\n".join(["formula", *islice(rows, 99), "Zz"]).encode())
        for form in ("json", "csv", "xlsx") * 100
    ]
    statuses, seconds = harness.load(server, messages, 3, 600)
    memory = worker.memory_info().rss / 1e6
    print(f"Tables of 100 rows in {seconds:.0f} s: {dict(statuses)}, and then {memory:.0f} MB")
    if set(statuses) != {200}:
        raise SystemExit("A table was not answered.")


def _crowd(server: harness.Server, worker: psutil.Process, n_batches: int) -> None:
    message = post("/predict/batch", {"items": list(islice(formulas.requests("given"), 10_000))})
    waits: dict[str, list[float]] = {"/health": [], "/predict": []}
    peak = 0
    with ThreadPoolExecutor(1) as pool, httpx.Client(base_url=server.url) as client:
        batches = pool.submit(harness.load, server, [message] * n_batches, n_batches, 120)
        while not batches.done():
            waits["/health"].append(
                client.get("/health").raise_for_status().elapsed.total_seconds()
            )
            single = client.post("/predict", json={"formula": "KF"}).raise_for_status()
            waits["/predict"].append(single.elapsed.total_seconds())
            peak = max(peak, worker.memory_info().rss)
    print(
        f"{n_batches} batches of 10,000 at once: {dict(batches.result()[0])}, {peak / 1e6:.0f} MB"
    )
    for path, values in waits.items():
        print(
            f"  {path}: median {np.median(values) * 1e3:.0f} ms, worst {max(values) * 1e3:.0f} ms"
        )


def _limits(server: harness.Server) -> None:
    head = b"POST /predict HTTP/1.1\r\nhost: test\r\n"
    cases = {
        "formula of 4 MB": post("/predict", {"formula": "Cu" * 2_000_000}),
        "brackets 200 deep": post("/predict", {"formula": "(" * 200 + "Cu" + ")" * 200}),
        "60 elements": post("/predict", {"formula": "".join(SYMBOL[n] for n in range(20, 80))}),
        "a million atoms": post("/predict", {"formula": "KF", "z": 500_000}),
        "a million items": post("/predict/batch", {"items": [{}] * 1_000_000}),
        "a million structures": post("/structures", {"formula": "KF", "count": 1_000_000}),
        "a table of a million rows": post("/screen", b"KF\n" * 1_000_000),
        "300,000 unknown fields": post("/predict", dict.fromkeys(map(str, range(300_000)), 0)),
        "JSON a million deep": post("/predict", b"[" * 1_000_000 + b"]" * 1_000_000),
        "body of 10 GB, declared": head + b"content-length: 10000000000\r\n\r\n",
        "chunked body with no end": head + b"transfer-encoding: chunked\r\n\r\n"
        + (b"10000\r\n" + b" " * 0x10000 + b"\r\n") * 80,
    }  # fmt: skip
    for name, message in cases.items():
        with socket.create_connection((harness.HOST, server.port), timeout=30) as connection:
            started = time.perf_counter()
            connection.sendall(message)
            status = int(connection.recv(100)[9:12])
        print(f"{name}: {status} in {(time.perf_counter() - started) * 1e3:.0f} ms")
        if status not in (413, 422):
            raise SystemExit("That was not a refusal.")


def main() -> None:
    """Run every trial on one worker."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=500_000)
    arguments = parser.parse_args()
    with harness.mlattice() as server:
        [worker] = psutil.Process(server.process.pid).children()
        cap = worker.memory_info().vms + _HEADROOM
        worker.rlimit(resource.RLIMIT_AS, (cap, cap))
        _soak(server, worker, arguments.requests)
        _tables(server, worker)
        for n_batches in (1, 16):
            _crowd(server, worker, n_batches)
        _limits(server)


if __name__ == "__main__":
    main()
