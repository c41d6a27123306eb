PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --only-binary :all: --constraint constraints.txt
IS_SUPPORTED = $(shell $(PYTHON) -c 'import sys; print("yes" * (sys.version_info >= (3, 15)))' 2>/dev/null)

.PHONY: demo test bench format

demo: .venv/installed
	$(BIN)/tillwise demo --out out/demo

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# make bench ARGS="factorization --data DIRECTORY"
# This installs every pin without resolving: fgclustering and sklearn-compat run on the pinned
# Python and scikit-learn, but declare older ones. fastcluster has no wheel, so it is compiled.
bench: .venv/installed
	$(INSTALL) --no-binary fastcluster --no-deps --ignore-requires-python --requirement constraints.txt
	$(BIN)/python -m benchmarks $(ARGS)

format: .venv/installed
	$(BIN)/ruff check --fix --exit-zero --quiet .
	$(BIN)/ruff format .

.venv/installed: pyproject.toml constraints.txt
	$(if $(IS_SUPPORTED),,$(error tillwise needs Python 3.15 or later, and $(PYTHON) is not. Run make PYTHON=python3.15))
	$(PYTHON) -m venv --clear .venv
	$(INSTALL) --editable ".[dev]"
	touch $@
