"""Compiles the kernels as the package is built, so that its first run need not."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPILE = """
from mlattice import Predictor, jit
Predictor.load().warm_up()
print(jit.cache_folder() or "")
"""


class CompileKernels(BuildHookInterface):
    """The code is only a cache. Another CPU, Python or Numba ignores it, and compiles its own."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        """Compile beside the sources, where an editable install looks, and copy into a wheel."""
        paths = [str(Path(self.root, "app")), *filter(None, [os.getenv("PYTHONPATH")])]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        line = [sys.executable, "-c", _COMPILE]
        run = subprocess.run(line, env=environment, stdout=subprocess.PIPE, text=True)  # noqa: S603
        if not (folder := run.stdout.strip()):
            self.app.display_warning("The kernels were not compiled: the first run will do that.")
        elif version != "editable":
            for path in Path(folder).glob("*/*.nb[ci]"):
                place = Path("mlattice", "__pycache__", *path.parts[-3:])
                build_data["force_include"][str(path)] = place.as_posix()
