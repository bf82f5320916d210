PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick lint format docs bench bench-checkpoints

demo: .venv/.installed
	PATH="$(CURDIR)/$(BIN):$$PATH" gpueff demo
	@echo "For those commands, first run:  . $(BIN)/activate"

test: .venv/.installed-dev
	tests/install-system-packages.sh
	$(BIN)/pytest

# Without the tests that start Slurm.
test-quick: .venv/.installed-dev
	$(BIN)/pytest --ignore tests/cluster

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only -q .
	$(BIN)/ruff format -q .

docs: .venv/.installed
	$(BIN)/python -c "from slurm_hooks.cli import cli; from slurm_hooks.render.manual import markdown; print(markdown(cli), end='')" >docs/commands.md

bench: .venv/.installed-dev
	tests/install-system-packages.sh
	$(BIN)/python -m benchmarks.run

bench-checkpoints: .venv/.installed-dev
	tests/install-system-packages.sh
	$(BIN)/python -m benchmarks.checkpoints

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/.installed
