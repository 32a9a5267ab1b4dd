"""Ways to put the service in front of a test."""

import io
import shutil
import socket
import subprocess
from contextlib import contextmanager

import pytest
import xlsxwriter
from fastapi.testclient import TestClient

from benchmarks import harness
from mlattice.settings import Settings
from mlattice.web.application import create_app
from tests.support import until

NGINX = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
needs_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")


def in_process(predictor, **settings):
    return TestClient(create_app(Settings(**settings), predictor))


def workbook(rows):
    """The bytes of an .xlsx file, whose cells are all text."""
    stream = io.BytesIO()
    with xlsxwriter.Workbook(stream, {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(rows):
            sheet.write_row(number, 0, cells)
    return stream.getvalue()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex((harness.HOST, port)) == 0


@contextmanager
def nginx(folder, locations):
    """The address of an nginx on loopback, with these location blocks."""
    port = harness.free_port()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ access_log off;"
        + "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
        + f"server {{ listen {harness.HOST}:{port}; {locations} }} }}"
    )
    with subprocess.Popen([NGINX, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            until(lambda: _listens(port))
            yield f"http://{harness.HOST}:{port}"
        finally:
            process.terminate()
