"""Spreads chunks over this machine's cores or a Dask cluster, and returns them in order."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain, islice
from typing import Any

from mlattice.errors import MlatticeError
from mlattice.screen.chunks import Job, Screened, predictor_for, screen_chunk

type Chunks = Iterator[list[list[Any]]]


def _in_order(
    submit: Callable[[Any], Any], chunks: Iterable[Any], in_flight: Callable[[], int]
) -> Iterator[Screened]:
    """Only a few chunks are under way at a time, which keeps memory flat."""
    pending: deque[Any] = deque()
    for chunk in chunks:
        pending.append(submit(chunk))
        while pending and len(pending) >= in_flight():
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def _follow_parent() -> None:
    """Leave Ctrl-C and a closed terminal to the parent, and never outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    parent: Any = multiprocessing.parent_process()

    def wait() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()


def on_this_machine(job: Job, chunks: Chunks, workers: int) -> Generator[Screened]:
    """Screen on `workers` processes; or in this one, if that is all the input needs."""
    first = list(islice(chunks, 3))
    chunks = chain(first, chunks)
    if workers == 1 or len(first) < 3:
        yield from (screen_chunk(job, chunk) for chunk in chunks)
        return
    context = None
    if sys.platform == "linux":  # forked workers share this process's model and machine code
        predictor_for(job.models, job.checksums).warm_up()
        context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(workers, context, _follow_parent)
    try:
        yield from _in_order(
            lambda chunk: pool.submit(screen_chunk, job, chunk), chunks, lambda: 3 * workers
        )
    except BrokenProcessPool:
        raise MlatticeError("A worker was killed, perhaps for lack of memory.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _screen_packed(packed: bytes) -> Screened:
    return screen_chunk(*pickle.loads(packed))  # noqa: S301 - from our own client


def on_cluster(job: Job, chunks: Chunks, address: str) -> Generator[Screened]:
    """Screen on a Dask cluster, which runs a dead worker's chunks again on the others."""
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=15, set_as_default=False)
    except (OSError, ValueError) as error:
        raise MlatticeError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def submit(chunk: list[list[Any]]) -> Any:
        # As bytes, since Dask would search every cell of a list for futures.
        return client.submit(_screen_packed, pickle.dumps((job, chunk)), pure=False)

    with client:
        try:
            yield from _in_order(submit, chunks, lambda: 4 + 2 * len(client.nthreads()))
        except (KilledWorker, CancelledError) as error:
            raise MlatticeError(f"The cluster gave up on a chunk: {error}") from None
