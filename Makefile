PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
BIN := .venv/bin
INSTALLED := .venv/.installed
# The folder whose data/ holds the real corpora, for tests, benchmarks and the paper's tables.
DATA ?= $(RAYSEARCH_TEST_DATA)
# Without a GPU, PyTorch's CPU wheels save gigabytes. Whoever has given pip an index keeps to that one.
GPU_OR_OWN_INDEX := $(shell command -v nvidia-smi; $(PYTHON) -m pip config list 2>/dev/null | grep -E '\.(index-url|no-index)=')
TORCH_INDEX ?= $(if $(GPU_OR_OWN_INDEX),,https://download.pytorch.org/whl/cpu)

.PHONY: install demo test test-slow test-cluster test-gpu lint bench bench-gpu suite portfolio paper lock

install: $(INSTALLED)

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
ifneq ($(TORCH_INDEX),)
	$(BIN)/pip install --quiet --retries 0 --timeout 10 --no-deps --index-url $(TORCH_INDEX) --constraint requirements.lock \
		torch torchaudio torchvision || echo "$(TORCH_INDEX) has no CPU build of PyTorch to give, so the full one follows."
endif
	$(BIN)/pip install --quiet --constraint requirements.lock --editable ".[pretrained,dev]"
	touch $@

demo: install
	$(BIN)/raysearch demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadscope

test-slow: install
	$(BIN)/pytest -m slow --numprocesses 2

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
