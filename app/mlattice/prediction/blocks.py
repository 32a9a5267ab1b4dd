"""Runs the model on a long list of queries: a few at a time, on two threads."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

_BLOCK = 64
"""The most queries that go through a network together. More would not fit the processor's cache."""


def in_blocks(work: Callable[[slice], Sequence[np.ndarray]], n: int) -> Sequence[np.ndarray]:
    """The arrays that `work` gives for rows 0 to `n`.

    It should be kernels and NumPy, which run outside the GIL: plain Python on one thread stalls the
    other. The threads end with the call, so a process may fork between calls.
    """
    if n <= _BLOCK:
        return work(slice(n))
    size = math.ceil(n / (2 * math.ceil(n / (2 * _BLOCK))))
    with ThreadPoolExecutor(2) as pool:
        parts = list(pool.map(work, [slice(start, start + size) for start in range(0, n, size)]))
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
