"""The cache of compiled code, on a copy of `jit.py` with two tiny kernels."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

KERNELS = {
    "limits.py": "STEP = 1\n",
    "inner.py": "from mlattice.jit import compiled\nfrom mlattice.limits import STEP\n"
    "@compiled\ndef inner(x): return x + STEP\n",
    "outer.py": "from mlattice.jit import compiled\nfrom mlattice.inner import inner\n"
    "@compiled\ndef outer(x): return 10 * inner(x)\n",
}
# Without its capabilities, root obeys a folder's permissions like any other user.
AS_USER = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.getuid() == 0 else []


class Machine:
    def __init__(self, root):
        self.install, self.home, self.tmp = root / "install", root / "home", root / "tmp"
        self.package = self.install / "mlattice"
        for folder in (self.package, self.home, self.tmp):
            folder.mkdir(parents=True)
        shutil.copy(ROOT / "app" / "mlattice" / "jit.py", self.package)
        for name, text in (KERNELS | {"__init__.py": ""}).items():
            (self.package / name).write_text(text)

    def run(self, argument, **variables):
        """What the outer kernel returns, and whether it came from the cache."""
        script = (
            f"import tempfile; tempfile.tempdir = {str(self.tmp)!r}\n"
            "from mlattice.outer import outer\n"
            f"print(outer({argument}), len(outer.stats.cache_hits))"
        )
        env = {"HOME": str(self.home), "PATH": os.environ["PATH"], **variables}
        line = [*AS_USER, sys.executable, "-B", "-c", script]
        value, hits = subprocess.check_output(line, cwd=self.install, env=env).split()
        return float(value), bool(int(hits))


def lock(*folders):
    subprocess.run(["chmod", "-R", "a-w", *folders], check=True)


@pytest.fixture
def machine(tmp_path):
    yield Machine(tmp_path)
    subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)


def test_a_change_in_another_file_is_never_served_from_the_cache(machine):
    assert machine.run(1) == (20, False)
    (machine.package / "limits.py").write_text("STEP = 2\n")
    assert machine.run(1) == (30, False)
    (machine.package / "inner.py").write_text(KERNELS["inner.py"].replace("+", "*"))
    assert machine.run(1) == (20, False)
    assert len(list(machine.package.glob("__pycache__/kernels-*"))) == 1


def test_the_cache_moves_with_the_package(machine):
    machine.run(1)
    machine.install = machine.install.rename(machine.install.with_name("elsewhere"))
    assert machine.run(1) == (20, True)


def test_a_read_only_install_lends_its_code_and_more_is_kept_at_home(machine):
    machine.run(1)
    lock(machine.install, machine.tmp)
    assert machine.run(1) == (20, True)
    assert machine.run(1.5, NUMBA_CPU_NAME="generic") == (25, False)
    assert machine.run(1.5, NUMBA_CPU_NAME="generic") == (25, True)


def test_a_container_compiles_nothing_with_only_a_temporary_folder(machine):
    machine.run(1)
    lock(machine.install, machine.home)
    assert machine.run(1) == (20, True)


def test_with_no_safe_writable_folder_the_code_is_compiled_in_memory(machine):
    lock(machine.install, machine.home)
    open_to_all = machine.tmp / f"mlattice-{os.getuid()}"
    open_to_all.mkdir()
    open_to_all.chmod(0o777)
    assert machine.run(1) == (20, False)
    assert not list(open_to_all.iterdir())
    open_to_all.rmdir()
    lock(machine.tmp)
    assert machine.run(1) == (20, False)


def test_numba_cache_dir_comes_first(machine):
    machine.run(1, NUMBA_CACHE_DIR=str(machine.home / "chosen"))
    assert list(machine.home.glob("chosen/**/*.nbi"))
    assert not list(machine.install.rglob("*.nbi"))
