PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# The folder whose data/ holds the real corpora, for tests, benchmarks and the paper's tables.
DATA ?= $(RAYSEARCH_TEST_DATA)

.PHONY: install demo test test-cluster test-gpu lint bench bench-gpu suite portfolio paper lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[pretrained,dev]"
	touch $@

demo: install
	$(BIN)/raysearch demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadscope

test-cluster: install
	$(BIN)/pytest -m cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An installed package has its bytecode, and a checkout may not.
bench: install
	$(BIN)/python -m compileall -q raysearch
	$(BIN)/python -m benchmarks --data "$(DATA)"

suite: install
	$(BIN)/python -m benchmarks.suite --data "$(DATA)"

portfolio: install
	$(BIN)/python -m benchmarks.portfolio --data "$(DATA)" --keep raysearch-runs/portfolio

paper: install
	$(BIN)/python -m benchmarks.paper --data "$(DATA)"

# These two install nothing: they need only torch, timm, NumPy and pytest.
test-gpu:
	$(PYTHON) -m pytest tests/training/test_gpu.py

bench-gpu:
	$(PYTHON) -m benchmarks.gpu
	$(PYTHON) -m benchmarks.autoencoders --device cuda

lock:
	$(BIN)/pip freeze --exclude-editable > requirements.lock
