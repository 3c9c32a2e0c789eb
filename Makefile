PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
INSTALLER := tools/install.py pyproject.toml constraints.txt

CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)

.PHONY: demo test lint rivet

demo: .venv/.demo
	@if $(BIN)/python -c "import pythia8mc" 2>/dev/null; then config=pythia_alphas; else config=xor; \
		echo "Pythia has no working wheel for this platform and Python, so this fits a rotation instead."; fi; \
	echo "$(BIN)/advopt calibrate --config configs/$$config.yaml"; \
	$(BIN)/advopt calibrate --config configs/$$config.yaml

# One thread per test process: two processes already fill a small machine.
test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rivet brings its own Python, so it gets a folder of its own, of 2 GB. advopt finds it there.
rivet: .rivet/.installed

.rivet/.installed:
	@test -n "$(CONDA)" || { echo "Rivet comes from conda-forge: install micromamba, mamba or conda first."; exit 1; }
	"$(CONDA)" create --yes --prefix "$(CURDIR)/.rivet" --override-channels --channel conda-forge rivet=4.1.4
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'advopt needs Python 3.11 or later: name one, as in make PYTHON=python3.13')"
	$(PYTHON) -m venv .venv

.venv/.demo: $(INSTALLER) | $(BIN)/pip
	$(BIN)/python tools/install.py pythia
	touch $@

.venv/.test: $(INSTALLER) | $(BIN)/pip
	$(BIN)/python tools/install.py pythia catboost dask root parquet hdf5 dev
	touch $@
