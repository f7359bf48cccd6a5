PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo cold-demo test lint install

demo: .venv/.core  ## Train a graph on a local model, with the facts split and a liar in the team
	$(BIN)/agentgraph train demo --out runs/demo

# Warm caches hide the faults that only a new user meets.
cold-demo: .venv/.core  ## A short demo that starts with empty model and embedding caches
	empty=$$(mktemp -d) && trap 'rm -rf "$$empty"' EXIT && \
	HF_HUB_CACHE=$$empty/models AGENTGRAPH_CACHE=$$empty/embeddings XDG_STATE_HOME=$$empty/state \
	$(BIN)/agentgraph train demo --out $$empty/run \
		--set models.main.name=google/flan-t5-small --set train.budget.calls=60 && \
	test -s $$empty/run/report.html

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
