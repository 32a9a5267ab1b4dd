"""Logs as one JSON object a line, on standard error."""

import logging
import logging.config
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonFormatter(logging.Formatter):
    """Adds the mapping in a record's `fields`, if it has one."""

    def format(self, record: logging.LogRecord) -> str:
        """The record as JSON."""
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "pid": record.process,
            "message": record.getMessage().encode(errors="replace").decode(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line).decode()


def write_request(fields: dict[str, Any]) -> None:
    """A request's line, as `JsonFormatter` would write it, at a fraction of `logging`'s cost."""
    line = {"time": datetime.now(UTC), "level": "info", "pid": os.getpid(), "message": "request"}
    with suppress(OSError):  # as with `logging`, a full disk does not stop the service
        os.write(2, orjson.dumps(line | fields, option=orjson.OPT_APPEND_NEWLINE))


def configuration(level: str) -> dict[str, Any]:
    """For `logging.config.dictConfig`: ours and the server's logs, less its own access log."""
    logger = {"level": level.upper(), "handlers": ["json"], "propagate": False}
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"json": {"()": JsonFormatter}},
        "handlers": {"json": {"class": "logging.StreamHandler", "formatter": "json"}},
        "root": {"level": "WARNING", "handlers": ["json"]},
        "loggers": {
            "mlattice": logger,
            "gunicorn.error": logger,
            "uvicorn": logger,
            "gunicorn.access": {"handlers": [], "propagate": False},
            "uvicorn.access": {"handlers": [], "propagate": False},
        },
    }


def configure(level: str) -> None:
    """Send logs of `level` and above to standard error."""
    logging.config.dictConfig(configuration(level))
