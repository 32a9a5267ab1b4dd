"""Errors for users. They know nothing of HTTP or the terminal."""


class MlatticeError(Exception):
    """A failure whose message tells the user all that they need: shown with no traceback."""


class ModelError(MlatticeError):
    """A model folder is missing, damaged or of another format."""


class RefusalError(MlatticeError, ValueError):
    """A request that cannot be answered, because of the request field `field`."""

    def __init__(self, message: str, field: str = "formula") -> None:
        super().__init__(message)
        self.field = field
