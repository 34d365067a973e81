# Each target sets up what it needs in $(VENV), so Python 3.15 and make are enough.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: demo test lint docs bench quality clean

demo: $(VENV)/.has-package
	$(BIN)/mesograph demo

test: $(VENV)/.has-test
	$(BIN)/pytest --numprocesses 2 --dist loadfile -ra $(ARGS)

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/python docs/write_reference.py
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet docs docs/_build

bench: $(VENV)/.has-bench
	$(BIN)/python benchmarks/speed.py $(ARGS)

quality: $(VENV)/.has-bench
	$(BIN)/python benchmarks/quality.py $(ARGS)
	$(if $(ARGS),,$(BIN)/python benchmarks/overlap_quality.py covers ablation)

clean:
	rm -rf .venv dist docs/_build mesograph-demo

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Mesograph needs Python 3.15, and $(PYTHON) is %d.%d. Name another with: make demo PYTHON=python3.15" % sys.version_info[:2])'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-package: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable .
	touch $@

$(VENV)/.has-test $(VENV)/.has-docs $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	touch $@
