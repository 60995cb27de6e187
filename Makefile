PYTHON ?= python3
THREADS ?= 1
WORKERS ?= auto
LAB_FOLDER ?= book

BIN := .venv/bin
VENV := .venv/installed
LOWEST := .venv/lowest
READER := .venv/reader
QUICK_TESTS := containers estimate kernels labels matrices nonnegative observations spectral storage
LAB_SETTINGS := .venv/etc/jupyter/labconfig/default_setting_overrides.json
LIMIT_THREADS := $(foreach pool,OMP OPENBLAS MKL NUMBA,$(pool)_NUM_THREADS=$(THREADS))

.PHONY: book book-as-reader test test-snapshots test-pages test-notebooks test-lowest lint snapshots lab bench

# Without -W a cell that raises still exits 0; without --all a change to the library leaves stale numbers.
book: $(VENV)
	$(BIN)/jupyter-book build . -W -n --keep-going --all

# The chapters' kernels get only the install that their pages name.
book-as-reader: $(VENV)
	$(PYTHON) -m venv --clear $(READER)
	$(READER)/bin/pip install ".[notebooks]"
	$(READER)/bin/python -m ipykernel install --prefix $(READER)/kernel
	JUPYTER_PATH=$(abspath $(READER))/kernel/share/jupyter $(MAKE) book

# The workers fill the cores already, so simulations start no processes of their own unless a test asks.
test: $(VENV)
	LOKY_MAX_CPU_COUNT=1 $(LIMIT_THREADS) $(BIN)/pytest -n $(WORKERS)

test-snapshots: $(VENV)
	$(LIMIT_THREADS) $(BIN)/pytest tests/snapshots

test-pages: $(VENV)
	$(BIN)/pytest -m pages tests/test_pages.py

test-notebooks: $(VENV)
	$(LIMIT_THREADS) $(BIN)/pytest -m pages tests/test_notebooks.py $(TEST_OPTIONS)

# The README's example and the quick tests, with every >= of pyproject.toml read as ==.
test-lowest:
	$(PYTHON) -m venv $(LOWEST)
	sed -n 's/^ *"\([a-z]*\)>=\([0-9.]*\)",$$/\1==\2/p' pyproject.toml > $(LOWEST)/pins.txt
	$(LOWEST)/bin/pip install -r $(LOWEST)/pins.txt cftime hypothesis jupytext nbclient nbval pytest pytest-xdist
	sed -n '/^```python/,/^```$$/{/```/!p}' README.md | $(LOWEST)/bin/python -
	$(LIMIT_THREADS) $(LOWEST)/bin/pytest -n $(WORKERS) tcbook $(QUICK_TESTS:%=tests/test_%.py)

lint: $(VENV)
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

snapshots: $(VENV)
	$(LIMIT_THREADS) $(BIN)/python -m tests.record $(CHAPTERS)

lab: $(VENV)
	$(BIN)/jupytext-config --settings-file $(LAB_SETTINGS) set-default-viewer markdown myst
	$(BIN)/jupyter-lab $(LAB_OPTIONS) $(LAB_FOLDER)

bench: $(VENV)
	$(BIN)/pip install -r tests/benchmarks/requirements.txt
	$(LIMIT_THREADS) $(BIN)/python -m tests.benchmarks $(BENCH_OPTIONS)

$(VENV): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -r requirements.txt
	touch $@
