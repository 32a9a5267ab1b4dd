"""Loading a model beside other threads."""

import subprocess
import sys

LOADS_BESIDE_A_PARSER = """
import ast, gc, time
from concurrent.futures import ThreadPoolExecutor
from mlattice.model import archives

gc.callbacks.append(lambda *_: time.sleep(1e-4))  # as on a Dask worker, it lets other threads run
gc.set_threshold(20)
with ThreadPoolExecutor(1) as pool:
    stored = pool.submit(archives.read)
    time.sleep(0.005)
    while not stored.done():
        ast.parse("x = [1, 2]")
    assert stored.result().files
assert gc.isenabled()
"""


def test_a_model_loads_while_another_thread_parses_python():
    subprocess.run([sys.executable, "-c", LOADS_BESIDE_A_PARSER], check=True)
