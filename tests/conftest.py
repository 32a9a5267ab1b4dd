import httpx
import pytest
from hypothesis import HealthCheck, settings

from benchmarks import harness
from mlattice import Predictor
from tests.support import command, made_up_cells, write_csv

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

KEY = "a-test-key"


@pytest.fixture(scope="session")
def predictor():
    shipped = Predictor.load()
    shipped.warm_up()
    return shipped


@pytest.fixture(scope="session")
def server():
    with harness.mlattice() as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with httpx.Client(base_url=server.url, timeout=120) as connected:
        yield connected


@pytest.fixture(scope="session")
def small_table(tmp_path_factory):
    return write_csv(tmp_path_factory.mktemp("table") / "cells.csv", made_up_cells())


@pytest.fixture(scope="session")
def small_model(small_table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "lab-1"
    result = command("mlattice_train", "fit", small_table, "-o", folder)
    assert result.returncode == 0, result.stderr
    return folder


@pytest.fixture(scope="session")
def locked_server(small_model):
    with harness.mlattice(small_model, env={"MLATTICE_API_KEY": KEY}) as running:
        yield running
