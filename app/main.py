"""The application, for `uvicorn app.main:app` in a checkout."""

from mlattice.errors import MlatticeError
from mlattice.settings import read_settings
from mlattice.web import logs
from mlattice.web.application import create_app

try:
    settings = read_settings()
    logs.configure(settings.log_level)
    app = create_app(settings)
except MlatticeError as error:
    raise SystemExit(f"mlattice: {error}") from None
