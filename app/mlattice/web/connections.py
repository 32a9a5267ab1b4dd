"""Drops connections whose client has stalled. uvicorn times only the pause between two requests."""

from asyncio import TimerHandle, Transport
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class TimedProtocol(HttpToolsProtocol):
    """Gives a client `seconds` to send a request's headers, and to read on in a waiting reply."""

    def __init__(self, *arguments: Any, seconds: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._seconds = seconds
        self._deadlines: dict[str, TimerHandle] = {}

    def _expect(self, step: str) -> None:
        if step not in self._deadlines:  # a trickle of bytes does not put a deadline off
            self._deadlines[step] = self.loop.call_later(self._seconds, self.transport.abort)

    def _seen(self, step: str) -> None:
        if deadline := self._deadlines.pop(step, None):
            deadline.cancel()

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        """A new connection must bring a request."""
        super().connection_made(transport)
        self._expect("headers")

    def data_received(self, data: bytes | memoryview) -> None:
        """Bytes that start no request are half its headers, or the rest of a refused body."""
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete:
            self._expect("headers")

    def on_headers_complete(self) -> None:
        """From here the application times the body."""
        self._seen("headers")
        super().on_headers_complete()

    def pause_writing(self) -> None:
        """The client has fallen behind the reply."""
        super().pause_writing()
        self._expect("reading")

    def resume_writing(self) -> None:
        """The client has caught up."""
        self._seen("reading")
        super().resume_writing()

    def on_response_complete(self) -> None:
        """Closing waits until the reply's end is read, which may be never."""
        super().on_response_complete()
        if self.transport.is_closing():
            self._expect("closing")

    def timeout_keep_alive_handler(self) -> None:
        """As for `on_response_complete`."""
        super().timeout_keep_alive_handler()
        self._expect("closing")

    def connection_lost(self, exc: Exception | None) -> None:
        """Nothing more is expected."""
        for step in list(self._deadlines):
            self._seen(step)
        super().connection_lost(exc)
