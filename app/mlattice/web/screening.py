"""Answers an uploaded table with the rows and columns that `mlattice screen` writes.

Files are read and written in another process. There they delay no request, and can be stopped.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, Literal

import anyio.to_process
import orjson
from fastapi import Request, Response
from pydantic import BaseModel, ConfigDict, Field

from mlattice import Predictor
from mlattice.errors import MlatticeError, RefusalError
from mlattice.limits import MAX_TABLE_SECONDS
from mlattice.screen.chunks import Screener
from mlattice.screen.columns import ADDED
from mlattice.web import uploads
from mlattice.web.batches import PacedResponse, in_turns
from mlattice.web.observation import note_items

FILE_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_ADDED_NAMES = [column.name for column in ADDED]
_FOR_EACH_ROW = "As for /predict, in each row that does not give its own."


class Options(BaseModel):
    """The query of `/screen`."""

    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "csv", "xlsx"] = Field("json", description="The reply's format.")
    name: str = Field("The table", max_length=255, description="What messages call the table.")
    crystal_system: str | None = Field(None, max_length=100, description=_FOR_EACH_ROW)
    space_group: str | None = Field(None, max_length=100, description=_FOR_EACH_ROW)
    target: Literal["measured", "dft"] | None = Field(None, description=_FOR_EACH_ROW)
    z: str | None = Field(None, max_length=100, description=_FOR_EACH_ROW)


async def answer(
    predictor: Predictor, content: bytes, options: Options, request: Request
) -> Response:
    """The reply to the table in `content`."""
    upload = await _apart(uploads.read, content, options.name)
    defaults = options.model_dump(exclude={"format", "name"}, exclude_none=True)
    screener = Screener.of(upload.table, "xlsx" if options.format == "xlsx" else "csv", defaults)
    parts = await in_turns(lambda rows: screener.lines(predictor, rows), upload.rows, request)
    lines = list(chain.from_iterable(parts))
    note_items(request, len(lines), refused=sum(line[-1] is not None for line in lines))
    if options.format != "json":
        written = await _apart(screener.writer.to_bytes, lines)
        return PacedResponse(written, media_type=FILE_TYPES[options.format])
    rows = [
        {
            "request": screener.request(cells),
            "result": dict(zip(_ADDED_NAMES, line[screener.width :], strict=True)),
        }
        for cells, line in zip(upload.rows, lines, strict=True)
    ]
    reply = orjson.dumps({"read": upload.description, "rows": rows})
    return PacedResponse(reply, media_type="application/json")


async def _apart[Result](work: Callable[..., Result], *arguments: Any) -> Result:
    try:
        with anyio.fail_after(MAX_TABLE_SECONDS):
            return await anyio.to_process.run_sync(work, *arguments, cancellable=True)
    except TimeoutError:
        message = f"The table took over {MAX_TABLE_SECONDS} seconds. {uploads.SPLIT_IT}"
    except MlatticeError as error:
        message = str(error)
    raise RefusalError(message, field="")
