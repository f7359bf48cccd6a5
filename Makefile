PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: .venv/.core  ## Train a graph on a local model, with the facts split and a liar in the team
	$(BIN)/agentgraph train demo --out runs/demo

test: lint  ## Every check
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/.core

# torch goes first, so that no other package picks a different build of it.
.venv/.core: setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0 -c constraints.txt
	$(BIN)/pip install --quiet -e . -c constraints.txt
	touch $@

.venv/.dev: .venv/.core
	$(BIN)/pip install --quiet -e ".[dev]" -c constraints.txt
	touch $@
