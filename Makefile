# `make run` hunts for a minute and `make test` runs the tests. Each sets up .venv first.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint protos

run: .venv/.runtime
	$(BIN)/fuzz run --fail-on never $(ARGS)

test: .venv/.test
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

lint: .venv/.lint
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

protos:
	cd fuzzer/triage && protoc --descriptor_set_out=traces.binpb traces.proto

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
