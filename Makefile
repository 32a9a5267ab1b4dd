# Both main targets set up .venv themselves. They need only the Python of .python-version.
# It is not the latest, for which gemmi and orjson have no builds.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: serve test lint openapi bench

serve: .venv/.serve  ## make serve ARGS="--port 9000"
	$(BIN)/mlattice serve $(ARGS)

test: .venv/.dev  ## make test ARGS="-n0 tests/test_fit.py"
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

openapi: .venv/.serve
	$(BIN)/python -c "import json; from app.main import app; \
	open('docs/openapi.json', 'w').write(json.dumps(app.openapi(), indent=1) + '\n')"

bench: .venv/.bench
	$(BIN)/python -m benchmarks.service
	$(BIN)/python -m benchmarks.trees

$(BIN)/python:
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed: install it, or set PYTHON."; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.serve: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into .venv; this takes a minute or two the first time."
	$(INSTALL) .
	$(BIN)/python -c "from mlattice import Predictor; Predictor.load().warm_up()"
	touch $@

.venv/.dev .venv/.bench: .venv/.%: .venv/.serve
	$(INSTALL) ".[$*]"
	touch $@
