PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint benchmark install-check

demo: .venv/installed
	$(BIN)/geoaqua demo -o demo

test: .venv/installed
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python -m pip install -e ".[bench]"
	$(BIN)/python benchmarks/beside_peers.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/composites.py
	$(BIN)/python benchmarks/survey.py

install-check: .venv/installed
	$(BIN)/python tests/installation.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -e ".[dev]"
	touch $@
