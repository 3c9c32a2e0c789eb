PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --only-binary=:all: --constraint constraints.txt

.PHONY: demo test lint

demo: .venv/.demo
	$(BIN)/advopt calibrate --config configs/pythia_alphas.yaml

# One thread per test process: two processes already fill a small machine.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[pythia]"
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable ".[pythia,catboost,dask,root,parquet,hdf5,dev]"
	touch $@
