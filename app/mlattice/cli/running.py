"""How both commands end: errors as one plain line, and signals as a clean stop."""

import argparse
import gc
import os
import signal
import sys
from collections.abc import Sequence

from mlattice.errors import MlatticeError


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(message, file=sys.stderr, flush=True)


def positive(text: str) -> int:
    """An argument that is a whole number from 1."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _stop_cleanly_on_signals() -> None:
    """A scheduler's SIGTERM or a closed terminal must remove unfinished output, as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # by nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)


def _is_interrupt(error: BaseException) -> bool:
    """One that arrives while a compiled kernel runs comes wrapped in `SystemError`s."""
    while isinstance(error, SystemError) and error.__cause__:
        error = error.__cause__
    return isinstance(error, KeyboardInterrupt)


def run(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Call the chosen subcommand's `run` with the arguments, and return the exit status."""
    arguments = parser.parse_args(argv)
    _stop_cleanly_on_signals()
    try:
        status = arguments.run(arguments) or 0
        sys.stdout.flush()
    except (KeyboardInterrupt, SystemError) as error:
        if not _is_interrupt(error):
            raise
        say(f"{parser.prog}: interrupted.")
        return 130
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (MlatticeError, OSError) as error:
        if isinstance(error, OSError):  # on a full disk, each file left open would fail again
            sys.unraisablehook = lambda _: None
        say(f"{parser.prog}: {error}")
        return 1
    except ModuleNotFoundError as error:
        extra = "dask" if error.name in ("dask", "distributed") else "train"
        say(f'{parser.prog}: {error}. In the project\'s folder, run: pip install ".[{extra}]"')
        return 1
    gc.freeze()  # spares the interpreter a slow last collection
    return int(status)
