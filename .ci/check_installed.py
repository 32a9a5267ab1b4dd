"""Starts the installed `mlattice serve`, outside any checkout, and asks it for rock salt."""

import importlib.util
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx

if any(map(importlib.util.find_spec, ("sklearn", "matminer", "jax"))):
    sys.exit("Serving must not install the training libraries.")

kernels = Path(sysconfig.get_path("purelib"), "mlattice", "__pycache__")
from_wheel = set(kernels.rglob("*.nbc"))
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
command = [Path(sys.executable).with_name("mlattice"), "serve", "--workers=1", f"--port={port}"]
with subprocess.Popen(command) as server:  # noqa: S603 - our own command
    try:
        transport = httpx.HTTPTransport(retries=9)  # waits up to two minutes for the port
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", transport=transport) as client:
            cell = client.post("/predict", json={"formula": "NaCl"}, timeout=60).json()
            found = client.post("/structures", json={"formula": "NaCl"}, timeout=60).json()
            for page in ("/", "/static/page.js", "/static/3dmol/3Dmol.es6-min.js", "/docs"):
                client.get(page).raise_for_status()
    finally:
        server.terminate()
if cell["cell_formula"] != "Na4Cl4" or abs(cell["a"] / 5.64 - 1) > 0.03:
    sys.exit(f"The installed package answered {cell}")
if [site["wyckoff"][0] for site in found["structures"][0]["sites"]] != ["4", "4"]:
    sys.exit(f"The installed package answered {found}")
if not from_wheel or set(kernels.rglob("*.nbc")) != from_wheel:
    sys.exit("The installed package compiled code that its wheel should hold.")
print("The installed package serves rock salt.")
