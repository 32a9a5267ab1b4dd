"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, they add up over all workers."""

import os
from functools import cache

from prometheus_client import REGISTRY, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_REQUESTS = Counter("mlattice_requests", "HTTP requests.", ["route", "status"])
_SECONDS = Histogram(
    "mlattice_request_duration_seconds",
    "Time from a request's headers to its reply.",
    ["route"],
    buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30),
)
_FORMULAS = Counter("mlattice_batch_items", "Items of batches.", ["outcome"])


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


def count_request(route: str, status: int, seconds: float) -> None:
    """Record one request. `route` is a route's template, never text from the client."""
    requests, durations = _series(route, status)
    requests.inc()
    durations.observe(seconds)


def count_items(answered: int, refused: int) -> None:
    """Record the outcomes of a batch."""
    _FORMULAS.labels("answered").inc(answered)
    _FORMULAS.labels("refused").inc(refused)


def exposition() -> bytes:
    """All metrics, in Prometheus's text format."""
    registry = REGISTRY
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
    return generate_latest(registry)
