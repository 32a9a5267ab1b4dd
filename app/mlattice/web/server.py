"""Runs the application on uvicorn workers, which gunicorn forks, watches and replaces.

The model is loaded once, before the fork, so that the workers share its memory.
"""

import gc
import logging
import os
import shutil
import signal
import socket
import tempfile
from functools import partial
from typing import Any, ClassVar

from gunicorn.app.base import BaseApplication
from joblib import cpu_count
from uvicorn_worker import UvicornWorker

from mlattice.errors import MlatticeError
from mlattice.settings import Settings
from mlattice.web import logs
from mlattice.web.connections import TimedProtocol

_KEEP_ALIVE_SECONDS = 75  # longer than the 60 of most proxies


class _Worker(UvicornWorker):
    CONFIG_KWARGS: ClassVar[dict[str, Any]] = {
        "access_log": False,
        "server_header": False,
        "ws": "none",
        "proxy_headers": False,
        "timeout_notify": 1,
    }

    async def callback_notify(self) -> None:
        """A worker whose parent was killed stops too, and does not keep the port."""
        self.notify()
        if os.getppid() != self.ppid:
            signal.raise_signal(signal.SIGTERM)


class _Server(BaseApplication):
    def __init__(self, application: Any, options: dict[str, Any]) -> None:
        self._application, self._options = application, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        return self._application


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family)
    except OSError as error:
        raise MlatticeError(
            f"Cannot listen on {settings.host}, port {settings.port}: {error.strerror}. "
            "Choose another with --host or --port."
        ) from None


def serve(settings: Settings) -> None:
    """Serve until SIGTERM or Ctrl-C."""
    logs.configure(settings.log_level)
    scratch = tempfile.mkdtemp(prefix="mlattice-")
    parent = os.getpid()
    try:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch  # read when prometheus_client is imported
        from mlattice.web.application import create_app

        application = create_app(settings)
        listener = _listen(settings)
        workers = settings.workers or cpu_count()  # joblib's count obeys a container's CPU limit
        address = f"http://{settings.host}:{listener.getsockname()[1]}{settings.root_path}"
        logging.getLogger("mlattice").info("Serving at %s, with docs at %s/docs", address, address)
        _Worker.CONFIG_KWARGS["http"] = partial(TimedProtocol, seconds=settings.body_timeout)
        gc.freeze()  # else each worker's collector would touch, and so copy, the shared objects
        options = {
            "bind": f"fd://{listener.detach()}",
            "workers": workers,
            "worker_class": _Worker,
            "worker_tmp_dir": scratch,
            "graceful_timeout": settings.shutdown_timeout,
            "keepalive": _KEEP_ALIVE_SECONDS,
            "logconfig_dict": logs.configuration(settings.log_level),
            "control_socket_disable": True,
        }
        _Server(application, options).run()
    finally:
        if os.getpid() == parent:  # workers leave through here too
            shutil.rmtree(scratch, ignore_errors=True)
