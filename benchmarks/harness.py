"""Starts servers on loopback, and loads them from a client too light to be the limit."""

import asyncio
import os
import re
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import httpx
import orjson
import uvloop

HOST = "127.0.0.1"
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Server(NamedTuple):
    """A running server."""

    process: subprocess.Popen[bytes]
    port: int
    seconds_to_ready: float

    @property
    def url(self) -> str:
        """Its base address."""
        return f"http://{HOST}:{self.port}"


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def running(
    module_and_arguments: list[str], env: dict[str, str] | None = None, log: IO[bytes] | None = None
) -> Iterator[Server]:
    """Run `python -m … --port N` until the block ends, from when its /health answers."""
    port, started = free_port(), time.perf_counter()
    command = [sys.executable, "-m", *module_and_arguments, "--host", HOST, "--port", str(port)]
    process = subprocess.Popen(
        command, env=os.environ | (env or {}), stderr=log or subprocess.DEVNULL
    )
    try:
        with httpx.Client(trust_env=False, timeout=60) as client:
            while True:
                if process.poll() is not None or time.perf_counter() - started > 300:
                    raise RuntimeError(f"{' '.join(command)} did not start")
                try:
                    client.get(f"http://{HOST}:{port}/health")
                    break
                except httpx.TransportError:
                    time.sleep(0.05)
        yield Server(process, port, time.perf_counter() - started)
    finally:
        process.terminate()
        process.wait()


def mlattice(
    models: Path | None = None, workers: int = 1, **others: Any
) -> AbstractContextManager[Server]:
    """`mlattice serve`, with its default settings unless `env` has others."""
    arguments = ["mlattice", "serve", "--workers", str(workers)]
    return running(arguments + (["--models", str(models)] if models else []), **others)


def release(checkout: Path) -> AbstractContextManager[Server]:
    """The same of release 1.0.0, whose package was called `app`."""
    return running(["app", "serve", "--workers", "1"], {"PYTHONPATH": str(checkout.resolve())})


def post(path: str, body: Any) -> bytes:
    """A whole HTTP request. `body` is JSON data, or bytes to send as they are."""
    content = body if isinstance(body, bytes) else orjson.dumps(body)
    head = f"POST {path} HTTP/1.1\r\nhost: {HOST}\r\ncontent-type: application/json\r\n"
    return f"{head}content-length: {len(content)}\r\n\r\n".encode() + content


def load(
    server: Server, messages: Iterable[bytes], connections: int, seconds: float
) -> tuple[Counter[int], float]:
    """Send until the messages or the time run out. Returns each status's count, and the time."""
    statuses: Counter[int] = Counter()
    source, started = iter(messages), time.perf_counter()

    async def connection() -> None:
        reader, writer = await asyncio.open_connection(HOST, server.port)
        for message in source:
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(_LENGTH.findall(head)[0]))
            statuses[int(head[9:12])] += 1
            if time.perf_counter() - started > seconds:
                break
        writer.close()

    async def all_connections() -> None:
        async with asyncio.timeout(seconds + 120):
            await asyncio.gather(*(connection() for _ in range(connections)))

    uvloop.run(all_connections())
    return statuses, time.perf_counter() - started
