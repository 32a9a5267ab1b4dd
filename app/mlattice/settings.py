"""The service's settings. Each can come from a variable, such as MLATTICE_PORT."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from mlattice.errors import MlatticeError


def _comma_separated(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _key(key: SecretStr) -> SecretStr:
    """A key from a file or a Kubernetes secret often ends in a newline, which no header can."""
    text = key.get_secret_value().strip()
    if not text or not text.isprintable():
        raise ValueError("the key is blank, or holds a line break or another control character")
    return SecretStr(text)


def _path_prefix(text: str) -> str:
    path = unquote(text).strip().strip("/")
    if re.search(r"//|[?#\\]", path):
        raise ValueError("give only a path, such as /tools/mlattice")
    return f"/{path}" if path else ""


class Settings(BaseSettings):
    """Everything that an operator may choose."""

    model_config = SettingsConfigDict(
        env_prefix="MLATTICE_", env_ignore_empty=True, hide_input_in_errors=True
    )

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    workers: int | None = Field(
        None, ge=1, description="Processes. By default, one for each core of the CPU limit."
    )
    models: Path | None = Field(
        None, description="A model version, or a folder of them. By default, the shipped one."
    )
    root_path: Annotated[str, AfterValidator(_path_prefix)] = Field(
        "", description="The path under which a proxy shows the service, such as /tools/mlattice."
    )
    api_key: Annotated[SecretStr, AfterValidator(_key)] | None = Field(
        None, description="If set, predicting needs this key."
    )
    cors_origins: Annotated[list[str], NoDecode, BeforeValidator(_comma_separated)] = Field(
        [], description="Other sites whose pages may call the service, separated by commas."
    )
    max_batches: int = Field(4, ge=1, description="Batches that one worker takes at once.")
    body_timeout: float = Field(
        30,
        gt=0,
        description="Seconds for a client to send headers, or a body, or to read on in a reply.",
    )
    shutdown_timeout: int = Field(
        60, ge=1, description="Seconds that requests in flight get after SIGTERM."
    )
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)
    ] = Field("info", description="At info, every request is logged.")


def read_settings(**given: Any) -> Settings:
    """Settings from the environment, overridden by the values in `given` that are not None."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        reason = problem["msg"].removeprefix("Value error, ")
        raise MlatticeError(f"Bad {name} (MLATTICE_{name.upper()}): {reason}.") from None
