PYTHON ?= python3
THREADS ?= 1
WORKERS ?= auto

BIN := .venv/bin
VENV := .venv/installed
LAB_SETTINGS := .venv/etc/jupyter/labconfig/default_setting_overrides.json
LIMIT_THREADS := $(foreach pool,OMP OPENBLAS MKL NUMBA,$(pool)_NUM_THREADS=$(THREADS))

.PHONY: book test test-snapshots test-pages lint snapshots lab bench

# Without -W a cell that raises still exits 0; without --all a change to the library leaves stale numbers.
book: $(VENV)
	$(BIN)/jupyter-book build . -W -n --keep-going --all

test: $(VENV)
	$(LIMIT_THREADS) $(BIN)/pytest -n $(WORKERS)

test-snapshots: $(VENV)
	$(LIMIT_THREADS) $(BIN)/pytest tests/snapshots

test-pages: $(VENV)
	$(BIN)/pytest -m pages tests/test_pages.py

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

snapshots: $(VENV)
	$(LIMIT_THREADS) $(BIN)/python -m tests.record $(CHAPTERS)

lab: $(VENV)
	$(BIN)/jupytext-config --settings-file $(LAB_SETTINGS) set-default-viewer markdown myst
	$(BIN)/jupyter-lab $(LAB_OPTIONS) book

bench: $(VENV)
	$(BIN)/pip install -r tests/benchmarks/requirements.txt
	$(LIMIT_THREADS) $(BIN)/python -m tests.benchmarks $(BENCH_OPTIONS)

$(VENV): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	touch $@
